"""Runs a detector over many files, carrying on past the bad ones."""

from collections.abc import Callable, Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from utils.boxes import Array
from utils.detections import Detections
from utils.letterbox import Placement
from yolov3.data.images import read_image
from yolov3.errors import UserError
from yolov3.inference.detector import Detector
from yolov3.messages import progress
from yolov3.parallel import map_ahead

_BATCH_SIZE = 4


class Prediction(NamedTuple):
    """One file's result."""

    path: Path
    image: Array
    found: Detections
    near_miss: Detections | None
    """Where nothing was found, the best box of those under the threshold."""


def predict_files(
    detector: Detector, paths: Collection[Path], read: Callable[[Path], Array] = read_image
) -> Iterator[Prediction | UserError]:
    """A result for each file in order, or the reason that it could not be read."""

    def prepare(path: Path) -> tuple[Path, Array, Array, Placement] | UserError:
        try:
            image = read(path)
        except UserError as error:
            return error
        return path, image, *detector.prepare(image)

    items = iter(progress(map_ahead(prepare, paths), "Detecting", "image", total=len(paths)))
    while group := list(islice(items, _BATCH_SIZE)):
        inputs = [item[2] for item in group if not isinstance(item, UserError)]
        outputs = zip(*(detector.engine(np.concatenate(inputs)) if inputs else ()), strict=True)
        for item in group:
            if isinstance(item, UserError):
                yield item
                continue
            path, image, _, placement = item
            logits = [head[None] for head in next(outputs)]
            found = detector.detections(logits, placement)
            near_miss = None if len(found) else detector.detections(logits, placement, 0)[:1]
            yield Prediction(path, image, found, near_miss)
