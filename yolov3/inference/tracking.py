"""Turns the detections of successive frames into those of tracks."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from utils.boxes import centres
from utils.regions import Point
from utils.tracking import Tracker
from yolov3.detections import Detections

# For frames that have no times, such as arrays and image files.
_USUAL_INTERVAL = 1 / 30
_TRAIL_POINTS = 24


def tracked(
    results: Generator[Detections, None, None], confidence: float
) -> Generator[Detections, None, None]:
    """Each result's boxes that belong to a track. Every video, and every folder, starts afresh."""
    sequence: object = results  # which no frame belongs to
    with closing(results):
        for found in results:
            frame = found.origin
            assert frame
            own = frame.source and (
                Path(frame.source).parent if frame.number is None else frame.source
            )
            if own != sequence or frame.number == 0:
                sequence, tracker, seconds = own, Tracker(confidence), -_USUAL_INTERVAL
                trails: dict[int, tuple[Point, ...]] = {}
            is_timed = frame.seconds is not None and frame.seconds > seconds
            frame.seconds = seconds = (
                (frame.seconds or 0) if is_timed else seconds + _USUAL_INTERVAL
            )

            boxes, scores, class_ids = (
                np.concatenate([getattr(found, name), getattr(found.near_misses, name)])
                for name in ("boxes", "scores", "class_ids")
            )
            rows, track_ids, class_ids = tracker.update(boxes, scores, class_ids, seconds)
            trails = {track: trails.get(track, ()) for track in tracker.alive}
            for track, (x, y) in zip(
                track_ids.tolist(), centres(boxes[rows]).tolist(), strict=True
            ):
                trails[track] = (*trails[track][1 - _TRAIL_POINTS :], (x, y))
            yield replace(
                found,
                boxes=boxes[rows],
                scores=scores[rows],
                class_ids=class_ids,
                track_ids=track_ids,
                trails=trails,
            )
