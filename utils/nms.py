"""Non-maximum suppression.

OpenCV's NMS is the fastest for a few hundred boxes, so it gets blocks of that size. It compares all
pairs and cannot stop at a limit. On its own, it takes 90 times as long to keep 300 of 10,000 boxes,
and 11 s against 0.5 s for the 50,000 boxes of a tiled 100-megapixel image.
"""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from utils.boxes import Array, area, iou, sides

# Boxes of two classes that overlap by more than this are two labels for one object.
SAME_OBJECT_IOU = 0.65
VOTING_IOU = 0.7
# A fixed floor, so that no box depends on the confidence threshold.
MIN_VOTING_SCORE = 0.01
_BLOCK = 512
_PAIRS_AT_ONCE = 2**15


def nms(
    boxes: Array,
    scores: Array,
    class_ids: Array,
    iou_threshold: float,
    limit: int,
    unlimited_over: float = math.inf,
) -> Array:
    """Indices of at most `limit` boxes (N, 4) to keep, best first; ties keep the given order.

    A box is dropped when its IoU with a better, kept box of the same class exceeds `iou_threshold`.
    The limit cuts no box that scores over `unlimited_over`. Candidates are visited a block at a
    time, so those past the limit cost only their sorting.
    """
    order = np.argsort(-scores, kind="stable")
    kept, visited, unlimited = order[:0], 0, np.count_nonzero(scores > unlimited_over)
    while visited < len(order) and (len(kept) < limit or visited < unlimited):
        block = order[visited : visited + max(_BLOCK, len(kept))]
        visited += len(block)
        if len(kept):
            block = np.delete(
                block, _overlapping_pairs(boxes, class_ids, kept, block, iou_threshold)[1]
            )
        survivors = _survivors_of_few if len(block) <= _BLOCK else _survivors_of_many
        alive = survivors(boxes[block], class_ids[block], iou_threshold)
        kept = np.concatenate([kept, block[alive]])
    return kept[: max(limit, np.count_nonzero(scores[kept] > unlimited_over))]


def vote(
    boxes: Array, scores: Array, class_ids: Array, kept: Array, iou_threshold: float = VOTING_IOU
) -> Array:
    """Box voting: move each kept box to the score-weighted mean of the boxes that overlap it.

    `kept` (K,) indexes `boxes` (N, 4), and the result is (K, 4). Only boxes of its class vote.
    """
    voters = np.flatnonzero(scores > MIN_VOTING_SCORE)
    rows, columns = _overlapping_pairs(boxes, class_ids, kept, voters, iou_threshold)
    voters = voters[columns]
    shares = scores[voters] / np.bincount(rows, scores[voters])[rows]
    voted = boxes[kept]
    np.add.at(voted, rows, (boxes[voters] - voted[rows]) * shares[:, None])
    return voted


def _survivors_of_few(boxes: Array, class_ids: Array, iou_threshold: float) -> Array:
    """Which of some boxes NMS keeps, (N,). They are in order, best first."""
    # OpenCV takes any two empty boxes for the same, and mixes classes at negative coordinates.
    alive = ~(area(boxes) > 0)
    rows = np.flatnonzero(~alive)
    if len(rows):
        boxes = boxes[rows].astype(float) - boxes[rows].min()
        boxes[:, 2:] = sides(boxes)
        scores, ids = [1.0] * len(rows), class_ids[rows].tolist()  # its sort is stable
        alive[rows[cv2.dnn.NMSBoxesBatched(boxes.tolist(), scores, ids, 0, iou_threshold)]] = True
    return alive


def _survivors_of_many(boxes: Array, class_ids: Array, iou_threshold: float) -> Array:
    """Like `_survivors_of_few`, but it compares only boxes that lie close together."""
    every, alive = np.arange(len(boxes)), [True] * len(boxes)
    pairs = _overlapping_pairs(boxes, class_ids, every, every, iou_threshold)
    pairs = pairs[:, pairs[0] < pairs[1]]
    for better, worse in zip(*pairs[:, pairs[0].argsort()].tolist(), strict=True):
        if alive[better]:
            alive[worse] = False
    return np.array(alive)


def _overlapping_pairs(
    boxes: Array, class_ids: Array, first: Array, second: Array, iou_threshold: float
) -> Array:
    """Indices into `first` and `second`, (2, N), of boxes of one class that overlap too much."""
    pairs = [np.zeros((2, 0), int)]
    for rows, columns in _neighbourhoods(boxes, class_ids, first, second):
        ones, others = first[rows], second[columns]
        overlapping = iou(boxes[ones], boxes[others]) > iou_threshold
        row, column = np.divmod(np.flatnonzero(overlapping), len(others))
        same_class = class_ids[ones[row]] == class_ids[others[column]]
        pairs.append(np.array([rows[row], columns[column]])[:, same_class])
    return np.concatenate(pairs, axis=1)


def _neighbourhoods(
    boxes: Array, class_ids: Array, first: Array, second: Array
) -> Iterator[tuple[Array, Array]]:
    """Small sets of indices into `first` and `second`, which hold every touching pair of one class.

    `second` is halved again and again, as in a k-d tree, and each half keeps what touches it.
    """
    pending = [(np.arange(len(first)), np.arange(len(second)))]
    while pending:
        rows, columns = pending.pop()
        if len(rows) * len(columns) <= _PAIRS_AT_ONCE or len(columns) == 1:
            yield rows, columns
            continue
        ones, others = first[rows], second[columns]
        corners, ids = boxes[ones].T, class_ids[ones]
        key = class_ids[others]
        if key.min() == key.max():
            key = boxes[others, np.ptp(boxes[others], axis=0).argmax()]
        for half in np.array_split(columns[key.argsort()], 2):
            x1, y1, x2, y2 = boxes[second[half]].T
            own_ids = class_ids[second[half]]
            apart = (corners[0] > x2.max()) | (corners[2] < x1.min()) | (ids < own_ids.min())
            apart |= (corners[1] > y2.max()) | (corners[3] < y1.min()) | (ids > own_ids.max())
            pending.append((rows[~apart], half))
