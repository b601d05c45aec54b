"""All the metrics of one set of detections."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass

import numpy as np

from utils.boxes import Array
from yolov3.data.dataset import Sample
from yolov3.detections import Detections
from yolov3.evaluation.coco import Matcher
from yolov3.evaluation.voc import HUNDREDTHS, Ranking, rank
from yolov3.inference.detector import Detector
from yolov3.inference.postprocess import DEFAULT_CONFIDENCE
from yolov3.support.messages import table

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
    """How many objects there are to find, and metrics from 0 to 1."""

    objects: int
    ap: float
    """COCO's: the mean over IoU 0.50 to 0.95."""
    ap50: float
    voc07: float
    voc12: float
    precision: float
    """Like recall and F1, at IoU 0.5 and over `Scores.confidence`. 0 if there is no such box."""
    recall: float
    f1: float


@dataclass(frozen=True)
class Scores(ClassScores):
    """Means over the classes that have objects to find."""

    images: int
    threshold: float
    """Of the score thresholds whose F1 is about the best, the nearest to the default."""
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


@dataclass(frozen=True)
class Results:
    """What a detector found in some labelled images. Both index `classes`."""

    samples: Sequence[Sample]
    found: Sequence[Detections]
    classes: tuple[str, ...]
    scores: Scores
    detector: Detector
    warnings: tuple[str, ...] = ()


def score(
    samples: Sequence[Sample],
    found: Sequence[Detections],
    classes: Sequence[str],
    confidence: float = DEFAULT_CONFIDENCE,
) -> Scores:
    """Score each image's detections against its labels. Both index `classes`."""
    by_voc = [
        (each.eleven_point_ap(), each.all_point_ap()) for each in rank(samples, found).values()
    ]
    matcher = Matcher(samples, found)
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
        images=len(samples),
        threshold=_best_threshold(rankings.values(), objects),
        confidence=confidence,
        classes=per_class,
    )


def means_over(rankings: Iterable[Ranking], thresholds: Array) -> Array:
    """Precision, recall and F1 at each threshold, (3, N), as means over the classes."""
    return np.mean([ranking.at_thresholds(thresholds) for ranking in rankings], axis=0)


def _best_threshold(rankings: Iterable[Ranking], objects: int) -> float:
    """The nearest to the default whose F1 is about the best: a small set's exact peak is noise."""
    *_, f1 = means_over(rankings, _THRESHOLDS)
    tolerance = max(0.01, 1 / (objects + 1))  # about what one box changes
    good = _THRESHOLDS[f1 >= f1.max() - tolerance]
    return round(float(good[np.abs(good - DEFAULT_CONFIDENCE).argmin()]), 2)
