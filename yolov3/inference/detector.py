"""A model, ready to find objects."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from utils.anchors import decode
from utils.boxes import Array, Size, area, clip
from utils.detections import Detections
from utils.letterbox import Placement, size_of
from utils.nms import nms
from yolov3.data.images import read_image, to_rgb
from yolov3.errors import UserError
from yolov3.inference.engines import Engine, EngineName, make_engine
from yolov3.models.hints import Hints
from yolov3.models.info import ModelInfo
from yolov3.models.locate import default_model, open_model
from yolov3.options import Precision, optional_path, require_between, require_choice

Picture: TypeAlias = str | os.PathLike[str] | Image.Image | Array

DEFAULT_CONFIDENCE = 0.25


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    size: str | None = None
    """The network's input, N or WxH in multiples of 32. Default: the model's own."""
    iou: float = 0.45
    """NMS drops a box that overlaps a better one of its class by more than this."""
    max_detections: int = 300
    """The most boxes to report for one image."""
    precision: Precision = "auto"
    """auto is bf16 on a processor that has it, fp16 on a GPU, else fp32."""
    engine: EngineName = "auto"
    """auto is Keras on a GPU, else OpenVINO."""
    classes: Path | None = None
    """The class list of a model that holds none: Darknet weights or a Keras 2 file."""
    anchors: Path | None = None
    """The anchors of a Keras 2 file."""
    batch_norm_epsilon: float | None = None
    """For a Keras 2 file: 1e-3 if it was trained there, 1e-5 if only converted."""

    def __post_init__(self) -> None:
        require_between("iou", self.iou, 0, 1)
        require_between("max-detections", self.max_detections, 1)
        require_choice("precision", self.precision, Precision)
        require_choice("engine", self.engine, EngineName)


@dataclass(frozen=True)
class Detector:
    """Engines differ only in `engine`; all else is shared."""

    info: ModelInfo
    engine: Engine
    size: Size
    confidence: float = DEFAULT_CONFIDENCE
    iou: float = ModelOptions.iou
    max_detections: int = ModelOptions.max_detections

    @property
    def classes(self) -> tuple[str, ...]:
        return self.info.classes

    def predict(self, picture: Picture, confidence: float | None = None) -> Detections:
        """The objects in a file, a Pillow image, or a uint8 RGB array."""
        require_between("confidence", confidence, 0, 1)
        pixels, placement = self.prepare(_as_rgb(picture))
        return self.detections(self.engine(pixels), placement, confidence)

    def prepare(self, image: Array) -> tuple[Array, Placement]:
        """The engine's input for one image, and where the image lies in it."""
        placement = Placement.fit(size_of(image), self.size, self.info.letterbox)
        return placement.draw(image)[None], placement

    def detections(
        self, outputs: list[Array], placement: Placement, confidence: float | None = None
    ) -> Detections:
        """The engine's output for one image, as boxes in that image."""
        threshold = self.confidence if confidence is None else confidence
        decoded = [
            decode(*pair, threshold)[1:] for pair in zip(outputs, self.info.heads, strict=True)
        ]
        boxes, scores = map(np.concatenate, zip(*decoded, strict=True))
        slots, class_ids = np.nonzero(scores > threshold)
        boxes, scores = boxes[slots], scores[slots, class_ids]

        kept = nms(boxes, scores, class_ids, self.iou, self.max_detections)
        boxes = clip(placement.to_image(boxes[kept]), placement.image)
        return Detections(boxes, scores[kept], class_ids[kept], self.classes)[area(boxes) > 0]


def open_detector(
    model: str | Path | None, options: ModelOptions, confidence: float | None = None
) -> Detector:
    """`load`, with its options already gathered."""
    require_between("confidence", confidence, 0, 1)
    hints = Hints(
        optional_path(options.classes), optional_path(options.anchors), options.batch_norm_epsilon
    )
    stored = open_model(model or default_model(), hints)
    if stored.info.backbone_only:
        raise UserError(
            f"{stored.path} holds only a backbone, which detects nothing. Train from it with"
            " train.py --model, or, if it should be a whole model, download it again."
        )
    size = stored.info.input_size(options.size)
    if confidence is None:
        confidence = stored.info.threshold or DEFAULT_CONFIDENCE
    engine = make_engine(stored, size, options.engine, options.precision)
    return Detector(stored.info, engine, size, confidence, options.iou, options.max_detections)


def load(
    model: str | Path | None = None, *, confidence: float | None = None, **options: Any
) -> Detector:
    """A detector from a preset or a model file; by default, the newest finished run.

    The options are those of `ModelOptions`.
    """
    return open_detector(model, ModelOptions(**options), confidence)


def _as_rgb(picture: Picture) -> Array:
    if isinstance(picture, str | os.PathLike):
        return read_image(Path(picture))
    image = to_rgb(picture) if isinstance(picture, Image.Image) else np.asarray(picture)
    if (
        image.dtype != np.uint8
        or image.ndim < 2
        or image.shape[2:] not in ((), (3,), (4,))
        or not image.size
    ):
        raise UserError(
            f"An image array must be uint8 RGB, shaped (height, width, 3), not {image.dtype}"
            f" {image.shape}."
        )
    return image if image.shape[2:] == (3,) else to_rgb(Image.fromarray(image))
