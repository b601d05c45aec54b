"""Exports of a model that reports one class for an object."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

import yolov3
from tests.helpers import MICRO_CFG, blotches, write, write_seeded_weights
from utils.anchors import Head
from yolov3.exporting.verify import difference
from yolov3.inference.detector import Detector
from yolov3.inference.engines.engine import Engine, Output
from yolov3.models.formats.darknet_cfg import read_cfg
from yolov3.models.formats.keras_file import save_model
from yolov3.models.info import ModelInfo
from yolov3.models.load import open_model


@pytest.fixture
def model():
    """Random weights, by which both classes score about the same everywhere."""
    write("a.names", "king\nqueen\n")
    stored = open_model(write_seeded_weights(read_cfg(write("a.cfg", MICRO_CFG)), "a.weights"))
    save_model(stored.build(), replace(stored.info, multi_label=False), Path("a.keras"))
    return "a.keras"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["onnx", "openvino", "litert"])
def test_nms_in_the_graph_takes_each_slots_best_class(model, name):
    image = blotches((64, 64))[None]
    plain = yolov3.export(model, format="onnx", out="plain").files[0]
    _, every_score = yolov3.load(plain).engine(image)
    path = yolov3.export(model, format=name, out="m", nms=True, iou=1).files[0]
    _, (scores,), _ = yolov3.load(path, precision="fp32").engine(image)
    best = np.sort(every_score[0].max(axis=1))[::-1]
    np.testing.assert_allclose(scores, np.pad(best, (0, 300 - len(best))), atol=1e-5)


def test_darknet_files_keep_the_flag_in_a_comment(model):
    yolov3.export(model, format="darknet", out="b")
    assert open_model("b.weights").info == open_model(model).info
    assert "\n# yolov3-keras: multi_label=0\n" in Path("b.cfg").read_text()
    assert not cv2.dnn.readNetFromDarknet("b.cfg", "b.weights").empty()


@pytest.mark.parametrize(
    ("reported", "passes"),
    [
        ([(0, 0.9, 0), (1, 0.5, 2)], True),
        ([(0, 0.8999, 1), (1, 0.5, 2)], True),  # the tie went the other way
        ([(0, 0.9, 2), (1, 0.5, 2)], False),  # a wrong class
        ([(0, 0.9, 0), (0, 0.3, 3), (1, 0.5, 2)], False),  # a second class
        ([(0, 0.9, 0)], False),  # an object lost under a better one of another class
    ],
)
def test_the_check_forgives_a_tie_and_nothing_else(reported, passes):
    boxes = np.array([[0, 0, 20, 20], [2, 2, 22, 22]], np.float32)
    scores = np.array([[0.9, 0.8999, 0.01, 0.3], [0.01, 0.01, 0.5, 0.01]], np.float32)
    slots, kept_scores, class_ids = map(np.array, zip(*reported, strict=True))
    info = ModelInfo(tuple("abcd"), (Head(32, ((9, 9),)),), (32, 32), True, "", multi_label=False)
    source = Detector(info, Engine(lambda _: [boxes[None], scores[None]], Output.BOXES), info.size)
    rows = boxes[None, slots], kept_scores[None], class_ids[None]
    copy = replace(source, engine=Engine(lambda _: rows, Output.NMS))
    assert (difference(source, copy, [None], on_average=False).score < 0.01) == passes
