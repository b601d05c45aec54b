"""Pascal VOC's average precision, as its development kit computes it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from utils.boxes import Array, area, intersection, iou
from yolov3.data.dataset import Sample
from yolov3.media.detections import Detections

RIGHT, WRONG, UNSCORED = 1, 0, -1
HUNDREDTHS = np.linspace(0, 1, 101)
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

    def precision_by_recall(self) -> Array:
        """The best precision at each of `HUNDREDTHS` of recall or more."""
        recall, precision = self.curve()
        return np.append(precision, 0)[np.searchsorted(recall, HUNDREDTHS)]

    def coco_ap(self) -> float:
        """COCO's measure, at 101 points."""
        return float(self.precision_by_recall().mean())

    def over(self, thresholds: Array) -> Array:
        """Precision, recall and F1 of what scores over each threshold, (3, N); 0 if none does."""
        # In the scores' own type, as a detector compares them.
        kept = np.searchsorted(-self.scores, -thresholds.astype(self.scores.dtype))
        hits = np.append(0, np.cumsum(self.right))[kept]
        return np.array(
            [hits / np.maximum(kept, 1), hits / self.objects, 2 * hits / (kept + self.objects)]
        )


def best_first_by_class(class_ids: Array, scores: Array, wanted: Array) -> dict[int, Array]:
    """The places of the detections of each class id that is among `wanted`, in rising order."""
    order, chosen = np.lexsort([-scores, class_ids]), np.unique(wanted)
    spans = np.searchsorted(class_ids[order], [chosen, chosen + 1]).T
    return {int(each): order[start:end] for each, (start, end) in zip(chosen, spans, strict=True)}


def rank(
    samples: Sequence[Sample], found: Sequence[Detections], min_iou: float = 0.5
) -> dict[int, Ranking]:
    """A ranking for each class id that has objects to find."""
    outcomes = np.concatenate([judge(*pair, min_iou) for pair in zip(samples, found, strict=True)])
    scores = np.concatenate([each.scores for each in found])
    class_ids = np.concatenate([each.class_ids for each in found])
    scored = outcomes != UNSCORED
    scores, right = scores[scored], outcomes[scored] == RIGHT

    wanted = np.concatenate([sample.class_ids[sample.counted] for sample in samples])
    objects = np.bincount(wanted).tolist()
    return {
        class_id: Ranking(scores[rows], right[rows], objects[class_id])
        for class_id, rows in best_first_by_class(class_ids[scored], scores, wanted).items()
    }


def judge(sample: Sample, found: Detections, min_iou: float) -> Array:
    """Each detection tries only its nearest object of the same class; the best score claims it."""
    outcomes = np.full(len(found), WRONG, np.int8)
    if not len(sample.boxes):
        return outcomes
    boxes, truth = found.boxes + _INCLUSIVE, sample.boxes + _INCLUSIVE
    same_class = found.class_ids[:, None] == sample.class_ids
    overlap = iou(boxes, truth) * (same_class & ~sample.crowd)
    nearest, matched = overlap.argmax(axis=1), overlap.max(axis=1) >= min_iou

    inside_crowd = intersection(boxes, truth) / area(boxes)[:, None] * (same_class & sample.crowd)
    outcomes[np.where(matched, sample.difficult[nearest], inside_crowd.max(axis=1) >= min_iou)] = (
        UNSCORED
    )
    claims = np.argsort(-found.scores, kind="stable")
    claims = claims[matched[claims] & ~sample.difficult[nearest[claims]]]
    outcomes[claims[np.unique(nearest[claims], return_index=True)[1]]] = RIGHT
    return outcomes
