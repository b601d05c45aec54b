"""Ranks the places where a model most firmly disagrees with the labels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from utils.boxes import Array, area, intersection, iou
from utils.nms import nms
from yolov3.data.dataset import Sample
from yolov3.detections import Detections
from yolov3.evaluation.results import Results, evaluate_samples
from yolov3.inference.detector import Detector

MIN_SUSPICION = 0.1
_SAME_OBJECT_IOU, _TIGHT_IOU, _NEAR_IOU = 0.5, 0.6, 0.3
_INSIDE = 0.8
_SCALES = (1, 0.8, 1.25)
# Even a hundredth of the score for the label's class shows that the model is unsure.
_SUPPORT_POWER = 0.25


class Mistake(NamedTuple):
    """A label that may be missing, of the wrong class, or loose."""

    suspicion: float
    """From 0 to 1: the model's score for its own box, reduced if it supports the label too."""
    kind: Literal["missing", "wrong class", "loose"]
    sample: Sample
    label: int | None
    """An index into the sample's boxes."""
    class_id: int
    """The class that the model sees there. `box` is the model's too."""
    box: Array


def second_opinions(
    detector: Detector, samples: Sequence[Sample], classes: Sequence[str]
) -> Results:
    """Every class's score for each object, as a mean over a few input sizes.

    A model's own mistakes seldom repeat at another size, while a wrong label stays wrong.
    """
    step, runs = detector.info.coarsest_stride, list[Results]()
    every_class = replace(detector, info=replace(detector.info, multi_label=True))
    is_fixed = detector.full_padding or not detector.info.letterbox
    for scale in _SCALES[: 1 if is_fixed else None]:
        width, height = (math.ceil(side * scale / step) * step for side in detector.size)
        runs.append(evaluate_samples(replace(every_class, size=(width, height)), samples, classes))
        samples = runs[-1].samples  # those that can be read
    per_image = zip(*(each.found for each in runs), strict=True)
    return replace(runs[0], found=list(map(_averaged, per_image)))


def _averaged(views: Sequence[Detections]) -> Detections:
    boxes, scores, class_ids = (
        np.concatenate([getattr(each, name) for each in views])
        for name in ("boxes", "scores", "class_ids")
    )
    kept = nms(boxes, scores, class_ids, _SAME_OBJECT_IOU, max(map(len, views)))
    agreeing = [
        each.scores
        * (iou(boxes[kept], each.boxes) >= _SAME_OBJECT_IOU)
        * (class_ids[kept, None] == each.class_ids)
        for each in views
    ]
    means = np.mean([each.max(axis=1, initial=0) for each in agreeing], axis=0)
    return Detections(boxes[kept], means, class_ids[kept], views[0].classes)


def likely_mistakes(samples: Sequence[Sample], found: Sequence[Detections]) -> list[Mistake]:
    """The labels that the detections contradict, likeliest first. Both use the same class ids."""
    mistakes = (each for pair in zip(samples, found, strict=True) for each in _in_image(*pair))
    return sorted(mistakes, key=lambda each: -each.suspicion)


def _in_image(sample: Sample, found: Detections) -> Iterator[Mistake]:
    """At most one mistake for each object, judged by the best detection of it."""
    # With a last column for no label, so that there is always a nearest one.
    overlaps = np.pad(iou(found.boxes, sample.boxes), [(0, 0), (0, 1)])
    same_class = found.class_ids[:, None] == np.append(sample.class_ids, -1)
    inside = intersection(found.boxes, sample.boxes) / area(found.boxes)[:, None] > _INSIDE
    agreeing = same_class & (overlaps >= _SAME_OBJECT_IOU)
    support = (found.scores[:, None] * agreeing).max(axis=0, initial=0)
    tight = (found.scores[:, None] * (overlaps >= _TIGHT_IOU)).max(axis=0, initial=0)

    claimed, seen = set[int](), list[int]()
    for row in np.argsort(-found.scores)[: np.sum(found.scores > MIN_SUSPICION)].tolist():
        if (iou(found.boxes[[row]], found.boxes[seen]) >= _SAME_OBJECT_IOU).any():
            continue  # a second guess
        seen.append(row)
        own, label = overlaps[row] * same_class[row], int(overlaps[row].argmax())
        score, guess = float(found.scores[row]), (int(found.class_ids[row]), found.boxes[row])
        if own.max() >= _TIGHT_IOU or (inside[row] & sample.crowd).any():
            claimed.add(int(own.argmax()))
            continue
        if overlaps[row, label] >= _SAME_OBJECT_IOU and not same_class[row, label]:
            doubt = score * (1 - (float(support[label]) / score) ** _SUPPORT_POWER)
            mistake = Mistake(doubt, "wrong class", sample, label, *guess)
        elif own.max() >= _NEAR_IOU and tight[own.argmax()] < score / 2:
            doubt = (score - tight[own.argmax()]) * min(1, 2 * (1 - own.max() / _TIGHT_IOU) + 0.25)
            mistake = Mistake(float(doubt), "loose", sample, int(own.argmax()), *guess)
        else:  # a box on part of a labelled object is more often the model's own mistake
            doubt = score * (1 - overlaps[row].max()) * (0.5 if inside[row].any() else 1)
            mistake = Mistake(float(doubt), "missing", sample, None, *guess)
        if mistake.label is not None:
            if mistake.label in claimed or not sample.counted[mistake.label]:
                continue
            claimed.add(mistake.label)
        if mistake.suspicion > MIN_SUSPICION:
            yield mistake
