"""COCO's average precision, as pycocotools computes it, in memory that follows the detections."""

from collections.abc import Sequence

import numpy as np

from utils.boxes import Array, area, intersection, iou
from yolov3.data.dataset import Sample
from yolov3.evaluation.voc import RIGHT, UNSCORED, WRONG, Ranking, best_first_by_class
from yolov3.media.detections import Detections

SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}
"""COCO's bands of area, in the image's pixels."""
NOTHING = -1

_ANY_SIZE = (0, 1e10)
_IOUS = np.linspace(0.5, 0.95, 10)
# COCO counts this many boxes of a class in an image. With more objects than `_CROWDED`, a few
# false boxes would push right ones out, so then all of them count.
_BOXES_COUNTED, _CROWDED = 100, 75


class Matcher:
    """Pairs detections with objects. Both are numbered through all the images, in their order."""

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
        places = np.concatenate([_places_in_class(each) for each in found])
        self.in_ap: Array = (places < _BOXES_COUNTED) | (most > _CROWDED)
        """Which detections AP counts."""

        pairs, detections, objects = [], 0, 0
        for sample, each in zip(samples, found, strict=True):
            overlap = _overlaps(sample, each)
            rows, columns = np.nonzero(overlap >= _IOUS[0])
            pairs.append((rows + detections, columns + objects, overlap[rows, columns]))
            detections, objects = detections + len(each), objects + len(sample.boxes)
        self._pairs = tuple(map(np.concatenate, zip(*pairs, strict=True)))

    def wanted(self, areas: tuple[float, float] = _ANY_SIZE) -> Array:
        """Which objects must be found."""
        return self._counted & (areas[0] <= self._object_areas) & (self._object_areas <= areas[1])

    def match(
        self, min_iou: float = 0.5, areas: tuple[float, float] = _ANY_SIZE
    ) -> tuple[Array, Array]:
        """Each detection's verdict and object. Best first, each takes the nearest that is free."""
        wanted = self.wanted(areas)
        rows, objects, overlap = (each[self._pairs[2] >= min_iou] for each in self._pairs)
        order = np.lexsort([-objects, -overlap, ~wanted[objects], rows, -self._scores[rows]])
        claims: dict[int, int] = {}
        taken = set()
        for row, target in zip(rows[order].tolist(), objects[order].tolist(), strict=True):
            if row not in claims and (target not in taken or self._crowd[target]):
                claims[row] = target
                taken.add(target)

        targets = np.full(len(self._scores), NOTHING)
        targets[list(claims)] = list(claims.values())
        matches = np.where((areas[0] <= self._areas) & (self._areas <= areas[1]), WRONG, UNSCORED)
        matches[list(claims)] = np.where(wanted[list(claims.values())], RIGHT, UNSCORED)
        return matches, targets

    def rankings(
        self, min_iou: float = 0.5, areas: tuple[float, float] = _ANY_SIZE, for_ap: bool = False
    ) -> dict[int, Ranking]:
        """One for each class id that has objects of any size to find, in rising order."""
        matches, _ = self.match(min_iou, areas)
        scored = (matches != UNSCORED) & (self.in_ap | (not for_ap))
        objects = np.bincount(self._object_classes, self.wanted(areas)).astype(int).tolist()
        rankings = {}
        for class_id, every_row in self._rows.items():
            rows = every_row[scored[every_row]]
            rankings[class_id] = Ranking(
                self._scores[rows], matches[rows] == RIGHT, objects[class_id]
            )
        return rankings

    def ap(self, areas: tuple[float, float] = _ANY_SIZE) -> Array:
        """AP of each class at IoU 0.50, 0.55 ... 0.95: (classes, 10).

        Only objects within `areas` count, and a class that has none scores -1.
        """
        by_iou = (self.rankings(min_iou, areas, for_ap=True).values() for min_iou in _IOUS)
        return np.transpose([[r.coco_ap() if r.objects else -1 for r in each] for each in by_iou])


def _overlaps(sample: Sample, found: Detections) -> Array:
    """IoU with each object of a detection's class; with a crowd, the share that lies inside it."""
    boxes, truth = found.boxes.astype(float), sample.boxes.astype(float)
    overlap, areas = iou(boxes, truth), area(boxes)[:, None]
    overlap[:, sample.crowd] = intersection(boxes, truth[sample.crowd]) / np.where(areas, areas, 1)
    return overlap * (found.class_ids[:, None] == sample.class_ids)


def _places_in_class(found: Detections) -> Array:
    """How many detections of its class come before each one."""
    order = np.lexsort([-found.scores, found.class_ids])
    class_ids = found.class_ids[order]
    return (np.arange(len(found)) - np.searchsorted(class_ids, class_ids))[order.argsort()]
