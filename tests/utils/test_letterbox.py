import numpy as np
import pytest

from tests.helpers import random_boxes
from utils.boxes import as_boxes
from utils.letterbox import GREY, Letterbox, resize


@pytest.mark.parametrize("letterbox", [True, False])
def test_the_inverse_is_exact(letterbox):
    rng = np.random.default_rng(0)
    for _ in range(200):
        size = tuple(rng.integers(1, 3000, 2).tolist())
        fitted = Letterbox.fit(size, tuple((rng.integers(1, 20, 2) * 32).tolist()), letterbox)
        boxes = random_boxes(rng, 5, size)
        np.testing.assert_allclose(fitted.to_image(fitted.to_canvas(boxes)), boxes, atol=5e-3)


@pytest.mark.parametrize("size", [(640, 480), (333, 1001), (50, 31), (4000, 3000)])
def test_boxes_follow_the_pixels(size):
    x1, y1, x2, y2 = box = [size[0] // 5, size[1] // 3, size[0] // 2, size[1] * 3 // 4]
    image = np.zeros((size[1], size[0], 3), np.uint8)
    image[y1:y2, x1:x2] = 255
    fitted = Letterbox.fit(size, (416, 320))
    rows, columns = np.nonzero(fitted.apply(image)[..., 0] > GREY)
    drawn = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    np.testing.assert_allclose(fitted.to_canvas(as_boxes(box))[0], drawn, atol=0.6)


def test_padding_is_grey_and_centred():
    canvas = Letterbox.fit((64, 32), (32, 32)).apply(np.zeros((32, 64, 3), np.uint8))
    assert canvas[:, 0, 0].tolist() == [GREY] * 8 + [0] * 16 + [GREY] * 8


def test_shrinking_a_lot_averages():
    stripes = np.zeros((900, 900, 3), np.uint8)
    stripes[:, ::2] = 200
    assert np.unique(resize(stripes, (100, 100))).tolist() == [100]
