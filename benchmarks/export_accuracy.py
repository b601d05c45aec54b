"""What each way of going faster costs in AP, with real COCO weights on coco206."""

import shutil
import tempfile
from pathlib import Path

import cyclopts

import yolov3
from benchmarks.common import SHARED, report
from yolov3.support.files import SHIPPED

DATA = SHARED / "data/coco206"
MODELS = {"yolov3-tiny": "darknet/yolov3-tiny.weights", "yolox-nano": "yolox/yolox_nano.onnx"}
DEFAULT_TOLERANCE, INT8_TOLERANCE = 0.003, 0.01


def main(model: str = "yolov3-tiny") -> None:
    """Score yolov3-tiny or yolox-nano."""
    weights, names = SHARED / MODELS[model], SHIPPED / "coco_classes.txt"
    exact = yolov3.evaluate(weights, DATA, classes=names, precision="fp32", full_padding=True)
    results = {"fp32, square": (exact, 0.0)}
    results["Default"] = yolov3.evaluate(weights, DATA, classes=names), DEFAULT_TOLERANCE
    with tempfile.TemporaryDirectory() as folder:
        # Web photos that share no image with coco206.
        (others := Path(folder, "others")).mkdir()
        for sample in yolov3.load_dataset(SHARED / "data/raccoon").splits["train"][:100]:
            shutil.copy(sample.image, others)
        for name in ("openvino", "onnx", "litert"):
            out = Path(folder, name)
            (path, *_) = yolov3.export(
                weights, classes=names, format=name, precision="int8", data=others, out=out
            ).files
            results[f"int8, {name}"] = yolov3.evaluate(path, DATA), INT8_TOLERANCE
    rows = [
        [name, f"{each.ap:.4f}", f"{each.ap50:.4f}", f"{each.ap - exact.ap:+.4f}", allowed or ""]
        for name, (each, allowed) in results.items()
    ]
    met = all(each.ap >= exact.ap - allowed for each, allowed in results.values())
    report(["Model", "AP", "AP50", "Change in AP", "Allowed loss"], rows, met)


if __name__ == "__main__":
    cyclopts.run(main)
