"""COCO's average precision, as pycocotools computes it, in memory that follows the detections."""

from collections.abc import Sequence

import numpy as np

from utils.boxes import Array, area, intersection, iou
from yolov3.data.dataset import Sample
from yolov3.detections import Detections
from yolov3.evaluation.voc import (
    FALSE_POSITIVE,
    IGNORED,
    TRUE_POSITIVE,
    Ranking,
    best_first_by_class,
)

AREA_RANGES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}
"""COCO's sizes of object, in square pixels of the image."""
UNMATCHED = -1

_ANY_SIZE = (0, 1e10)
IOUS = np.linspace(0.5, 0.95, 10)
# COCO counts this many boxes of a class in an image. With more objects than `_CROWDED`, a few
# false positives would push true ones out, so then all of them count.
_MAX_PER_CLASS, _CROWDED = 100, 75


class Matcher:
    """Matches detections to objects. Both are indexed through all the images, in their order."""

    def __init__(self, samples: Sequence[Sample], found: Sequence[Detections]) -> None:
        self._scores = np.concatenate([each.scores for each in found])
        self._areas = np.concatenate([area(each.boxes) for each in found])
        self._object_areas = np.concatenate([area(each.boxes) for each in samples])
        self._object_classes = np.concatenate([each.class_ids for each in samples])
        self._counted = np.concatenate([each.counted for each in samples])
        self._crowd = np.concatenate([each.crowd for each in samples])
        self._rows = best_first_by_class(
            np.concatenate([each.class_ids for each in found]),
            self._scores,
            self._object_classes[self._counted],
        )
        most = max(np.bincount(each.class_ids[each.counted]).max(initial=0) for each in samples)
        ranks = np.concatenate([_ranks_in_class(each) for each in found])
        self.in_ap: Array = (ranks < _MAX_PER_CLASS) | (most > _CROWDED)
        """Which detections AP counts."""

        pairs, detections, objects = [], 0, 0
        for sample, each in zip(samples, found, strict=True):
            overlap = _overlaps(sample, each)
            rows, columns = np.nonzero(overlap >= IOUS[0])
            pairs.append((rows + detections, columns + objects, overlap[rows, columns]))
            detections, objects = detections + len(each), objects + len(sample.boxes)
        self._pairs = tuple(map(np.concatenate, zip(*pairs, strict=True)))

    def to_find(self, areas: tuple[float, float] = _ANY_SIZE) -> Array:
        """Which objects count, among those whose area is within `areas`."""
        return self._counted & (areas[0] <= self._object_areas) & (self._object_areas <= areas[1])

    def match(
        self, iou_threshold: float = 0.5, areas: tuple[float, float] = _ANY_SIZE
    ) -> tuple[Array, Array]:
        """Each detection's outcome, and its object's index or `UNMATCHED`.

        Best score first, each takes the free object that it overlaps most, preferring one that
        counts. Of equal overlaps, the last wins. A crowd region takes any number of detections.
        """
        to_find = self.to_find(areas)
        rows, objects, overlap = (each[self._pairs[2] >= iou_threshold] for each in self._pairs)
        order = np.lexsort([-objects, -overlap, ~to_find[objects], rows, -self._scores[rows]])
        matched: dict[int, int] = {}
        taken = set()
        for row, target in zip(rows[order].tolist(), objects[order].tolist(), strict=True):
            if row not in matched and (target not in taken or self._crowd[target]):
                matched[row] = target
                taken.add(target)

        targets = np.full(len(self._scores), UNMATCHED)
        targets[list(matched)] = list(matched.values())
        outcomes = np.where(
            (areas[0] <= self._areas) & (self._areas <= areas[1]), FALSE_POSITIVE, IGNORED
        )
        outcomes[list(matched)] = np.where(to_find[list(matched.values())], TRUE_POSITIVE, IGNORED)
        return outcomes, targets

    def rankings(
        self,
        iou_threshold: float = 0.5,
        areas: tuple[float, float] = _ANY_SIZE,
        for_ap: bool = False,
    ) -> dict[int, Ranking]:
        """One for each class id that has objects of any size to find, ascending."""
        ranked = self.ranked_rows(iou_threshold, areas, for_ap)
        return {class_id: ranking for class_id, (_, ranking) in ranked.items()}

    def ranked_rows(
        self,
        iou_threshold: float = 0.5,
        areas: tuple[float, float] = _ANY_SIZE,
        for_ap: bool = False,
    ) -> dict[int, tuple[Array, Ranking]]:
        """`rankings`, each with the indices of its detections."""
        outcomes, _ = self.match(iou_threshold, areas)
        scored = (outcomes != IGNORED) & (self.in_ap | (not for_ap))
        objects = np.bincount(self._object_classes, self.to_find(areas)).astype(int).tolist()
        rankings = {}
        for class_id, every_row in self._rows.items():
            rows = every_row[scored[every_row]]
            rankings[class_id] = (
                rows,
                Ranking(self._scores[rows], outcomes[rows] == TRUE_POSITIVE, objects[class_id]),
            )
        return rankings

    def ap(self, areas: tuple[float, float] = _ANY_SIZE) -> Array:
        """AP of each class at IoU 0.50, 0.55 ... 0.95: (classes, 10).

        Only objects within `areas` count, and a class that has none scores -1.
        """
        by_iou = (
            self.rankings(iou_threshold, areas, for_ap=True).values() for iou_threshold in IOUS
        )
        return np.transpose([[r.coco_ap() if r.objects else -1 for r in each] for each in by_iou])


def _overlaps(sample: Sample, found: Detections) -> Array:
    """IoU with each object of a detection's class; with a crowd, the share that lies inside it."""
    boxes, truth = found.boxes.astype(float), sample.boxes.astype(float)
    overlap, areas = iou(boxes, truth), area(boxes)[:, None]
    overlap[:, sample.crowd] = intersection(boxes, truth[sample.crowd]) / np.where(areas, areas, 1)
    return overlap * (found.class_ids[:, None] == sample.class_ids)


def _ranks_in_class(found: Detections) -> Array:
    """How many detections of its class outscore each one. Ties keep their order."""
    order = np.lexsort([-found.scores, found.class_ids])
    class_ids = found.class_ids[order]
    return (np.arange(len(found)) - np.searchsorted(class_ids, class_ids))[order.argsort()]
