"""Non-maximum suppression."""

import numpy as np

from utils.boxes import Array, iou

_BLOCK = 256


def nms(boxes: Array, scores: Array, class_ids: Array, max_iou: float, limit: int) -> Array:
    """Indices of at most `limit` boxes (N, 4) to keep, best first; ties keep the given order.

    A box is dropped when its IoU with a better, kept box of the same class exceeds `max_iou`.
    Candidates are judged a block at a time, so those past the limit cost only their sorting.
    """
    order = np.argsort(-scores, kind="stable")
    kept = order[:0]
    for start in range(0, len(order), _BLOCK):
        block = order[start : start + _BLOCK]
        rivals = np.concatenate([kept, block])
        clash = iou(boxes[rivals], boxes[block]) > max_iou
        clash &= class_ids[rivals, None] == class_ids[block]
        alive = ~np.any(clash[: len(kept)], axis=0)
        beats = np.triu(clash[len(kept) :], 1)
        for candidate in np.flatnonzero(beats.any(axis=1)):
            if alive[candidate]:
                alive &= ~beats[candidate]
        kept = np.concatenate([kept, block[alive]])
        if len(kept) >= limit:
            break
    return kept[:limit]
