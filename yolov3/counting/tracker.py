"""Gives the objects in a video's detections an id each."""

import math
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from utils.boxes import Array, Size, area, centres, iou
from utils.nms import SAME_OBJECT_IOU
from utils.regions import Point
from yolov3.counting.matching import Seen
from yolov3.counting.tracks import Tracks
from yolov3.detections import Detections
from yolov3.media.frame import Frame
from yolov3.support.errors import UserError
from yolov3.thresholds import DEFAULT_CONFIDENCE, Confidence, class_thresholds

_MIN_SCORE = 0.1
# For frames that have no times, such as arrays and image files.
_USUAL_INTERVAL = 1 / 30
# A camera may repeat a time, or swap two. A longer step back is another video.
_SHORTEST_INTERVAL, _MAX_STEP_BACK = 1e-4, 0.25
_TRAIL_POINTS = 24


class Tracker:
    """Follows the objects of one video, from any detector's boxes.

    A box that scores over `confidence` may start a track. That is a number, or one for each class
    as in `{"person": 0.5}`. Fainter boxes, down to 0.1, continue a track, so pass those too.
    """

    def __init__(self, confidence: Confidence = DEFAULT_CONFIDENCE) -> None:
        self._confidence, self._tracks = confidence, Tracks()
        self._classes: tuple[str, ...] | None = None
        self._thresholds = np.zeros(0)
        self._seconds = -math.inf
        self._trails: dict[int, tuple[Point, ...]] = {}

    def update(
        self, found: Detections, seconds: float | None = None, image_size: Size | None = None
    ) -> Detections:
        """Those of a frame's boxes that belong to a track, with their `track_ids`.

        Call it for every frame, in order, even if nothing was found. `seconds` is the frame's time,
        and `image_size` its width and height. Both default to those of `found`. Frames without a
        time count as 30 a second.
        """
        frame = self._frame(found, seconds, image_size)
        if found.classes != self._classes:
            self._classes = found.classes
            common, by_name = class_thresholds(self._confidence, found.classes)
            default = DEFAULT_CONFIDENCE if common is None else common
            self._thresholds = np.array([by_name.get(name, default) for name in found.classes])
        boxes, scores, class_ids = found.with_near_misses()
        if len(class_ids) and not 0 <= class_ids.min() <= class_ids.max() < len(found.classes):
            raise UserError(f"Class ids must be indices into the {len(found.classes)} classes.")
        thresholds = self._thresholds[class_ids]
        confident = (scores > thresholds) & (np.arange(len(scores)) < len(found))
        rows = _distinct(boxes, scores + confident, class_ids, confident | (scores > _MIN_SCORE))
        seen = Seen(boxes, scores, class_ids, confident).take(rows)
        tracked = self._tracks.update(seen, thresholds[rows], self._seconds, frame.size)

        ids, boxes = tracked.track_ids.tolist(), seen.boxes[tracked.rows]
        alive = self._tracks.rows["id"].tolist()
        trails = self._trails = {track: self._trails.get(track, ()) for track in alive if track}
        for track, (x, y) in zip(ids, centres(boxes).tolist(), strict=True):
            trails[track] = (*trails[track][1 - _TRAIL_POINTS :], (x, y))
        return replace(
            found,
            boxes=boxes,
            scores=seen.scores[tracked.rows],
            class_ids=tracked.class_ids,
            origin=frame,
            track_ids=tracked.track_ids,
            trails=trails,
            steps=dict(zip(ids, tracked.steps, strict=True)),
        )

    def _frame(self, found: Detections, seconds: float | None, size: Size | None) -> Frame:
        """The frame of these detections, with a time that is later than the last one's."""
        frame = found.origin
        if frame is None:
            if size is None or len(size) != 2 or min(size) < 1:
                raise UserError("Give update() the frame's image_size=(width, height).")
            frame = Frame(np.broadcast_to(np.uint8(), (size[1], size[0], 3))).without_pixels()
        if seconds is not None and not self._seconds - _MAX_STEP_BACK < seconds < math.inf:
            raise UserError(
                f"Frames must come in order of time, but {seconds} s follows {self._seconds} s."
                " Use a new Tracker for each video."
            )
        if seconds is None and frame.seconds is not None and frame.seconds > self._seconds:
            seconds = frame.seconds
        if seconds is None:
            seconds = max(self._seconds + _USUAL_INTERVAL, 0)
        seconds = max(seconds, self._seconds + _SHORTEST_INTERVAL)
        frame.seconds = self._seconds = float(seconds)
        return frame


def tracked(
    results: Generator[Detections, None, None], confidence: Confidence
) -> Generator[Detections, None, None]:
    """Each result's boxes that belong to a track. Every video, and every folder, starts afresh."""
    sequence: object = results  # which no frame belongs to
    with closing(results):
        for found in results:
            is_file = found.source and found.frame is None
            own = Path(str(found.source)).parent if is_file else found.source
            if own != sequence or found.frame == 0:
                sequence, tracker = own, Tracker(confidence)
            yield tracker.update(found)


def _distinct(boxes: Array, merits: Array, class_ids: Array, wanted: Array) -> Array:
    """The indices of the wanted boxes that are sound, less an object's second and later classes."""
    rows = np.flatnonzero(wanted & np.isfinite(boxes).all(axis=1))
    rows = rows[area(boxes[rows]) > 0]
    if len(set(class_ids[rows].tolist())) < 2:
        return rows
    rank = (-merits[rows]).argsort(kind="stable").argsort()
    rivals = (class_ids[rows, None] != class_ids[rows]) & (rank[:, None] > rank)
    return rows[~(rivals & (iou(boxes[rows], boxes[rows]) > SAME_OBJECT_IOU)).any(axis=1)]
