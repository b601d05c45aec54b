"""Lines and zones, and when a point that jitters has really changed sides."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np

from utils.boxes import Array, Size

Point: TypeAlias = tuple[float, float]


class Step(NamedTuple):
    """Where a tracked object was at one time."""

    seconds: float
    box: Sequence[float]
    jitter: Sequence[float] = (0, 0)
    """The standard deviation of its detected x and y, in pixels."""


class _Margin(NamedTuple):
    """A distance: a share of the box, or a multiple of its jitter if that is more."""

    of_box: float
    of_jitter: float


# An object that has been clear of a boundary needs less proof to cross it than one that lingers
# there. The proof is either one box far enough across, or the mean of its last few boxes.
_ONE_BOX, _ONE_BOX_LINGERING = _Margin(0.2, 3), _Margin(0.35, 5)
_MEAN, _MEAN_LINGERING = _Margin(0.01, 0.5), _Margin(0.15, 2.5)
_MEAN_SECONDS, _MAX_WEIGHT = 0.2, 0.6
_MAX_SUBSTEPS = 256
_BORDER = 0.01  # of the frame's side


class Line:
    """Forward is downward across a line that is drawn from left to right."""

    thickness = math.inf

    def __init__(self, points: Sequence[Point]) -> None:
        (self._x, self._y), (x, y) = self.points = points
        self._length = math.dist(*points)
        self._along = (x - self._x) / self._length, (y - self._y) / self._length
        self.forward = -self._along[1], self._along[0]

    def depth(self, point: Point) -> float:
        """A point's distance from the line, positive on its forward side."""
        return (point[0] - self._x) * self.forward[0] + (point[1] - self._y) * self.forward[1]

    def spans(self, point: Point) -> bool:
        """Whether a point on the line lies between its ends."""
        along = (point[0] - self._x) * self._along[0] + (point[1] - self._y) * self._along[1]
        return 0 <= along <= self._length

    def across(self, x: float, y: float) -> float:
        """How much of a width and a height lies across the line."""
        return math.hypot(x * self.forward[0], y * self.forward[1])


class Zone:
    """A polygon in a frame. Where it runs along the frame's border, it has no edge."""

    def __init__(self, points: Sequence[Point], size: Size | None) -> None:
        self.points, corners = points, np.array(points, np.float32)
        self.thickness = max(cv2.contourArea(corners) / cv2.arcLength(corners, True), 1)
        """About half the width of a strip."""
        self._outline = corners if size is None else _beyond_border(corners, size)

    def depth(self, point: Point) -> float:
        """A point's distance from the zone's edge, positive inside."""
        return cv2.pointPolygonTest(self._outline, point, True)

    def spans(self, point: Point) -> bool:
        return True

    def across(self, x: float, y: float) -> float:
        return math.hypot(x, y) / math.sqrt(2)


class Passage:
    """One object's side of a line or of a zone's edge.

    Its methods return each change of side as the new side (True is forward, or inside) and the
    time at which the path met the boundary.
    """

    def __init__(self, boundary: Line | Zone, point: Point, seconds: float) -> None:
        self._boundary, self._point, self._seconds = boundary, point, seconds
        self._depth, self._mean = boundary.depth(point), 0.0
        self.side = self._depth >= 0
        self.clearance = 0.0
        """How far the point may go from here before it is near the boundary."""
        # How far it has been from the boundary, on its side. A first entry needs little proof.
        self._farthest = math.inf if isinstance(boundary, Zone) and not self.side else 0.0
        self._extent = self._jitter = 0.0
        self._crossed_at: float | None = None

    def move(self, point: Point, step: Step) -> list[tuple[bool, float]]:
        """Go straight to the next point, which is that of `step`."""
        boundary, (seconds, (x1, y1, x2, y2), jitter) = self._boundary, step
        self._extent, self._jitter = boundary.across(x2 - x1, y2 - y1), boundary.across(*jitter)
        depth, far = boundary.depth(point), self._pixels(_ONE_BOX_LINGERING)
        distance, began, (x, y) = math.dist(point, self._point), self._seconds, self._point
        if self._within(self._depth) > far:
            self._farthest = max(self._farthest, abs(self._depth))
        if self._within(depth + self._depth) - distance > 2 * far:  # it stays far away throughout
            self._point, self._seconds, self._depth = point, seconds, depth
            self._mean, self.clearance = depth, abs(depth) - far
            return []

        changes, self.clearance = [], 0
        substeps = min(int(distance / boundary.thickness) + 1, _MAX_SUBSTEPS)
        for number in range(1, substeps + 1):  # so that a thin zone is not jumped
            share = number / substeps
            between = x + share * (point[0] - x), y + share * (point[1] - y)
            self._go_to(between, began + share * (seconds - began))
            if self._is_across(self._depth, _ONE_BOX, _ONE_BOX_LINGERING):
                changes += self._change_sides()

        limit = self._pixels(_ONE_BOX)
        weight = min(1 - math.exp((began - seconds) / _MEAN_SECONDS), _MAX_WEIGHT)
        mean, depth = (min(max(each, -limit), limit) for each in (self._mean, depth))
        self._mean = mean + weight * (depth - mean)
        if self._within(depth) < 0 and self._is_across(self._mean, _MEAN, _MEAN_LINGERING):
            changes += self._change_sides()
        self._farthest = max(self._farthest, self._within(self._mean))
        return changes

    def settle(self) -> list[tuple[bool, float]]:
        """For an object that is no longer seen: it has crossed if it was last seen across."""
        return self._change_sides() if self._within(self._depth) < 0 and self._was_clear else []

    def leave_frame(self) -> list[tuple[bool, float]]:
        """For an object that has gone over the frame's border, and so out of a zone there."""
        self._depth, self._crossed_at = -abs(self._depth) - 1, self._seconds
        return self._change_sides() if self.side else []

    @property
    def _was_clear(self) -> bool:
        return self._farthest > self._pixels(_MEAN_LINGERING)

    def _within(self, depth: float) -> float:
        """A depth as a distance into the object's own side."""
        return depth if self.side else -depth

    def _pixels(self, margin: _Margin) -> float:
        return max(margin.of_box * self._extent, margin.of_jitter * self._jitter)

    def _is_across(self, depth: float, if_clear: _Margin, if_lingering: _Margin) -> bool:
        needed = self._pixels(if_clear if self._was_clear else if_lingering)
        if not self.side:  # no point can be deeper in a zone than its middle
            needed = min(needed, self._boundary.thickness / 2)
        return self._within(depth) < -needed

    def _go_to(self, point: Point, seconds: float) -> None:
        depth = self._boundary.depth(point)
        if (depth >= 0) != (self._depth >= 0):
            share, (x, y) = self._depth / (self._depth - depth), self._point
            meeting = x + share * (point[0] - x), y + share * (point[1] - y)
            when = self._seconds + share * (seconds - self._seconds)
            self._crossed_at = when if self._boundary.spans(meeting) else None
        self._point, self._seconds, self._depth = point, seconds, depth

    def _change_sides(self) -> list[tuple[bool, float]]:
        self.side, self._farthest, self._mean = not self.side, 0, self._depth
        return [] if self._crossed_at is None else [(self.side, self._crossed_at)]


def _beyond_border(corners: Array, size: Size) -> Array:
    """A polygon whose edges along the frame's border are moved far outside.

    Feet that are cut off by the frame stand exactly on its border, and must count as well inside.
    """
    near = _BORDER * np.array(size)
    outward = (corners >= size - near).astype(int) - (corners <= near)
    outline = []
    for this, following in pairwise([*range(len(corners)), 0]):
        outline.append(corners[this])
        push = np.where(outward[this] == outward[following], outward[this], 0) * size
        if push.any():
            outline += [corners[this] + push, corners[following] + push]
    return np.array(outline, np.float32)
