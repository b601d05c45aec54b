"""How many boxes a detector reports: for a crowd, and for one object."""

from dataclasses import replace

import numpy as np
import pytest

from tests.evaluation.stubs import BLANK, answering, crowd
from yolov3.inference.engines.engine import Engine, Output

PIECE, NEARLY, BESIDE = [0, 0, 100, 200], [4, 6, 104, 210], [30, 0, 130, 200]


def labels(detector, **changes):
    return replace(detector, **changes).predict(BLANK).labels.tolist()


@pytest.mark.parametrize("agnostic_nms", [False, True])
@pytest.mark.parametrize("multi_label", [False, True])
def test_only_near_misses_are_limited_unless_a_limit_is_given(multi_label, agnostic_nms):
    scores = [[0.9, 0]] * 1000 + [[0.1, 0]] * 600
    detector = answering(crowd(1600), scores, multi_label=multi_label, agnostic_nms=agnostic_nms)
    assert len(labels(detector)) == 1000
    assert len(labels(detector, confidence=0.05)) == 1600
    assert len(labels(detector, max_detections=7)) == 7
    assert [len(detector.predict(BLANK, each).near_misses) for each in (0.5, 0.95)] == [0, 300]


@pytest.mark.parametrize(
    "outputs",
    [
        ([PIECE], [[0.9, 0.6]]),
        ([PIECE, NEARLY], [[0.9, 0], [0, 0.6]]),
        ([PIECE, NEARLY], [0.9, 0.6], [0, 1]),
    ],
)
def test_a_model_of_one_class_a_box_gives_an_object_one_label(outputs):
    assert labels(answering(*outputs)) == ["king", "queen"]
    assert labels(answering(*outputs), agnostic_nms=True) == ["king"]
    assert labels(single := answering(*outputs, multi_label=False)) == ["king"]
    assert labels(single, only=(1,)) == []


def test_neighbours_of_two_classes_survive_unless_nms_is_agnostic():
    detector = answering([PIECE, BESIDE], [[0.9, 0.7], [0.5, 0.6]], multi_label=False)
    assert labels(detector) == ["king", "queen"]
    assert labels(detector, only=(1,), max_detections=1) == ["queen"]
    assert labels(detector, agnostic_nms=True) == ["king"]
    assert labels(detector, agnostic_nms=True, iou=0.6) == ["king", "queen"]


def test_two_tiles_that_disagree_on_an_object_give_one_label():
    def engine(images):  # each tile sees two thirds of one object, and the whole image nothing
        sides = images[:, 0, 0, 0] // 255 if images.shape[1] == 640 else None
        if sides is None:
            return answering([PIECE], [[0, 0]]).engine(images)
        boxes = np.float32([[[300, 0, 640, 200]], [[0, 0, 340, 200]]])
        return [boxes[sides], np.float32([[[0.9, 0]], [[0, 0.6]]])[sides]]

    image = np.zeros((640, 1120, 3), np.uint8)
    image[:, 480:] = 255
    detector = replace(
        answering(multi_label=False), engine=Engine(engine, Output.BOXES), tile=(640, 640)
    )
    found = detector.predict(image)
    assert (found.labels.tolist(), found.boxes.tolist()) == (["king"], [[300, 0, 820, 200]])
    assert len(replace(detector, only=(1,)).predict(image)) == 0


def test_an_export_whose_own_nms_is_full_says_so_once(capsys):
    labels(answering(crowd(11), [0.9] * 10 + [0.1], [0] * 11))
    labels(full := answering(crowd(11), [0.9] * 11, [0] * 11), max_detections=11)
    assert capsys.readouterr().err == ""
    assert labels(full) == labels(full) == ["king"] * 11
    assert capsys.readouterr().err.count("stops at 11 boxes") == 1


@pytest.mark.parametrize("confidence", [0.001, 0.5])
def test_voting_averages_the_close_boxes_of_a_class_by_score(confidence):
    boxes = [PIECE, NEARLY, BESIDE, NEARLY, [9, 9, 100, 200]]
    detector = answering(boxes, [[0.9, 0], [0.3, 0], [0.8, 0], [0, 0.7], [0.005, 0]])
    assert detector.predict(BLANK, confidence).boxes.tolist() == [PIECE, NEARLY]
    voting = replace(detector, info=replace(detector.info, box_voting=True))
    found = voting.predict(BLANK, confidence)
    np.testing.assert_allclose(found.boxes, [[1, 1.5, 101, 202.5], NEARLY])
    assert found.scores.tolist() == pytest.approx([0.9, 0.7])
