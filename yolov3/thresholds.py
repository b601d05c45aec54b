"""Options that name a model's classes: a list of them, or a threshold for each."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from yolov3.data.class_names import listed_classes, match_classes
from yolov3.support.errors import UserError
from yolov3.support.messages import some
from yolov3.support.options import require_between

Confidence: TypeAlias = str | float | Mapping[str, float]
"""A number, numbers by class name, or text such as `0.4` or `0.4,person=0.5,helmet=0.2`."""


DEFAULT_CONFIDENCE = 0.25


def class_thresholds(
    confidence: Confidence, classes: Sequence[str]
) -> tuple[float | None, dict[str, float]]:
    """As `split_confidence`, with the classes checked and spelt as the model spells them."""
    common, by_name = split_confidence(confidence)
    return common, {classes[_class_id(name, classes)]: value for name, value in by_name.items()}


def split_confidence(confidence: Confidence) -> tuple[float | None, dict[str, float]]:
    """The threshold for all classes, if one is given, and those for single classes."""
    entries: Sequence[tuple[str, str | float]]
    if isinstance(confidence, str):
        entries = [entry.rpartition("=")[::2] for entry in confidence.split(",")]
    elif isinstance(confidence, Mapping):
        entries = list(confidence.items())
    else:
        entries = [("", confidence)]
    try:
        by_name = {str(name).strip(): float(value) for name, value in entries}
    except (ValueError, TypeError):
        by_name = {}
    if len(by_name) < len(entries):
        raise UserError(
            "--confidence is a number such as 0.4, or a number for each class such as"
            f" person=0.5,helmet=0.2. It cannot be {confidence}."
        )
    for value in by_name.values():
        require_between("confidence", value, 0, 1)
    return by_name.pop("", None), by_name


def listed_class_ids(entries: Iterable[str], classes: Sequence[str]) -> tuple[int, ...]:
    """The ids of some classes. Each entry is a name, or several with commas between them."""
    return tuple(_class_id(name, classes) for name in listed_classes(entries, classes))


def _class_id(name: str, classes: Sequence[str]) -> int:
    (class_id,) = match_classes([name], classes).tolist()
    if class_id < 0:
        raise UserError(f"The model has no class '{name}'. It has: {some(classes, 100)}.")
    return int(class_id)
