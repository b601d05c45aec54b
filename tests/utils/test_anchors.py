import numpy as np
import pytest

from tests.helpers import random_boxes
from utils.anchors import BACKGROUND, Head, decode, encode, with_anchors
from utils.boxes import as_boxes, centres, from_centres, iou, sides
from utils.kmeans import best_fit, fit_anchors

HEADS = (Head(32, ((60, 80), (120, 100))), Head(16, ((10, 14), (30, 24)), scale_x_y=1.1))
SIZE = (256, 128)


def slots(boxes, class_ids, **settings):
    """Each positive slot of one image: (head, row, column, anchor) to its box and class."""
    targets = encode([as_boxes(boxes)], [np.array(class_ids, int)], HEADS, SIZE, **settings)
    return {
        (head, *place): target[0][tuple(place)].tolist()
        for head, target in enumerate(targets)
        for place in np.argwhere(target[0, ..., 4] != BACKGROUND).tolist()
    }


def test_the_centre_is_not_floored():
    assert slots([10.5, 3, 21.5, 16], [1]) == {(1, 0, 1, 0): [10.5, 3, 21.5, 16, 1]}


def test_a_box_after_an_empty_one_is_kept():
    found = slots([[5, 5, 5, 30], [0, 0, 0, 0], [100, 40, 160, 120]], [0, 1, 2])
    assert found == {(0, 2, 4, 0): [100, 40, 160, 120, 2]}


def test_a_centre_on_the_edge_goes_to_the_last_cell():
    assert list(slots([251, 121, 261, 135], [0])) == [(1, 7, 15, 0)]


@pytest.mark.parametrize("order", [1, -1])
def test_a_shared_slot_holds_one_box_and_its_own_class(order):
    boxes, class_ids = [[3, 1, 13, 15], [2, 1, 14, 15]][::order], [4, 7][::order]
    assert slots(boxes, class_ids) == {(1, 0, 0, 0): [3, 1, 13, 15, 4]}


def test_a_best_anchor_beats_another_boxs_extra_one():
    found = slots([[3, 1, 13, 15], [-1, 0, 17, 18]], [0, 1], extra_iou=0.1)
    assert [found[1, 0, 0, anchor][4] for anchor in (0, 1)] == [0, 1]


def test_only_a_large_box_takes_neighbouring_cells():
    # Both centres lie 1 px from the next column, and the large one halfway down its row.
    large, small = [15, 20, 175, 140], [40, 4, 86, 44]
    assert list(slots(small, [0], neighbour_iou=0.85)) == list(slots(small, [0]))
    assert list(slots(large, [0], neighbour_iou=0.85)) == [(0, 2, 2, 1), (0, 2, 3, 1)]


def test_a_box_keeps_its_own_cell_from_a_better_fitting_neighbour():
    found = slots([[25, 20, 165, 140], [12, 0, 212, 160]], [0, 1], neighbour_iou=0.75)
    assert (found[0, 2, 2, 1][4], found[0, 2, 3, 1][4]) == (0, 1)


@pytest.mark.parametrize("seed", range(20))
def test_the_neighbours_are_the_cells_that_can_predict_the_box(seed):
    rng = np.random.default_rng(seed)
    box = as_boxes(from_centres(rng.uniform(0, SIZE, (1, 2)), rng.uniform(130, 200, (1, 2))))
    own_column, own_row = centres(box)[0] // 32
    within_cell = np.mgrid[0:33, 0:33].reshape(2, -1).T
    found = slots(box, [0], neighbour_iou=0.75)
    for row, column in np.ndindex(4, 8):
        tried = from_centres(
            within_cell + 32 * np.array([column, row]), sides(box).repeat(33**2, 0)
        )
        best = iou(box, tried).max()
        if abs(best - 0.75) > 0.01:
            is_near = max(abs(row - own_row), abs(column - own_column)) <= 1
            assert ((0, row, column, 1) in found) == (is_near and best > 0.75)


def test_there_is_no_cap_on_boxes_and_images_stay_apart():
    corners = np.array([(x, y) for x in range(0, 640, 16) for y in range(0, 640, 16)])
    many = as_boxes(np.hstack([corners, corners + (10, 14)]))  # noqa: RUF005
    targets = encode([as_boxes([]), many], [np.zeros(0), np.zeros(1600)], HEADS, (640, 640))
    assert (targets[1][..., 4] != BACKGROUND).sum(axis=(1, 2, 3)).tolist() == [0, 1600]


def test_decode_gives_x_before_y():
    output = np.full((1, 4, 8, 12), -20, np.float32)
    output[0, 1, 6, 6:] = [0, 0, 0, 0, 20, 0]
    image, boxes, scores = decode(output, HEADS[0], 0.5)
    assert (image.tolist(), boxes.tolist(), scores.tolist()) == ([0], [[148, -2, 268, 98]], [[0.5]])


@pytest.mark.parametrize("seed", range(5))
def test_decoding_inverts_encoding(seed):
    boxes = random_boxes(np.random.default_rng(seed), 10, SIZE)
    for head, target in zip(HEADS, encode([boxes], [np.zeros(10)], HEADS, SIZE, 0.2), strict=True):
        positive = target[..., 4] != BACKGROUND
        wanted = target[positive][:, :4]
        share = (centres(wanted) / head.stride % 1 + (head.scale_x_y - 1) / 2) / head.scale_x_y
        logits = np.full((*positive.shape, 6), -20, np.float32)
        log_size = np.log(sides(wanted) / np.array(head.anchors)[positive.nonzero()[3]])
        logits[positive] = np.hstack(
            [np.log(share / (1 - share)), log_size, np.full_like(share, 20)]
        )
        np.testing.assert_allclose(
            decode(logits.reshape(*positive.shape[:3], -1), head, 0.5)[1], wanted, atol=1e-3
        )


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
