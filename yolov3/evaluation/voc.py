"""Pascal VOC's average precision, as its development kit computes it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from utils.boxes import Array, area, intersection, iou
from yolov3.data.dataset import Sample
from yolov3.detections import Detections

TRUE_POSITIVE, FALSE_POSITIVE, IGNORED = 1, 0, -1
HUNDREDTHS = np.linspace(0, 1, 101)
# The development kit counts whole pixels, so each side is one longer than its corners say.
_INCLUSIVE = np.array([0, 0, 1, 1], np.float64)


class Ranking(NamedTuple):
    """One class's detections over all images, best first."""

    rows: Array
    """Their indices among the detections of every class."""
    scores: Array
    correct: Array
    """Which are true positives."""
    objects: int
    """How many there are to find."""

    def curve(self) -> tuple[Array, Array]:
        """Recall at each rank, and the best precision at that or any higher recall."""
        true_positives = np.cumsum(self.correct)
        precision = true_positives / np.arange(1, len(true_positives) + 1)
        return true_positives / self.objects, np.maximum.accumulate(precision[::-1])[::-1]

    def eleven_point_ap(self) -> float:
        """VOC 2007's AP: the mean precision at 11 levels of recall."""
        recall, precision = self.curve()
        return float(
            np.mean([precision[recall >= tenth / 10].max(initial=0) for tenth in range(11)])
        )

    def all_point_ap(self) -> float:
        """AP from VOC 2010 on: the area under the curve."""
        recall, precision = self.curve()
        return float(np.diff(recall, prepend=0) @ precision)

    def precision_by_recall(self) -> Array:
        """The best precision at each of `HUNDREDTHS` of recall or more."""
        recall, precision = self.curve()
        return np.append(precision, 0)[np.searchsorted(recall, HUNDREDTHS)]

    def coco_ap(self) -> float:
        """COCO's AP: the mean precision at 101 levels of recall."""
        return float(self.precision_by_recall().mean())

    def at_thresholds(self, thresholds: Array) -> Array:
        """Precision, recall and F1 at each score threshold, (3, N). With no box over it, 0."""
        # In the scores' own type, as a detector compares them.
        kept = np.searchsorted(-self.scores, -thresholds.astype(self.scores.dtype))
        true_positives = np.append(0, np.cumsum(self.correct))[kept]
        return np.array(
            [
                true_positives / np.maximum(kept, 1),
                true_positives / self.objects,
                2 * true_positives / (kept + self.objects),
            ]
        )


def best_first_by_class(class_ids: Array, scores: Array, object_classes: Array) -> dict[int, Array]:
    """For each id in `object_classes`, ascending: its detections' indices, best score first."""
    order, chosen = np.lexsort([-scores, class_ids]), np.unique(object_classes)
    spans = np.searchsorted(class_ids[order], [chosen, chosen + 1]).T
    return {int(each): order[start:end] for each, (start, end) in zip(chosen, spans, strict=True)}


def rank(
    samples: Sequence[Sample], found: Sequence[Detections], iou_threshold: float = 0.5
) -> dict[int, Ranking]:
    """A ranking for each class id that has objects to find."""
    outcomes = np.concatenate(
        [outcomes_of(*pair, iou_threshold) for pair in zip(samples, found, strict=True)]
    )
    scores = np.concatenate([each.scores for each in found])
    class_ids = np.concatenate([each.class_ids for each in found])
    class_ids[outcomes == IGNORED] = -1
    object_classes = np.concatenate([sample.class_ids[sample.counted] for sample in samples])
    objects = np.bincount(object_classes).tolist()
    return {
        class_id: Ranking(rows, scores[rows], outcomes[rows] == TRUE_POSITIVE, objects[class_id])
        for class_id, rows in best_first_by_class(class_ids, scores, object_classes).items()
    }


def outcomes_of(sample: Sample, found: Detections, iou_threshold: float) -> Array:
    """Each detection's outcome, (N,).

    A detection can match only the object of its class that it overlaps most. Of several that
    match one object, the best score wins.
    """
    outcomes = np.full(len(found), FALSE_POSITIVE, np.int8)
    if not len(sample.boxes):
        return outcomes
    boxes, truth = found.boxes + _INCLUSIVE, sample.boxes + _INCLUSIVE
    same_class = found.class_ids[:, None] == sample.class_ids
    overlap = iou(boxes, truth) * (same_class & ~sample.crowd)
    nearest, matched = overlap.argmax(axis=1), overlap.max(axis=1) >= iou_threshold

    inside_crowd = intersection(boxes, truth) / area(boxes)[:, None] * (same_class & sample.crowd)
    in_crowd = inside_crowd.max(axis=1) >= iou_threshold
    outcomes[np.where(matched, sample.difficult[nearest], in_crowd)] = IGNORED
    candidates = np.argsort(-found.scores, kind="stable")
    candidates = candidates[matched[candidates] & ~sample.difficult[nearest[candidates]]]
    outcomes[candidates[np.unique(nearest[candidates], return_index=True)[1]]] = TRUE_POSITIVE
    return outcomes
