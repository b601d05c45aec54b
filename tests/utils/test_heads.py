import numpy as np
import pytest

from utils.anchors import decode
from utils.heads import CENTRE, OBJECTNESS, Head, biases, class_count, split_anchors, with_classes

HEAD = Head(16, ((10, 14), (30, 24)))


def test_counts_match_darknets():
    assert Head(32, ((1, 1),) * 3).channels(80) == 255
    assert class_count(3, 75) == 20


@pytest.mark.parametrize("seed", range(5))
def test_kept_classes_keep_their_boxes_and_scores(seed):
    random = np.random.default_rng(seed)
    output = random.normal(size=(2, 3, 4, HEAD.channels(6))).astype(np.float32)
    old_classes = random.integers(-1, 6, 9)
    changed = with_classes(output, HEAD, old_classes, biases(HEAD, 0, [-80] * 9))
    (_, boxes, scores), (_, new_boxes, new_scores) = decode(output, HEAD), decode(changed, HEAD)
    assert changed.dtype == np.float32
    np.testing.assert_array_equal(new_boxes, boxes)
    np.testing.assert_allclose(new_scores, scores[:, old_classes] * (old_classes >= 0), atol=1e-7)


def test_objectness_can_start_afresh_and_centres_are_scaled():
    bias, fresh = np.ones(HEAD.channels(1), np.float32), biases(HEAD, -5, [-9])
    changed = with_classes(bias, HEAD, [0], fresh, keep_objectness=False, centre_scale=0.5)
    groups = split_anchors(changed, HEAD)
    assert groups[:, CENTRE].tolist() == [[0.5, 0.5]] * 2
    assert groups[:, OBJECTNESS].tolist() == [-5, -5]
    assert (bias == 1).all()
