"""All the metrics of one set of detections."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from utils.detections import Detections
from yolov3.data.dataset import Sample
from yolov3.evaluation.coco import coco_ap
from yolov3.evaluation.voc import Ranking, rank
from yolov3.inference.detector import DEFAULT_CONFIDENCE, Detector
from yolov3.messages import table

_THRESHOLDS = np.arange(0.05, 0.705, 0.01)


@dataclass(frozen=True)
class ClassScores:
    """Figures from 0 to 1."""

    objects: int
    ap: float
    """COCO's: the mean over IoU 0.50 to 0.95."""
    ap50: float
    voc07: float
    voc12: float


@dataclass(frozen=True)
class Scores(ClassScores):
    """Means over the classes that have objects to find."""

    images: int
    threshold: float
    """The score threshold with the best F1."""
    classes: dict[str, ClassScores]

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    def __str__(self) -> str:
        rows = [
            [
                name,
                each.objects,
                *(f"{v:.3f}" for v in (each.ap, each.ap50, each.voc07, each.voc12)),
            ]
            for name, each in (*self.classes.items(), ("Mean", self))
        ]
        return table([["Class", "Objects", "AP", "AP50", "VOC07", "VOC12"], *rows])


@dataclass(frozen=True)
class Results:
    """What a detector found in some labelled pictures. Both index `classes`."""

    samples: Sequence[Sample]
    found: Sequence[Detections]
    classes: tuple[str, ...]
    scores: Scores
    detector: Detector
    warnings: tuple[str, ...] = ()


def score(samples: Sequence[Sample], found: Sequence[Detections], classes: Sequence[str]) -> Scores:
    """Score each image's detections against its labels. Both index `classes`."""
    rankings = rank(samples, found)
    coco = coco_ap(samples, found, list(rankings))
    figures = np.array(
        [
            [ap.mean(), ap[0], ranking.eleven_point_ap(), ranking.all_point_ap()]
            for ap, ranking in zip(coco, rankings.values(), strict=True)
        ]
    )
    per_class = {
        classes[class_id]: ClassScores(ranking.objects, *row)
        for (class_id, ranking), row in zip(rankings.items(), figures.tolist(), strict=True)
    }
    ap, ap50, voc07, voc12 = figures.mean(axis=0).tolist()
    objects = sum(ranking.objects for ranking in rankings.values())
    threshold = _best_threshold(list(rankings.values()), objects)
    return Scores(objects, ap, ap50, voc07, voc12, len(samples), threshold, per_class)


def _best_threshold(rankings: Sequence[Ranking], objects: int) -> float:
    """Of those that do about best, the nearest to the usual: a small set's exact peak is luck."""
    f1 = np.mean([ranking.f1(_THRESHOLDS) for ranking in rankings], axis=0)
    luck = max(0.01, 1 / (objects + 1))  # what a box or two are worth
    good = _THRESHOLDS[f1 >= f1.max() - luck]
    return round(float(good[np.abs(good - DEFAULT_CONFIDENCE).argmin()]), 2)
