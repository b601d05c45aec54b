"""Sorts a detector's mistakes into kinds, and finds what each kind costs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from utils.boxes import Array, iou
from yolov3.data.dataset import Sample
from yolov3.evaluation import voc
from yolov3.evaluation.coco import NOTHING, Matcher
from yolov3.evaluation.voc import Ranking, best_first_by_class
from yolov3.media.detections import Detections

_HIT, _NEAR = 0.5, 0.1
_RESAMPLES = 1000


class Kind(IntEnum):
    """What a detection is; `MISSED` is an object that has none."""

    UNSCORED = 0
    RIGHT = 1
    WRONG_CLASS = 2
    SECOND_CLASS = 3
    LOOSE_BOX = 4
    DUPLICATE = 5
    BACKGROUND = 6
    MISSED = 7


SPARE_BOXES = (Kind.SECOND_CLASS, Kind.LOOSE_BOX, Kind.DUPLICATE, Kind.BACKGROUND)
"""The kinds of box that are no object's answer."""
MISTAKES = (Kind.WRONG_CLASS, *SPARE_BOXES, Kind.MISSED)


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
    """The place in `objects` of what each was aimed at."""
    in_ap: Array
    objects: Objects
    image_count: int
    threshold: float
    """What a user's predictions must score over."""

    @classmethod
    def of(cls, samples: Sequence[Sample], found: Sequence[Detections], threshold: float) -> Self:
        matcher = Matcher(samples, found)
        outcomes, claimed = matcher.match(_HIT)
        firsts = np.cumsum([0, *(len(sample.boxes) for sample in samples)])
        detections, objects = [], []
        for image, (sample, each) in enumerate(zip(samples, found, strict=True)):
            kinds, targets = _sort_out(sample, each)
            targets = np.where(targets == NOTHING, NOTHING, targets + firsts[image])
            images = np.full(len(each), image)
            detections.append((images, each.class_ids, each.boxes, each.scores, kinds, targets))
            images = np.full(len(sample.boxes), image)
            objects.append((images, sample.class_ids, sample.boxes, sample.counted))
        columns = list(map(np.concatenate, zip(*detections, strict=True)))
        *_, scores, kinds, targets = columns
        right = outcomes == voc.RIGHT
        kinds[right], targets[right] = Kind.RIGHT, claimed[right]
        order = np.argsort(-scores, kind="stable")
        order = order[outcomes[order] != voc.UNSCORED]

        # An object's answer is a shown box before a faint one, and then a right before a wrong one.
        answers = order[np.isin(kinds[order], (Kind.RIGHT, Kind.WRONG_CLASS))]
        answers = answers[np.lexsort([kinds[answers], scores[answers] <= threshold])]
        further = np.delete(answers, np.unique(targets[answers], return_index=True)[1])
        kinds[further[~right[further]]] = Kind.SECOND_CLASS

        truth = Objects(*map(np.concatenate, zip(*objects, strict=True)))
        ranked = (column[order] for column in (*columns, matcher.in_ap))
        return cls(*ranked, truth, len(samples), threshold)  # type: ignore[call-arg]

    @property
    def shown(self) -> Array:
        """Which detections a user would see."""
        return self.scores > self.threshold

    @property
    def missed(self) -> Array:
        """Which objects no shown detection was aimed at."""
        return self.objects.counted & ~self._aimed_at(self.shown)

    def tally(self, kind: Kind) -> int:
        """How many of a kind a user would see."""
        return int(
            np.sum(self.missed if kind == Kind.MISSED else self.shown & (self.kinds == kind))
        )

    def mean_ap(self, mended: Kind | None = None) -> float:
        """AP50, or what it would be if one kind of mistake were never made.

        A shown box of the wrong class or size becomes right, unless its object is found anyway.
        Other false boxes vanish, and so do missed objects that no faint box finds.
        """
        right, class_ids = self.kinds == Kind.RIGHT, self.class_ids.copy()
        unfound = self.objects.counted & ~self._aimed_at(right)
        if mended in (Kind.WRONG_CLASS, Kind.LOOSE_BOX):
            rows = np.flatnonzero(self.shown & (self.kinds == mended))
            rows = rows[unfound[self.targets[rows]]]
            rows = rows[np.unique(self.targets[rows], return_index=True)[1]]
            right[rows], class_ids[rows] = True, self.objects.class_ids[self.targets[rows]]
        kept = np.flatnonzero(self.in_ap & (right | (self.kinds != mended)))
        wanted = self.objects.counted & ~(unfound & self.missed & (mended == Kind.MISSED))
        counts = Counter(self.objects.class_ids[wanted].tolist())
        aps = []
        for class_id, rows in self._by_class(kept, class_ids).items():
            ranking = Ranking(self.scores[rows], right[rows], counts[class_id])
            # A class with every object missed has, once that is mended, nothing left to get wrong.
            aps.append(ranking.coco_ap() if ranking.objects else 1.0)
        return float(np.mean(aps))

    def interval(self) -> tuple[float, float]:
        """The middle 95% of AP50 over test sets drawn from these images with replacement."""
        chances = np.full(self.image_count, 1 / self.image_count)
        draws = np.random.default_rng(0).multinomial(self.image_count, chances, _RESAMPLES)
        totals, class_counts = np.zeros(_RESAMPLES), np.zeros(_RESAMPLES)
        for class_id, rows in self._by_class(np.flatnonzero(self.in_ap), self.class_ids).items():
            right = self.kinds[rows] == Kind.RIGHT
            images = self.images[rows[: np.flatnonzero(right).max(initial=-1) + 1]]  # to last hit
            holders = self.objects.images[
                self.objects.counted & (self.objects.class_ids == class_id)
            ]
            for draw, times in enumerate(draws):
                if objects := times[holders].sum():
                    drawn = np.repeat(np.arange(len(images)), times[images])
                    ranking = Ranking(self.scores[rows[drawn]], right[drawn], objects)
                    totals[draw] += ranking.coco_ap()
                    class_counts[draw] += 1
        means = totals[class_counts > 0] / class_counts[class_counts > 0]
        low, high = np.quantile(means, [0.025, 0.975]).tolist()
        return low, high

    def confusion(self) -> Counter[tuple[int | str, int | str]]:
        """Counts of (true class, shown class), with each object and each shown box in one pair.

        The name of its kind stands for the missing half of a box or an object that has no partner.
        """
        answers = self.shown & np.isin(self.kinds, (Kind.RIGHT, Kind.WRONG_CLASS))
        truth = self.objects.class_ids
        named = truth[self.targets[answers]].tolist(), self.class_ids[answers].tolist()
        pairs: Counter[tuple[int | str, int | str]] = Counter(zip(*named, strict=True))
        for kind in SPARE_BOXES:
            spare = self.class_ids[self.shown & (self.kinds == kind)]
            pairs.update((kind.name, class_id) for class_id in spare.tolist())
        loose = self.objects.counted & ~self._aimed_at(answers) & ~self.missed
        for kind, objects in ((Kind.LOOSE_BOX, loose), (Kind.MISSED, self.missed)):
            pairs.update((class_id, kind.name) for class_id in truth[objects].tolist())
        return pairs

    def mistakes_by_image(self) -> Array:
        wrong = self.images[self.shown & (self.kinds != Kind.RIGHT)]
        images = np.concatenate([wrong, self.objects.images[self.missed]])
        return np.bincount(images, minlength=self.image_count)

    def _aimed_at(self, rows: Array) -> Array:
        return np.isin(np.arange(len(self.objects.images)), self.targets[rows])

    def _by_class(self, rows: Array, class_ids: Array) -> dict[int, Array]:
        wanted = self.objects.class_ids[self.objects.counted]
        places = best_first_by_class(class_ids[rows], self.scores[rows], wanted)
        return {class_id: rows[each] for class_id, each in places.items()}


def _sort_out(sample: Sample, found: Detections) -> tuple[Array, Array]:
    """Each detection's kind if it is not right, and the object that it was aimed at."""
    # With a last column for no object, so that there is always a nearest one.
    overlap = iou(found.boxes.astype(float), sample.boxes.astype(float))
    overlap = np.pad(overlap * ~sample.crowd, [(0, 0), (0, 1)])
    same_class = found.class_ids[:, None] == np.append(sample.class_ids, NOTHING)
    own, other = overlap * same_class, overlap * (~same_class & np.append(sample.counted, False))
    cases = {
        Kind.DUPLICATE: own.max(axis=1) >= _HIT,
        Kind.WRONG_CLASS: other.max(axis=1) >= _HIT,
        Kind.LOOSE_BOX: own.max(axis=1) >= _NEAR,
    }
    kinds = np.select(list(cases.values()), list(cases), Kind.BACKGROUND)
    targets = np.where(kinds == Kind.WRONG_CLASS, other.argmax(axis=1), own.argmax(axis=1))
    return kinds, np.where(kinds == Kind.BACKGROUND, NOTHING, targets)
