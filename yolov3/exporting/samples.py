"""The images that an export is calibrated on, compared on and scored on."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from utils.boxes import Array
from utils.letterbox import size_of
from yolov3.data.class_names import match_classes
from yolov3.data.dataset import UNSPLIT, Dataset, Sample
from yolov3.data.formats.recognise import NoLabels
from yolov3.data.load import load_dataset
from yolov3.evaluation.results import scorable
from yolov3.inference.detector import Detector
from yolov3.media.images import is_image, read_pages
from yolov3.support.errors import UserError
from yolov3.support.messages import count, log
from yolov3.support.scanning import walk

_MAX_CALIBRATION, _MAX_COMPARED = 200, 8


@dataclass(frozen=True)
class Samples:
    """The images for each purpose. Without any, the comparison uses patterns that we draw."""

    calibration: list[Path] = field(default_factory=list)
    compared: list[Path] = field(default_factory=list)
    labelled: list[Sample] = field(default_factory=list)
    classes: tuple[str, ...] = ()

    @classmethod
    def read(cls, data: Path | str | Dataset, model_classes: tuple[str, ...]) -> Self:
        """Read a data set or any folder of images. A data set calibrates on its training split."""
        path = data.path if isinstance(data, Dataset) else Path(data)
        try:
            dataset = data if isinstance(data, Dataset) else load_dataset(path)
        except NoLabels:
            images = list(filter(is_image, walk(path)))
            if not images:
                raise UserError(f"{path} holds no images. Give --data a folder of some.") from None
            return cls(_some_of(images, _MAX_CALIBRATION), _some_of(images, _MAX_COMPARED))
        train, _ = _first_split(dataset, "train", UNSPLIT, "val", "test")
        held_out, name = _first_split(dataset, "test", "val", UNSPLIT, "train")
        labelled = []
        if (match_classes(model_classes, dataset.classes) >= 0).any():
            log.info(f"Scoring on {count(len(held_out), 'image')} of the split '{name}'.")
            labelled = scorable(held_out, dataset, model_classes)
        else:
            log.info(f"Not scoring, since no class of {path} is one of the model's.")
        return cls(
            _some_of([sample.image for sample in train], _MAX_CALIBRATION),
            _some_of([sample.image for sample in held_out], _MAX_COMPARED),
            labelled,
            dataset.classes,
        )

    def calibration_inputs(self, detector: Detector) -> Iterator[Array]:
        return _inputs(detector, map(_first_page, self.calibration))

    def compared_inputs(self, detector: Detector) -> Iterator[Array]:
        return _inputs(detector, map(_first_page, self.compared) if self.compared else _patterns())


def _first_split(dataset: Dataset, *names: str) -> tuple[list[Sample], str]:
    return next((dataset.splits[name], name) for name in names if dataset.splits.get(name))


def _first_page(path: Path) -> Array:
    return next(read_pages(path))[0]


def _some_of(paths: list[Path], limit: int) -> list[Path]:
    return [paths[index] for index in np.random.default_rng(0).permutation(len(paths))[:limit]]


def _inputs(detector: Detector, images: Iterator[Array]) -> Iterator[Array]:
    """One engine input for each image. If the detector tiles, it is a random tile or the whole."""
    rng = np.random.default_rng(0)
    for image in images:
        x1, y1, x2, y2 = rng.choice(detector.views(size_of(image)))
        view = image[y1:y2, x1:x2]
        yield detector.letterbox(view).apply(view)[None]


def _patterns() -> Iterator[Array]:
    """A wide and a tall one, so that swapped axes would show."""
    for size in (640, 480), (360, 640):
        coarse = np.random.default_rng(size).integers(0, 256, (12, 12, 3), np.uint8)
        yield cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)
