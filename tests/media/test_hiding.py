import numpy as np
import pytest

from yolov3.media.hiding import hide_boxes


@pytest.mark.parametrize("seed", range(30))
def test_a_box_of_any_size_keeps_no_detail_and_the_rest_is_untouched(seed):
    random = np.random.default_rng(seed)
    image = random.choice(np.uint8([0, 255]), (600, 800, 1)).repeat(3, axis=2)
    size = np.exp(random.uniform(0, 6.5, 2))
    corner = random.uniform((0, 0), (799, 599)) - size / 2
    box, before = np.float32([[*corner, *corner + size]]), image.copy()
    hidden = hide_boxes(image, box)
    np.testing.assert_array_equal(image, before)
    x1, y1, x2, y2 = np.ceil(box[0]).clip(0).astype(int)
    assert np.abs(hidden[y1:y2, x1:x2] - 127.5).max() < 90  # no pixel is still black or white
    x1, y1, x2, y2 = (box[0] + np.r_[-size, size] / 6 + (-3, -3, 4, 4)).clip(0).astype(int)
    hidden[y1:y2, x1:x2] = image[y1:y2, x1:x2]
    np.testing.assert_array_equal(hidden, image)


@pytest.mark.parametrize("side", [16, 96, 960])
def test_features_as_large_as_eyes_vanish_at_every_scale(side):
    rows, columns = np.indices((side, side)) * 16 // side
    board = np.dstack([np.uint8((rows + columns) % 2 * 255)] * 3)
    assert np.ptp(hide_boxes(board, np.float32([[0, 0, side, side]]))) < 10


@pytest.mark.parametrize("boxes", [np.zeros((0, 4)), np.float32([[90, 90, 99, 99]])])
def test_no_box_in_the_image_changes_nothing(boxes):
    image = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
    np.testing.assert_array_equal(hide_boxes(image, boxes), image)
