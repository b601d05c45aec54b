"""The life of tracks: how one starts, is reported, waits for a hidden object, and ends."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import compress, count
from typing import NamedTuple

import numpy as np

from utils import kalman
from utils.boxes import Array, Size, area, centres, intersection, sides
from utils.regions import Step
from yolov3.counting.matching import Matching, Seen

MAX_LOST_SECONDS = 1.5
"""A moving object's track ends when no box has matched it for this long."""
_MAX_TENTATIVE_SECONDS = 0.25
_MIN_LOST_FRAMES = 3
# An object that stood still is remembered for this many times as long as it stood, within limits.
# The time that other boxes cover its place does not count, up to the last limit.
_MIN_STILL_SECONDS, _MEMORY_FACTOR, _MAX_MEMORY_SECONDS, _MAX_COVERED_SECONDS = 1, 10, 60, 600
# A track is reported once it has two boxes, and their scores add up to this many thresholds.
_EVIDENCE, _MAX_EVIDENCE = 5, 1.5
_AFTER_MISS, _PART_WEIGHT = 0.5, 0.5  # factors on that sum, and on a box inside another
_MAX_UNREPORTED_STEPS = 60
_SHAKE_FRAMES = 10

TRACK = np.dtype(
    [
        *kalman.FIELDS,
        ("id", int),  # 0 until it is reported
        ("class_id", int),
        ("evidence", float),  # the sum of its scores, from its first confident box on
        ("seen_at", float),
        ("misses", int),  # frames since then
        ("uncovered", float),  # seconds since then in which nothing was in front of its place
        ("place", np.float32, 4),  # the corners of where it stands, or last stood
        ("still_for", float),
        ("stood_still", bool),
    ]
)


class Tracked(NamedTuple):
    """The boxes of one frame that belong to a reported track, in the order that they were given."""

    rows: Array
    track_ids: Array
    class_ids: Array
    """Each track's class, by the sum of its scores so far."""
    steps: list[list[Step]]
    """For each box, its track's path since it was last reported. A new track brings all of it."""


@dataclass
class _History:
    votes: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    unreported: list[Step] = field(default_factory=list)


class Tracks:
    """One video's tracks. With `eager`, every confident box is reported at once."""

    def __init__(self, eager: bool = False) -> None:
        self.rows = np.zeros(0, TRACK)
        self._histories: list[_History] = []
        self._ids, self._eager = count(1), eager
        self._frames, self._seconds = 0, 0.0
        self._shake = 0.0
        """The variance of the camera's recent shifts, in pixels."""

    def update(self, seen: Seen, thresholds: Array, seconds: float, size: Size) -> Tracked:
        """Take a frame's boxes, the threshold of each one's class, and its time and size."""
        elapsed, self._seconds = seconds - self._seconds, seconds
        self._frames += 1
        self._move_on(elapsed)
        self._keep(self._may_return(seconds, size))
        dormant = self.rows["stood_still"] & (seconds - self.rows["seen_at"] > MAX_LOST_SECONDS)
        matching = Matching(seen, self.rows, dormant, seconds, size)
        self._shake += (np.mean(matching.shift**2) - self._shake) / min(self._frames, _SHAKE_FRAMES)
        for first, second, row in matching.leaps:
            self._join(first, second, seen.boxes[row], seconds)
        indices = self._correct_and_start(matching.matches, seen.boxes, seconds, size)
        self._note_misses(indices, seen.boxes, elapsed)
        self._record(indices, seen, seconds)
        self._give_ids(indices, seen, thresholds)

        tracks = self.rows
        rows = np.flatnonzero(tracks["id"][indices] > 0)
        reported, steps = indices[rows], []
        for index in reported.tolist():
            steps.append(self._histories[index].unreported)
            self._histories[index].unreported = []
        tracked = Tracked(rows, tracks["id"][reported], tracks["class_id"][reported], steps)
        self._keep(tracks["hits"] > 0)
        return tracked

    def _give_ids(self, indices: Array, seen: Seen, thresholds: Array) -> None:
        """Add up the evidence for each track, and report those that have enough."""
        tracks = self.rows
        tracks["evidence"][(tracks["misses"] > 0) & (tracks["id"] == 0)] *= _AFTER_MISS
        earlier = tracks["evidence"][indices]
        weights = (seen.confident | (earlier > 0)).astype(float)
        is_known = tracks["id"][indices] > 0
        weights[~is_known] *= _novelty(seen.take(~is_known), seen.take(is_known))
        tracks["evidence"][indices] += weights * seen.scores
        needed = np.minimum(_EVIDENCE * thresholds, _MAX_EVIDENCE)
        proven = (earlier > 0) & (tracks["evidence"][indices] >= needed)
        if self._frames == 1 or self._eager:  # what is there at the start is reported at once
            proven |= seen.confident
        for index in indices[proven & (tracks["id"][indices] == 0)]:
            tracks["id"][index] = next(self._ids)

    def _move_on(self, elapsed: float) -> None:
        tracks = self.rows
        lost = tracks["misses"] > 0
        tracks["speed"][lost, 2:] = 0  # or a lost box would shrink to nothing
        tracks["speed"][lost & tracks["stood_still"]] = 0
        kalman.predict(tracks, elapsed)

    def _may_return(self, seconds: float, size: Size) -> Array:
        tracks = self.rows
        lost_for, centre = seconds - tracks["seen_at"], tracks["box"][:, :2]
        patience = np.where(tracks["id"] > 0, MAX_LOST_SECONDS, _MAX_TENTATIVE_SECONDS)
        in_frame = ((centre >= 0) & (centre <= size)).all(axis=1)
        memory = np.minimum(_MEMORY_FACTOR * tracks["still_for"], _MAX_MEMORY_SECONDS)
        remembered = (tracks["uncovered"] < memory) & (lost_for < _MAX_COVERED_SECONDS)
        return (
            (tracks["misses"] < np.where(in_frame, _MIN_LOST_FRAMES, 1))
            | ((lost_for <= patience) & in_frame)
            | (tracks["stood_still"] & remembered)
        )

    def _keep(self, kept: Array) -> None:
        if not kept.all():
            self.rows = self.rows.compress(kept)
            self._histories = list(compress(self._histories, kept))

    def _join(self, first: int, second: int, box: Array, seconds: float) -> None:
        """Make one track of two lone boxes, moving so that it arrives at a third."""
        track, other = self.rows[first], self.rows[second]
        track["speed"][:2] = (centres(box) - track["box"][:2]) / (seconds - track["seen_at"])
        track["box"][:2] = centres(box)
        track["evidence"] += other["evidence"]
        track["hits"], other["hits"] = 2, 0
        self._histories[first].unreported += self._histories[second].unreported

    def _correct_and_start(self, matches: Array, boxes: Array, seconds: float, size: Size) -> Array:
        """Each box's track. A box without one starts its own."""
        is_new = matches < 0
        tracks = self.rows.take(matches[~is_new])  # faster than indexing, for such wide rows
        kalman.correct(tracks, boxes[~is_new], self._shake)
        _note_stillness(tracks, seconds, size)
        self.rows.put(matches[~is_new], tracks)
        if is_new.any():
            new = np.zeros(is_new.sum(), TRACK)
            kalman.start(new, boxes[is_new])
            new["place"] = boxes[is_new]
            matches[is_new] = len(self.rows) + np.arange(len(new))
            self.rows = np.concatenate([self.rows, new], dtype=TRACK)
            self._histories += [_History() for _ in new]
        return matches

    def _note_misses(self, indices: Array, boxes: Array, elapsed: float) -> None:
        tracks = self.rows
        tracks["misses"] += 1
        tracks["misses"][indices], tracks["uncovered"][indices] = 0, 0
        waiting = np.flatnonzero((tracks["misses"] > 0) & tracks["stood_still"])
        tracks["uncovered"][waiting[~are_covered(tracks["place"][waiting], boxes)]] += elapsed

    def _record(self, indices: Array, seen: Seen, seconds: float) -> None:
        """Add each box to its track's path, and its score to the vote on the track's class."""
        columns = indices, *seen[:3], np.sqrt(np.maximum(self.rows["jitter"][indices], self._shake))
        winners = []
        for index, box, score, class_id, jitter in zip(*(c.tolist() for c in columns), strict=True):
            history = self._histories[index]
            history.unreported.append(Step(seconds, box, jitter))
            del history.unreported[:-_MAX_UNREPORTED_STEPS]
            history.votes[class_id] += score
            winners.append(max(history.votes, key=history.votes.__getitem__))
        self.rows["seen_at"][indices], self.rows["class_id"][indices] = seconds, winners


def are_covered(places: Array, boxes: Array) -> Array:
    """For each place (N, 4), whether boxes (M, 4) hide most of it."""
    return intersection(places, boxes).sum(axis=1) > area(places) / 2


def _novelty(new: Seen, known: Seen) -> Array:
    """A weight for each new box. One within a tracked box may be a part of that object."""
    within = intersection(new.boxes, known.boxes) / area(new.boxes)[:, None]
    is_part = (within > 0.7) & (new.class_ids[:, None] == known.class_ids)
    return np.where(is_part.any(axis=1), _PART_WEIGHT, 1)


def _note_stillness(tracks: Array, seconds: float, size: Size) -> None:
    """Time how long each track has been in one place. It stays there while it is partly hidden."""
    boxes, places = kalman.corners(tracks), tracks["place"]
    shared = intersection(boxes[:, None], places[:, None])[:, 0, 0]
    is_still = shared > 0.7 * np.maximum(area(boxes), area(places))
    margin = 0.1 * sides(places)
    # A box that shrinks at the frame's edge is on its way out, not being hidden.
    at_edge = ((boxes[:, :2] < margin) | (boxes[:, 2:] > size - margin)).any(axis=1)
    has_moved = ~is_still & (at_edge | (shared < 0.7 * area(boxes)))
    tracks["still_for"] += is_still * (seconds - tracks["seen_at"])
    tracks["still_for"][has_moved], places[has_moved] = 0, boxes[has_moved]
    # A place settles on the mean of its boxes, since it was first set as the object slowed down.
    places[is_still] += 0.02 * (boxes - places)[is_still]
    tracks["stood_still"] = (tracks["still_for"] >= _MIN_STILL_SECONDS) & (tracks["id"] > 0)
