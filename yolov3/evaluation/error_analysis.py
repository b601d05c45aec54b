"""Sorts a detector's errors into kinds, much as TIDE does, and finds what each costs in AP50."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from utils.boxes import Array, iou
from yolov3.data.dataset import Sample
from yolov3.detections import Detections
from yolov3.evaluation import voc
from yolov3.evaluation.coco import UNMATCHED, Matcher
from yolov3.evaluation.voc import Ranking, best_first_by_class

_MATCH_IOU, _BACKGROUND_IOU = 0.5, 0.1


class Kind(IntEnum):
    """What a detection is; `MISSED` is an object that has none."""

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


class Objects(NamedTuple):
    """Every labelled object of every image, as parallel arrays."""

    images: Array
    class_ids: Array
    boxes: Array
    counted: Array


@dataclass(frozen=True)
class Matches:
    """Every scored detection of every image, best first, as parallel arrays."""

    images: Array
    class_ids: Array
    boxes: Array
    scores: Array
    kinds: Array
    targets: Array
    """The index in `objects` of the one that each overlaps, or `UNMATCHED` for background."""
    in_ap: Array
    """Which are within COCO's limit of boxes for a class in an image."""
    objects: Objects
    image_count: int
    threshold: float
    """The confidence threshold of a user's predictions."""

    @classmethod
    def of(cls, samples: Sequence[Sample], found: Sequence[Detections], threshold: float) -> Self:
        matcher = Matcher(samples, found)
        outcomes, matched = matcher.match(_MATCH_IOU)
        offsets = np.cumsum([0, *(len(sample.boxes) for sample in samples)])
        detections, objects = [], []
        for image, (sample, each) in enumerate(zip(samples, found, strict=True)):
            kinds, targets = _error_kinds(sample, each)
            targets = np.where(targets == UNMATCHED, UNMATCHED, targets + offsets[image])
            images = np.full(len(each), image)
            detections.append((images, each.class_ids, each.boxes, each.scores, kinds, targets))
            images = np.full(len(sample.boxes), image)
            objects.append((images, sample.class_ids, sample.boxes, sample.counted))
        columns = list(map(np.concatenate, zip(*detections, strict=True)))
        *_, scores, kinds, targets = columns
        correct = outcomes == voc.TRUE_POSITIVE
        kinds[correct], targets[correct] = Kind.CORRECT, matched[correct]
        order = np.argsort(-scores, kind="stable")
        order = order[outcomes[order] != voc.IGNORED]

        # An object is paired with one box: over the threshold if any is, then correct if any is.
        paired = order[np.isin(kinds[order], (Kind.CORRECT, Kind.WRONG_CLASS))]
        paired = paired[np.lexsort([kinds[paired], scores[paired] <= threshold])]
        surplus = np.delete(paired, np.unique(targets[paired], return_index=True)[1])
        kinds[surplus[~correct[surplus]]] = Kind.SECOND_CLASS

        truth = Objects(*map(np.concatenate, zip(*objects, strict=True)))
        ranked = (column[order] for column in (*columns, matcher.in_ap))
        return cls(*ranked, truth, len(samples), threshold)  # type: ignore[call-arg]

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
        return int(
            np.sum(
                self.missed if kind == Kind.MISSED else self.over_threshold & (self.kinds == kind)
            )
        )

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
        kept = np.flatnonzero(self.in_ap & (correct | (self.kinds != fixed)))
        wanted = self.objects.counted & ~(unfound & self.missed & (fixed == Kind.MISSED))
        counts = Counter(self.objects.class_ids[wanted].tolist())
        aps = []
        for class_id, rows in self._by_class(kept, class_ids).items():
            ranking = Ranking(self.scores[rows], correct[rows], counts[class_id])
            # A class with every object missed has, once that is fixed, nothing left to get wrong.
            aps.append(ranking.coco_ap() if ranking.objects else 1.0)
        return float(np.mean(aps))

    def confusion(self) -> Counter[tuple[int | str, int | str]]:
        """Counts of (true class, predicted class) at the threshold, each object and box once.

        The name of its kind stands in for the other class of an unpaired box or object.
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
        wrong = self.images[self.over_threshold & (self.kinds != Kind.CORRECT)]
        images = np.concatenate([wrong, self.objects.images[self.missed]])
        return np.bincount(images, minlength=self.image_count)

    def _targets_of(self, rows: Array) -> Array:
        return np.isin(np.arange(len(self.objects.images)), self.targets[rows])

    def _by_class(self, rows: Array, class_ids: Array) -> dict[int, Array]:
        wanted = self.objects.class_ids[self.objects.counted]
        indices = best_first_by_class(class_ids[rows], self.scores[rows], wanted)
        return {class_id: rows[each] for class_id, each in indices.items()}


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
