"""Seeded scenes with a line and a zone whose true counts are known, seen by a faulty detector."""

from typing import NamedTuple

import cv2
import numpy as np

from utils.boxes import area, clip, from_centres, intersection

SIZE = (1280, 720)
KINDS = ("square", "road", "belt", "car park")
RATES = (3, 5, 10, 15, 30)
CLASSES = ("object", "lorry")
_TICKS = 120  # a second, for the true paths


class Thing(NamedTuple):
    centres: np.ndarray
    """One for each tick of the scene."""
    size: np.ndarray
    class_id: int = 0


class Scene(NamedTuple):
    rate: int
    line: np.ndarray
    zone: np.ndarray
    counts: np.ndarray
    """The true forward crossings, backward crossings and entries."""
    frames: list
    """The boxes, scores and class ids that the detector reports."""

    @property
    def is_awkward(self):
        """Whether its line is near an edge of the frame, or its zone is thin."""
        return not 50 < self.line[0, 0] < SIZE[0] - 50 or self.zone[1, 0] - self.zone[0, 0] < 50


def counted_scene(seed, seconds=30):
    """Twenty seeds in a row give each kind of scene at each frame rate."""
    rng, times = np.random.default_rng(seed), np.arange(seconds * _TICKS) / _TICKS
    kind, rate = seed % len(KINDS), RATES[seed % len(RATES)]
    things = (_square, _road, _belt, _car_park)[kind](rng, times)
    # Things travel along x, so both regions stand across that. One line in four is near an edge.
    x = rng.choice([15, 1265]) if rng.random() < 0.25 else rng.uniform(200, 1080)
    line = np.array([(x, 720), (np.clip(x + rng.uniform(-10, 10), 5, 1275), 0)]).round()
    left, width = rng.uniform(200, 700), rng.choice([30, 150, 400])
    top, bottom = rng.uniform(20, 100), rng.uniform(620, 700)
    zone = np.array([(0, top), (width, top), (width + 20, bottom), (20, bottom)])
    zone = np.add(zone, (left, 0)).round()
    frames = list(_detected(rng, things, np.arange(0, len(times), _TICKS // rate)))
    last = (len(frames) - 1) * (_TICKS // rate)
    counts = sum(_true_counts(thing.centres[: last + 1], line, zone) for thing in things)
    return Scene(rate, line, zone, counts, frames)


def _square(rng, times):
    """People wander across, and half of them stand for a while."""
    things, width = [], rng.uniform(25, 60)
    for start in rng.uniform(-10, times[-1], 24):
        way, pace = rng.choice([-1, 1]), rng.uniform(1.5, 3.5) * width
        stops = [(start + rng.uniform(2, 10), rng.uniform(2, 10))] * (rng.random() < 0.5)
        walked = _distance(times, start, pace, stops)
        sway = rng.uniform(0, 60) * np.sin(walked / rng.uniform(120, 300) + rng.uniform(0, 6))
        y = np.interp(walked, [0, 1400], rng.uniform(120, 600, 2)) + sway
        size = width * rng.uniform(0.8, 1.2) * np.array([1, 2.4])
        things.append(Thing(np.column_stack([640 + way * (walked - 700), y]), size))
    return things


def _road(rng, times):
    """Four lanes. The traffic in one of them stops once."""
    things, length = [], rng.uniform(60, 160)
    for lane, way in enumerate([1, 1, -1, -1]):
        pace, y = rng.uniform(1.5, 5) * length, 360 + (lane - 1.5) * 0.55 * length
        stops = [(rng.uniform(5, 20), rng.uniform(3, 8))] * (lane == 1)
        driven = _distance(times, 0, pace, stops)
        for behind in np.cumsum(rng.uniform(2.2, 12, 40) * length):
            is_lorry = rng.random() < 0.15
            size = length * rng.uniform(0.9, 1.1) * np.array((2, 1) if is_lorry else (1, 0.5))
            x = 640 + way * (driven - behind + 400)
            things.append(Thing(np.column_stack([x, np.full_like(x, y)]), size, int(is_lorry)))
    return things


def _belt(rng, times):
    """Small things that move up to several times their size between two frames."""
    things, side = [], rng.uniform(16, 36)
    pace = rng.uniform(6, 16) * side
    for start in rng.uniform(-2, times[-1], 24):
        x = (times - start) * pace * rng.uniform(0.9, 1.1) - 50
        y = rng.uniform(150, 570) + rng.uniform(-0.08, 0.08) * x
        things.append(Thing(np.column_stack([x, y]), side * rng.uniform(0.9, 1.1, 2)))
    return things


def _car_park(rng, times):
    """Parked cars, which slow lorries hide as they pass."""
    things, length = [], rng.uniform(50, 110)
    for y in 250, 480:
        for x in np.arange(rng.uniform(60, 160), 1220, 1.3 * length):
            if rng.random() < 0.5:
                things.append(Thing(np.tile((x, y), (len(times), 1)), length * np.array([1, 0.6])))
        way, pace = rng.choice([-1, 1]), rng.uniform(1, 2.5) * length
        for start in np.cumsum(rng.uniform(6, 14, 4)) - 6:
            x = 640 + way * ((times - start) * pace - 640 - 2 * length)
            centres = np.column_stack([x, np.full_like(x, y + 0.2 * length)])
            things.append(Thing(centres, length * np.array([3.5, 1.5]), 1))
    return things


def _distance(times, start, pace, stops):
    """How far a thing has gone. It takes a second to stop, and another to get going."""
    speed = np.full_like(times, pace)
    for at, length in stops:
        speed *= np.interp(times, [at - 1, at, at + length, at + length + 1], [1, 0, 0, 1])
    return np.cumsum(speed) / _TICKS - start * pace


def _detected(rng, things, ticks):
    """Boxes jitter, are missed, or are hidden by nearer ones. One camera in three shakes."""
    jitter, missed = rng.uniform(0.01, 0.05), rng.uniform(0, 0.2)
    shake = rng.uniform(3, 10) * (rng.random() < 1 / 3)
    hertz, phase = rng.uniform(1, 5, 2), rng.uniform(0, 6, 2)
    centres = np.stack([thing.centres[ticks] for thing in things], axis=1)
    sizes = np.array([thing.size for thing in things])
    class_ids, back_at = np.array([thing.class_id for thing in things]), np.zeros(len(things))
    for seconds, centre in zip(ticks / _TICKS, centres, strict=True):
        whole = from_centres(centre + shake * np.sin(2 * np.pi * hertz * seconds + phase), sizes)
        boxes = clip(whole, SIZE)
        covered = intersection(boxes, boxes) * (whole[:, 3] > whole[:, 3, None])
        visible = (area(boxes) - covered.max(axis=1)) / area(whole)
        vanishing = rng.random(len(things)) < 0.05 * ticks[1] / _TICKS
        back_at[vanishing] = seconds + rng.uniform(0.2, 1, vanishing.sum())
        scores = rng.uniform(0.5, 0.95, len(things)) * visible
        found = (visible > 0.3) & (back_at <= seconds) & (rng.random(len(things)) > missed)
        boxes = boxes + rng.normal(0, jitter, boxes.shape) * np.tile(sizes, 2)
        like = rng.integers(len(things), size=rng.poisson(0.2))
        strays = from_centres(rng.uniform(0, SIZE, (len(like), 2)), sizes[like])
        yield (
            clip(np.vstack([boxes[found], strays]), SIZE).astype(np.float32),
            np.append(scores[found], rng.uniform(0.1, 0.5, len(like))).astype(np.float32),
            np.append(class_ids[found], class_ids[like]),
        )


def _true_counts(centres, line, zone):
    (x, y), (along_x, along_y) = line[0], line[1] - line[0]
    is_forward = (centres[:, 1] - y) * along_x - (centres[:, 0] - x) * along_y > 0
    crossings = np.diff(is_forward.astype(int))
    mask = cv2.fillPoly(np.zeros(SIZE[::-1], np.uint8), [zone.astype(np.int32)], 1)
    columns, rows = np.clip(centres.round(), 0, np.subtract(SIZE, 1)).astype(int).T
    entries = np.diff(mask[rows, columns].astype(int), prepend=0) > 0
    return np.array([(crossings > 0).sum(), (crossings < 0).sum(), entries.sum()])
