"""A trained model whose outputs a run learns from, beside the labels."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

import numpy as np

from utils.boxes import Array
from utils.heads import CENTRE, Head, join_anchors, split_anchors, with_classes
from yolov3.data.class_names import match_classes, unmatched
from yolov3.inference.engines.choose import make_engine
from yolov3.models.import_options import ImportOptions
from yolov3.models.info import ModelInfo
from yolov3.models.load import open_detecting_model
from yolov3.support.errors import UserError
from yolov3.support.messages import some

Teacher: TypeAlias = Callable[[Array], tuple[Array, ...]]
"""From uint8 images to logits that are laid out as the student's."""


def open_teacher(model: str | Path, student: ModelInfo) -> Teacher:
    """A model as a teacher. It runs as it would predict, which is faster than inside the step."""
    stored = open_detecting_model(model, ImportOptions())
    unknown = unmatched(student.classes, stored.info.classes)
    if unknown:
        raise UserError(f"The teacher {model} lacks classes of the data set: {some(unknown)}.")
    if [(h.stride, h.anchors) for h in stored.info.heads] != [
        (h.stride, h.anchors) for h in student.heads
    ]:
        raise UserError(
            f"The teacher {model} has other heads or anchors than this run's network. Name one that"
            " was trained from the same start."
        )
    engine = make_engine(stored, None, "auto", "auto")
    classes = match_classes(student.classes, stored.info.classes)

    def for_student(output: Array, own: Head, head: Head) -> Array:
        logits = split_anchors(with_classes(output, head, classes), head)
        if own.scale_x_y != head.scale_x_y:  # the same centres, as far as the student reaches
            offsets = np.tanh(logits[..., CENTRE] / 2) * (own.scale_x_y / head.scale_x_y)
            logits[..., CENTRE] = 2 * np.arctanh(offsets.clip(-0.999, 0.999))
        return join_anchors(logits)

    return lambda images: tuple(map(for_student, engine(images), stored.info.heads, student.heads))
