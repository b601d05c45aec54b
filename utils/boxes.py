"""Pure functions on arrays of corner boxes, shaped (..., 4)."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]
Size: TypeAlias = tuple[int, int]

_TINY = 1e-9


def as_boxes(values: ArrayLike) -> Array:
    """Any nesting of corner coordinates, an empty one included, as float32 (N, 4)."""
    return np.asarray(values, np.float32).reshape(-1, 4)


def centres(boxes: Array) -> Array:
    """The x and y of each box's centre, (..., 2)."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def sides(boxes: Array) -> Array:
    """The width and height of each box, (..., 2)."""
    return boxes[..., 2:] - boxes[..., :2]


def from_centres(centre: Array, size: Array) -> Array:
    """Corner boxes from centres (..., 2) and sides (..., 2)."""
    return np.concatenate([centre - size / 2, centre + size / 2], axis=-1)


def area(boxes: Array) -> Array:
    """The area of each box; 0 for an inverted one."""
    lengths = np.maximum(sides(boxes), 0)
    return lengths[..., 0] * lengths[..., 1]


def clip(boxes: Array, size: Size) -> Array:
    """The part of each box inside an image. A box wholly outside becomes empty."""
    return np.minimum(np.maximum(boxes, 0), np.array(size * 2, boxes.dtype))


def intersection(first: Array, second: Array) -> Array:
    """The shared area of every pair: (..., N, 4) and (..., M, 4) give (..., N, M)."""
    first, second = first[..., :, None, :], second[..., None, :, :]
    width = np.minimum(first[..., 2], second[..., 2]) - np.maximum(first[..., 0], second[..., 0])
    height = np.minimum(first[..., 3], second[..., 3]) - np.maximum(first[..., 1], second[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(first: Array, second: Array) -> Array:
    """Intersection over union of every pair, (..., N, M). An empty box scores 0."""
    shared = intersection(first, second)
    union = area(first)[..., :, None] + area(second)[..., None, :] - shared
    return shared / np.maximum(union, _TINY)


def shape_iou(first: Array, second: Array) -> Array:
    """IoU of sides (N, 2) and (M, 2) as if all the boxes shared one centre, (N, M)."""
    shared = np.minimum(first[:, None], second[None]).prod(axis=-1)
    union = first.prod(axis=-1)[:, None] + second.prod(axis=-1)[None] - shared
    return shared / np.maximum(union, _TINY)
