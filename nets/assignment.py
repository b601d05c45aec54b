"""Task-aligned assignment: an object is learned by the slots that already predict it best.

A slot is one anchor in one cell. Slots are numbered through the heads, as `nets.loss` joins them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from keras import ops

from nets.blocks import Tensor
from nets.iou import paired_iou
from utils.heads import FIRST_CLASS, OBJECTNESS, Head

_AROUND = np.array([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)], np.float32)
# Keeps the logarithm finite, and gives an object that no slot touches yet some weight.
_MIN_IOU = 1e-3
_NEVER = -1e9


class Matches(NamedTuple):
    """Each true box's positives, (batch, boxes, `top_k`). An unused place has the weight 0."""

    slots: Tensor
    """Indices into all the batch's slots, (batch * slots,)."""
    weights: Tensor
    """From 0 to 1: a box's best match has the highest IoU among its matches."""


def assign(
    boxes: Tensor,
    logits: Tensor,
    truth: Tensor,
    heads: Sequence[Head],
    grids: Sequence[tuple[int, int]],
    top_k: int,
    iou_power: float,
) -> Matches:
    """Match each true box to the `top_k` nearby slots with the highest √score × IoU ** `iou_power`.

    `boxes` (batch, slots, 4) and `logits` (batch, slots, channels) are the predictions, and
    `grids` each head's columns and rows. `truth` is (batch, N, 5), and a box with a negative class
    is not matched. A slot that two boxes want goes to the one that it overlaps more.
    """
    batch, slot_count, channels = ops.shape(logits)
    slots, allowed = _candidates(truth[..., :4], heads, grids)
    slots += ops.arange(batch, dtype="int32")[:, None, None] * slot_count
    class_ids = ops.cast(truth[..., 4:], "int32")
    allowed &= class_ids >= 0

    iou, _ = paired_iou(ops.take(ops.reshape(boxes, (-1, 4)), slots, axis=0), truth[:, :, None, :4])
    iou = ops.maximum(iou, _MIN_IOU)
    log_score = sum(
        ops.log_sigmoid(ops.take(ops.reshape(logits, (-1,)), slots * channels + channel))
        for channel in (OBJECTNESS, FIRST_CLASS + ops.maximum(class_ids, 0))
    )
    alignment = ops.where(allowed, log_score / 2 + iou_power * ops.log(iou), _NEVER)
    alignment, best = ops.top_k(alignment, min(top_k, slots.shape[-1]))
    slots, iou = (ops.take_along_axis(each, best, axis=-1) for each in (slots, iou))

    iou = ops.where(alignment > _NEVER, iou, 0)
    matched = (iou > 0) & (iou >= ops.take(slot_maximum(iou, slots, batch * slot_count), slots))
    alignment, iou = ops.where(matched, alignment, _NEVER), ops.where(matched, iou, 0)
    relative = ops.exp(alignment - ops.max(alignment, axis=-1, keepdims=True))
    return Matches(slots, relative * ops.max(iou, axis=-1, keepdims=True))


def slot_maximum(values: Tensor, slots: Tensor, slot_count: Tensor) -> Tensor:
    """The highest of some values (batch, boxes, K, ...) for each slot, and at least 0."""
    values = ops.reshape(values, (-1, *values.shape[3:]))
    return ops.relu(ops.segment_max(values, ops.reshape(slots, (-1,)), slot_count))


def _candidates(
    boxes: Tensor, heads: Sequence[Head], grids: Sequence[tuple[int, int]]
) -> tuple[Tensor, Tensor]:
    """The slots in the nine cells around each box's centre on every head, and which may take it.

    Those are its own cell's, and those of a cell that lies inside it and reaches its centre.
    """
    low, high = boxes[:, :, None, :2], boxes[:, :, None, 2:]
    centre, first, slots, allowed = (low + high) / 2, 0, [], []
    for head, grid in zip(heads, grids, strict=True):
        last_cell, anchors = np.array(grid, np.float32) - 1, len(head.anchors)
        cells = ops.clip(ops.floor(centre / head.stride), 0, last_cell) + _AROUND
        middles = (cells + 0.5) * head.stride
        reaches = ops.abs(middles - centre) < head.scale_x_y / 2 * head.stride
        usable = reaches & (middles > low) & (middles < high) & (cells >= 0) & (cells <= last_cell)
        usable = ops.all(usable, axis=-1) | ~_AROUND.any(axis=1)
        cells = ops.cast(ops.clip(cells, 0, last_cell), "int32")
        cell_starts = first + (cells[..., 1] * grid[0] + cells[..., 0]) * anchors
        slots += [cell_starts + anchor for anchor in range(anchors)]
        allowed += [usable] * anchors
        first += grid[0] * grid[1] * anchors
    return ops.concatenate(slots, axis=-1), ops.concatenate(allowed, axis=-1)
