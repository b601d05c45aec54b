"""The files of tracking and counting: `counts.json`, the events, and MOTChallenge text."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from yolov3.counting.totals import Event, Totals
from yolov3.detections import Detections
from yolov3.support.files import write_text
from yolov3.support.spreadsheets import spreadsheet

EventWriter: TypeAlias = Callable[[Mapping[str, Any]], None]
"""Takes an `event_record`."""

_COLUMNS = "source seconds region event track_id label inside seconds_inside".split()


def event_record(event: Event, source: str, snapshot: Path | None) -> dict[str, Any]:
    """An event as `--events` writes it."""
    return {
        "source": source,
        "seconds": None if event.seconds is None else round(event.seconds, 3),
        "region": event.name,
        "event": event.kind,
        "track_id": event.track_id,
        "label": event.label,
        "box": [round(value, 2) for value in event.box or ()],
        "inside": event.inside,
        "occupancy": event.occupancy,
        "seconds_inside": None if event.stayed is None else round(event.stayed, 3),
        "snapshot": snapshot and str(snapshot),
    }


@contextmanager
def event_rows(path: Path) -> Iterator[EventWriter]:
    """A writer of one CSV row for each event."""

    def write(record: Mapping[str, Any]) -> None:
        occupancy = record["occupancy"]
        of_class = None if occupancy is None else occupancy.get(record["label"], 0)
        add_row([*(record[column] for column in _COLUMNS), of_class, record["snapshot"]])

    with spreadsheet(path, [*_COLUMNS, "class_inside", "snapshot"]) as add_row:
        yield write


def write_counts(path: Path, totals: Totals, by_source: Mapping[str, Totals]) -> None:
    """Write the totals and, if there were several videos, those of each."""
    counts = totals.to_dict()
    if len(by_source) > 1:
        counts["sources"] = {name: each.to_dict() for name, each in by_source.items()}
    write_text(path, json.dumps(counts, indent=1) + "\n")


@contextmanager
def mot_lines(path: Path) -> Iterator[Callable[[Detections], None]]:
    """A writer of one line for each tracked box of a video. Frames are counted from 1."""

    def write(found: Detections) -> None:
        place = found.origin.place if found.origin else None
        number = 1 + ((found.frame or 0) if place is None else place)
        for each in found.to_dicts():
            x1, y1, x2, y2 = each["box"]
            box = f"{x1},{y1},{x2 - x1:.2f},{y2 - y1:.2f}"
            file.write(f"{number},{each['track_id']},{box},{each['score']},-1,-1,-1\n")

    with path.open("w", newline="\n") as file:
        yield write
