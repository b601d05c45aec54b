"""COCO's average precision, as pycocotools computes it.

Memory grows with the number of detections, and not with the number of classes times images.
"""

from collections.abc import Sequence
from typing import NamedTuple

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
IOUS = np.linspace(0.5, 0.95, 10)

_ANY_SIZE = (0, 1e10)
# COCO counts only the 100 best boxes of a class in an image. If an image holds more than
# `_CROWDED` objects of one class, false positives would push true ones out, so every box counts.
_MAX_PER_CLASS, _CROWDED = 100, 75


class Boxes(NamedTuple):
    """The detections of all images, as parallel arrays. `images` holds each one's image index."""

    images: Array
    class_ids: Array
    boxes: Array
    scores: Array


class Objects(NamedTuple):
    """The labelled objects of all images, as parallel arrays."""

    images: Array
    class_ids: Array
    boxes: Array
    counted: Array
    crowd: Array


class Matcher:
    """Matches the detections of some images to their labelled objects, by COCO's rules."""

    def __init__(self, samples: Sequence[Sample], found: Sequence[Detections]) -> None:
        self.samples, self.found = samples, found
        self.detections = Boxes(*_joined(found, Boxes._fields))
        self.objects = Objects(*_joined(samples, Objects._fields))
        wanted = self.objects.class_ids[self.objects.counted]
        self._rows = best_first_by_class(self.detections.class_ids, self.detections.scores, wanted)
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
        self._areas, self._object_areas = area(self.detections.boxes), area(self.objects.boxes)

    def to_find(self, areas: tuple[float, float] = _ANY_SIZE) -> Array:
        """Which objects a detector must find, among those whose area is within `areas`."""
        return self.objects.counted & _within(self._object_areas, areas)

    def match(
        self, iou_threshold: float = 0.5, areas: tuple[float, float] = _ANY_SIZE
    ) -> tuple[Array, Array]:
        """Each detection's outcome, and the index of its object or `UNMATCHED`.

        Detections choose in order of score. Each takes the free object that it overlaps most, and
        prefers one that must be found. Of equal overlaps, the last wins. A crowd region can be
        taken by any number of detections.
        """
        to_find, scores = self.to_find(areas), self.detections.scores
        rows, objects, overlap = (each[self._pairs[2] >= iou_threshold] for each in self._pairs)
        order = np.lexsort([-objects, -overlap, ~to_find[objects], rows, -scores[rows]])
        matched: dict[int, int] = {}
        taken = set()
        for row, target in zip(rows[order].tolist(), objects[order].tolist(), strict=True):
            if row not in matched and (target not in taken or self.objects.crowd[target]):
                matched[row] = target
                taken.add(target)

        targets = np.full(len(scores), UNMATCHED)
        targets[list(matched)] = list(matched.values())
        outcomes = np.where(_within(self._areas, areas), FALSE_POSITIVE, IGNORED)
        outcomes[list(matched)] = np.where(to_find[list(matched.values())], TRUE_POSITIVE, IGNORED)
        return outcomes, targets

    def rankings(
        self,
        iou_threshold: float = 0.5,
        areas: tuple[float, float] = _ANY_SIZE,
        for_ap: bool = False,
    ) -> dict[int, Ranking]:
        """A ranking for each class id that has objects of any size to find, in ascending order.

        With `for_ap`, detections past COCO's limit for an image are left out.
        """
        outcomes, _ = self.match(iou_threshold, areas)
        scored = (outcomes != IGNORED) & (self.in_ap | (not for_ap))
        objects = np.bincount(self.objects.class_ids, self.to_find(areas)).astype(int).tolist()
        rankings = {}
        for class_id, every_row in self._rows.items():
            rows = every_row[scored[every_row]]
            scores, correct = self.detections.scores[rows], outcomes[rows] == TRUE_POSITIVE
            rankings[class_id] = Ranking(rows, scores, correct, objects[class_id])
        return rankings

    def ap(self, areas: tuple[float, float] = _ANY_SIZE) -> Array:
        """The AP of each class at IoU 0.50, 0.55 ... 0.95, as (classes, 10).

        Only objects within `areas` count. A class that has no such object scores -1.
        """
        by_iou = (self.rankings(each, areas, for_ap=True).values() for each in IOUS)
        return np.transpose([[r.coco_ap() if r.objects else -1 for r in each] for each in by_iou])


def _joined(per_image: Sequence[Sample | Detections], fields: Sequence[str]) -> list[Array]:
    """Each box's image index, and then each further field, joined over the images."""
    images = np.repeat(np.arange(len(per_image)), [len(each.boxes) for each in per_image])
    return [images, *(np.concatenate([getattr(x, name) for x in per_image]) for name in fields[1:])]


def _within(values: Array, limits: tuple[float, float]) -> Array:
    return (limits[0] <= values) & (values <= limits[1])


def _overlaps(sample: Sample, found: Detections) -> Array:
    """IoU of each detection with each object of its class. For a crowd, the share inside it."""
    boxes, truth = found.boxes.astype(float), sample.boxes.astype(float)
    overlap, areas = iou(boxes, truth), area(boxes)[:, None]
    overlap[:, sample.crowd] = intersection(boxes, truth[sample.crowd]) / np.where(areas, areas, 1)
    return overlap * (found.class_ids[:, None] == sample.class_ids)


def _ranks_in_class(found: Detections) -> Array:
    """How many detections of its class outscore each one. Ties keep their order."""
    order = np.lexsort([-found.scores, found.class_ids])
    class_ids = found.class_ids[order]
    return (np.arange(len(found)) - np.searchsorted(class_ids, class_ids))[order.argsort()]
