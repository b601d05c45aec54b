"""From a model's name and some options to a `Detector`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from yolov3.errors import UserError
from yolov3.inference.detector import (
    DEFAULT_CONFIDENCE,
    DEFAULT_IOU,
    DEFAULT_MAX_DETECTIONS,
    Detector,
)
from yolov3.inference.engines import EngineName, make_engine
from yolov3.inference.exported import open_exported
from yolov3.messages import log
from yolov3.models.exported import is_exported
from yolov3.models.hints import HintOptions
from yolov3.models.locate import default_model, open_detecting_model, require_agreement
from yolov3.options import Precision, parse_size, require_between, require_choice


@dataclass(frozen=True, kw_only=True)
class ModelOptions(HintOptions):
    size: str | None = None
    """What pictures are scaled to fit, N or WxH in multiples of 32. Default: the model's own."""
    full_padding: bool = False
    """Pad each picture to the whole size, as Darknet does, not just to a multiple of 32."""
    tile: bool = False
    """Also look at overlapping tiles of each picture, to find small objects in large photos."""
    tile_size: str | None = None
    """A tile's sides in the picture's pixels, N or WxH. It implies --tile. Default: --size."""
    iou: float = DEFAULT_IOU
    """NMS drops a box that overlaps a better one of its class by more than this."""
    max_detections: int = DEFAULT_MAX_DETECTIONS
    """The most boxes to report for one image, or for each of its tiles."""
    precision: Precision = "auto"
    """auto is bf16 on a processor that has it, fp16 on a GPU, else fp32."""
    engine: EngineName = "auto"
    """auto is Keras on a GPU, else OpenVINO; for an exported file, its own runtime."""

    def __post_init__(self) -> None:
        require_between("iou", self.iou, 0, 1)
        require_between("max-detections", self.max_detections, 1)
        require_choice("precision", self.precision, Precision)
        require_choice("engine", self.engine, EngineName)
        if self.tile_size is not None:
            require_between("tile-size", min(parse_size(self.tile_size, multiple=1)), 32)


def load(
    model: str | Path | None = None, *, confidence: float | None = None, **options: Any
) -> Detector:
    """A detector from a preset or a model file; by default, the newest finished run.

    The options are those of `ModelOptions`.
    """
    return open_detector(model, ModelOptions(**options), confidence)


def open_detector(
    model: str | Path | None, options: ModelOptions, confidence: float | None = None
) -> Detector:
    """`load`, with its options already gathered."""
    require_between("confidence", confidence, 0, 1)
    model = model or default_model()
    detector = (_from_export if is_exported(model) else _from_network)(model, options)
    if confidence is None:
        confidence = detector.info.threshold or DEFAULT_CONFIDENCE
    tile = detector.size if options.tile else None
    return replace(
        detector,
        confidence=confidence,
        iou=options.iou,
        max_detections=options.max_detections,
        tile=parse_size(options.tile_size, multiple=1) if options.tile_size else tile,
    )


def _from_network(model: str | Path, options: ModelOptions) -> Detector:
    stored = open_detecting_model(model, options.hints())
    size = stored.info.input_size(options.size)
    only_size = size if options.full_padding or not stored.info.letterbox else None
    engine = make_engine(stored, only_size, options.engine, options.precision)
    return Detector(stored.info, engine, size, full_padding=options.full_padding)


def _from_export(model: str | Path, options: ModelOptions) -> Detector:
    export, engine = open_exported(Path(model), options.engine, options.precision)
    require_agreement(Path(model), export.model, options.hints())
    size = export.model.input_size(options.size)
    if export.fixed_size and size != export.model.size:
        width, height = export.model.size
        raise UserError(f"{model} takes only {width}x{height}. Leave out --size, or export again.")
    if export.nms_iou is not None and (
        options.iou > export.nms_iou or options.max_detections > export.max_detections
    ):
        log.warning(
            f"{model} holds its own NMS, at IoU {export.nms_iou:g} and for at most"
            f" {export.max_detections} boxes. No option can loosen that."
        )
    full_padding = options.full_padding or export.fixed_size
    return Detector(export.model, engine, size, full_padding=full_padding)
