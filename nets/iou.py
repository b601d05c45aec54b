"""Overlaps of corner boxes in `keras.ops`, so that gradients can pass through."""

from keras import ops

from nets.blocks import Tensor

_TINY = 1e-7


def paired_iou(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """IoU, and generalised IoU, which has a slope even for boxes that do not touch."""
    shared = intersection(first, second)
    union = area(first) + area(second) - shared + _TINY
    low, high = ops.minimum(first, second)[..., :2], ops.maximum(first, second)[..., 2:]
    hull = area(ops.concatenate([low, high], axis=-1)) + _TINY
    return shared / union, shared / union - (hull - union) / hull


def intersection(first: Tensor, second: Tensor) -> Tensor:
    """The shared area of boxes (..., 4), paired by broadcasting."""
    width = ops.minimum(first[..., 2], second[..., 2]) - ops.maximum(first[..., 0], second[..., 0])
    height = ops.minimum(first[..., 3], second[..., 3]) - ops.maximum(first[..., 1], second[..., 1])
    return ops.relu(width) * ops.relu(height)


def area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])
