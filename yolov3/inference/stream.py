"""Runs a detector over many images, reading ahead and carrying on past the bad ones."""

from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from utils.boxes import Array
from yolov3.inference.detector import BATCH_SIZE, Detector
from yolov3.media.detections import Detections
from yolov3.media.frame import Frame
from yolov3.media.images import decoded_bytes, read_image
from yolov3.support.errors import UserError
from yolov3.support.messages import progress
from yolov3.support.threads import BYTES_AHEAD, map_ahead


class Prediction(NamedTuple):
    """One frame's result."""

    frame: Frame
    found: Detections
    near_misses: Detections
    """What scored under the threshold."""


def predict_files(
    detector: Detector, paths: Collection[Path], read: Callable[[Path], Array] = read_image
) -> Iterator[Prediction | UserError]:
    """A result for each file in order, or the reason that it could not be read."""

    def attempt(path: Path) -> Frame | UserError:
        try:
            return Frame(str(path), read(path))
        except UserError as error:
            return error

    read_ahead = map_ahead(attempt, paths, decoded_bytes)
    for group in _batches(progress(read_ahead, "Detecting", "image", total=len(paths))):
        results = predict_frames(detector, [item for item in group if isinstance(item, Frame)])
        yield from (next(results) if isinstance(item, Frame) else item for item in group)


def _batches(items: Iterable[Frame | UserError]) -> Iterator[list[Frame | UserError]]:
    """A few at a time, and fewer if they are large."""
    batch = []
    for item in items:
        batch.append(item)
        held = sum(each.image.nbytes for each in batch if isinstance(each, Frame))
        if len(batch) == BATCH_SIZE or held > BYTES_AHEAD / 2:
            yield batch
            batch = []
    if batch:
        yield batch


def predict_frames(detector: Detector, batch: Collection[Frame]) -> Iterator[Prediction]:
    """A result for each of a few frames."""
    predict_batch = detector.predict_batch([frame.image for frame in batch], detector.confidence)
    for frame, seen in zip(batch, predict_batch, strict=True):
        sure = seen.scores > detector.confidence
        yield Prediction(frame, seen[sure], seen[~sure])
