"""Boxes through a tracker and a counter, with no detector and no video."""

from typing import NamedTuple

import numpy as np

from utils.boxes import area, clip
from yolov3 import Detections, ObjectCounter, Tracker

SIZE, CLASSES = (1280, 720), ("car", "lorry", "vest")


def box_at(x, y=360, width=40, height=None, score=0.85, class_id=0):
    """A row of x1, y1, x2, y2, score and class id."""
    across, down = width / 2, (height or width) / 2
    return [x - across, y - down, x + across, y + down, score, class_id]


def detected(rows, rng=None, jitter=0):
    """As a detector reports them: cut by the frame, and only if a third of the object shows."""
    rows = np.reshape(rows, (-1, 6)).astype(float)
    rows = rows[area(clip(rows[:, :4], SIZE)) > area(rows[:, :4]) / 3]
    boxes = rows[:, :4] + (rng.normal(0, jitter, (len(rows), 4)) if jitter else 0)
    return Detections(clip(boxes, SIZE), rows[:, 4], rows[:, 5], CLASSES)


class Counted(NamedTuple):
    totals: object
    events: list
    arrivals: list
    """The video's time as each event was given."""

    @property
    def kinds(self):
        return [event.kind for event in self.events]


def counted(rows_at, seconds, rate=10, jitter=0, seed=0, **regions):
    """Count a scene, which `rows_at` gives for each time."""
    rng, events, arrivals = np.random.default_rng(seed), [], []

    def on_event(event):
        events.append(event)
        arrivals.append(now)

    tracker, counter = Tracker(), ObjectCounter(on_event=on_event, **regions)
    for now in (number / rate for number in range(round(seconds * rate))):
        found = detected(rows_at(now), rng, jitter)
        counter.update(tracker.update(found, seconds=now, image_size=SIZE))
    counter.finish()
    return Counted(counter.totals, events, arrivals)
