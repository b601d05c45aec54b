"""Events, and their sums."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from yolov3.counting.regions import Regions, flat
from yolov3.counting.route import OTHER_POSITION, Position
from yolov3.support.messages import log, some, tally

Kind: TypeAlias = Literal["forward", "backward", "enter", "leave", "stay", "inside"]
LINE_KINDS = ("forward", "backward")
_ZoneAndClass: TypeAlias = tuple[int, str | None]
"""A zone's index, and a class or None for all classes together."""


class Event(NamedTuple):
    """An object crosses a line, or enters, stays in or leaves a zone.

    The kind `inside` is for an object that is in a zone in a still image, or as the video ends.
    """

    seconds: float | None
    kind: Kind
    region: int
    """An index among the lines, or among the zones."""
    track_id: int | None
    label: str
    stayed: float | None = None
    """For `leave`, `stay` and `inside`: the seconds since the object entered."""
    inside: int | None = None
    """How many objects its zone holds afterwards."""
    name: str = ""
    """The name of the line or zone."""
    occupancy: Mapping[str, int] | None = None
    """`inside`, by class."""
    box: Sequence[float] | None = None
    """Where the object was last seen."""


@dataclass
class Totals:
    """The sums of some events, in memory that does not grow with them."""

    regions: Regions
    objects: Counter[str] = field(default_factory=Counter)
    """How many objects there were, by class."""
    other_position: set[str] = field(default_factory=set)
    """The names of regions that would have counted something with the other `position`."""
    _events: Counter[tuple[str, int, str]] = field(default_factory=Counter)
    _milliseconds: Counter[_ZoneAndClass] = field(default_factory=Counter)
    _longest: Counter[_ZoneAndClass] = field(default_factory=Counter)
    _most: Counter[_ZoneAndClass] = field(default_factory=Counter)

    def add(self, event: Event) -> None:
        self._events[event.kind, event.region, event.label] += 1
        milliseconds = round(1000 * (event.stayed or 0))
        for key in (event.region, event.label), (event.region, None):
            self._longest[key] = max(self._longest[key], milliseconds)
            if event.kind == "leave":
                self._milliseconds[key] += milliseconds

    def add_occupancy(self, zone: int, occupancy: Counter[str]) -> None:
        """Note how many of each class a zone held at one moment."""
        self._most |= Counter({(zone, label): n for label, n in occupancy.items()})
        self._most[zone, None] = max(self._most[zone, None], occupancy.total())

    def merge(self, other: "Totals") -> None:
        """Add the totals of another video with the same regions."""
        self.objects += other.objects
        self.other_position |= other.other_position
        self._events += other._events
        self._milliseconds += other._milliseconds
        self._longest |= other._longest
        self._most |= other._most

    def of(self, kind: str, region: int) -> Counter[str]:
        """One kind of event at a line or a zone, by class."""
        counts = self._events.items()
        return Counter({key[2]: number for key, number in counts if key[:2] == (kind, region)})

    def to_dict(self) -> dict[str, Any]:
        """As in `counts.json`."""

        def by_label(kind: str, region: int) -> dict[str, int]:
            return dict(self.of(kind, region).most_common())

        lines = [
            {
                **({} if _is_numbered(name) else {"name": name}),
                "line": flat(points),
                "forward": by_label("forward", index),
                "backward": by_label("backward", index),
            }
            for index, (name, points) in enumerate(self.regions.lines.items())
        ]
        zones = [
            {
                **({} if _is_numbered(name) else {"name": name}),
                "zone": flat(points),
                "entered": by_label("enter", index),
                "inside": by_label("inside", index),
                **self._stays(index, None),
                "by_class": {label: self._stays(index, label) for label in self._visitors(index)},
            }
            for index, (name, points) in enumerate(self.regions.zones.items())
        ]
        return {"objects": dict(self.objects.most_common()), "lines": lines, "zones": zones}

    def summary(self) -> list[str]:
        """A line of text for each line, and for each class in each zone."""
        sentences = []
        for index, name in enumerate(self.regions.lines):
            forward, backward = (tally(self.of(way, index)) for way in LINE_KINDS)
            sentences.append(
                f"{_title(name)}: forward {forward or 'none'}; backward {backward or 'none'}"
            )
        for index, name in enumerate(self.regions.zones):
            visits = [self._visits(index, label) for label in self.of("enter", index)]
            still = f"{tally(self.of('inside', index)) or 'nothing'} inside"
            sentences += [f"{_title(name)}: {text}" for text in visits or [still]]
        return sentences

    def warn_of_other_position(self, position: Position) -> None:
        """Say which regions counted nothing, but would have with the other position."""
        lines, zones = list(self.regions.lines), list(self.regions.zones)
        counted = {(lines if kind in LINE_KINDS else zones)[i] for kind, i, _ in self._events}
        names = sorted(self.other_position - counted)
        if names:
            log.warning(
                f"Nothing was counted at {some(names)}, since objects are placed at their"
                f" {position}. With --position {OTHER_POSITION[position]}, something would count."
            )

    def _visitors(self, zone: int) -> list[str]:
        return [
            label for label, _ in (self.of("enter", zone) | self.of("inside", zone)).most_common()
        ]

    def _stays(self, zone: int, label: str | None) -> dict[str, Any]:
        left = self.of("leave", zone)
        finished = left.total() if label is None else left[label]
        mean = round(self._milliseconds[zone, label] / finished / 1000, 3) if finished else None
        return {
            "most_inside": self._most[zone, label],
            "mean_seconds": mean,
            "longest_seconds": self._longest[zone, label] / 1000,
        }

    def _visits(self, zone: int, label: str) -> str:
        stays, remaining = self._stays(zone, label), self.of("inside", zone)[label]
        text = f"{self.of('enter', zone)[label]:,} {label} entered"
        if stays["mean_seconds"] is not None:
            text += f", for {stays['mean_seconds']:.1f} s on average"
        text += f"; at most {stays['most_inside']} at once"
        if remaining:
            longest = stays["longest_seconds"]
            text += f"; {remaining} inside at the end; the longest stay was {longest:.1f} s"
        return text


def _title(name: str) -> str:
    return name.capitalize() if _is_numbered(name) else name


def _is_numbered(name: str) -> bool:
    """Whether a region was given no name of its own."""
    return bool(re.fullmatch(r"(line|zone) \d+", name))
