"""Ultralytics' YOLO11n as a peer: fine-tune it, score it, and time it beside one of our models.

    python -m benchmarks.yolo11n DATA --minutes 10 --model OUR_RUN

Ultralytics needs a Python of its own, which the variable YOLO11N_PYTHON names. Install
`ultralytics` and `openvino` there. The start is `peers/yolo11n.pt` in the shared data. Both sides
use every core that this process may, so `taskset` limits both.
"""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cyclopts
import matplotlib
import numpy as np

import yolov3
from benchmarks.common import FIRST_IMAGES, SHARED, Timing, in_own_process, report, time_prediction
from utils.boxes import centres, sides
from utils.letterbox import Letterbox
from yolov3.data.dataset import Sample
from yolov3.data.splits.assign import with_validation
from yolov3.evaluation.coco import Matcher
from yolov3.evaluation.results import SCORING_CONFIDENCE
from yolov3.evaluation.scores import score
from yolov3.support.threads import CORES

FOR_A_CPU = {
    "imgsz": 416,
    "batch": 8,
    "nbs": 8,  # or it would add up the gradients of 64 images for each step
    "optimizer": "AdamW",
    "lr0": 0.001,
    "warmup_epochs": 0,
    "mosaic": 0.0,
    "val": False,
}
"""Settings of Ultralytics' `train` for a short run on a CPU, where its defaults do badly."""
_TIMED_IMAGES = 60


@dataclass(frozen=True)
class PeerRun:
    """A fine-tuned YOLO11n."""

    weights: Path
    size: int
    classes: tuple[str, ...]
    steps: int
    seconds: float
    """The whole run's, with its start and its last validation."""


def fine_tune(
    data: Path, minutes: float, out: Path, settings: Mapping[str, Any] = FOR_A_CPU, seed: int = 0
) -> PeerRun:
    """Train on the images that our own run would train on. A run that has finished is kept.

    `settings` are keywords of Ultralytics' `train`. Its clock covers only the epochs.
    """
    out = out.resolve()
    record, dataset = out / "finished.json", with_validation(yolov3.load_dataset(data))
    if not record.is_file():
        options = {"data": _as_yolo_set(dataset, out / "data"), "time": minutes / 60, "seed": seed}
        options |= {"project": out.parent, "name": out.name, **settings}
        start = SHARED / "peers/yolo11n.pt"
        record.write_text(json.dumps(_in_peer("fine_tune", start=start, threads=CORES, **options)))
    size, figures = settings.get("imgsz", 640), json.loads(record.read_text())
    return PeerRun(out / "weights/best.pt", size, dataset.classes, **figures)


def scores(run: PeerRun, data: Path, split: str = "test") -> yolov3.Scores:
    """Score the boxes of Ultralytics' `predict` with the labels and the code that score ours."""
    dataset = yolov3.load_dataset(data)
    samples = (dataset if split in dataset.splits else with_validation(dataset)).splits[split]
    if dataset.classes != run.classes:
        raise ValueError(f"{data} has other classes than {run.weights}.")
    images = [sample.image.absolute() for sample in samples]
    found = []
    for rows in _in_peer(
        "detect", weights=run.weights, size=run.size, images=images, confidence=SCORING_CONFIDENCE
    ):
        boxes, score_column, class_ids = np.split(np.float32(rows).reshape(-1, 6), [4, 5], axis=1)
        found.append(
            yolov3.Detections(boxes, score_column[:, 0], class_ids[:, 0].astype(int), run.classes)
        )
    return score(Matcher(samples, found), run.classes)


def export(run: PeerRun, shape: Sequence[int], dynamic: bool = False) -> Path:
    """Write the model for OpenVINO, for a height and a width. This replaces its last export."""
    return Path(_in_peer("export", weights=run.weights, shape=shape, dynamic=dynamic))


def time_ours(model: Path, data: Path, size: int | None = None) -> Timing:
    """Our times from the test split's JPEG files to boxes, by default at the model's own size."""
    images = [sample.image.absolute() for sample in _timed_samples(data)]
    timed = partial(time_prediction, model, size=size)
    in_own_process(timed, images[:1])  # fills our cache, as exporting does the peer's
    return in_own_process(timed, images)


def time_peer(run: PeerRun, data: Path) -> Timing:
    """YOLO11n's times on the same files. Like ours, it runs in OpenVINO at its default threshold.

    These are the times of its faster export: one for the smallest fixed shape that fits every
    image, or one for any shape.
    """
    samples = _timed_samples(data)
    images = [sample.image.absolute() for sample in samples]
    fitted = (Letterbox.fit(each.size, (run.size, run.size)) for each in samples)
    shapes = {each.with_minimal_padding(32).canvas[::-1] for each in fitted}
    shape = np.max(list(shapes), axis=0).tolist()
    timings = []
    for dynamic in [False, True] if len(shapes) > 1 else [False]:
        given = {"exported": export(run, shape, dynamic), "shape": shape, "images": images}
        timings.append(Timing(*_in_peer("time_prediction", **given, first=FIRST_IMAGES)))
    return min(timings, key=lambda timing: timing.one_a_call)


def _timed_samples(data: Path) -> list[Sample]:
    return yolov3.load_dataset(data).splits["test"][:_TIMED_IMAGES]


def _in_peer(function: str, **arguments: Any) -> Any:
    """Call a function of `yolo11n_peer.py`, offline and with settings of its own."""
    if "YOLO11N_PYTHON" not in os.environ:
        raise SystemExit("Set YOLO11N_PYTHON to a Python that has ultralytics and openvino.")
    with tempfile.TemporaryDirectory() as folder:
        file, settings = Path(folder, "call.json"), Path(folder, "Ultralytics")
        file.write_text(json.dumps(arguments, default=str))
        settings.mkdir()
        font = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")
        shutil.copy(font, settings / "Arial.ttf")  # or it would download one
        variables = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_CONFIG_DIR": folder}
        script = Path(__file__).with_name("yolo11n_peer.py")
        # -I keeps this folder off the path, since its modules would hide others of the same name.
        command = [os.environ["YOLO11N_PYTHON"], "-I", str(script), function, str(file)]
        subprocess.run(command, cwd=folder, env=os.environ | variables, stdout=2, check=True)
        return json.loads(file.read_text())


def _as_yolo_set(dataset: yolov3.Dataset, folder: Path) -> Path:
    """Copy the training and validation images with their labels, and return the `data.yaml`."""
    for split in ("train", "val"):
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True, exist_ok=True)
        for number, sample in enumerate(dataset.splits[split]):
            shutil.copy(sample.image, folder / f"images/{split}/{number}{sample.image.suffix}")
            (folder / f"labels/{split}/{number}.txt").write_text(_yolo_lines(sample))
    layout = {"train": "images/train", "val": "images/val", "names": dataset.classes}
    (folder / "data.yaml").write_text(json.dumps({"path": str(folder), **layout}))
    return folder / "data.yaml"


def _yolo_lines(sample: Sample) -> str:
    shares = np.hstack([centres(sample.boxes), sides(sample.boxes)]) / (sample.size * 2)
    rows = zip(sample.class_ids, shares.tolist(), strict=True)
    return "".join(f"{class_id} {' '.join(map(str, box))}\n" for class_id, box in rows)


def main(
    data: Path, minutes: float = 10, model: Path | None = None, out: Path = Path("logs/yolo11n")
) -> None:
    """Fine-tune YOLO11n on a data set, and print its test scores.

    Args:
        model: One of our models for the same data, to score and time beside it.
        out: Keeps the runs.
    """
    run = fine_tune(data, minutes, out / f"{data.name}-{minutes:g}")
    results = {"YOLO11n": scores(run, data)}
    if model:
        results["Ours"] = yolov3.evaluate(model, data, split="test")
    header = ["Model", "AP", "AP50"]
    rows = [[name, f"{each.ap:.3f}", f"{each.ap50:.3f}"] for name, each in results.items()]
    if model:
        header += ["ms, one a call", "ms, all in one call", "ms, network", "ms, load and ten"]
        for row, timing in zip(rows, (time_peer(run, data), time_ours(model, data)), strict=True):
            row += [f"{1000 * seconds:.1f}" for seconds in timing]
    report(header, rows, met=True)


if __name__ == "__main__":
    cyclopts.run(main)
