import cv2
import numpy as np
import pytest

from utils.anchors import Head
from utils.boxes import as_boxes, intersection, iou, sides
from utils.tiles import tile_grid
from yolov3.inference.detector import Detector
from yolov3.inference.engines.engine import Engine, Output
from yolov3.models.info import ModelInfo


@pytest.mark.parametrize("seed", range(20))
def test_tiles_cover_the_image_and_overlap(seed):
    width, height, *tile = np.random.default_rng(seed).integers(32, [900, 900, 300, 300]).tolist()
    tiles, covered = tile_grid((width, height), tile), np.zeros((height, width), bool)
    for x1, y1, x2, y2 in tiles:
        covered[y1:y2, x1:x2] = True
    assert covered.all()
    assert (sides(tiles) == np.minimum(tile, (width, height))).all()
    assert np.diff(np.unique(tiles[:, 0])).max(initial=0) <= 0.75 * tile[0] + 1


def bright_patches(sees):
    """An engine that finds the white rectangles whose longer side is in a range."""

    def run(images):
        boxes, scores = np.zeros((len(images), 99, 4), np.float32), np.zeros((len(images), 99, 1))
        for index, image in enumerate(images):
            stats = cv2.connectedComponentsWithStats(np.uint8(image[..., 0] > 200))[2][1:]
            for row, (x, y, width, height, _) in enumerate(stats):
                boxes[index, row] = x, y, x + width, y + height
                scores[index, row] = 0.9 * (max(width, height) in sees)
        return [boxes, scores]

    return run


@pytest.mark.parametrize("whole_image_helps", [True, False])
@pytest.mark.parametrize("seed", range(15))
def test_an_object_on_a_seam_is_one_box(seed, whole_image_helps):
    rng, truth = np.random.default_rng(seed), as_boxes([])
    image = np.zeros((650, 900, 3), np.uint8)
    for _ in range(40):
        size = rng.integers(12, rng.choice([40, 200]), 2)
        x1, y1, x2, y2 = box = np.tile(rng.integers(0, (900, 650) - size), 2) + np.append(
            [0, 0], size
        )
        if not intersection(as_boxes(box + np.repeat([-20, 20], 2)), truth).any():
            image[y1:y2, x1:x2], truth = 255, np.vstack([truth, box])
    info = ModelInfo(("patch",), (Head(32, ((1, 1),)),), (128, 128), True, "")
    sharp = bright_patches(range(10, 999))

    def engine(images):
        boxes, scores = sharp(images)
        return [boxes, scores * (whole_image_helps or images.shape[1] == 128)]

    found = Detector(info, Engine(engine, Output.BOXES), (128, 128), tile=(128, 128)).predict(image)
    assert len(found) == len(truth)
    assert iou(truth, found.boxes).max(axis=1).min() > (0.4 if whole_image_helps else 0.85)
