"""A model's detections as labels for a person to check, and how unsure it is of them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from utils.boxes import Array, area
from utils.nms import nms
from yolov3.data.annotations import Annotation
from yolov3.data.class_names import match_classes
from yolov3.detections import Detections

# A model may give one box two classes, but a label has one.
_SAME_BOX_IOU = 0.9


class Guess(NamedTuple):
    """What a model makes of one image."""

    annotations: list[Annotation]
    scores: list[float]
    doubts: Array
    """For each detection and near miss: 1 on the threshold, falling to 0 at a score of 0 or 1."""


def names_for(model_classes: Sequence[str], classes: Sequence[str]) -> dict[str, str]:
    """A data set's spelling of each of a model's classes that it has."""
    matches = zip(model_classes, match_classes(model_classes, classes).tolist(), strict=True)
    return {name: classes[index] for name, index in matches if index >= 0}


def guess_from(result: Detections, names: Mapping[str, str], threshold: float) -> Guess:
    """The detections of the classes in `names`, renamed by it, in whole pixels."""
    found, near_misses = (
        each[np.isin(each.labels, list(names))]
        for each in (result, result.near_misses or result[:0])
    )
    doubts = np.interp(np.append(found.scores, near_misses.scores), [0, threshold, 1], [0, 1, 0])
    found = found[nms(found.boxes, found.scores, 0 * found.class_ids, _SAME_BOX_IOU, len(found))]
    found = found[area(found.boxes.round()) > 0]
    annotations = [
        Annotation(names[label], tuple(box))
        for label, box in zip(found.labels, found.boxes.round().tolist(), strict=True)
    ]
    return Guess(annotations, found.scores.tolist(), doubts)
