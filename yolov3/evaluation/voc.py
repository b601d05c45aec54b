"""Pascal VOC's average precision, as its development kit computes it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from utils.boxes import Array, area, intersection, iou
from utils.detections import Detections
from yolov3.data.dataset import Sample

RIGHT, WRONG, UNSCORED = 1, 0, -1
# The kit counts whole pixels, so each side is one longer than its corners say.
_INCLUSIVE = np.array([0, 0, 1, 1], np.float64)


class Ranking(NamedTuple):
    """One class's detections over all images, best first."""

    scores: Array
    right: Array
    objects: int

    def curve(self) -> tuple[Array, Array]:
        """Recall at each rank, and the best precision at that or any higher recall."""
        hits = np.cumsum(self.right)
        precision = hits / np.arange(1, len(hits) + 1)
        return hits / self.objects, np.maximum.accumulate(precision[::-1])[::-1]

    def eleven_point_ap(self) -> float:
        """VOC 2007's measure."""
        recall, precision = self.curve()
        return float(
            np.mean([precision[recall >= tenth / 10].max(initial=0) for tenth in range(11)])
        )

    def all_point_ap(self) -> float:
        """The measure from VOC 2010 on."""
        recall, precision = self.curve()
        return float(np.diff(recall, prepend=0) @ precision)

    def over(self, thresholds: Array) -> tuple[Array, Array]:
        """How many detections score over each threshold, and how many of those are right."""
        kept = np.searchsorted(-self.scores, -thresholds)
        return kept, np.append(0, np.cumsum(self.right))[kept]

    def f1(self, thresholds: Array) -> Array:
        """F1 of the detections that score over each threshold."""
        kept, hits = self.over(thresholds)
        return 2 * hits / (kept + self.objects)


def rank(
    samples: Sequence[Sample], found: Sequence[Detections], min_iou: float = 0.5
) -> dict[int, Ranking]:
    """A ranking for each class id that has objects to find."""
    verdicts = np.concatenate([judge(*pair, min_iou) for pair in zip(samples, found, strict=True)])
    scores = np.concatenate([each.scores for each in found])
    class_ids = np.concatenate([each.class_ids for each in found])
    order = np.argsort(-scores, kind="stable")
    order = order[verdicts[order] != UNSCORED]

    wanted = np.concatenate([sample.class_ids[sample.counted] for sample in samples])
    rankings = {}
    for class_id, objects in zip(*np.unique(wanted, return_counts=True), strict=True):
        rows = order[class_ids[order] == class_id]
        rankings[int(class_id)] = Ranking(scores[rows], verdicts[rows] == RIGHT, int(objects))
    return rankings


def overlaps(sample: Sample, found: Detections) -> Array:
    """The kit's IoU of each detection with each object; 0 with a crowd."""
    return iou(found.boxes + _INCLUSIVE, sample.boxes + _INCLUSIVE) * ~sample.crowd


def judge(sample: Sample, found: Detections, min_iou: float) -> Array:
    """Each detection tries only its nearest object of the same class; the best score claims it."""
    verdicts = np.full(len(found), WRONG)
    if not len(sample.boxes):
        return verdicts
    boxes, truth = found.boxes + _INCLUSIVE, sample.boxes + _INCLUSIVE
    same_class = found.class_ids[:, None] == sample.class_ids
    overlap = overlaps(sample, found) * same_class
    nearest, matched = overlap.argmax(axis=1), overlap.max(axis=1) >= min_iou

    inside_crowd = intersection(boxes, truth) / area(boxes)[:, None] * (same_class & sample.crowd)
    verdicts[np.where(matched, sample.difficult[nearest], inside_crowd.max(axis=1) >= min_iou)] = (
        UNSCORED
    )
    claims = np.argsort(-found.scores, kind="stable")
    claims = claims[matched[claims] & ~sample.difficult[nearest[claims]]]
    verdicts[claims[np.unique(nearest[claims], return_index=True)[1]]] = RIGHT
    return verdicts
