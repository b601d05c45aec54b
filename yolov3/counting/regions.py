"""Named lines and zones, as users give them: in options, in Python, or in a regions file.

A regions file is JSON. Each of its three keys may be left out:

    {"size": [1280, 720],
     "lines": {"gate": [0, 300, 1280, 300]},
     "zones": {"till": [160, 150, 310, 150, 330, 215]}}
"""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeAlias

import cv2
import numpy as np
from numpy.typing import ArrayLike

from utils.boxes import Size
from utils.regions import Point
from yolov3.support.errors import UserError
from yolov3.support.files import MEGABYTE, read_bytes, write_text
from yolov3.support.messages import log

Shapes: TypeAlias = Mapping[str, ArrayLike] | Iterable[ArrayLike]
"""Lines or zones, by name or in a list. Each is `x, y` numbers, pairs of them, or such a text."""

_MAX_COORDINATE = 10**6
_MAX_FILE_BYTES = MEGABYTE
_EXAMPLE = '{"lines": {"gate": [0, 300, 640, 300]}, "zones": {"till": [10, 10, 90, 10, 50, 80]}}'


@dataclass(frozen=True)
class Regions:
    """Lines and zones by name, in pixels. `Regions.of` checks them."""

    lines: Mapping[str, Sequence[Point]] = field(default_factory=dict)
    zones: Mapping[str, Sequence[Point]] = field(default_factory=dict)
    size: Size | None = None
    """The width and height of the frame that they were drawn on, if that is known."""

    @classmethod
    def of(cls, lines: Shapes = (), zones: Shapes = (), size: Any = None) -> Self:
        """Check lines and zones, and raise `UserError` for one that makes no sense.

        A text may begin with its name, as in `gate=0,300,640,300`. Those without a name are
        called `line 1`, `zone 2` and so on.
        """
        named_lines, named_zones = _named(lines, "line"), _named(zones, "zone")
        _require_distinct(name for name, _ in named_lines + named_zones)
        return cls(dict(named_lines), dict(named_zones), None if size is None else _size(size))

    def __bool__(self) -> bool:
        return bool(self.lines or self.zones)

    def to_dict(self) -> dict[str, Any]:
        """As in a regions file."""
        return ({"size": list(self.size)} if self.size else {}) | {
            "lines": {name: flat(points) for name, points in self.lines.items()},
            "zones": {name: flat(points) for name, points in self.zones.items()},
        }

    def placed_on(self, size: Size, source: str) -> "Regions":
        """The same regions in the pixels of a frame of this size. Each must touch the frame."""
        scale = np.divide(size, self.size or size)
        if self.size and not np.isclose(scale[0], scale[1], rtol=0.02):
            _warn_once(
                f"The regions were drawn on a frame of {self.size[0]}x{self.size[1]}. They are"
                f" stretched to fit {size[0]}x{size[1]}, which has another shape."
            )
        lines, zones = (
            {name: [(x, y) for x, y in (points * scale).tolist()] for name, points in each.items()}
            for each in (self.lines, self.zones)
        )
        for points in [*lines.values(), *zones.values()]:
            _require_in_frame(points, size, source)
        return Regions(lines, zones, size)


def chosen_regions(lines: Shapes, zones: Shapes, file: Regions | str | Path | None) -> Regions:
    """The regions of a file, or else the lines and zones."""
    given = Regions.of(lines, zones)
    if file is None:
        return given
    if given:
        raise UserError("Give either a regions file, or lines and zones, but not both.")
    return file if isinstance(file, Regions) else read_regions(file)


def read_regions(path: str | Path) -> Regions:
    """The lines and zones of a regions file. A faulty file raises `UserError`."""
    content = read_bytes(Path(path), _MAX_FILE_BYTES)
    try:
        given = json.loads(content, object_pairs_hook=_without_repeats)
        if not isinstance(given, dict) or not given.keys() & {"lines", "zones"}:
            raise UserError(f"It has no lines and no zones. It should look like {_EXAMPLE}.")
        # Other keys may be notes, but a mistyped one would lose its regions in silence.
        for key in given.keys() - {"lines", "zones", "size"}:
            log.warning(f"{path}: '{key}' is ignored. A regions file has lines, zones and size.")
        return Regions.of(given.get("lines") or (), given.get("zones") or (), given.get("size"))
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not JSON in UTF-8: {error}. Write it as {_EXAMPLE}.") from error


def write_regions(path: str | Path, regions: Regions) -> None:
    """Write a regions file, all or nothing, with a line of text for each region."""
    parts = []
    for key, value in regions.to_dict().items():
        text = json.dumps(value)
        if value and key != "size":
            rows = (f"  {json.dumps(name, ensure_ascii=False)}: {value[name]}" for name in value)
            text = "{\n" + ",\n".join(rows) + "\n }"
        parts.append(f' "{key}": {text}')
    write_text(Path(path), "{\n" + ",\n".join(parts) + "\n}\n")


def flat(points: Sequence[Point]) -> list[float]:
    """`x1, y1, x2, y2...`, with whole numbers as integers."""
    values = (round(float(value), 2) for point in points for value in point)
    return [int(value) if value.is_integer() else value for value in values]


def _named(shapes: Shapes, kind: str) -> list[tuple[str, list[Point]]]:
    if isinstance(shapes, str) or not isinstance(shapes, Iterable):
        raise UserError(f"Give the {kind}s by name or in a list, not as {shapes!r}.")
    pairs = shapes.items() if isinstance(shapes, Mapping) else (("", each) for each in shapes)
    named = []
    for number, (name, shape) in enumerate(pairs, 1):
        if isinstance(shape, str) and not name:
            name, _, shape = shape.rpartition("=")
        named.append((str(name).strip() or f"{kind} {number}", _points(shape, kind)))
    return named


def _points(given: Any, kind: str) -> list[Point]:
    wanted = "X1,Y1,X2,Y2" if kind == "line" else "X1,Y1,X2,Y2,X3,Y3 or more corners"
    shown = f"{given!s:.200}"
    try:
        numbers = given.replace(",", " ").split() if isinstance(given, str) else given
        points = np.array(numbers, float).reshape(-1, 2)
    except (ValueError, TypeError, OverflowError):
        points = np.zeros((0, 2))
    has_enough = len(points) == 2 if kind == "line" else len(points) > 2
    if not has_enough or not (np.abs(points) <= _MAX_COORDINATE).all():
        raise UserError(f"A {kind} is {wanted}, in pixels, not {shown}.")
    if np.abs(points).max() <= 1:
        raise UserError(f"The {kind} {shown} looks like fractions. Give it in pixels.")
    if np.linalg.matrix_rank(points - points[0]) < (1 if kind == "line" else 2):
        raise UserError(f"The {kind} {shown} has no {'length' if kind == 'line' else 'area'}.")
    return [(x, y) for x, y in points.tolist()]


def _size(given: Any) -> Size:
    try:
        width, height = np.array(given, float).tolist()
        if 1 <= width <= _MAX_COORDINATE and 1 <= height <= _MAX_COORDINATE:
            return round(width), round(height)
    except (ValueError, TypeError, OverflowError):
        pass
    raise UserError(f"The size is a frame's width and height, such as [1280, 720], not {given}.")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    _require_distinct(key for key, _ in pairs)
    return dict(pairs)


def _require_distinct(names: Iterable[str]) -> None:
    for name, times in Counter(names).items():
        if times > 1:
            raise UserError(f"The name '{name}' is used twice. Give each region its own name.")


def _require_in_frame(points: Sequence[Point], size: Size, source: str) -> None:
    corners = np.array(points, np.float32)
    if (corners >= 0).all() and (corners <= size).all():
        return
    width, height = size
    if len(points) == 2:
        kind = "line"
        touches = cv2.clipLine((0, 0, width + 1, height + 1), *corners.astype(int).tolist())[0]
    else:
        kind, frame = "zone", np.array([(0, 0), (width, 0), size, (0, height)], np.float32)
        touches = cv2.intersectConvexConvex(frame, cv2.convexHull(corners))[0] > 0
    named = f"The {kind} {','.join(map(str, flat(points)))}"
    if not touches:
        raise UserError(
            f"{named} lies outside {source}, which is {width}x{height}."
            " Give pixels from its top left corner."
        )
    _warn_once(f"{named} reaches outside the frame of {width}x{height}.")


@cache
def _warn_once(sentence: str) -> None:
    log.warning(sentence)
