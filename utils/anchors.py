"""Heads and their anchors: true boxes to training targets, and raw outputs to boxes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from utils.boxes import Array, Size, area, centres, from_centres, shape_iou, sides

BACKGROUND = -1
# e**10 anchors is wider than any image; the cap only keeps exp() finite.
MAX_LOG_SIZE = 10.0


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
    for place, head in sorted(enumerate(heads), key=lambda each: each[1].stride):
        changed[place] = replace(head, anchors=tuple(unused.pop(0) for _ in head.anchors))
    return tuple(changed)


def encode(
    boxes: Sequence[Array],
    class_ids: Sequence[Array],
    heads: Sequence[Head],
    size: Size,
    extra_iou: float = 1.0,
) -> list[Array]:
    """Training targets for a batch, given each image's boxes (N, 4) and class ids (N,).

    Returns one array a head, (batch, rows, columns, anchors, 5), holding the box and class id
    that each slot must predict, or the class `BACKGROUND`. A box takes its best anchor, and every
    other whose shape IoU exceeds `extra_iou`, in the cell under its centre. A slot holds one box:
    a best anchor beats an extra one, and then the better fit wins. Empty boxes take no slot.
    """
    image = np.repeat(np.arange(len(boxes)), [len(each) for each in boxes])
    labels = np.column_stack([np.concatenate(boxes), np.concatenate(class_ids)])
    real = area(labels[:, :4]) > 0
    image, labels = image[real], labels[real]

    fit = shape_iou(sides(labels[:, :4]), all_anchors(heads))
    best = fit == fit.max(axis=1, keepdims=True)
    claims = np.where(best | (fit > extra_iou), fit + best, 0)
    head_starts = np.cumsum([len(head.anchors) for head in heads])[:-1]

    targets = []
    for head, claim in zip(heads, np.split(claims, head_starts, axis=1), strict=True):
        columns, rows = size[0] // head.stride, size[1] // head.stride
        slots = (len(boxes), rows, columns, len(head.anchors))
        label, anchor = np.nonzero(claim)
        strongest_first = np.argsort(-claim[label, anchor], kind="stable")
        label, anchor = label[strongest_first], anchor[strongest_first]
        cell = (centres(labels[label, :4]) // head.stride).astype(int)
        column, row = np.clip(cell, 0, (columns - 1, rows - 1)).T
        slot = np.ravel_multi_index((image[label], row, column, anchor), slots)
        slot, winner = np.unique(slot, return_index=True)

        target = np.zeros((*slots, 5), np.float32)
        target[..., 4] = BACKGROUND
        target.reshape(-1, 5)[slot] = labels[label[winner]]
        targets.append(target)
    return targets


def decode(output: Array, head: Head, min_objectness: float = 0.0) -> tuple[Array, Array, Array]:
    """Boxes from one head's logits, (batch, rows, columns, anchors * (5 + classes)).

    Returns, for each slot whose objectness reaches `min_objectness`: its image's place in the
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
