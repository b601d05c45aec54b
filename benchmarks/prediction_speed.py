"""From JPEG files to boxes, beside OpenCV 4, ONNX Runtime and PyTorch on the same cores."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import cyclopts
import numpy as np

import yolov3
from benchmarks import opencv_yolo
from benchmarks.common import (
    ROOT,
    ROUNDS,
    SHARED,
    in_own_process,
    median_seconds,
    report,
    seconds_and_megabytes,
    warm_up,
)
from benchmarks.seeded import write_seeded_yolov3
from utils.anchors import decode
from utils.boxes import Array, sides
from yolov3.inference.engines import openvino_network
from yolov3.inference.engines.cache import cached_graph
from yolov3.inference.engines.openvino import openvino_engine
from yolov3.models.load import open_model
from yolov3.support.messages import table
from yolov3.support.options import Precision
from yolov3.support.runtimes import cpu_has, import_library

SIDE = opencv_yolo.SIDE
IMAGES = {"yolov3": 12, "yolov3-tiny": 48}
PEERS = ("OpenCV 4 DNN", "ONNX Runtime fp32", "PyTorch")
SQUARE, DEFAULT, INT8, LOW = (
    "Ours, same square input",
    "Ours, default",
    "Ours, int8",
    "Ours, threshold 0.001",
)
FP32, DIRECT = "Ours, fp32", "Ours, fp32 without Winograd"
# With bfloat16: the times faster than a peer that YOLOv3 must be.
TARGETS = {
    (SQUARE, PEERS[0]): 4.5,
    (SQUARE, PEERS[1]): 1.8,
    (DEFAULT, PEERS[0]): 5.5,
    (INT8, PEERS[0]): 9,
}
MAX_OUTSIDE_NETWORK, MAX_MEGABYTES = 0.1, 1000


def time_ours(name: str, weights: Path, paths: list[Path]) -> tuple[float, float, float]:
    """Seconds and boxes an image, and the share of the time that the network alone takes."""
    model = weights.with_suffix(".xml") if name == INT8 else weights
    confidence = 0.001 if name == LOW else None
    precision: Precision = "fp32" if name in (FP32, DIRECT) else "auto"
    if name == DIRECT:
        openvino_network.WORTH_FIXING = 0  # which no count reaches
    detector = yolov3.load(
        model, size=SIDE, full_padding=name == SQUARE, confidence=confidence, precision=precision
    )
    inputs = warm_up(detector, paths)
    boxes = [len(found) for found in detector.stream(paths)]
    whole, network = median_seconds(
        lambda: [None for _ in detector.stream(paths)],
        lambda: [None for _ in map(detector.engine, inputs)],
    )
    return whole / len(paths), float(np.mean(boxes)), network / whole


def time_peer(name: str, weights: Path, paths: list[Path]) -> tuple[float, float, None]:
    network = peer_network(name, weights)
    boxes = [len(opencv_yolo.detect(network, str(path))[1]) for path in paths]
    (whole,) = median_seconds(lambda: [opencv_yolo.detect(network, str(path)) for path in paths])
    return whole / len(paths), float(np.mean(boxes)), None


def peer_network(name: str, weights: Path) -> opencv_yolo.Network:
    def with_sides(boxes: Array, scores: Array) -> tuple[Array, Array]:
        return np.hstack([boxes[:, :2], sides(boxes)]), scores

    if name == "OpenCV 4 DNN":
        return opencv_yolo.darknet_network(str(weights.with_suffix(".cfg")), str(weights))
    if name == "ONNX Runtime fp32":
        session = import_library("onnxruntime").InferenceSession(weights.with_suffix(".onnx"))
        return lambda square: with_sides(
            *(x[0] for x in session.run(None, {"images": square[None]}))
        )
    import torch

    from benchmarks.torch_yolo import TorchYolo

    stored = open_model(weights)
    model = TorchYolo(stored.graph(), training=False)

    def run(square: Array) -> tuple[Array, Array]:
        outputs = zip(model(torch.from_numpy(square[None])), stored.info.heads, strict=True)
        decoded = [decode(x.cpu().numpy(), head, opencv_yolo.CONFIDENCE)[1:] for x, head in outputs]
        return with_sides(*map(np.concatenate, zip(*decoded, strict=True)))

    return run


def prepare(model: str, folder: Path, images: list[Path]) -> Path:
    """Darknet, ONNX and int8 files of one model, and a warm cache."""
    weights = folder / f"{model}.weights"
    if model == "yolov3":
        write_seeded_yolov3(weights, images[: IMAGES[model]])
    else:
        yolov3.export(SHARED / f"darknet/{model}.weights", format="darknet", out=weights)
    (few := folder / f"{model}-calibration").mkdir()
    for path in images[-8:]:
        (few / path.name).write_bytes(path.read_bytes())
    yolov3.export(weights, format="onnx", size=SIDE, out=weights.with_suffix(".onnx"))
    yolov3.export(
        weights, format="openvino", precision="int8", data=few, out=weights.with_suffix(".xml")
    )
    cached_graph(open_model(weights))
    return weights


def operations(weights: Path) -> float:
    """Multiplications and additions in the convolutions, for a square input."""
    graph = cached_graph(open_model(weights))
    graph.reshape([1, SIDE, SIDE, 3])
    convolutions = (op for op in graph.get_ops() if op.get_type_name() == "Convolution")
    return sum(
        2.0 * np.prod(op.get_output_shape(0)) * np.prod(list(op.get_input_shape(1))[1:])
        for op in convolutions
    )


def matrix_rate() -> float:
    """Operations a second in a chain of large matrix products, at the default precision."""
    openvino, opset13 = import_library("openvino"), import_library("openvino.opset13")
    side, products = 1024, 32
    values = np.random.default_rng(0).random((side, side), np.float32) / (side / 2)
    x = first = opset13.parameter((1, side, side), np.float32)
    for _ in range(products):
        x = opset13.relu(opset13.matmul(x, values, False, False))
    engine = openvino_engine(openvino.Model([x], [first]), "auto")
    return products * 2 * side**3 / min(median_seconds(*[lambda: engine(values[None])] * 2))


def compare_folders(model: str, weights: Path, paths: list[Path]) -> bool:
    results: dict[str, Any] = {
        name: in_own_process(time_peer, name, weights, paths) for name in PEERS
    }
    for name in (SQUARE, DEFAULT, INT8, LOW, FP32, DIRECT):
        results[name] = in_own_process(time_ours, name, weights, paths)

    def ratio(name: str, peer: str) -> float:
        return results[peer][0] / results[name][0]

    rows = [[model, "ms", "Images/s", "× OpenCV", "× ONNX Runtime", "Boxes", "Outside the network"]]
    for name, (seconds, boxes, share) in results.items():
        figures = [f"{1000 * seconds:.1f}", f"{1 / seconds:.1f}"]
        figures += [f"{ratio(name, peer):.2f}" for peer in PEERS[:2]]
        rows.append([name, *figures, f"{boxes:.0f}", f"{1 - share:.1%}" if share else ""])
    rate, peak = operations(weights) / (results[SQUARE][0] * results[SQUARE][2]), matrix_rate()
    print(table(rows))
    print(f"The network runs at {rate / peak:.0%} of {peak / 1e9:.0f} GFLOPS.\n")

    met = 1 - results[DEFAULT][2] < MAX_OUTSIDE_NETWORK
    met &= all(ratio(DEFAULT, peer) >= 1 for peer in PEERS)
    if model == "yolov3" and cpu_has("bf16"):
        met &= all(ratio(*pair) >= wanted for pair, wanted in TARGETS.items())
    return met


def main(*models: str) -> None:
    """Time yolov3, yolov3-tiny, or by default both."""
    samples = yolov3.load_dataset(SHARED / "data/coco206").samples
    images = [sample.image for sample in samples if sample.size == (640, 480)]
    rows, met = [], True
    for model in models or IMAGES:
        with tempfile.TemporaryDirectory() as folder:
            weights = in_own_process(prepare, model, Path(folder), images)
            met &= compare_folders(model, weights, (images * 4)[: IMAGES[model]])
            commands: list[list[str | Path]] = [
                [ROOT / "predict.py", images[0], "--model", weights, "--out", f"{folder}/out"],
                [
                    opencv_yolo.__file__,
                    weights.with_suffix(".cfg"),
                    weights,
                    images[0],
                    f"{folder}/a.jpg",
                ],
            ]
            runs = [
                [seconds_and_megabytes(sys.executable, *each) for each in commands]
                for _ in range(ROUNDS)
            ]
        ours, peer = np.median(runs, axis=0)
        rows.append(
            [model, *(f"{seconds:.2f} s, {size:,.0f} MB" for seconds, size in (ours, peer))]
        )
        met &= ours[0] <= peer[0] and ours[1] < MAX_MEGABYTES
    report(["One image, whole process", "predict.py", "OpenCV script"], rows, met)


if __name__ == "__main__":
    cyclopts.run(main)
