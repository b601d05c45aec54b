"""One object's way past every line and zone, from where it came into the frame to where it left."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from utils.boxes import Size
from utils.regions import Line, Passage, Point, Step, Zone
from yolov3.counting.tracks import MAX_LOST_SECONDS

Position: TypeAlias = Literal["centre", "feet"]
OTHER_POSITION: dict[Position, Position] = {"centre": "feet", "feet": "centre"}

_MOVED = 0.2  # of its box, for an object to have a heading
_HEADING_SECONDS = 1  # an object that has not moved for this long has no heading
_SLANT = 0.4  # a heading that is flatter than this runs along an edge
_STEPS_AWAY = 1.2  # how far from the edge a fast object may be last seen
_TOUCHING = 0.15  # of its box, from the frame's edge


class Change(NamedTuple):
    """An object is now on the other side of a boundary."""

    boundary: int
    side: bool
    """True is forward of a line, or inside a zone."""
    seconds: float


def point_of(box: Sequence[float], position: Position) -> Point:
    """Where an object is: its box's centre, or the middle of the box's bottom edge."""
    x1, y1, x2, y2 = box
    return (x1 + x2) / 2, y2 if position == "feet" else (y1 + y2) / 2


class Route:
    """Takes one track's steps, and returns the changes of side that they make.

    A detector does not see an object until much of it is in the frame, and by then it may have
    passed a line. So a path that begins or ends at the frame's edge is continued to that edge.
    """

    def __init__(
        self, boundaries: Sequence[Line | Zone], position: Position, size: Size, is_new: bool
    ) -> None:
        """`is_new` is False for an object that is there as the video begins."""
        self._boundaries, self._position, self._size = boundaries, position, size
        self._passages: dict[int, Passage] = {}
        self._may_have_entered = is_new
        self._steps: list[Step] = []
        """The last two."""
        self._marks: list[Step] = []
        """The last two steps that lie well apart, which give a heading."""
        self._left_at: float | None = None
        # Most steps are far from every boundary. Those within this circle are not looked at.
        self._clear: tuple[Point, float] = (0, 0), 0
        self._skipped: tuple[Point, Step] | None = None

    def add(self, step: Step) -> list[Change]:
        """Go on to the track's next step."""
        if self._left_at is not None and step.seconds - self._left_at < MAX_LOST_SECONDS:
            return []  # a last glimpse of it
        self._left_at, self._steps = None, [*self._steps[-1:], step]
        if not self._marks or _are_apart(self._marks[-1], step):
            self._marks = [*self._marks[-1:], step]
        point = point_of(step.box, self._position)
        if math.dist(point, self._clear[0]) < self._clear[1]:
            self._skipped = point, step
            return []
        changes = self._go_to(point, step)
        if len(self._passages) < len(self._boundaries):
            return changes + self._begin(point, step)
        self._clear = point, min(passage.clearance for passage in self._passages.values())
        return changes

    def pause(self) -> list[Change]:
        """For an object that is no longer seen. If it has left the frame, it is in no zone."""
        changes, last = [], self._steps[-1]
        still_for = last.seconds - self._marks[-1].seconds
        is_moving = len(self._marks) > 1 and still_for < _HEADING_SECONDS
        if self._left_at is None and is_moving:
            edge = self._edge_ahead(last, _move(*self._marks))
            if edge:
                changes, self._left_at = self._go_to(edge, last), last.seconds
        changes += self.settle()
        for index, passage in self._passages.items():
            if self._left_at is not None and isinstance(self._boundaries[index], Zone):
                changes += [Change(index, *each) for each in passage.leave_frame()]
        return changes

    def settle(self) -> list[Change]:
        """Count the crossings that were still waiting for proof."""
        return [Change(i, *each) for i, one in self._passages.items() for each in one.settle()]

    def _begin(self, point: Point, step: Step) -> list[Change]:
        """Start the passages, each as soon as it is known where the object came from."""
        first, has_moved = self._marks[0], len(self._marks) > 1
        start, edge = point_of(first.box, self._position), None
        if self._may_have_entered and has_moved:
            x, y = _move(*self._marks)
            edge = self._edge_ahead(first, (-x, -y))
        began_inside = len(self._steps) > 1 and not self._touches_edge(first)
        is_known = has_moved or began_inside or not self._may_have_entered

        changes, begun = [], {}
        for index, boundary in enumerate(self._boundaries):
            if index in self._passages:
                continue
            is_zone = isinstance(boundary, Zone)
            if is_known or (is_zone and boundary.depth(point) >= 0):
                begun[index] = Passage(boundary, edge or start, first.seconds)
                if is_zone and begun[index].side:
                    changes.append(Change(index, True, first.seconds))
        self._passages |= begun
        changes += self._move_all(start, first, begun)
        return changes + self._move_all(point, step, begun)

    def _edge_ahead(self, step: Step, heading: Point) -> Point | None:
        """The point on the frame's edge that a box is about to pass, if it goes that way."""
        point = point_of(step.box, self._position)
        last_move = _move(self._steps[0], self._steps[-1])
        # A fast object may be a step away from the edge, but one that touches an edge leaves there.
        arrivals, reach = [], 0 if self._touches_edge(step) else _STEPS_AWAY
        for axis, way in enumerate(heading):
            start, end = step.box[axis], step.box[axis + 2]
            edge = self._size[axis] if way > 0 else 0
            gap = (edge - end if way > 0 else start) / max(end - start, 1)
            is_near = gap < _TOUCHING + reach * abs(last_move[axis])
            if is_near and abs(way) > _SLANT * max(map(abs, heading)):
                on_edge = (point[0], edge) if axis else (edge, point[1])
                arrivals.append(((gap + 0.5) / abs(way), on_edge))
        return min(arrivals)[1] if arrivals else None

    def _touches_edge(self, step: Step) -> bool:
        (x1, y1, x2, y2), (width, height) = step.box, self._size
        across, down = min(x1, width - x2), min(y1, height - y2)
        return across < _TOUCHING * (x2 - x1) or down < _TOUCHING * (y2 - y1)

    def _go_to(self, point: Point, step: Step) -> list[Change]:
        changes = self._move_all(*self._skipped, self._passages) if self._skipped else []
        self._skipped, self._clear = None, (point, 0)
        return changes + self._move_all(point, step, self._passages)

    @staticmethod
    def _move_all(point: Point, step: Step, passages: dict[int, Passage]) -> list[Change]:
        return [Change(i, *each) for i, one in passages.items() for each in one.move(point, step)]


def _are_apart(start: Step, end: Step) -> bool:
    (a1, b1, a2, b2), (x1, y1, x2, y2) = start.box, end.box
    across, down = abs(x1 + x2 - a1 - a2) / 2, abs(y1 + y2 - b1 - b2) / 2
    return across > _MOVED * (x2 - x1) or down > _MOVED * (y2 - y1)


def _move(start: Step, end: Step) -> Point:
    """How far a box's centre has gone, in widths and in heights."""
    (a1, b1, a2, b2), (x1, y1, x2, y2) = start.box, end.box
    width, height = max(a2 - a1, x2 - x1, 1), max(b2 - b1, y2 - y1, 1)
    return (x1 + x2 - a1 - a2) / 2 / width, (y1 + y2 - b1 - b2) / 2 / height
