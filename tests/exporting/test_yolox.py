"""YOLOX-Nano's real weights, whose wide `scale_x_y` and first layers leave little room to round."""

import shutil
from pathlib import Path

import pytest

import yolov3
from utils.boxes import iou


@pytest.mark.slow
@pytest.mark.parametrize(("name", "precision"), [("openvino", "fp16"), ("litert", "int8")])
def test_a_rounded_export_finds_the_same_objects(shared, name, precision):
    source, photo = shared / "yolox/yolox_nano.onnx", shared / "reference/inputs/dog-416.png"
    Path("photos").mkdir()
    shutil.copy(photo, "photos")
    result = yolov3.export(source, format=name, precision=precision, data="photos", out="m")
    expected = yolov3.load(source).predict(photo, 0.7)
    found = yolov3.load(result.files[0]).predict(photo, 0.5)
    same_class = expected.class_ids[:, None] == found.class_ids
    assert len(expected) >= 2
    assert (iou(expected.boxes, found.boxes) * same_class).max(axis=1).min() > 0.75
