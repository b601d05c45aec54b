"""Heads and their anchors: true boxes to training targets, and raw outputs to boxes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from utils.boxes import Array, Size, area, centres, from_centres, shape_iou, sides

BACKGROUND = -1
# e**10 anchors is wider than any image; the cap only keeps exp() finite.
MAX_LOG_SIZE = 10.0
_LARGE_BOX_CELLS = 4
_AROUND = np.array([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)])


@dataclass(frozen=True)
class Head:
    """One output of the network. Anchors are (width, height) in network-input pixels."""

    stride: int
    anchors: tuple[tuple[float, float], ...]
    scale_x_y: float = 1.0


def all_anchors(heads: Sequence[Head]) -> Array:
    """The anchors of every head, in the heads' order, (A, 2)."""
    return np.array([anchor for head in heads for anchor in head.anchors], np.float32)


def with_anchors(heads: Sequence[Head], anchors: Array) -> tuple[Head, ...]:
    """The same heads with new anchors (A, 2), the smallest going to the finest head."""
    unused = sorted(((w, h) for w, h in anchors.tolist()), key=math.prod)
    changed = list(heads)
    for index, head in sorted(enumerate(heads), key=lambda each: each[1].stride):
        changed[index] = replace(head, anchors=tuple(unused.pop(0) for _ in head.anchors))
    return tuple(changed)


def encode(
    boxes: Sequence[Array],
    class_ids: Sequence[Array],
    heads: Sequence[Head],
    size: Size,
    extra_iou: float = 1.0,
    neighbour_iou: float = 1.0,
) -> list[Array]:
    """Training targets for a batch, given each image's boxes (N, 4) and class ids (N,).

    Returns one array a head, (batch, rows, columns, anchors, 5), holding the box and class id
    that each slot must predict, or the class `BACKGROUND`. A box takes its best anchor, and every
    other whose shape IoU exceeds `extra_iou`, in the cell under its centre. A large box takes
    them in the neighbouring cells too, where those can predict it with an IoU over `neighbour_iou`.

    A slot holds one box: its own cell beats a neighbour, a best anchor beats an extra one, and then
    the better fit wins. Empty boxes take no slot.
    """
    image = np.repeat(np.arange(len(boxes)), [len(each) for each in boxes])
    labels = np.column_stack([np.concatenate(boxes), np.concatenate(class_ids)])
    real = area(labels[:, :4]) > 0
    image, labels = image[real], labels[real]

    fit = shape_iou(sides(labels[:, :4]), all_anchors(heads))
    best = fit == fit.max(axis=1, keepdims=True)
    priorities = np.where(best | (fit > extra_iou), fit + best, 0)
    head_starts = np.cumsum([len(head.anchors) for head in heads])[:-1]

    targets = []
    for head, priority in zip(heads, np.split(priorities, head_starts, axis=1), strict=True):
        grid = size[0] // head.stride, size[1] // head.stride
        slots = (len(boxes), *grid[::-1], len(head.anchors))
        cells, taken = _cells(labels[:, :4] / head.stride, grid, neighbour_iou)
        label, around, anchor = np.nonzero(taken[:, :, None] & (priority[:, None] > 0))
        strongest_first = np.lexsort([-priority[label, anchor], _AROUND[around].any(axis=1)])
        column, row = cells[label, around].T
        slot = np.ravel_multi_index((image[label], row, column, anchor), slots)
        slot, winner = np.unique(slot[strongest_first], return_index=True)

        target = np.zeros((*slots, 5), np.float32)
        target[..., 4] = BACKGROUND
        target.reshape(-1, 5)[slot] = labels[label[strongest_first[winner]]]
        targets.append(target)
    return targets


def _cells(boxes: Array, grid: Size, neighbour_iou: float) -> tuple[Array, Array]:
    """For boxes measured in cells: the cells around each (N, 9, 2), and which it takes (N, 9).

    A network cannot tell a large object's centre to within one cell, so whichever cell it picks
    must have learned the box. A small object's centre is plain, and neighbours would only blur it.
    """
    centre, size, whole = centres(boxes)[:, None], sides(boxes)[:, None], area(boxes)[:, None]
    cells = np.clip(centre // 1, 0, np.subtract(grid, 1)).astype(int) + _AROUND
    # A cell's best box has the right size, and its centre as near as the cell reaches.
    shortfall = np.abs(np.clip(centre, cells, cells + 1) - centre)
    shared = np.maximum(size - shortfall, 0).prod(axis=-1)
    near = np.minimum(shared / (2 * whole - shared), 1) > neighbour_iou
    inside = ((cells >= 0) & (cells < grid)).all(axis=-1)
    return cells, ~_AROUND.any(axis=1) | (near & inside & (whole >= _LARGE_BOX_CELLS**2))


def decode(output: Array, head: Head, min_objectness: float = 0.0) -> tuple[Array, Array, Array]:
    """Boxes from one head's logits, (batch, rows, columns, anchors * (5 + classes)).

    Returns, for each slot whose objectness reaches `min_objectness`: its image's index in the
    batch (N,), its box in network-input pixels (N, 4), and its scores (N, classes), which are
    objectness times class probability.
    """
    logits = output.reshape(*output.shape[:3], len(head.anchors), -1)
    image, row, column, anchor = np.nonzero(_sigmoid(logits[..., 4]) >= min_objectness)
    logits = logits[image, row, column, anchor]

    offset = head.scale_x_y * _sigmoid(logits[:, :2]) - (head.scale_x_y - 1) / 2
    centre = (np.column_stack([column, row]) + offset) * head.stride
    size = np.exp(np.minimum(logits[:, 2:4], MAX_LOG_SIZE)) * np.array(head.anchors)[anchor]
    scores = _sigmoid(logits[:, 4:5]) * _sigmoid(logits[:, 5:])
    return image, from_centres(centre, size).astype(np.float32), scores


def _sigmoid(logits: Array) -> Array:
    return 1 / (1 + np.exp(-np.maximum(logits, -80)))
