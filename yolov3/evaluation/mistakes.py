"""Sorts a detector's mistakes into kinds, and finds what each kind costs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from utils.boxes import Array
from utils.detections import Detections
from yolov3.data.dataset import Sample
from yolov3.evaluation import voc
from yolov3.evaluation.voc import Ranking

_HIT, _NEAR = 0.5, 0.1
_NOTHING = -1
_RESAMPLES = 1000


class Kind(IntEnum):
    """What a detection is; `MISSED` is an object that has none."""

    UNSCORED = 0
    RIGHT = 1
    WRONG_CLASS = 2
    LOOSE_BOX = 3
    DUPLICATE = 4
    BACKGROUND = 5
    MISSED = 6


MISTAKES = (Kind.WRONG_CLASS, Kind.LOOSE_BOX, Kind.DUPLICATE, Kind.BACKGROUND, Kind.MISSED)


class Objects(NamedTuple):
    """Every labelled object of every image, as parallel arrays."""

    images: Array
    class_ids: Array
    boxes: Array
    counted: Array


@dataclass(frozen=True)
class Verdicts:
    """Every scored detection of every image, best first, as parallel arrays."""

    images: Array
    class_ids: Array
    boxes: Array
    scores: Array
    kinds: Array
    targets: Array
    """The place in `objects` of what each was aimed at."""
    objects: Objects
    image_count: int
    threshold: float
    """What a user's predictions must score over."""

    @classmethod
    def of(cls, samples: Sequence[Sample], found: Sequence[Detections], threshold: float) -> Self:
        firsts = np.cumsum([0, *(len(sample.boxes) for sample in samples)])
        detections, objects = [], []
        for image, (sample, each) in enumerate(zip(samples, found, strict=True)):
            kinds, targets = _sort_out(sample, each)
            targets = np.where(targets == _NOTHING, _NOTHING, targets + firsts[image])
            images = np.full(len(each), image)
            detections.append((images, each.class_ids, each.boxes, each.scores, kinds, targets))
            images = np.full(len(sample.boxes), image)
            objects.append((images, sample.class_ids, sample.boxes, sample.counted))
        *_, scores, kinds, _ = columns = list(map(np.concatenate, zip(*detections, strict=True)))
        order = np.argsort(-scores, kind="stable")
        order = order[kinds[order] != Kind.UNSCORED]
        truth = Objects(*map(np.concatenate, zip(*objects, strict=True)))
        return cls(*(column[order] for column in columns), truth, len(samples), threshold)  # type: ignore[call-arg]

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
        """VOC12 mAP, or what it would be if one kind of mistake were never made.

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
        kept = right | (self.kinds != mended)
        wanted = self.objects.counted & ~(unfound & self.missed & (mended == Kind.MISSED))
        counts = Counter(self.objects.class_ids[wanted].tolist())
        aps = []
        for class_id in self._scored_classes():
            rows = kept & (class_ids == class_id)
            ranking = Ranking(self.scores[rows], right[rows], counts[class_id])
            # A class with every object missed has, once that is mended, nothing left to get wrong.
            aps.append(ranking.all_point_ap() if ranking.objects else 1.0)
        return float(np.mean(aps))

    def interval(self) -> tuple[float, float]:
        """The middle 95% of VOC12 mAP over test sets drawn from these images with replacement."""
        chances = np.full(self.image_count, 1 / self.image_count)
        draws = np.random.default_rng(0).multinomial(self.image_count, chances, _RESAMPLES)
        totals, class_counts = np.zeros(_RESAMPLES), np.zeros(_RESAMPLES)
        for class_id in self._scored_classes():
            rows = np.flatnonzero(self.class_ids == class_id)
            right = self.kinds[rows] == Kind.RIGHT
            rows = rows[: np.flatnonzero(right).max(initial=-1) + 1]  # the rest add no area
            holders = self.objects.images[
                self.objects.counted & (self.objects.class_ids == class_id)
            ]
            for draw, times in enumerate(draws):
                if objects := times[holders].sum():
                    drawn = np.repeat(np.arange(len(rows)), times[self.images[rows]])
                    totals[draw] += Ranking(
                        self.scores[rows[drawn]], right[drawn], objects
                    ).all_point_ap()
                    class_counts[draw] += 1
        means = totals[class_counts > 0] / class_counts[class_counts > 0]
        low, high = np.quantile(means, [0.025, 0.975]).tolist()
        return low, high

    def confusion(self) -> Counter[tuple[int | None, int | None]]:
        """Counts of (true class, shown class), with None for no object or no box."""
        claims = np.flatnonzero(self.shown & np.isin(self.kinds, (Kind.RIGHT, Kind.WRONG_CLASS)))
        claims = claims[np.argsort(self.kinds[claims], kind="stable")]
        claimed, first = np.unique(self.targets[claims], return_index=True)
        truth, winners = self.objects.class_ids, claims[first]
        pairs: list[tuple[int | None, int | None]] = []
        pairs += zip(truth[claimed].tolist(), self.class_ids[winners].tolist(), strict=True)
        pairs += [
            (None, c)
            for c in self.class_ids[np.setdiff1d(np.flatnonzero(self.shown), winners)].tolist()
        ]
        pairs += [
            (c, None)
            for c in truth[np.setdiff1d(np.flatnonzero(self.objects.counted), claimed)].tolist()
        ]
        return Counter(pairs)

    def mistakes_by_image(self) -> Array:
        wrong = self.images[self.shown & (self.kinds != Kind.RIGHT)]
        images = np.concatenate([wrong, self.objects.images[self.missed]])
        return np.bincount(images, minlength=self.image_count)

    def _aimed_at(self, rows: Array) -> Array:
        return np.isin(np.arange(len(self.objects.images)), self.targets[rows])

    def _scored_classes(self) -> list[int]:
        return np.unique(self.objects.class_ids[self.objects.counted]).tolist()


def _sort_out(sample: Sample, found: Detections) -> tuple[Array, Array]:
    """Each detection's kind, and the object that it was aimed at."""
    verdicts = voc.judge(sample, found, _HIT)
    # With a last column for no object, so that there is always a nearest one.
    overlap = np.pad(voc.overlaps(sample, found) * sample.counted, [(0, 0), (0, 1)])
    same_class = found.class_ids[:, None] == np.append(sample.class_ids, _NOTHING)
    own, other = overlap * same_class, overlap * ~same_class
    cases = {
        Kind.UNSCORED: verdicts == voc.UNSCORED,
        Kind.RIGHT: verdicts == voc.RIGHT,
        Kind.DUPLICATE: own.max(axis=1) >= _HIT,
        Kind.WRONG_CLASS: other.max(axis=1) >= _HIT,
        Kind.LOOSE_BOX: own.max(axis=1) >= _NEAR,
    }
    kinds = np.select(list(cases.values()), list(cases), Kind.BACKGROUND)
    targets = np.where(kinds == Kind.WRONG_CLASS, other.argmax(axis=1), own.argmax(axis=1))
    return kinds, np.where(np.isin(kinds, (Kind.UNSCORED, Kind.BACKGROUND)), _NOTHING, targets)
