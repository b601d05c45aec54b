"""How far scores would vary between sets of images like these, by resampling the images."""

from collections.abc import Sequence

import numpy as np

from utils.boxes import Array
from yolov3.evaluation.coco import IOUS, Matcher
from yolov3.evaluation.voc import HUNDREDTHS, Ranking

# A large set gets fewer resamples, since each costs more and the interval is narrow anyway.
_MIN_RESAMPLES, _MAX_RESAMPLES, _DRAWS = 200, 1000, 500_000
_VALUES_AT_ONCE = 2**21


def resampled_ap(matcher: Matcher, ious: Sequence[float] | Array = IOUS) -> Array:
    """The mean AP over the classes for each resample of the images, as (resamples, IoUs).

    The resamples depend only on the number of images, so every model gets the same ones.
    """
    images, truth = len(matcher.samples), matcher.objects
    resamples = int(np.clip(_DRAWS / images, _MIN_RESAMPLES, _MAX_RESAMPLES))
    times = np.random.default_rng(0).multinomial(images, np.full(images, 1 / images), resamples)
    times = times.astype(np.float32)

    totals, classes = np.zeros((2, resamples, len(ious)))
    for column, iou in enumerate(ious):
        for class_id, ranking in matcher.rankings(iou, for_ap=True).items():
            in_class = truth.counted & (truth.class_ids == class_id)
            objects = times[:, truth.images[in_class]].sum(axis=1, dtype=float)
            found_in = matcher.detections.images[ranking.rows]
            totals[:, column] += _weighted_ap(ranking, found_in, times, objects)
            classes[:, column] += objects > 0
    return totals[classes[:, 0] > 0] / classes[classes[:, 0] > 0]


def middle_95(values: Array) -> tuple[float, float]:
    """The 2.5th and 97.5th percentiles."""
    low, high = np.quantile(values, [0.025, 0.975]).tolist()
    return low, high


def _weighted_ap(ranking: Ranking, images: Array, times: Array, objects: Array) -> Array:
    """COCO's AP for each row of `times`, which says how often each image is drawn."""
    hits, aps = np.flatnonzero(ranking.correct), np.zeros(len(times))
    if not len(hits):
        return aps
    images = images[: hits[-1] + 1]  # detections after the last true positive cannot change AP
    step = max(1, _VALUES_AT_ONCE // len(images))
    for start in range(0, len(times), step):
        part = slice(start, start + step)
        weights = times[part].take(images, axis=1)
        true_positives = weights[:, hits].cumsum(axis=1)
        precision = true_positives / np.maximum(weights.cumsum(axis=1)[:, hits], 1)
        precision = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
        levels = np.floor(100 * true_positives / np.maximum(objects[part, None], 1)) + 1
        aps[part] = (precision * np.diff(levels, axis=1, prepend=0)).sum(axis=1) / len(HUNDREDTHS)
    return aps
