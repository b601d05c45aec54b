"""Follows boxes from frame to frame: a Kalman filter in seconds, and ByteTrack's two rounds."""

from collections import defaultdict
from itertools import compress, count
from typing import NamedTuple

import lap
import numpy as np

from utils.boxes import Array, centres, from_centres, iou, sides
from utils.nms import SAME_OBJECT_IOU

MAX_LOST_SECONDS = 1.5
"""A track ends when no box has matched it for this long, and for at least a few frames."""
MAX_LOST_FRAMES = 2
MIN_SCORE = 0.1

# Standard deviations, in sides of the box: of a detection, of an unknown speed a second, and of how
# much the speed and the box itself change in a second. In the order x, y, width, height.
_NOISE = np.array([0.08, 0.08, 0.16, 0.16])
_FIRST_SPEED = np.array([3, 3, 0.3, 0.3])
_ACCELERATION = np.array([0.3, 0.3, 0.1, 0.1])
_DRIFT = np.array([0.1, 0.1, 0.25, 0.25])
_MIN_IOU, _MIN_FAINT_IOU = 0.25, 0.4
_MAX_REACH = 1.5  # in sides
_OTHER_CLASS, _PER_LOST_SECOND = 0.85, 0.7
# A track is reported once it has two boxes, and their scores add up to this many thresholds.
_EVIDENCE, _MAX_EVIDENCE = 5, 1.5

_TRACK = np.dtype(
    [
        *(
            (name, float, 4)
            for name in ("box", "speed", "variance", "covariance", "speed_variance")
        ),
        *((name, float) for name in ("seen_at", "evidence")),
        *((name, int) for name in ("id", "class_id", "misses")),
    ]
)


class Tracked(NamedTuple):
    """The boxes of one frame that belong to a track, in the order that they were given."""

    rows: Array
    track_ids: Array
    """From 1."""
    class_ids: Array
    """Each track's class, by the sum of its scores so far."""


class Tracker:
    """One video's tracks. A box over `confidence` may start one, and a fainter one continue it."""

    def __init__(self, confidence: float = 0.25) -> None:
        self._confidence = confidence
        self._tracks = np.zeros(0, _TRACK)
        self._votes: list[dict[int, float]] = []
        self._ids = count(1)
        self._seconds: float | None = None

    @property
    def alive(self) -> frozenset[int]:
        """The ids that may yet be reported again."""
        return frozenset(self._tracks["id"].tolist()) - {0}

    def update(self, boxes: Array, scores: Array, class_ids: Array, seconds: float) -> Tracked:
        """Take a frame's boxes (N, 4), the faint ones too, and its time."""
        is_first, elapsed = self._seconds is None, max(seconds - (self._seconds or 0), 0)
        self._seconds = seconds
        self._end_lost(seconds)
        _predict(self._tracks, elapsed)
        rows = _distinct(boxes, scores, class_ids, min(self._confidence, MIN_SCORE))
        confident = scores[rows] > self._confidence
        matches = self._match(boxes[rows], class_ids[rows], confident, seconds)

        self._tracks["misses"] += 1
        tracks = self._tracks[matches[matches >= 0]]
        _correct(tracks, boxes[rows[matches >= 0]])
        self._tracks[matches[matches >= 0]] = tracks
        new = (matches < 0) & confident
        matches[new] = len(self._tracks) + np.arange(new.sum())
        if new.any():
            self._tracks = np.concatenate([self._tracks, _started(boxes[rows[new]])])
            self._votes += [defaultdict(float) for _ in range(new.sum())]

        rows, seen, tracks = rows[matches >= 0], matches[matches >= 0], self._tracks
        tracks["misses"][seen], tracks["seen_at"][seen] = 0, seconds
        tracks["class_id"][seen] = self._voted(seen, class_ids[rows], scores[rows])
        earlier = tracks["evidence"][seen]
        tracks["evidence"][seen] += scores[rows]
        needed = min(_EVIDENCE * self._confidence, _MAX_EVIDENCE)
        proven = (earlier > 0) & (tracks["evidence"][seen] >= needed)
        proven |= is_first  # what is there at the start
        for index in seen[proven & (tracks["id"][seen] == 0)]:
            tracks["id"][index] = next(self._ids)
        rows, seen = rows[tracks["id"][seen] > 0], seen[tracks["id"][seen] > 0]
        return Tracked(rows, tracks["id"][seen], tracks["class_id"][seen])

    def _end_lost(self, seconds: float) -> None:
        tracks = self._tracks
        recent = seconds - tracks["seen_at"] <= MAX_LOST_SECONDS
        kept = (tracks["misses"] < MAX_LOST_FRAMES) | (recent & (tracks["id"] > 0))
        if not kept.all():
            self._tracks, self._votes = self._tracks[kept], list(compress(self._votes, kept))

    def _match(self, boxes: Array, class_ids: Array, confident: Array, seconds: float) -> Array:
        """Each box's track, or -1. Reported tracks choose first, and confident boxes go first."""
        tracks, matches = self._tracks, np.full(len(boxes), -1)
        expected = from_centres(tracks["box"][:, :2], tracks["box"][:, 2:]).astype(np.float32)
        weights = np.where(class_ids[:, None] == tracks["class_id"], 1, _OTHER_CLASS)
        weights = weights * _PER_LOST_SECOND ** (seconds - tracks["seen_at"])
        overlaps, free, reported = (
            iou(boxes, expected) * weights,
            np.ones(len(tracks), bool),
            tracks["id"] > 0,
        )

        def assign(rows: Array, columns: Array, least: float, widened: bool = False) -> None:
            rows, columns = np.flatnonzero(rows & (matches < 0)), np.flatnonzero(columns & free)
            if not (len(rows) and len(columns)):
                return
            pairs = np.ix_(rows, columns)
            fit = (
                _widened_iou(boxes[rows], tracks[columns]) * weights[pairs]
                if widened
                else overlaps[pairs]
            )
            _, chosen, _ = lap.lapjv(
                1.0 - fit.astype(float), extend_cost=True, cost_limit=1 - least
            )
            matches[rows[chosen >= 0]] = columns[chosen[chosen >= 0]]
            free[columns[chosen[chosen >= 0]]] = False

        assign(confident, reported, _MIN_IOU)
        assign(~confident, reported, _MIN_FAINT_IOU)
        assign(confident, ~reported, _MIN_IOU)
        assign(confident, tracks["misses"] == 0, _MIN_IOU, widened=True)  # too fast to overlap
        assign(~confident, ~reported, _MIN_FAINT_IOU)
        return matches

    def _voted(self, seen: Array, class_ids: Array, scores: Array) -> list[int]:
        ballots = [self._votes[index] for index in seen.tolist()]
        for votes, class_id, score in zip(
            ballots, class_ids.tolist(), scores.tolist(), strict=True
        ):
            votes[class_id] += score
        return [max(votes, key=votes.__getitem__) for votes in ballots]


def _distinct(boxes: Array, scores: Array, class_ids: Array, min_score: float) -> Array:
    """The indices of the boxes over a score, less an object's second and later classes."""
    rows = np.flatnonzero(scores > min_score)
    if len(set(class_ids[rows].tolist())) < 2:
        return rows
    rank = (-scores[rows]).argsort(kind="stable").argsort()
    rivals = (class_ids[rows, None] != class_ids[rows]) & (rank[:, None] > rank)
    return rows[~(rivals & (iou(boxes[rows], boxes[rows]) > SAME_OBJECT_IOU)).any(axis=1)]


def _widened_iou(boxes: Array, tracks: Array) -> Array:
    """IoU once each box has moved toward a track by as much as its position is in doubt."""
    centre, size = tracks["box"][:, :2], tracks["box"][:, 2:]
    reach = np.minimum(2 * np.sqrt(tracks["variance"][:, :2]), _MAX_REACH * size)
    offsets, own = np.abs(centres(boxes)[:, None] - centre), sides(boxes)[:, None]
    shared = np.clip(
        (own + size) / 2 - np.maximum(offsets - reach, 0), 0, np.minimum(own, size)
    ).prod(axis=-1)
    nearness = 1 / (1 + np.linalg.norm(offsets / (size + reach), axis=-1))
    return nearness * shared / (own.prod(axis=-1) + size.prod(axis=-1) - shared)


def _started(boxes: Array) -> Array:
    tracks = np.zeros(len(boxes), _TRACK)
    tracks["box"] = np.hstack([centres(boxes), np.maximum(sides(boxes), 1)])
    tracks["variance"] = (_NOISE * _scale(tracks)) ** 2
    tracks["speed_variance"] = (_FIRST_SPEED * _scale(tracks)) ** 2
    return tracks


def _predict(tracks: Array, seconds: float) -> None:
    """Move tracks on at their speed. Each of a box's four numbers has a filter of its own."""
    scale = _scale(tracks)
    noise, speed_variance = (_ACCELERATION * scale) ** 2 * seconds, tracks["speed_variance"]
    tracks["speed"][tracks["misses"] > 0, 2:] = 0  # or a lost box would shrink to nothing
    tracks["box"] += seconds * tracks["speed"]
    np.maximum(tracks["box"][:, 2:], 1, out=tracks["box"][:, 2:])
    spread = (
        2 * tracks["covariance"] + seconds * (speed_variance + noise / 3) + (_DRIFT * scale) ** 2
    )
    tracks["variance"] += seconds * spread
    tracks["covariance"] += seconds * (speed_variance + noise / 2)
    speed_variance += noise


def _correct(tracks: Array, boxes: Array) -> None:
    total = tracks["variance"] + (_NOISE * _scale(tracks)) ** 2
    gain, speed_gain = tracks["variance"] / total, tracks["covariance"] / total
    surprise = np.hstack([centres(boxes), np.maximum(sides(boxes), 1)]) - tracks["box"]
    tracks["box"] += gain * surprise
    tracks["speed"] += speed_gain * surprise
    tracks["speed_variance"] -= speed_gain * tracks["covariance"]
    tracks["covariance"] *= 1 - gain
    tracks["variance"] *= 1 - gain


def _scale(tracks: Array) -> Array:
    return tracks["box"][:, [2, 3, 2, 3]]
