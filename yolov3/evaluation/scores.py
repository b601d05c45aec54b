"""The figures that `evaluate` reports, for each class and as means."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass

import numpy as np

from utils.boxes import Array
from yolov3.evaluation.coco import Matcher
from yolov3.evaluation.voc import HUNDREDTHS, Ranking, rank
from yolov3.support.messages import table
from yolov3.thresholds import DEFAULT_CONFIDENCE

_THRESHOLDS = HUNDREDTHS[5:71]
_COLUMNS = {
    "ap": "AP",
    "ap50": "AP50",
    "voc07": "VOC07",
    "voc12": "VOC12",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
}


@dataclass(frozen=True)
class ClassScores:
    """One class's figures. `objects` is how many there are to find, and the rest are 0 to 1."""

    objects: int
    ap: float
    """COCO's AP, which is a mean over the IoU thresholds from 0.50 to 0.95."""
    ap50: float
    voc07: float
    voc12: float
    precision: float
    """Like recall and F1, this is for the boxes that score over `Scores.confidence`, at IoU 0.5."""
    recall: float
    f1: float


@dataclass(frozen=True)
class Scores(ClassScores):
    """A model's figures, as means over the classes that have objects. `classes` has each one's."""

    images: int
    threshold: float
    """A good confidence threshold: of those with about the best F1, the one nearest to 0.25."""
    confidence: float
    """The score threshold that precision, recall and F1 are taken at."""
    classes: dict[str, ClassScores]

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    def __str__(self) -> str:
        rows = [
            [name, each.objects, *(f"{getattr(each, column):.3f}" for column in _COLUMNS)]
            for name, each in (*self.classes.items(), ("Mean", self))
        ]
        note = f"Precision, recall and F1 are at --confidence {self.confidence:g}."
        return f"{table([['Class', 'Objects', *_COLUMNS.values()], *rows])}\n{note}"


def score(
    matcher: Matcher, classes: Sequence[str], confidence: float = DEFAULT_CONFIDENCE
) -> Scores:
    """Score the detections of some images against their labels. Class ids index `classes`."""
    voc_rankings = rank(matcher.samples, matcher.found).values()
    by_voc = [(each.eleven_point_ap(), each.all_point_ap()) for each in voc_rankings]
    aps, rankings = matcher.ap(), matcher.rankings()
    at_confidence = [each.at_thresholds(np.array([confidence]))[:, 0] for each in rankings.values()]
    figures = np.column_stack([aps.mean(axis=1), aps[:, 0], by_voc, at_confidence])
    per_class = {
        classes[class_id]: ClassScores(ranking.objects, *row)
        for (class_id, ranking), row in zip(rankings.items(), figures.tolist(), strict=True)
    }
    objects = sum(ranking.objects for ranking in rankings.values())
    return Scores(
        objects=objects,
        **dict(zip(_COLUMNS, figures.mean(axis=0).tolist(), strict=True)),
        images=len(matcher.samples),
        threshold=_best_threshold(rankings.values(), objects),
        confidence=confidence,
        classes=per_class,
    )


def means_over(rankings: Iterable[Ranking], thresholds: Array) -> Array:
    """Precision, recall and F1 at each threshold, (3, N), as means over the classes."""
    return np.mean([ranking.at_thresholds(thresholds) for ranking in rankings], axis=0)


def _best_threshold(rankings: Iterable[Ranking], objects: int) -> float:
    """See `Scores.threshold`. On a small set, the exact peak of F1 is noise."""
    *_, f1 = means_over(rankings, _THRESHOLDS)
    tolerance = max(0.01, 1 / (objects + 1))  # about what one box changes
    good = _THRESHOLDS[f1 >= f1.max() - tolerance]
    return round(float(good[np.abs(good - DEFAULT_CONFIDENCE).argmin()]), 2)
