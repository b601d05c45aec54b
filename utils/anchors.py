"""A head's anchors, and the decoding of its raw output into boxes."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from utils.boxes import Array, from_centres
from utils.heads import CENTRE, CLASSES, OBJECTNESS, SIZE, Head

# e**10 anchors is wider than any image; the cap only keeps exp() finite.
MAX_LOG_SIZE = 10.0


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


def decode(output: Array, head: Head, min_objectness: float = 0.0) -> tuple[Array, Array, Array]:
    """Boxes from one head's logits, (batch, rows, columns, anchors * (5 + classes)).

    Returns, for each slot whose objectness reaches `min_objectness`: its image's index in the
    batch (N,), its box in network-input pixels (N, 4), and its scores (N, classes), which are
    objectness times class probability.
    """
    logits = output.reshape(-1, output.shape[3] // len(head.anchors))
    (slots,) = (_sigmoid(logits[:, OBJECTNESS]) >= min_objectness).nonzero()
    image, row, column, anchor = np.unravel_index(slots, (*output.shape[:3], len(head.anchors)))
    logits = logits[slots]
    chances = _sigmoid(logits)

    offset = head.scale_x_y * chances[:, CENTRE] - (head.scale_x_y - 1) / 2
    centre = (np.array([column, row]).T + offset) * head.stride
    size = np.exp(np.minimum(logits[:, SIZE], MAX_LOG_SIZE)) * np.array(head.anchors)[anchor]
    scores = chances[:, OBJECTNESS, None] * chances[:, CLASSES]
    return image, from_centres(centre, size).astype(np.float32), scores


def _sigmoid(logits: Array) -> Array:
    return 1 / (1 + np.exp(-np.maximum(logits, -80)))
