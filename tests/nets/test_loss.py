import numpy as np
import pytest
import tensorflow as tf

from nets.assignment import assign
from nets.decode import decode_boxes, split_anchors
from nets.loss import LOSS_NAMES, yolo_loss
from tests.helpers import random_boxes
from utils.anchors import Head, decode
from utils.boxes import centres, iou

HEAD = Head(32, ((32, 32), (30, 32)))
BOX = [32, 0, 64, 32]


def perfect():
    """Logits on a 1x3 grid that find `BOX` as class 1 of 2, and nothing else."""
    logits = np.zeros((1, 1, 3, 2, 7), np.float32)
    logits[..., 4] = -30
    logits[0, 0, 1, 0, 4:] = 30, -30, 30
    return logits


def losses(logits, ignored=(), truth=([*BOX, 1],)):
    truth = np.array([[*truth, [0, 0, 0, 0, -1]]], np.float32)
    ignored = np.array([[*ignored, [0] * 5]], np.float32)
    outputs = [tf.reshape(logits, (1, 1, 3, 14))]
    loss = yolo_loss(outputs, truth, ignored, [HEAD], top_k=1, iou_power=6, ignore_iou=0.6)
    return {name: each[0] for name, each in loss.items()}


def assert_only(loss, **expected):
    assert {k: float(v) for k, v in loss.items()} == pytest.approx(
        dict.fromkeys(LOSS_NAMES, 0) | expected, abs=1e-4
    )


def test_a_perfect_answer_costs_nothing():
    assert_only(losses(perfect()))


def test_a_loose_box_costs_its_missing_iou_and_should_be_that_unsure():
    logits = perfect()
    logits[0, 0, 1, 0, [2, 4]] = np.log(0.5), 0
    assert_only(losses(logits), box=0.5 * 0.5, object=np.log(2))


def test_each_class_has_its_own_cross_entropy():
    logits = perfect()
    logits[0, 0, 1, 0, 5:] = 0
    assert_only(losses(logits), **{"class": 2 * np.log(2)})


def test_a_second_box_on_an_object_is_background():
    logits = perfect()
    logits[0, 0, 1, 1, 4] = 0
    assert_only(losses(logits), no_object=np.log(2))


def test_background_is_punished_unless_it_predicts_an_ignored_box():
    logits = perfect()
    logits[0, 0, 2, 0, 4] = 0
    assert_only(losses(logits), no_object=np.log(2))
    assert_only(losses(logits, ignored=[[64, 0, 96, 32, 0]]))


def test_an_image_with_no_object_has_only_background():
    assert_only(losses(perfect(), truth=()), no_object=30)


def test_a_box_with_two_labels_learns_both():
    logits = perfect()
    logits[0, 0, 1, 0, 5] = 30
    assert_only(losses(logits, truth=[[*BOX, 0], [*BOX, 1]]))


@pytest.mark.parametrize("seed", range(5))
def test_assignment_equals_a_search_of_every_slot(seed):
    rng = np.random.default_rng(seed)
    heads = [Head(32, ((60, 40), (90, 90)), 3), Head(16, ((20, 30),), 3)]
    grids, top_k = [(6, 4), (12, 8)], 4
    truth = np.column_stack([random_boxes(rng, 12, (192, 128)), rng.integers(2, size=12)])
    outputs = [
        rng.normal(0, 0.5, (1, rows, columns, 7 * len(head.anchors))).astype(np.float32)
        for head, (columns, rows) in zip(heads, grids, strict=True)
    ]
    _, boxes, scores = map(np.concatenate, zip(*map(decode, outputs, heads), strict=True))
    cells = [
        (np.array([column, row]) + 0.5, head.stride)
        for head, (columns, rows) in zip(heads, grids, strict=True)
        for row, column, _ in np.ndindex(rows, columns, len(head.anchors))
    ]

    def may_take(box, middle, stride):
        offset = np.abs(middle - centres(box) / stride)
        inside = (box[:2] < middle * stride) & (middle * stride < box[2:4])
        return (offset < 0.5).all() or ((offset < 1.5) & inside).all()

    overlaps = iou(truth[:, :4], boxes).clip(1e-3)
    alignment = np.sqrt(scores[:, truth[:, 4].astype(int)].T) * overlaps**6
    alignment *= [[may_take(box[:4], *cell) for cell in cells] for box in truth]
    alignment *= alignment >= np.sort(alignment)[:, -top_k, None]
    alignment *= overlaps == (overlaps * (alignment > 0)).max(axis=0)
    best_overlap = (overlaps * (alignment > 0)).max(axis=1, keepdims=True)
    expected = best_overlap * alignment / alignment.max(axis=1, keepdims=True).clip(1e-30)

    logits = np.concatenate([each.reshape(1, -1, 7) for each in outputs], axis=1)
    given = map(tf.constant, (boxes[None], logits, truth[None].astype(np.float32)))
    slots, weights = (each.numpy()[0] for each in assign(*given, heads, grids, top_k, 6))
    found = np.zeros_like(expected)
    np.add.at(found, (np.arange(len(truth))[:, None], slots), weights)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_anything_inside_a_crowd_is_ignored():
    logits = perfect()
    logits[0, 0, 2, 0, 4] = 0
    assert_only(losses(logits, ignored=[[0, 0, 960, 320, 0]]), no_object=np.log(2))
    assert_only(losses(logits, ignored=[[0, 0, 960, 320, 1]]))


@pytest.mark.parametrize("extreme", [-1e4, -60, 60, 1e4])
def test_wild_logits_give_finite_gradients(extreme):
    logits = tf.Variable(np.full_like(perfect(), extreme))
    with tf.GradientTape() as tape:
        total = sum(losses(logits).values())
    assert np.isfinite(total)
    assert np.isfinite(tape.gradient(total, logits)).all()


def test_both_decoders_agree():
    head = Head(16, ((10, 14), (23, 27), (37, 58)), scale_x_y=1.2)
    output = np.random.default_rng(0).normal(0, 2, (2, 3, 5, 21)).astype(np.float32)
    boxes = np.reshape(decode_boxes(split_anchors(output, head), head), (-1, 4))
    np.testing.assert_allclose(boxes, decode(output, head)[1], rtol=1e-5, atol=1e-3)
