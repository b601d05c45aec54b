"""Which detected box belongs to which track."""

from collections.abc import Iterator
from typing import NamedTuple

import lap
import numpy as np

from utils import kalman
from utils.boxes import Array, Size, area, centres, clip, intersection, iou, sides

_MIN_IOU, _MIN_FAINT_IOU, _MIN_RETURN_FIT = 0.25, 0.4, 0.5
_OTHER_CLASS, _PER_LOST_SECOND = 0.85, 0.5
# How far a box may be from where its track was expected, beyond overlapping it, in sides.
_MIN_REACH, _REACH_PER_SECOND, _MAX_REACH = 0.3, 1, 1.5
_REACH_FRAMES = 4  # a track that is missed this often must overlap its box again
_MAX_LEAP = 10  # in sides, between two frames
_MAX_SHAKE = 4  # in sides
_MAX_SHIFTS, _MAX_LEAP_BOXES = 24, 48


class Seen(NamedTuple):
    """One frame's boxes (N, 4), and for each its score, class and whether it may start a track."""

    boxes: Array
    scores: Array
    class_ids: Array
    confident: Array

    def take(self, rows: Array) -> "Seen":
        return Seen(*(column[rows] for column in self))


class Matching:
    """Pairs one frame's boxes with tracks, in rounds. The surest pairs go first, as in ByteTrack.

    `tracks` has the fields of `tracks.TRACK`, and is already moved on to `seconds`. `dormant` marks
    those that are only remembered because they stood still.
    """

    def __init__(
        self, seen: Seen, tracks: Array, dormant: Array, seconds: float, size: Size
    ) -> None:
        self._tracks, self._seconds = tracks, seconds
        self.matches = np.full(len(seen.boxes), -1)
        """Each box's track, or -1."""
        self.leaps: list[tuple[int, int, int]] = []
        """Pairs of tracks with one box each, and a new box, which are all one fast object."""
        self._free = np.ones(len(tracks), bool)

        expected, confident = clip(kalman.corners(tracks), size), seen.confident
        overlaps = iou(seen.boxes, expected)
        recent = (tracks["misses"] == 0) & (tracks["evidence"] > 0)
        self.shift = _camera_shift(seen.boxes, expected[recent], overlaps[:, recent])
        """How far the whole picture is from where it was expected, as x and y."""
        if self.shift.any():
            seen = seen._replace(boxes=seen.boxes - np.tile(self.shift, 2))
            overlaps = iou(seen.boxes, expected)
        self._seen = seen
        self._same_class = seen.class_ids[:, None] == tracks["class_id"]
        self._weights = np.where(self._same_class, 1, _OTHER_CLASS)
        self._weights *= _PER_LOST_SECOND ** (seconds - tracks["seen_at"])
        overlaps = overlaps * self._weights
        reported = (tracks["id"] > 0) & ~dormant
        tentative = tracks["id"] == 0

        self._by_overlap(confident, reported, overlaps, _MIN_IOU)
        self._by_overlap(~confident, reported, overlaps, _MIN_FAINT_IOU)
        self._by_overlap(confident, tentative, overlaps, _MIN_IOU)
        self._by_place()
        under_way = reported & (tracks["hits"] > 1) & (tracks["misses"] < _REACH_FRAMES)
        self._by_reach(confident, under_way, _MIN_IOU)
        self._by_leap()
        self._by_reach(confident, tracks["misses"] == 0, _MIN_IOU)
        self._by_reach(~confident, under_way & (tracks["misses"] == 0), _MIN_FAINT_IOU)
        self._by_overlap(~confident, tentative, overlaps, _MIN_FAINT_IOU)

    def _by_overlap(self, boxes: Array, tracks: Array, overlaps: Array, least: float) -> None:
        for rows, columns in self._unmatched(boxes, tracks):
            self._assign(rows, columns, overlaps[rows][:, columns], least)

    def _by_place(self) -> None:
        """A box where an object stood is that object, even if only a part of it shows."""
        for rows, columns in self._unmatched(True, self._tracks["stood_still"]):
            boxes, places = self._seen.boxes[rows], self._tracks["place"][columns]
            overlaps = iou(boxes, places)
            within = intersection(boxes, places) / area(boxes)[:, None]
            is_part = self._same_class[rows][:, columns] & (within > 0.8) & (overlaps > 0.1)
            self._assign(rows, columns, overlaps + is_part * _MIN_RETURN_FIT, _MIN_RETURN_FIT)

    def _by_reach(self, boxes: Array, tracks: Array, least: float) -> None:
        """For boxes that have moved too far to overlap their tracks."""
        for rows, columns in self._unmatched(boxes, tracks):
            fit = _widened_iou(self._seen.boxes[rows], self._tracks.take(columns), self._seconds)
            self._assign(rows, columns, fit * self._weights[rows][:, columns], least)

    def _by_leap(self) -> None:
        """Three like boxes on a straight line, evenly spaced in time, are one fast object."""
        lone = (self._tracks["hits"] == 1) & (self._tracks["evidence"] > 0)
        for rows, columns in self._unmatched(self._seen.confident, lone):
            rows, columns = rows[:_MAX_LEAP_BOXES], columns[-_MAX_LEAP_BOXES:]
            same_class = self._same_class[rows][:, columns]
            boxes, tracks = self._seen.boxes[rows], self._tracks.take(columns)
            for box, first, second in _leaps(boxes, tracks, same_class, self._seconds):
                row, pair = rows[box], columns[[first, second]]
                if self.matches[row] < 0 and self._free[pair].all():
                    self.matches[row], self._free[pair] = pair[0], False
                    self.leaps.append((pair[0], pair[1], row))

    def _unmatched(self, boxes: Array | bool, tracks: Array) -> Iterator[tuple[Array, Array]]:
        """The indices of those boxes and tracks that are left, unless either has run out."""
        (rows,), (columns,) = (
            (boxes & (self.matches < 0)).nonzero(),
            (tracks & self._free).nonzero(),
        )
        if len(rows) and len(columns):
            yield rows, columns

    def _assign(self, rows: Array, columns: Array, fit: Array, least: float) -> None:
        """The pairs that fit best in sum. Most have no rival, and need no solver."""
        boxes, tracks = np.divmod(np.flatnonzero(fit > least), len(columns))
        if not len(boxes):
            return
        chosen = np.full(len(rows), -1)
        chosen[boxes] = tracks
        has_rival = (np.bincount(boxes)[boxes] > 1) | (np.bincount(tracks)[tracks] > 1)
        if has_rival.any():
            boxes, tracks = np.unique(boxes[has_rival]), np.unique(tracks[has_rival])
            costs = 2 - fit[boxes][:, tracks].astype(float)
            _, best, _ = lap.lapjv(costs, extend_cost=True, cost_limit=2 - least)
            chosen[boxes] = np.where(best >= 0, tracks[best], -1)
        self.matches[rows[chosen >= 0]] = columns[chosen[chosen >= 0]]
        self._free[columns[chosen[chosen >= 0]]] = False


def _camera_shift(boxes: Array, expected: Array, overlaps: Array) -> Array:
    """One move, x and y, that puts most tracks on a box, if most of them miss theirs without it."""
    none = np.zeros(2, np.float32)
    if min(len(boxes), len(expected)) < 2:
        return none
    fits = overlaps.max(axis=0)
    if np.mean(fits > 0.6) > 0.5:
        return none
    sample = expected[:: 1 + len(expected) // _MAX_SHIFTS]
    moves = centres(boxes)[:, None] - centres(sample)
    lengths = np.linalg.norm(moves, axis=-1) / np.sqrt(area(sample) + 1)
    plausible = _alike(sides(boxes)[:, None], sides(sample)) & (lengths < _MAX_SHAKE)
    # The shortest moves of each track, since in a full car park the nearest may be a neighbour.
    lengths = np.where(plausible, lengths, np.inf)[:, :6]
    rows, columns = np.nonzero(np.isfinite(lengths) & (lengths.argsort(0).argsort(0) < 6))
    if not len(rows):
        return none
    moves = moves[rows, columns]
    shifted = iou(sample + np.tile(moves, 2)[:, None], boxes).max(axis=-1)
    best = (shifted.mean(axis=1) - 0.02 * lengths[rows, columns]).argmax()
    is_common = np.mean(shifted[best] > 0.5) > 0.6
    return moves[best] if is_common and shifted[best].mean() > fits.mean() + 0.15 else none


def _widened_iou(boxes: Array, tracks: Array, seconds: float) -> Array:
    """IoU once each box has moved toward a track by as much as its position is in doubt."""
    centre, size = tracks["box"][:, :2], tracks["box"][:, 2:]
    doubt = 2 * np.sqrt(tracks["variance"][:, :2] + tracks["jitter"])
    least = _MIN_REACH + _REACH_PER_SECOND * (seconds - tracks["seen_at"][:, None])
    reach = np.minimum(np.maximum(doubt, least * size), _MAX_REACH * size)
    offsets, own = np.abs(centres(boxes)[:, None] - centre), sides(boxes)[:, None]
    shared_sides = (own + size) / 2 - np.maximum(offsets - reach, 0)
    shared = np.clip(shared_sides, 0, np.minimum(own, size)).prod(axis=-1)
    nearness = 1 / (1 + np.linalg.norm(offsets / (size + reach), axis=-1))
    return nearness * shared / (own.prod(axis=-1) + size.prod(axis=-1) - shared)


def _leaps(boxes: Array, tracks: Array, same_class: Array, seconds: float) -> Array:
    """(K, 3) indices of a box, an earlier track and one midway between them, the best first."""
    centre, size, age = tracks["box"][:, :2], tracks["box"][:, 2:], seconds - tracks["seen_at"]
    like = same_class & _alike(sides(boxes)[:, None], size)
    box, first, second = np.nonzero(like[:, :, None] & like[:, None] & (age[:, None] > age))
    side, move = np.sqrt(area(boxes[box])), centres(boxes[box]) - centre[first]
    midway = centre[first] + move * (1 - age[second] / age[first])[:, None]
    length = np.linalg.norm(move, axis=1) / side
    error = np.linalg.norm(midway - centre[second], axis=1) / side / (0.3 + 0.05 * length)
    kept = np.flatnonzero((error < 1) & (length < _MAX_LEAP * (tracks["misses"][first] + 1)))
    return np.column_stack([box, first, second])[kept[(error + 0.05 * length)[kept].argsort()]]


def _alike(first: Array, second: Array) -> Array:
    """Whether widths and heights (..., 2) are each within half as much again of the other's."""
    return np.asarray(((first < 1.5 * second) & (second < 1.5 * first)).all(axis=-1))
