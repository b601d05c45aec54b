import numpy as np
import pytest

from utils.anchors import decode, with_anchors
from utils.heads import Head
from utils.kmeans import best_fit, fit_anchors

HEADS = (Head(32, ((60, 80), (120, 100))), Head(16, ((10, 14), (30, 24)), scale_x_y=1.1))


def test_decode_gives_x_before_y():
    output = np.full((1, 4, 8, 12), -20, np.float32)
    output[0, 1, 6, 6:] = [0, 0, 0, 0, 20, 0]
    image, boxes, scores = decode(output, HEADS[0], 0.5)
    assert (image.tolist(), boxes.tolist(), scores.tolist()) == ([0], [[148, -2, 268, 98]], [[0.5]])


def test_new_anchors_go_smallest_to_finest():
    coarse, fine = with_anchors(HEADS, np.array([[9, 9], [1, 1], [7, 7], [3, 3]]))
    assert (coarse.anchors, fine.anchors, fine.scale_x_y) == (
        ((7, 7), (9, 9)),
        ((1, 1), (3, 3)),
        1.1,
    )


def test_kmeans_finds_clusters_and_repeats_itself():
    truth = np.array([[12, 20], [80, 30], [150, 200]])
    boxes = np.repeat(truth, 50, axis=0) * np.random.default_rng(0).uniform(0.95, 1.05, (150, 2))
    np.testing.assert_allclose(fit_anchors(boxes, 3), truth, rtol=0.03)
    np.testing.assert_array_equal(fit_anchors(boxes, 9, seed=3), fit_anchors(boxes, 9, seed=3))


@pytest.mark.parametrize("boxes", [[[40, 30]], [[1, 1]] * 5, [[10, 10], [200, 90]] * 30])
def test_kmeans_is_safe_with_few_distinct_boxes(boxes):
    anchors = fit_anchors(np.array(boxes, np.float32), 9)
    assert len(np.unique(anchors, axis=0)) == 9
    assert anchors.min() >= 1
    assert best_fit(np.array(boxes), anchors).min() == 1
