import cv2
import numpy as np
import pytest
from pycocotools import mask

from tests.helpers import detections, random_boxes
from utils.boxes import as_boxes, clip, iou, sides
from utils.nms import _survivors_of_many, nms


def as_xywh(boxes):
    return np.hstack([boxes[:, :2], sides(boxes)]).astype(float)


def test_iou_equals_pycocotools():
    rng = np.random.default_rng(0)
    first, second = random_boxes(rng, 30), random_boxes(rng, 20)
    expected = mask.iou(as_xywh(first), as_xywh(second), [0] * 20)
    np.testing.assert_allclose(iou(first, second), expected, atol=1e-5)


def test_iou_is_batched_and_takes_empty_input():
    boxes = random_boxes(np.random.default_rng(0), 12).reshape(3, 4, 4)
    np.testing.assert_array_equal(iou(boxes, boxes)[1], iou(boxes[1], boxes[1]))
    assert iou(as_boxes([]), boxes[0]).shape == (0, 4)
    assert iou(as_boxes([5, 5, 5, 5]), as_boxes([5, 5, 5, 5])) == 0


def test_clip_takes_width_before_height():
    assert clip(as_boxes([-3, -4, 500, 500]), (100, 50)).tolist() == [[0, 0, 100, 50]]


@pytest.mark.parametrize(("count", "spread"), [(0, 0), (1, 0), (40, 0), (1500, 0), (6000, 900)])
def test_nms_equals_opencv(count, spread, monkeypatch):
    rng = np.random.default_rng(count)
    boxes, class_ids = random_boxes(rng, count), rng.integers(0, 3, count)
    boxes += np.tile(rng.uniform(0, spread, (count, 2)), 2)
    scores = (rng.permutation(count) + 1) / (count + 1)
    expected = list(
        cv2.dnn.NMSBoxesBatched(
            as_xywh(boxes).tolist(), scores.tolist(), class_ids.tolist(), 0, 0.45
        )
    )
    # Ours hands a few hundred boxes to OpenCV. Here our own search must do all the work, and the
    # next test checks the calls to OpenCV against plain greedy NMS.
    monkeypatch.setattr("utils.nms._survivors_of_few", _survivors_of_many)
    monkeypatch.delattr(cv2.dnn, "NMSBoxesBatched")
    assert nms(boxes, scores, class_ids, 0.45, 10_000).tolist() == expected
    assert nms(boxes, scores, class_ids, 0.45, 7).tolist() == expected[:7]
    confident = [each for each in expected if scores[each] > 0.5]
    assert nms(boxes, scores, class_ids, 0.45, 0, unlimited_over=0.5).tolist() == confident


@pytest.mark.parametrize("count", [2, 60, 500, 2500])
def test_nms_is_greedy_with_ties_empty_boxes_and_negative_corners(count):
    rng = np.random.default_rng(count)
    corners = rng.integers(-60, 20, (count, 2))
    boxes = as_boxes(np.hstack([corners, corners + rng.integers(0, 5, (count, 2)) * 12]))
    scores, class_ids = rng.integers(1, 20, count) / 20, rng.integers(0, 3, count)
    rivals, expected = (iou(boxes, boxes) > 0.47) & (class_ids[:, None] == class_ids), []
    for index in np.argsort(-scores, kind="stable"):
        if not rivals[index, expected].any():
            expected.append(index)
    assert nms(boxes, scores, class_ids, 0.47, count).tolist() == expected


def test_detections_filter_together():
    found = detections([[0, 0, 1, 1], [2, 2, 3, 3]], [0.9, 0.5], [2, 0])
    assert found[found.scores > 0.8].labels.tolist() == ["c"]
    assert found[found.labels == "a"].boxes.tolist() == [[2, 2, 3, 3]]
    assert [len(each) for each in (found[1], found[:0], *found)] == [1, 0, 1, 1]


def test_detections_refuse_uneven_arrays():
    with pytest.raises(ValueError, match="N, 4"):
        detections([[0, 0, 1, 1]], [0.9, 0.5])
