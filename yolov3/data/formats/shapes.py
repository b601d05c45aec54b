"""The upright box around each shape that labelling tools draw. Bad values raise ValueError."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from utils.boxes import Size
from yolov3.data.annotations import Annotation, Box, ReorderedBox
from yolov3.support.messages import count, some
from yolov3.support.name_files import clean_name


def in_order(x1: float, y1: float, x2: float, y2: float) -> Box:
    """The box between two opposite corners."""
    if x1 <= x2 and y1 <= y2:
        return x1, y1, x2, y2
    box = ReorderedBox(around_points((x1, y1, x2, y2)))
    box.written = x1, y1, x2, y2
    return box


def from_centre(x: float, y: float, width: float, height: float) -> Box:
    """The box with this centre and these sides."""
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def numbers(values: Iterable[Any]) -> list[float]:
    """Convert values, which a file may hold as text, to finite numbers."""
    try:
        parsed = list(map(float, values))
    except (TypeError, ValueError, OverflowError):
        parsed = [math.nan]
    if not math.isfinite(sum(parsed)):
        raise ValueError("a coordinate is missing, or is not a number")
    return parsed


def around_points(coordinates: Iterable[Any]) -> Box:
    """The box around points that are given as x, y, x, y and so on."""
    values = numbers(coordinates)
    if len(values) < 4 or len(values) % 2:
        raise ValueError("its outline is not two or more points")
    xs, ys = values[::2], values[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def around_turned(box: Box, degrees: float) -> Box:
    """The upright box around a box that is turned about its centre."""
    if not degrees % 180:
        return box
    x1, y1, x2, y2 = box
    cos, sin = (abs(f(math.radians(degrees))) for f in (math.cos, math.sin))
    a, b = (x2 - x1) / 2, (y2 - y1) / 2
    return _around_centre((x1 + x2) / 2, (y1 + y2) / 2, a * cos + b * sin, a * sin + b * cos)


def around_ellipse(x: float, y: float, a: float, b: float, degrees: float = 0) -> Box:
    """The upright box around an ellipse with the centre x, y and the radii a, b."""
    cos, sin = (f(math.radians(degrees)) for f in (math.cos, math.sin))
    return _around_centre(x, y, math.hypot(a * cos, b * sin), math.hypot(a * sin, b * cos))


def join_parts(annotations: Sequence[Annotation], groups: Sequence[object]) -> list[Annotation]:
    """Join the outlines that share a class and a group: they are one object, partly hidden.

    `groups` has each annotation's group, or None.
    """
    joined: dict[object, Annotation] = {}
    for index, (annotation, group) in enumerate(zip(annotations, groups, strict=True)):
        key = index if group is None else (annotation.name, str(group))
        first = joined.setdefault(key, annotation)
        if first is not annotation:
            joined[key] = first._replace(box=around_points(first.box + annotation.box))
    return list(joined.values())


def declared_size(width: Any, height: Any) -> Size | None:
    """The image size that a label gives, unless it is a placeholder such as 0 or nothing."""
    try:
        width, height = map(round, numbers((width, height)))
    except ValueError:
        return None
    return (width, height) if min(width, height) > 0 else None


def shape_name(label: Any) -> str:
    """The class of a shape."""
    name = "" if label is None else clean_name(str(label))
    if not name:
        raise ValueError("it has no class name")
    return name


def skipped_notes(skipped: Sequence[tuple[str, Path]]) -> list[str]:
    """The note on shapes that cannot be a box, given the kind and the file of each."""
    if not skipped:
        return []
    kinds, files = map(dict.fromkeys, zip(*skipped, strict=True))
    return [
        f"Skipped {count(len(skipped), 'shape')} that cannot be a box ({some(kinds)}), in"
        f" {some(files, 3)}"
    ]


def _around_centre(x: float, y: float, half_width: float, half_height: float) -> Box:
    half_width, half_height = round(half_width, 6), round(half_height, 6)  # cos 90° is not quite 0
    return from_centre(x, y, 2 * half_width, 2 * half_height)
