"""Lines that boxes cross and zones that they stand in, judged by their centres."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import cv2
import numpy as np

Point: TypeAlias = tuple[float, float]
Direction: TypeAlias = Literal["forward", "backward"]

# How far past a line or a zone's edge a centre must go, as a share of its box, to be no jitter.
_LINE_MARGIN, _ZONE_MARGIN = 0.2, 0.1


@dataclass
class _Approach:
    """One track beside a line."""

    centre: Point
    distance: float
    """From the line; positive on its forward side."""
    came_from_forward: bool
    was_clear: bool
    """Whether it has ever been past the margin."""
    crossed_at: float | None = None
    """When it last changed sides, if that was between the line's ends."""


class Line:
    """Forward is downward across a line that is drawn from left to right."""

    def __init__(self, start: Point, end: Point) -> None:
        self.points, self._length = (start, end), math.dist(start, end)
        self._along = (end[0] - start[0]) / self._length, (end[1] - start[1]) / self._length
        self.forward = -self._along[1], self._along[0]
        self._tracks: dict[int, _Approach] = {}

    def update(
        self, track: int, box: Sequence[float], seconds: float
    ) -> tuple[Direction, float] | None:
        """A crossing and its time, once the box is clear of the line on the other side."""
        (x1, y1, x2, y2), (across_x, across_y) = box, self.forward
        centre = (x1 + x2) / 2, (y1 + y2) / 2
        distance = self._offset(centre, self.forward)
        is_clear = abs(distance) > _LINE_MARGIN * (
            abs(across_x) * (x2 - x1) + abs(across_y) * (y2 - y1)
        )
        known = self._tracks.setdefault(track, _Approach(centre, distance, distance > 0, is_clear))
        if (distance > 0) != (known.distance > 0):
            before, after = (self._offset(each, self._along) for each in (known.centre, centre))
            at = before + (after - before) * known.distance / (known.distance - distance)
            known.crossed_at = seconds if 0 <= at <= self._length else None
        known.centre, known.distance, known.was_clear = (
            centre,
            distance,
            known.was_clear or is_clear,
        )
        return self._settle(known) if is_clear else None

    def end(self, track: int) -> tuple[Direction, float] | None:
        """Forget a track. It has crossed if it was last seen on the other side."""
        known = self._tracks.pop(track)
        return self._settle(known) if known.was_clear else None

    def _settle(self, known: _Approach) -> tuple[Direction, float] | None:
        changed, known.came_from_forward = (
            known.came_from_forward != (known.distance > 0),
            known.distance > 0,
        )
        if not changed or known.crossed_at is None:
            return None
        return "forward" if known.distance > 0 else "backward", known.crossed_at

    def _offset(self, point: Point, unit: Point) -> float:
        x, y = self.points[0]
        return (point[0] - x) * unit[0] + (point[1] - y) * unit[1]


class Zone:
    """A polygon. A track enters as its centre does, and leaves once that is clear of the edge."""

    def __init__(self, points: Sequence[Point]) -> None:
        self.points, self._outline = tuple(points), np.array(points, np.float32)
        self.entered_at: dict[int, float] = {}
        """For each track that is inside."""

    def holds(self, box: Sequence[float], margin: float = 0) -> bool:
        x1, y1, x2, y2 = box
        depth = cv2.pointPolygonTest(self._outline, ((x1 + x2) / 2, (y1 + y2) / 2), True)
        return depth >= -margin * (x2 - x1 + y2 - y1) / 2

    def enters(self, track: int, box: Sequence[float], seconds: float) -> bool:
        if entering := track not in self.entered_at and self.holds(box):
            self.entered_at[track] = seconds
        return entering

    def leaves(self, track: int, box: Sequence[float] | None, seconds: float) -> float | None:
        """How long a track stayed, if it leaves now or, with no box, has ended inside."""
        if track not in self.entered_at or (box is not None and self.holds(box, _ZONE_MARGIN)):
            return None
        return seconds - self.entered_at.pop(track)
