"""Sorts a detector's errors into kinds, much as TIDE does, and finds what each costs in AP50."""

from collections import Counter
from enum import IntEnum

import numpy as np

from utils.boxes import Array, iou
from yolov3.data.dataset import Sample
from yolov3.detections import Detections
from yolov3.evaluation.coco import UNMATCHED, Matcher
from yolov3.evaluation.voc import IGNORED, TRUE_POSITIVE, Ranking, best_first_by_class

_MATCH_IOU, _BACKGROUND_IOU = 0.5, 0.1


class Kind(IntEnum):
    """What kind of result a detection is. `MISSED` is for an object that has no detection."""

    CORRECT = 1
    WRONG_CLASS = 2
    SECOND_CLASS = 3
    LOOSE_BOX = 4
    DUPLICATE = 5
    BACKGROUND = 6
    MISSED = 7


EXTRA_BOXES = (Kind.SECOND_CLASS, Kind.LOOSE_BOX, Kind.DUPLICATE, Kind.BACKGROUND)
"""False positives that the confusion matrix pairs with no object."""
ERRORS = (Kind.WRONG_CLASS, *EXTRA_BOXES, Kind.MISSED)


class Matches:
    """What became of each detection and each object, at a user's confidence `threshold`.

    `images`, `class_ids`, `boxes`, `scores`, `kinds`, `targets` and `in_ap` are parallel arrays
    over every scored detection, best first. A target is the index in `objects` of the one that a
    detection overlaps, or `UNMATCHED` for background.
    """

    def __init__(self, matcher: Matcher, threshold: float) -> None:
        self.objects, self.threshold = matcher.objects, threshold
        self.image_count = len(matcher.samples)
        images, scores = matcher.detections.images, matcher.detections.scores
        per_image = map(_error_kinds, matcher.samples, matcher.found)
        kinds, targets = map(np.concatenate, zip(*per_image, strict=True))
        first_objects = np.searchsorted(self.objects.images, images)
        targets = np.where(targets == UNMATCHED, UNMATCHED, targets + first_objects)
        outcomes, matched = matcher.match(_MATCH_IOU)
        correct = outcomes == TRUE_POSITIVE
        kinds[correct], targets[correct] = Kind.CORRECT, matched[correct]
        order = np.argsort(-scores, kind="stable")
        order = order[outcomes[order] != IGNORED]

        # An object is paired with one box, preferably over the threshold, and then correct.
        paired = order[np.isin(kinds[order], (Kind.CORRECT, Kind.WRONG_CLASS))]
        paired = paired[np.lexsort([kinds[paired], scores[paired] <= threshold])]
        surplus = np.delete(paired, np.unique(targets[paired], return_index=True)[1])
        kinds[surplus[~correct[surplus]]] = Kind.SECOND_CLASS

        self.images, self.class_ids, self.boxes, self.scores = (
            x[order] for x in matcher.detections
        )
        self.kinds, self.targets, self.in_ap = kinds[order], targets[order], matcher.in_ap[order]

    @property
    def over_threshold(self) -> Array:
        """Which detections a user would see."""
        return self.scores > self.threshold

    @property
    def missed(self) -> Array:
        """Which objects are the target of no detection over the threshold."""
        return self.objects.counted & ~self._targets_of(self.over_threshold)

    def count(self, kind: Kind) -> int:
        """How many of a kind there are at the threshold."""
        chosen = self.missed if kind == Kind.MISSED else self.over_threshold & (self.kinds == kind)
        return int(chosen.sum())

    def mean_ap(self, fixed: Kind | None = None) -> float:
        """AP50, or what it would be if one kind of error were fixed.

        Over the threshold, a wrong class or a loose box becomes correct, unless its object is found
        anyway. Other false positives are removed, and so are missed objects that no box matches.
        """
        correct, class_ids = self.kinds == Kind.CORRECT, self.class_ids.copy()
        unfound = self.objects.counted & ~self._targets_of(correct)
        if fixed in (Kind.WRONG_CLASS, Kind.LOOSE_BOX):
            rows = np.flatnonzero(self.over_threshold & (self.kinds == fixed))
            rows = rows[unfound[self.targets[rows]]]
            rows = rows[np.unique(self.targets[rows], return_index=True)[1]]
            correct[rows], class_ids[rows] = True, self.objects.class_ids[self.targets[rows]]
        class_ids[~self.in_ap | (~correct & (self.kinds == fixed))] = UNMATCHED  # in no ranking
        wanted = self.objects.counted & ~(unfound & self.missed & (fixed == Kind.MISSED))
        counts = Counter(self.objects.class_ids[wanted].tolist())
        aps = []
        labelled = self.objects.class_ids[self.objects.counted]
        for class_id, rows in best_first_by_class(class_ids, self.scores, labelled).items():
            ranking = Ranking(rows, self.scores[rows], correct[rows], counts[class_id])
            # A class with every object missed has, once that is fixed, nothing left to get wrong.
            aps.append(ranking.coco_ap() if ranking.objects else 1.0)
        return float(np.mean(aps))

    def confusion(self) -> Counter[tuple[int | str, int | str]]:
        """Counts of (true class, predicted class) at the threshold, each object and box once.

        A box or an object that has no partner is paired with the name of its `Kind`.
        """
        paired = self.over_threshold & np.isin(self.kinds, (Kind.CORRECT, Kind.WRONG_CLASS))
        truth = self.objects.class_ids
        named = truth[self.targets[paired]].tolist(), self.class_ids[paired].tolist()
        pairs: Counter[tuple[int | str, int | str]] = Counter(zip(*named, strict=True))
        for kind in EXTRA_BOXES:
            extra = self.class_ids[self.over_threshold & (self.kinds == kind)]
            pairs.update((kind.name, class_id) for class_id in extra.tolist())
        loose = self.objects.counted & ~self._targets_of(paired) & ~self.missed
        for kind, objects in ((Kind.LOOSE_BOX, loose), (Kind.MISSED, self.missed)):
            pairs.update((class_id, kind.name) for class_id in truth[objects].tolist())
        return pairs

    def errors_by_image(self) -> Array:
        """How many wrong boxes and missed objects each image has, at the threshold."""
        wrong = self.images[self.over_threshold & (self.kinds != Kind.CORRECT)]
        images = np.concatenate([wrong, self.objects.images[self.missed]])
        return np.bincount(images, minlength=self.image_count)

    def _targets_of(self, rows: Array) -> Array:
        return np.isin(np.arange(len(self.objects.images)), self.targets[rows])


def _error_kinds(sample: Sample, found: Detections) -> tuple[Array, Array]:
    """Each detection's kind if it is a false positive, and the index of its target object."""
    # With a last column for no object, so that there is always a nearest one.
    overlap = iou(found.boxes.astype(float), sample.boxes.astype(float))
    overlap = np.pad(overlap * ~sample.crowd, [(0, 0), (0, 1)])
    same_class = found.class_ids[:, None] == np.append(sample.class_ids, UNMATCHED)
    own, other = overlap * same_class, overlap * (~same_class & np.append(sample.counted, False))
    cases = {
        Kind.DUPLICATE: own.max(axis=1) >= _MATCH_IOU,
        Kind.WRONG_CLASS: other.max(axis=1) >= _MATCH_IOU,
        Kind.LOOSE_BOX: own.max(axis=1) >= _BACKGROUND_IOU,
    }
    kinds = np.select(list(cases.values()), list(cases), Kind.BACKGROUND)
    targets = np.where(kinds == Kind.WRONG_CLASS, other.argmax(axis=1), own.argmax(axis=1))
    return kinds, np.where(kinds == Kind.BACKGROUND, UNMATCHED, targets)
