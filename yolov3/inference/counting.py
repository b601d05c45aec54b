"""Counts tracked objects: in all, across lines, and in zones."""

import copy
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from utils.boxes import Size
from utils.regions import Line, Point, Zone
from yolov3.detections import Detections
from yolov3.media.overlays import Region, draw_regions
from yolov3.support.errors import UserError
from yolov3.support.messages import log

# An event waits this long, so that its track's class has settled and those before it are known.
_SETTLING_SECONDS = 5
_MAX_COORDINATE = 10**6


class Event(NamedTuple):
    """An object crosses a line, enters or leaves a zone, or in a still image is inside one."""

    seconds: float | None
    kind: Literal["forward", "backward", "enter", "leave", "inside"]
    region: int
    """An index among the lines, or among the zones."""
    track_id: int | None
    label: str
    stayed: float | None = None
    """On leaving, in seconds."""
    inside: int | None = None
    """How many its zone holds afterwards."""


@dataclass
class Totals:
    """The sums of some events, in memory that does not grow with them."""

    lines: Sequence[Sequence[Point]]
    zones: Sequence[Sequence[Point]]
    objects: Counter[str] = field(default_factory=Counter)
    _labels: dict[tuple[str, int], Counter[str]] = field(default_factory=dict)
    _stays: Counter[tuple[str, int]] = field(default_factory=Counter[tuple[str, int]])

    def add(self, event: Event) -> None:
        self._labels.setdefault((event.kind, event.region), Counter())[event.label] += 1
        stays, zone = self._stays, event.region
        stays["total", zone] += (milliseconds := round(1000 * (event.stayed or 0)))
        stays["longest", zone] = max(stays["longest", zone], milliseconds)
        stays["most", zone] = max(stays["most", zone], event.inside or 0)

    def of(self, kind: str, region: int) -> Counter[str]:
        return self._labels.get((kind, region), Counter())

    def to_dict(self) -> dict[str, Any]:
        """As in `counts.json`."""

        def by_label(kind: str, region: int) -> dict[str, int]:
            return dict(self.of(kind, region).most_common())

        lines = [
            {"line": _numbers(points), **{k: by_label(k, index) for k in ("forward", "backward")}}
            for index, points in enumerate(self.lines)
        ]
        zones = [
            {
                "zone": _numbers(points),
                "entered": by_label("enter", index),
                "inside": by_label("inside", index),
                "most_inside": self._stays["most", index],
                "mean_seconds": round(
                    self._stays["total", index] / 1000 / max(self.of("leave", index).total(), 1), 3
                ),
                "longest_seconds": self._stays["longest", index] / 1000,
            }
            for index, points in enumerate(self.zones)
        ]
        return {"objects": dict(self.objects.most_common()), "lines": lines, "zones": zones}


class ObjectCounter:
    """Takes each result of `Detector.stream(..., track=True)`. Zones also count in still images.

    A line is `(x1, y1, x2, y2)` and a zone three or more `x, y`, in pixels. `on_event` is called
    for each event, in order, a few seconds of video after it.
    """

    def __init__(
        self,
        lines: Iterable[ArrayLike] = (),
        zones: Iterable[ArrayLike] = (),
        on_event: Callable[[Event], object] = lambda _: None,
    ) -> None:
        self._lines = [Line(*_points(each, "line")) for each in lines]
        self._zones = [Zone(_points(each, "zone")) for each in zones]
        self._settled = Totals([e.points for e in self._lines], [e.points for e in self._zones])
        self._on_event, self._pending = on_event, list[Event]()
        self._tracks: dict[int, tuple[str, float]] = {}
        """Each living track's class, and when it was last seen."""
        self._occupancy: Counter[int] = Counter()
        self._seconds, self._checked_size = -math.inf, (0, 0)
        self.inside = [0] * len(self._zones)
        """How many each zone holds now."""

    @property
    def totals(self) -> Totals:
        """All so far. A living track counts under the class that it has now."""
        totals = copy.deepcopy(self._settled)
        totals.objects.update(label for label, _ in self._tracks.values())
        for event in self._pending:
            totals.add(self._relabelled(event))
        return totals

    @property
    def regions(self) -> list[Region]:
        """The lines and zones with their running totals, to be drawn."""
        pending = Counter[tuple[str, int]]((event.kind, event.region) for event in self._pending)

        def total(kind: str, index: int) -> int:
            return self._settled.of(kind, index).total() + pending[kind, index]

        lines = [
            Region(
                line.points,
                f"{total('forward', i)} forward, {total('backward', i)} backward",
                line.forward,
            )
            for i, line in enumerate(self._lines)
        ]
        entered = [
            f", {n} entered" if (n := total("enter", i)) else "" for i in range(len(self._zones))
        ]
        rows = zip(self._zones, self.inside, entered, strict=True)
        return lines + [
            Region(zone.points, f"{inside} inside{more}") for zone, inside, more in rows
        ]

    def update(self, found: Detections) -> None:
        if found.origin and found.image_size != self._checked_size:
            self._require_in_frame(found.image_size, found.source or "the image")
        if found.track_ids is None:
            self._count_still(found)
            return
        if (seconds := found.seconds or 0) <= self._seconds:  # another video has begun
            self.finish()
        self._seconds = seconds
        for track in [track for track in self._tracks if track not in found.trails]:
            self._end(track)
        for track, label, box in zip(
            found.track_ids.tolist(), found.labels, found.boxes.tolist(), strict=True
        ):
            self._tracks[track] = label, seconds
            self._follow(track, box)
        self.inside = [len(zone.entered_at) for zone in self._zones]
        self._settle(until=seconds - _SETTLING_SECONDS)

    def finish(self) -> None:
        """End every track, as the video has ended."""
        for track in list(self._tracks):
            self._end(track)
        self._settle(until=math.inf)
        self._seconds, self.inside = -math.inf, [0] * len(self._zones)

    def draw(self, image: Image.Image) -> Image.Image:
        """Draw the lines and zones on an image, such as `found.draw()`, and return it."""
        return draw_regions(image, self.regions)

    def _follow(self, track: int, box: Sequence[float] | None) -> None:
        """With no box, the track ends where it was last seen."""
        label, seconds = self._tracks[track]
        for index, line in enumerate(self._lines):
            if crossing := line.update(track, box, seconds) if box else line.end(track):
                self._pending.append(Event(crossing[1], crossing[0], index, track, label))
        for index, zone in enumerate(self._zones):
            if box and zone.enters(track, box, seconds):
                self._pending.append(Event(seconds, "enter", index, track, label))
            elif (stayed := zone.leaves(track, box, seconds)) is not None:
                self._pending.append(Event(seconds, "leave", index, track, label, stayed))

    def _end(self, track: int) -> None:
        self._follow(track, None)
        self._pending = [self._relabelled(e) if e.track_id == track else e for e in self._pending]
        self._settled.objects[self._tracks.pop(track)[0]] += 1

    def _relabelled(self, event: Event) -> Event:
        known = self._tracks.get(event.track_id or 0)
        return event._replace(label=known[0]) if known else event

    def _settle(self, until: float) -> None:
        self._pending.sort(key=lambda event: event.seconds or 0)
        while self._pending and (self._pending[0].seconds or 0) <= until:
            event = self._relabelled(self._pending.pop(0))
            if event.kind in ("enter", "leave"):
                self._occupancy[event.region] += 1 if event.kind == "enter" else -1
                event = event._replace(inside=self._occupancy[event.region])
            self._emit(event)

    def _count_still(self, found: Detections) -> None:
        if self._lines:
            raise UserError("A line counts tracks. Give stream() track=True.")
        self._settled.objects.update(found.labels)
        for index, zone in enumerate(self._zones):
            labels = found.labels[list(map(zone.holds, found.boxes.tolist()))]
            self.inside[index] = len(labels)
            for label in labels:
                self._emit(Event(None, "inside", index, None, label, inside=len(labels)))

    def _emit(self, event: Event) -> None:
        self._settled.add(event)
        self._on_event(event)

    def _require_in_frame(self, size: Size, source: str) -> None:
        frame = np.array([(0, 0), (size[0], 0), size, (0, size[1])], np.float32)
        for kind, points in [
            *(("line", e.points) for e in self._lines),
            *(("zone", e.points) for e in self._zones),
        ]:
            corners = np.array(points, np.float32)
            if (corners >= 0).all() and (corners <= size).all():
                continue
            named = f"The {kind} {','.join(map(str, _numbers(points)))}"
            where = f"{source}, which is {size[0]}x{size[1]}"
            if kind == "line":
                touches = cv2.clipLine(
                    (0, 0, size[0] + 1, size[1] + 1), *corners.astype(int).tolist()
                )[0]
            else:
                touches = cv2.intersectConvexConvex(frame, cv2.convexHull(corners))[0] > 0
            if not touches:
                raise UserError(
                    f"{named} lies outside {where}. Give pixels from its top left corner."
                )
            _warn_once(f"{named} reaches outside the frame of {size[0]}x{size[1]}.")
        self._checked_size = size


@cache
def _warn_once(sentence: str) -> None:
    log.warning(sentence)


def _points(given: ArrayLike, kind: str) -> list[Point]:
    """From numbers, pairs of them, or a text with commas between them."""
    wanted = "X1,Y1,X2,Y2" if kind == "line" else "X1,Y1,X2,Y2,X3,Y3 or more corners"
    try:
        numbers = given.replace(",", " ").split() if isinstance(given, str) else given
        points = np.array(numbers, float).reshape(-1, 2)
    except (ValueError, TypeError):
        points = np.zeros((0, 2))
    if (
        not (len(points) == 2 if kind == "line" else len(points) > 2)
        or not (np.abs(points) <= _MAX_COORDINATE).all()
    ):
        raise UserError(f"A {kind} is {wanted}, in pixels, not {given!s}.")
    if np.abs(points).max() <= 1:
        raise UserError(f"The {kind} {given!s} looks like fractions. Give it in pixels.")
    if np.linalg.matrix_rank(points - points[0]) < (1 if kind == "line" else 2):
        raise UserError(f"The {kind} {given!s} has no {'length' if kind == 'line' else 'area'}.")
    return [(x, y) for x, y in points.tolist()]


def _numbers(points: Sequence[Point]) -> list[float]:
    return [int(value) if value.is_integer() else value for point in points for value in point]
