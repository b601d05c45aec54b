from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.helpers import blotches, sample
from yolov3.data.checks.duplicates import Fingerprints, fingerprints, group_alike
from yolov3.data.splits.assign import assign_splits


def labelled(name, pixels, boxes, class_ids=None):
    Image.fromarray(pixels).save(name, quality=90)
    return replace(sample(boxes, class_ids), image=Path(name), size=pixels.shape[1::-1])


def groups(samples):
    return group_alike(fingerprints(samples)[0]).tolist()


def chessboard(name, pieces):
    """`pieces` are (column, row, class id)."""
    pixels = np.kron(np.indices((8, 8)).sum(axis=0) % 2 * 120 + 60, np.ones((32, 32)))
    boxes = [(32 * x + 8, 32 * y + 4, 32 * x + 24, 32 * y + 28) for x, y, _ in pieces]
    for (x1, y1, x2, y2), (*_, class_id) in zip(boxes, pieces, strict=True):
        pixels[y1:y2, x1:x2] = 255 - 50 * class_id
    return labelled(name, pixels.astype(np.uint8), boxes, [piece[2] for piece in pieces])


def test_alike_pairs_are_found_among_many():
    rng = np.random.default_rng(0)
    originals = rng.standard_normal((2000, 16, 16, 1))
    copies = np.rot90(originals + 0.15 * rng.standard_normal(originals.shape), axes=(1, 2))
    pixels = np.vstack([originals, copies])
    pixels /= np.linalg.norm(pixels, axis=(1, 2), keepdims=True)
    no_objects = np.full((4000, 8, 8, 4), 1 / 16)
    assert group_alike(Fingerprints(pixels, no_objects)).tolist() == [*range(2000)] * 2


@pytest.mark.parametrize(
    ("change", "box"),
    [
        (np.fliplr, (60, 10, 90, 30)),
        (np.flipud, (10, 30, 40, 50)),
        (np.rot90, (10, 60, 30, 90)),
        (lambda pixels: pixels // 2, (11, 9, 42, 30)),
    ],
)
def test_a_mirrored_turned_or_darkened_copy_is_a_duplicate(change, box):
    pixels = blotches((100, 60))
    original = labelled("a.jpg", pixels, (10, 10, 40, 30))
    other = labelled("c.jpg", blotches((100, 60), seed=1), (10, 10, 40, 30))
    assert groups([original, labelled("b.jpg", change(pixels), box), other]) == [0, 0, 2]


def test_an_exact_copy_is_a_duplicate_whatever_its_labels():
    pixels = blotches()
    assert groups([labelled("a.jpg", pixels, (1, 1, 9, 9)), labelled("b.jpg", pixels, ())]) == [
        0,
        0,
    ]


def test_under_a_fixed_camera_the_objects_tell_images_apart():
    full = [(x, y, (x + y) % 3) for x in range(8) for y in (0, 1, 6, 7)]
    positions = [[(2, 1, 0)], [(4, 3, 0)], [(2, 1, 4)], full, [], full[1:]]
    boards = [chessboard(f"{number}.jpg", each) for number, each in enumerate(positions)]
    assert groups(boards) == [0, 1, 2, 3, 4, 3]


def test_our_splits_keep_mirrored_copies_together():
    samples = []
    for seed in range(30):
        pixels = blotches(seed=seed)
        samples.append(labelled(f"{seed}.jpg", pixels, (4, 4, 24, 24)))
        samples.append(labelled(f"{seed}-mirrored.jpg", pixels[:, ::-1], (40, 4, 60, 24)))
    splits = assign_splits(samples, [None] * 60, ["val", "test"], seed=0)
    assert splits[::2] == splits[1::2]
    assert set(splits) == {"train", "val", "test"}
