"""Chooses the boxes to hide, so that an object is covered even where the detector is unsure."""

import math
from collections.abc import Sequence

import numpy as np

from utils import kalman
from utils.boxes import Array, sides
from yolov3.counting.matching import Seen
from yolov3.counting.tracks import Tracks
from yolov3.detections import Detections

FAINTEST = 0.05
"""A near miss with this score is hidden too."""
# How far a missed object's box grows at each end, in sides. A new object's speed is not known yet,
# and one that comes in over the frame's edge grows quickly.
_MAX_GROWTH, _MAX_NEW_GROWTH, _NEW_HITS = 0.25, 1.5, 3


class Cover:
    """Follows every box of some classes, however faint or new, and goes on through gaps."""

    def __init__(self, class_ids: Sequence[int]) -> None:
        self._class_ids, self._seconds = class_ids, math.inf
        self._tracks = Tracks(eager=True)

    def boxes(self, found: Detections) -> Array:
        """The (N, 4) boxes to hide in this image. Give a video's frames in order."""
        boxes, scores, class_ids = found.with_near_misses()
        is_reported = np.arange(len(scores)) < len(found)
        rows = np.isin(class_ids, self._class_ids) & (is_reported | (scores >= FAINTEST))
        seen = Seen(boxes, scores, class_ids, np.ones(len(scores), bool)).take(rows)
        if found.seconds is None:
            return seen.boxes
        if found.seconds <= self._seconds:  # another video has begun
            self._tracks = Tracks(eager=True)
        self._seconds = found.seconds
        self._tracks.update(seen, np.zeros(len(seen.boxes)), found.seconds, found.image_size)

        # A missed object may have stopped or gone on, so cover both places, and a little more.
        tracks = self._tracks.rows
        unseen_for = (found.seconds - tracks["seen_at"])[:, None]
        expected = kalman.corners(tracks)
        last = expected - np.tile(tracks["speed"][:, :2] * unseen_for, 2)
        limit = np.where(tracks["hits"] > _NEW_HITS, _MAX_GROWTH, _MAX_NEW_GROWTH)[:, None]
        growth = np.minimum(3 * np.sqrt(tracks["variance"][:, :2]), limit * sides(expected))
        growth *= (unseen_for > 0) & ~tracks["stood_still"][:, None]
        starts, ends = np.minimum(expected, last)[:, :2], np.maximum(expected, last)[:, 2:]
        return np.vstack([seen.boxes, np.hstack([starts - growth, ends + growth])])
