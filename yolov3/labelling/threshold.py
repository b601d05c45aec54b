"""How sure a model must be to suggest a box, learned from what the user made of its other boxes."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from utils.boxes import Array, as_boxes
from yolov3.data.annotations import Annotation
from yolov3.data.dataset import Sample
from yolov3.detections import Detections
from yolov3.evaluation.voc import IGNORED, TRUE_POSITIVE, outcomes_of

_RIGHT_IOU, _MIN_PRECISION = 0.6, 0.8
# Over this, a model that mixes up its classes would suggest almost nothing, though its boxes fit.
_HIGHEST = 0.7


class Verdicts(NamedTuple):
    """The scores of a model's boxes in one image, and which of them the checked labels bear out."""

    scores: Array
    right: Array


def verdicts_on(
    found: Detections, names: Mapping[str, str], labels: Sequence[Annotation]
) -> Verdicts:
    """Judge the detections of the classes in `names`, which gives the labels' spelling of each."""
    found = found[np.isin(found.labels, list(names))]
    class_ids = {own: found.classes.index(name) for name, own in names.items()}
    truth = Sample(
        Path(),
        (0, 0),
        as_boxes([each.box for each in labels]),
        np.array([class_ids.get(each.name, -1) for each in labels], int),
        np.array([each.difficult for each in labels], bool),
        np.array([each.crowd for each in labels], bool),
    )
    outcomes = outcomes_of(truth, found, _RIGHT_IOU)
    judged = outcomes != IGNORED
    return Verdicts(found.scores[judged], outcomes[judged] == TRUE_POSITIVE)


def trusted_threshold(verdicts: Collection[Verdicts], lowest: float) -> float:
    """The least threshold, from `lowest` up, at which four boxes in five were right."""
    if not verdicts:
        return lowest
    scores, right = map(np.concatenate, zip(*verdicts, strict=True))
    for threshold in np.arange(lowest, _HIGHEST, 0.01).tolist():
        kept = right[scores > threshold]
        if kept.sum() >= _MIN_PRECISION * len(kept):
            return float(threshold)
    return max(lowest, _HIGHEST)
