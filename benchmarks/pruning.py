"""Prunes the ten-minute runs of `benchmarks.transfer`, and times them beside Ultralytics' YOLO11n.

The peer has random weights, so its accuracy is not measured. It needs `ultralytics`, which brings
OpenCV's other build: install it into a folder of its own, and put that on PYTHONPATH.
"""

import importlib.util
import os
import tempfile
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import Any

import cyclopts
import numpy as np

import yolov3
from benchmarks.common import ROOT, SHARED, in_own_process, median_seconds, report
from benchmarks.transfer import trained_scores
from yolov3.inference.engines.openvino_network import WORTH_FIXING
from yolov3.media.images import read_image
from yolov3.support.messages import table
from yolov3.support.runtimes import import_library, prefer_onednn

SETS, PEER_SET = ("bccd", "cards", "aquarium"), "cards"
MIN_SPEEDUP, MAX_LOSS, MIN_INT8_SPEEDUP, MAX_INT8_LOSS, MIN_LEAD = 2.5, 0.01, 4, 0.02, 2
IMAGES = 40


def models_of(name: str, out: Path, seed: int) -> list[Path]:
    """The original, the pruned model and its int8 file. Those that are there are kept."""
    prefer_onednn()
    data, run, pruned = (
        SHARED / "data" / name,
        *(out / f"{name}-{k}-{seed}" for k in ("now", "pruned")),
    )
    if not (run / "report.html").is_file():
        trained_scores(ROOT, name, run, "val", "--seed", str(seed))
    if not (pruned / "report.html").is_file():
        yolov3.prune(run, data, out=pruned)
    if not (int8 := pruned / "best-int8.xml").is_file():
        yolov3.export(pruned, format="openvino", precision="int8", data=data, out=int8)
    return [run, pruned, int8]


def test_images(name: str) -> list[Path]:
    return [s.image for s in yolov3.load_dataset(SHARED / "data" / name).splits["test"][:IMAGES]]


def one_by_one(predict: Callable[[Path], object], paths: list[Path]) -> Callable[[], object]:
    return lambda: list(map(predict, paths))


def warmed(model: Path, paths: list[Path], **options: Any) -> yolov3.Detector:
    """A detector that has seen these images' shapes often enough to have compiled for them."""
    detector = yolov3.load(model, **options)
    inputs = [detector.letterbox(image).apply(image)[None] for image in map(read_image, paths)]
    for each in [*{each.shape: each for each in inputs}.values()] * WORTH_FIXING:
        detector.engine(each)
    return detector


def speedups(models: list[Path], paths: list[Path]) -> tuple[float, float]:
    """Of the pruned network by default, and of int8 over the original in float32, JPEG to boxes."""
    before, after = (warmed(model, paths) for model in models[:2])
    inputs = [before.letterbox(image).apply(image)[None] for image in map(read_image, paths)]
    slow, fast = median_seconds(
        lambda: list(map(before.engine, inputs)), lambda: list(map(after.engine, inputs))
    )
    plain, int8 = warmed(models[0], paths, precision="fp32"), warmed(models[2], paths)
    whole = median_seconds(one_by_one(plain.predict, paths), one_by_one(int8.predict, paths))
    return slow / fast, whole[0] / whole[1]


def beside_yolo11n(model: Path, paths: list[Path]) -> list[list[float]]:
    """Milliseconds from JPEG to boxes, ours and theirs: one file a call, and all in one call."""
    os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_VERBOSE": "0"}
    import_library("openvino")  # with its usage reports off
    detector = warmed(model, paths)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["YOLO_CONFIG_DIR"] = folder
        from ultralytics import YOLO
        from ultralytics.nn.tasks import DetectionModel

        classes, own = len(detector.classes), (network := YOLO("yolo11n.yaml")).model
        network.model = DetectionModel("yolo11n.yaml", nc=classes, verbose=False)
        network.model.args, network.model.task = own.args, own.task
        # For the very shape that ours takes; its default square would be slower.
        width, height = detector.letterbox(read_image(paths[0])).canvas
        peer = YOLO(network.export(format="openvino", imgsz=(height, width)), task="detect")

        def theirs(source: object) -> object:
            return peer.predict(source, imgsz=(height, width))

        Path("list.txt").write_text("\n".join(map(str, paths)))
        works = one_by_one(detector.predict, paths), one_by_one(theirs, paths)
        seconds = median_seconds(
            *works, lambda: detector.predict(paths), lambda: theirs("list.txt")
        )
    return list((1000 * np.reshape(seconds, (2, 2)) / len(paths)).tolist())


def main(seed: int = 0, out: Path = Path("logs/transfer")) -> None:
    """Print test AP and speed before and after.

    Args:
        out: Keeps the runs, and may hold those of benchmarks.transfer.
    """
    models = {name: in_own_process(models_of, name, out.resolve(), seed) for name in SETS}
    figures = []
    for name in SETS:
        aps = [
            yolov3.evaluate(each, SHARED / "data" / name, split="test").ap for each in models[name]
        ]
        figures.append([*aps, *speedups(models[name], test_images(name))])
    before, after, int8, speedup, int8_speedup = mean = np.mean(figures, axis=0)
    met = speedup >= MIN_SPEEDUP and before - after <= MAX_LOSS
    met &= int8_speedup >= MIN_INT8_SPEEDUP and before - int8 <= MAX_INT8_LOSS

    if importlib.util.find_spec("ultralytics"):
        sizes = {path: read_image(path).shape for path in test_images(PEER_SET)}
        commonest = max(sizes.values(), key=list(sizes.values()).count)
        paths = ([path for path in sizes if sizes[path] == commonest] * IMAGES)[:IMAGES]
        times = in_own_process(beside_yolo11n, models[PEER_SET][1], paths)
        rows = [
            [way, f"{ours:.1f}", f"{peer:.1f}", f"{peer / ours:.2f}"]
            for way, (ours, peer) in zip(("One a call", "All in one call"), times, strict=True)
        ]
        print(
            table(
                [
                    ["ms, JPEG to boxes", "Pruned tiny", "YOLO11n", f"Ratio (target {MIN_LEAD})"],
                    *rows,
                ]
            )
        )
        met &= all(peer / ours >= MIN_LEAD for ours, peer in times)
    else:
        print("Ultralytics is not installed, so there is no peer.")
    rows = [
        [name, *(f"{ap:.3f}" for ap in each[:3]), *(f"{times:.2f}" for times in each[3:])]
        for name, each in zip([*SETS, "mean"], [*figures, mean.tolist()], strict=True)
    ]
    rows.append(
        ["target", "", f"-{MAX_LOSS}", f"-{MAX_INT8_LOSS}", str(MIN_SPEEDUP), str(MIN_INT8_SPEEDUP)]
    )
    report(["Data", "Test AP", "Pruned", "And int8", "× network", "× JPEG to boxes"], rows, met)


if __name__ == "__main__":
    cyclopts.run(main)
