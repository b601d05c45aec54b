import numpy as np
import pytest
import tensorflow as tf

from nets.decode import decode_boxes, split_anchors
from nets.loss import LOSS_NAMES, yolo_loss
from utils.anchors import Head, decode, encode
from utils.boxes import as_boxes

HEAD = Head(32, ((32, 32), (30, 32)))
BOX = [32, 0, 64, 32]


def perfect():
    """Logits on a 1x3 grid that find `BOX` as class 1 of 2, and nothing else."""
    logits = np.zeros((1, 1, 3, 2, 7), np.float32)
    logits[..., 4] = -30
    logits[0, 0, 1, 0, 4:] = 30, -30, 30
    return logits


def losses(logits, unscored=()):
    targets = encode([as_boxes(BOX)], [np.array([1])], [HEAD], (96, 32))
    truth = np.array([[[*BOX, 0], *unscored, [0] * 5]], np.float32)
    loss = yolo_loss([tf.reshape(logits, (1, 1, 3, 14))], targets, truth, [HEAD], 0.6)
    return dict(zip(LOSS_NAMES, loss[0], strict=True))


def assert_only(loss, **expected):
    assert {k: float(v) for k, v in loss.items()} == pytest.approx(
        dict.fromkeys(LOSS_NAMES, 0) | expected, abs=1e-4
    )


def test_a_perfect_answer_costs_nothing():
    assert_only(losses(perfect()))


def test_a_loose_box_costs_its_missing_iou_and_should_be_that_unsure():
    logits = perfect()
    logits[0, 0, 1, 0, [2, 4]] = np.log(0.5), 0
    assert_only(losses(logits), box=0.5, object=np.log(2))


def test_each_class_has_its_own_cross_entropy():
    logits = perfect()
    logits[0, 0, 1, 0, 5:] = 0
    assert_only(losses(logits), **{"class": 2 * np.log(2)})


def test_background_is_punished_unless_it_predicts_a_true_box():
    logits = perfect()
    logits[0, 0, 1, 1, 4] = 0
    assert_only(losses(logits))
    logits[0, 0, 2, 0, 4] = 0
    assert_only(losses(logits), no_object=np.log(2))
    assert_only(losses(logits, unscored=[[64, 0, 96, 32, 0]]))


def test_a_near_miss_may_be_as_sure_as_its_overlap_and_no_more():
    logits, near = perfect(), [[64, 0, 88, 32, 0]]
    logits[0, 0, 2, 0, 4] = np.log(0.7 / 0.3)
    assert_only(losses(logits, near))
    logits[0, 0, 2, 0, 4] = np.log(0.9 / 0.1)
    assert_only(losses(logits, near), no_object=-0.75 * np.log(0.9) - 0.25 * np.log(0.1))


def test_anything_inside_a_crowd_is_ignored():
    logits = perfect()
    logits[0, 0, 2, 0, 4] = 0
    assert_only(losses(logits, unscored=[[0, 0, 960, 320, 0]]), no_object=np.log(2))
    assert_only(losses(logits, unscored=[[0, 0, 960, 320, 1]]))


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
