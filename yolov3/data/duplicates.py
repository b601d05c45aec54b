"""Finds pictures that are the same or nearly so, in close to linear time."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from utils.boxes import Array
from yolov3.data.images import read_image
from yolov3.errors import UserError
from yolov3.messages import progress
from yolov3.parallel import map_ahead

NEARLY_SAME = 0.9
"""A correlation between fingerprints. Unrelated photos of one subject stay under about 0.7."""

_SIDE = 16
_ORDERINGS, _NEIGHBOURS, _BITS = 12, 8, 24


def fingerprints(images: Sequence[Path]) -> tuple[Array, dict[Path, str]]:
    """A unit vector an image, (N, 256), and why any could not be decoded; theirs are zero."""
    prints = np.zeros((len(images), _SIDE * _SIDE), np.float32)
    problems = {}
    results = progress(map_ahead(_fingerprint, images), "Comparing", "image", total=len(images))
    for image, row, result in zip(images, prints, results, strict=True):
        if isinstance(result, str):
            problems[image] = result
        else:
            row[:] = result
    return prints, problems


def group_alike(prints: Array, likeness: float = NEARLY_SAME) -> Array:
    """A group number an image, shared by all that a chain of alike pairs joins.

    Sorting by the signs of random projections brings alike images close together, so each is
    compared with a few neighbours in a few such orders, not with all.
    """
    rng = np.random.default_rng(0)
    pairs = [np.zeros((2, 0), int)]
    for _ in range(_ORDERINGS):
        signs = prints @ rng.standard_normal((prints.shape[1], _BITS), np.float32) > 0
        order = np.lexsort(signs.T)
        ordered = prints[order]
        for gap in range(1, _NEIGHBOURS + 1):
            alike = np.einsum("ij,ij->i", ordered[gap:], ordered[:-gap]) >= likeness
            pairs.append(np.stack([order[gap:][alike], order[:-gap][alike]]))

    first, second = np.concatenate(pairs, axis=1)
    groups = np.arange(len(prints))
    while (apart := groups[first] != groups[second]).any():
        first, second = first[apart], second[apart]
        one, other = groups[first], groups[second]
        np.minimum.at(groups, np.maximum(one, other), np.minimum(one, other))
        while not np.array_equal(groups, groups[groups]):
            groups = groups[groups]
    return groups


def _fingerprint(image: Path) -> Array | str:
    try:
        grey = cv2.cvtColor(read_image(image, at_least=2 * _SIDE), cv2.COLOR_RGB2GRAY)
    except UserError as error:
        return str(error)
    small = cv2.resize(grey.astype(np.float32), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    # Without the broad light and shade, which unrelated photos of one kind share.
    detail = (small - cv2.GaussianBlur(small, (0, 0), 2)).ravel()
    return detail / max(float(np.linalg.norm(detail)), 1.0)
