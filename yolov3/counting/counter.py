"""Counts tracked objects: in all, across lines, and in zones."""

import copy
import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from utils.boxes import Size, as_boxes
from utils.regions import Line, Step, Zone
from yolov3.counting.regions import Regions, Shapes, chosen_regions
from yolov3.counting.route import OTHER_POSITION, Change, Position, Route, point_of
from yolov3.counting.totals import LINE_KINDS, Event, Kind, Totals
from yolov3.counting.tracks import MAX_LOST_SECONDS, are_covered
from yolov3.detections import Detections
from yolov3.media.overlays import Region, draw_regions
from yolov3.support.errors import UserError
from yolov3.support.messages import tally
from yolov3.support.options import require_between, require_choice

# An object that is unseen for this long, and for two frames, is no longer waited for.
_OVERDUE_SECONDS = 0.3
_MAX_OPEN_EVENTS = 100


@dataclass(eq=False)
class _Object:
    """A living track."""

    track_id: int
    label: str
    last: Step
    route: Route
    other_route: Route
    """By the other position, to tell the user if that would have counted."""
    misses: int = 0
    is_overdue: bool = False
    entered_at: dict[int, float] = field(default_factory=dict)
    """For each zone that it is in."""
    has_stayed: set[int] = field(default_factory=set)
    events: list[Event] = field(default_factory=list)
    """These join the totals when the track ends, and its class is final."""


class ObjectCounter:
    """Counts the results of a `Tracker`, or of `Detector.stream(..., track=True)`.

    Args:
        lines: Each is `(x1, y1, x2, y2)`, in pixels. Give a list, or a dict by name.
        zones: Each is three or more `x, y`. Zones also count in still images.
        on_event: Called with each `Event` as it happens.
        regions: A regions file, in place of `lines` and `zones`.
        position: Where an object is: its box's `centre`, or its `feet` at the bottom edge.
        stay: The seconds in a zone after which an object gives a `stay` event.
    """

    def __init__(
        self,
        lines: Shapes = (),
        zones: Shapes = (),
        on_event: Callable[[Event], object] = lambda _: None,
        *,
        regions: Regions | str | Path | None = None,
        position: Position = "centre",
        stay: float | None = None,
    ) -> None:
        require_choice("position", position, Position)
        require_between("stay", stay, 0)
        self._given = chosen_regions(lines, zones, regions)
        self._on_event, self._position, self._stay = on_event, position, stay
        self._names = [*self._given.lines, *self._given.zones]
        self._boundaries: list[Line | Zone] = []
        self._size, self._seconds = (0, 0), -math.inf
        self._ended = Totals(self._given)
        self._objects: dict[int, _Object] = {}
        self._running: Counter[tuple[str, int]] = Counter()
        self._undecided = set(self._names)
        """Regions at which neither position has counted anything yet."""
        self._crowds: list[tuple[int, float, list[_Object]]] = []
        """Who was in a zone as one entered. Some were hidden, and may turn out to have left."""
        self._standing: list[Counter[str]] = []
        """The occupancy of a still image, or of a video's last frame while its tracks end."""

    @property
    def totals(self) -> Totals:
        """All so far. A living track counts under the class that it has now."""
        totals = copy.deepcopy(self._ended)
        for each in self._objects.values():
            _add_object(totals, each)
        for crowd in self._crowds:
            _add_crowd(totals, *crowd)
        return totals

    @property
    def occupancy(self) -> list[Counter[str]]:
        """For each zone, how many objects of each class it holds now."""
        return self._standing or [
            Counter(each.label for each in self._occupants(zone))
            for zone in range(len(self._given.zones))
        ]

    @property
    def inside(self) -> list[int]:
        """For each zone, how many objects it holds now."""
        return [each.total() for each in self.occupancy]

    @property
    def overlays(self) -> list[Region]:
        """The lines and zones with their running totals, to be drawn."""
        overlays, occupancy, running = [], self.occupancy, self._running
        for index, (name, boundary) in enumerate(zip(self._names, self._boundaries, strict=False)):
            if isinstance(boundary, Line):
                text = f"{running['forward', index]} forward, {running['backward', index]} backward"
                overlays.append(Region(boundary.points, f"{name}: {text}", boundary.forward))
                continue
            zone = index - len(self._given.lines)
            text = f"{tally(occupancy[zone]) or 0} inside"
            if running["enter", zone]:
                text += f", {running['enter', zone]} entered"
            overlays.append(Region(boundary.points, f"{name}: {text}"))
        return overlays

    def update(self, found: Detections) -> None:
        """Take one frame's tracked detections, or one still image's."""
        seconds = found.seconds or 0
        if found.track_ids is not None and seconds <= self._seconds:  # another video has begun
            self.finish()
        if found.origin and found.image_size != self._size:
            self._place(found.image_size, found.source or "the image")
        if found.track_ids is None:
            self._count_still(found)
            return
        if found.origin is None:
            raise UserError("These tracks have no time. Give update() the results of a Tracker.")
        is_new, self._seconds, self._standing = self._seconds > -math.inf, seconds, []
        for each in list(self._objects.values()):
            each.misses += 1
            if each.track_id not in found.trails:
                self._end(each, "leave")

        columns = found.track_ids.tolist(), found.labels, found.boxes.tolist()
        changes = []
        for track, label, box in zip(*columns, strict=True):
            steps = found.steps.get(track) or [Step(seconds, box)]
            if track not in self._objects:
                positions = self._position, OTHER_POSITION[self._position]
                own, other = (Route(self._boundaries, p, self._size, is_new) for p in positions)
                self._objects[track] = _Object(track, label, steps[0], own, other)
            each = self._objects[track]
            each.label, each.last, each.misses, each.is_overdue = label, steps[-1], 0, False
            for step in steps if self._boundaries else ():
                changes += [(change, each) for change in each.route.add(step)]
                if self._undecided:
                    self._note_other_position(self._names[c[0]] for c in each.other_route.add(step))
        for each in self._objects.values():
            if each.misses > 1 and seconds - each.last.seconds > _OVERDUE_SECONDS:
                self._stop_waiting(each)
        for change, each in sorted(changes, key=lambda pair: pair[0].seconds):
            self._apply([change], each)
        self._report_stays()

    def finish(self) -> None:
        """Call it when a video has ended. Each object still in a zone gives an `inside` event."""
        for each in list(self._objects.values()):
            if self._seems_gone(each):
                self._end(each, "leave")
            else:
                self._apply(each.route.settle(), each)
        self._standing = self.occupancy
        for each in list(self._objects.values()):
            self._end(each, "inside")
        self._seconds, self._standing = -math.inf, []
        self._ended.warn_of_other_position(self._position)

    def draw(self, image: Image.Image) -> Image.Image:
        """Draw the lines and zones on an image, such as `found.draw()`, and return it."""
        if not self._boundaries:
            self._place(image.size, "the image")
        return draw_regions(image, self.overlays)

    def _place(self, size: Size, source: str) -> None:
        placed = self._given.placed_on(size, source)
        zones = [Zone(points, size) for points in placed.zones.values()]
        self._boundaries, self._size = [*map(Line, placed.lines.values()), *zones], size

    def _apply(self, changes: Iterable[Change], each: _Object) -> None:
        for index, side, seconds in changes:
            zone = index - len(self._given.lines)
            if zone < 0:
                self._emit(each, "forward" if side else "backward", index, seconds)
            elif side:
                each.entered_at[zone] = seconds
                self._note_crowd(zone, each.last.seconds)
                self._emit(each, "enter", zone, seconds)
            elif zone in each.entered_at:
                self._leave(each, "leave", zone, seconds)

    def _seems_gone(self, each: _Object) -> bool:
        """Whether an object has been missing for a while, with nothing in front of it."""
        if self._seconds - each.last.seconds <= MAX_LOST_SECONDS:
            return False
        seen = as_boxes([other.last.box for other in self._objects.values() if not other.misses])
        return not are_covered(as_boxes(each.last.box), seen)[0]

    def _stop_waiting(self, each: _Object) -> None:
        if each.is_overdue or not self._boundaries:
            return
        each.is_overdue = True
        self._apply(each.route.pause(), each)

    def _end(self, each: _Object, kind: Kind) -> None:
        if kind == "leave":
            self._stop_waiting(each)
        for zone in list(each.entered_at):
            self._leave(each, kind, zone, each.last.seconds)
        _add_object(self._ended, self._objects.pop(each.track_id))

    def _leave(self, each: _Object, kind: Kind, zone: int, seconds: float) -> None:
        each.has_stayed.discard(zone)
        self._emit(each, kind, zone, seconds, seconds - each.entered_at.pop(zone))

    def _report_stays(self) -> None:
        if self._stay is None:
            return
        for each in self._objects.values():
            for zone, since in each.entered_at.items():
                stayed = each.last.seconds - since
                if round(stayed, 3) >= self._stay and zone not in each.has_stayed:
                    each.has_stayed.add(zone)
                    self._emit(each, "stay", zone, each.last.seconds, stayed)

    def _emit(
        self, each: _Object, kind: Kind, region: int, seconds: float, stayed: float | None = None
    ) -> None:
        event = Event(seconds, kind, region, each.track_id, each.label, stayed, box=each.last.box)
        event = self._described(event)
        each.events.append(event)
        if len(each.events) > _MAX_OPEN_EVENTS:
            self._ended.add(each.events.pop(0)._replace(label=each.label))
        self._running[kind, region] += 1
        self._undecided.discard(event.name)
        self._on_event(event)

    def _described(self, event: Event) -> Event:
        """With its region's name and, for a zone, who is inside."""
        if event.kind in LINE_KINDS:
            return event._replace(name=self._names[event.region])
        name = self._names[len(self._given.lines) + event.region]
        held = self.occupancy[event.region]
        return event._replace(name=name, inside=held.total(), occupancy=dict(held))

    def _occupants(self, zone: int) -> list[_Object]:
        return [each for each in self._objects.values() if zone in each.entered_at]

    def _note_crowd(self, zone: int, seconds: float) -> None:
        open_crowds = [(zone, seconds, self._occupants(zone))]
        for crowd in self._crowds:
            _, then, members = crowd
            if any(each.entered_at and each.last.seconds < then for each in members):
                open_crowds.append(crowd)
            else:
                _add_crowd(self._ended, *crowd)
        self._crowds = open_crowds

    def _note_other_position(self, names: Iterable[str]) -> None:
        for name in names:
            self._ended.other_position.add(name)
            self._undecided.discard(name)

    def _count_still(self, found: Detections) -> None:
        if self._given.lines:
            raise UserError("A line counts tracks. Give stream() track=True, or use a Tracker.")
        if not self._boundaries:  # these detections have no image to give its size
            self._boundaries = [Zone(p, None) for p in self._given.zones.values()]
        self._ended.objects.update(found.labels)
        self._standing, boxes = [], found.boxes.tolist()
        for index, zone in enumerate(self._boundaries):
            holds, would_hold = (
                [zone.depth(point_of(box, position)) >= 0 for box in boxes]
                for position in (self._position, OTHER_POSITION[self._position])
            )
            self._note_other_position([self._names[index]] * any(would_hold))
            held = found[np.array(holds, bool)]
            self._standing.append(Counter(held.labels))
            self._ended.add_occupancy(index, self._standing[-1])
            for label, box in zip(held.labels, held.boxes.tolist(), strict=True):
                event = self._described(Event(None, "inside", index, None, label, box=box))
                self._ended.add(event)
                self._on_event(event)


def _add_object(totals: Totals, each: _Object) -> None:
    totals.objects[each.label] += 1
    for event in each.events:
        totals.add(event._replace(label=each.label))


def _add_crowd(totals: Totals, zone: int, seconds: float, members: list[_Object]) -> None:
    present = (each.label for each in members if each.last.seconds >= seconds)
    totals.add_occupancy(zone, Counter(present))
