"""The files of tracking and counting: `counts.json`, `events.csv` and MOTChallenge text."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from yolov3.apps.result_writers import Writer, spreadsheet
from yolov3.detections import Detections
from yolov3.inference.counting import Event, ObjectCounter, Totals
from yolov3.support.files import write_text
from yolov3.support.messages import tally

_EVENT_COLUMNS = "source seconds region event track_id label inside seconds_inside".split()


class CountFiles:
    """Gives each input a counter, and gathers what they count."""

    def __init__(self, lines: Sequence[str], zones: Sequence[str]) -> None:
        self._lines, self._zones = lines, zones
        self.totals = ObjectCounter(lines, zones).totals
        self._by_source: dict[str, Totals] = {}
        self._add_row: Callable[[Sequence[Any]], None] = lambda _: None

    @property
    def writers(self) -> dict[str, Callable[[Path], AbstractContextManager[Writer]]]:
        wanted = self._lines or self._zones
        return {"counts.json": self._counts, "events.csv": self._events} if wanted else {}

    @contextmanager
    def counting(self, source: str, still: bool = False) -> Iterator[ObjectCounter]:
        """A counter for a video or, with the zones alone, for a still image."""

        def on_event(event: Event) -> None:
            self.totals.add(event)
            seconds, stayed = (
                None if x is None else round(x, 3) for x in (event.seconds, event.stayed)
            )
            region = f"{'line' if event.inside is None else 'zone'} {event.region + 1}"
            self._add_row(
                [
                    source,
                    seconds,
                    region,
                    event.kind,
                    event.track_id,
                    event.label,
                    event.inside,
                    stayed,
                ]
            )

        counter = ObjectCounter(() if still else self._lines, self._zones, on_event)
        try:
            yield counter
        finally:
            counter.finish()
            self.totals.objects += (totals := counter.totals).objects
            if not still:
                self._by_source[source] = totals

    @contextmanager
    def _counts(self, path: Path) -> Iterator[Writer]:
        yield lambda _: None
        counts = self.totals.to_dict()
        if len(self._by_source) > 1:
            counts["sources"] = {name: each.to_dict() for name, each in self._by_source.items()}
        write_text(path, json.dumps(counts, indent=1) + "\n")

    @contextmanager
    def _events(self, path: Path) -> Iterator[Writer]:
        with spreadsheet(path, _EVENT_COLUMNS) as self._add_row:
            yield lambda _: None


def region_summary(totals: Totals) -> list[str]:
    """A line of text for each line and zone."""
    counts, sentences = totals.to_dict(), []
    for index in range(len(totals.lines)):
        ways = [
            f"{way} {tally(totals.of(way, index)) or 'none'}" for way in ("forward", "backward")
        ]
        sentences.append(f"  Line {index + 1}: {'; '.join(ways)}")
    for index, zone in enumerate(counts["zones"]):
        text = f"{tally(totals.of('inside', index)) or 'nothing'} inside"
        if entered := tally(totals.of("enter", index)):
            stays = f"{zone['mean_seconds']:.1f} s on average"
            text = f"{entered} entered, for {stays}; at most {zone['most_inside']} at once"
        sentences.append(f"  Zone {index + 1}: {text}")
    return sentences


@contextmanager
def mot_lines(path: Path) -> Iterator[Writer]:
    """One line for each tracked box of a video, with frames counted from 1."""
    number = 0

    def write(found: Detections) -> None:
        nonlocal number
        number = number + 1 if found.frame is None else found.frame + 1
        for each in found.to_dicts():
            x1, y1, x2, y2 = each["box"]
            box = f"{x1},{y1},{x2 - x1:.2f},{y2 - y1:.2f}"
            file.write(f"{number},{each['track_id']},{box},{each['score']},-1,-1,-1\n")

    with path.open("w", newline="\n") as file:
        yield write
