"""Anchors that fit a data set: k-means on box sides, with 1 - IoU as the distance."""

import numpy as np

from utils.boxes import Array, shape_iou

_RESTARTS = 8
_MAX_ITERATIONS = 100
_MAX_BOXES = 20_000


def best_fit(sides: Array, anchors: Array) -> Array:
    """The shape IoU of each box (N, 2) with its best anchor, (N,)."""
    return shape_iou(sides, anchors).max(axis=1)


def fit_anchors(sides: Array, count: int, seed: int = 0) -> Array:
    """`count` distinct whole-pixel anchors for box sides (N, 2), N >= 1, smallest first."""
    rng = np.random.default_rng(seed)
    sides = np.maximum(rng.permutation(sides)[:_MAX_BOXES].round(), 1)
    clusters = min(count, len(np.unique(sides, axis=0)))
    results = [_cluster(sides, clusters, rng) for _ in range(_RESTARTS)]
    anchors = np.unique(max(results, key=lambda each: best_fit(sides, each).mean()).round(), axis=0)

    # Too few distinct boxes: the spare anchors go below and above, where augmentation puts boxes.
    while len(anchors) < count:
        anchors = _smallest_first(anchors)
        smaller = np.floor(anchors[0] / 1.25)
        shrink = len(anchors) % 2 and smaller.min() >= 2
        anchors = np.vstack([anchors, smaller if shrink else np.ceil(anchors[-1] * 1.25)])
    return _smallest_first(anchors).astype(np.float32)


def _cluster(sides: Array, count: int, rng: np.random.Generator) -> Array:
    anchors = sides[rng.integers(len(sides), size=1)]
    while len(anchors) < count:  # k-means++: start each anchor far from the others
        weights = (1 - best_fit(sides, anchors).astype(np.float64)) ** 2
        anchors = np.vstack([anchors, sides[rng.choice(len(sides), p=weights / weights.sum())]])
    for _ in range(_MAX_ITERATIONS):
        nearest = shape_iou(sides, anchors).argmax(axis=1)
        previous = anchors.copy()
        for cluster in np.unique(nearest):
            anchors[cluster] = np.median(sides[nearest == cluster], axis=0)
        if np.array_equal(anchors, previous):
            break
    return anchors


def _smallest_first(anchors: Array) -> Array:
    return anchors[np.argsort(anchors.prod(axis=1), kind="stable")]
