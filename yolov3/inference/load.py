"""From a model's name and some options to a `Detector`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from utils.boxes import Size
from yolov3.inference.detector import Detector
from yolov3.inference.engines.choose import EngineName, make_engine, open_exported
from yolov3.inference.postprocess import DEFAULT_IOU
from yolov3.media.rereading import FileVersion
from yolov3.models.formats.exported import SUFFIXES, is_exported
from yolov3.models.formats.keras_file import described_name
from yolov3.models.import_options import ImportOptions
from yolov3.models.load import default_model, open_detecting_model, require_agreement
from yolov3.support.errors import UserError
from yolov3.support.options import (
    Precision,
    SizeOption,
    arguments_of,
    parse_size,
    require_between,
    require_choice,
)
from yolov3.thresholds import DEFAULT_CONFIDENCE, Confidence, listed_class_ids, split_confidence


@dataclass(frozen=True, kw_only=True)
class ModelOptions(ImportOptions):
    size: SizeOption = None
    """The network's input size, as N or WxH in multiples of 32. Images are scaled to fit it.
    Default: the model's own."""
    full_padding: bool = False
    """Pad each image to the whole size, as Darknet does, not just to a multiple of 32."""
    tile: bool | None = None
    """Also look at overlapping tiles of each image, to find small objects in large photos.
    Default: if the model was trained so."""
    tile_size: SizeOption = None
    """A tile's sides in the image's pixels, N or WxH. It implies --tile. Default: the model's
    own, else --size."""
    iou: float | None = None
    """NMS drops a box that overlaps a better one of its class by more than this. Default: 0.45,
    or that of the NMS inside an export."""
    agnostic_nms: bool = False
    """Let NMS drop a box for a better one of any class."""
    max_detections: int | None = None
    """The most boxes to report for one image, or for each of its tiles. Default: no limit."""
    precision: Precision = "auto"
    """What the network computes in. auto is bf16 on a processor that has it, fp16 in Keras on a
    GPU, and otherwise fp32."""
    engine: EngineName = "auto"
    """What runs the network. auto is OpenVINO on a CPU, and ONNX Runtime or Keras on a GPU. An
    export runs in its own runtime."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between("iou", self.iou, 0, 1)
        require_between("max-detections", self.max_detections, 1)
        require_choice("precision", self.precision, Precision)
        require_choice("engine", self.engine, EngineName)
        if self.tile_size is not None:
            require_between("tile-size", min(parse_size(self.tile_size, multiple=1)), 32)


@dataclass(frozen=True, kw_only=True)
class LoadOptions:
    model: Annotated[str | Path | None, Parameter(metavar="MODEL")] = None
    """A preset, a model file, an export or Darknet weights. Default: the newest finished run."""
    confidence: Annotated[Confidence | None, Parameter(metavar="F|CLASS=F,...")] = None
    """The lowest score to report, for all classes or for some: person=0.5,helmet=0.2. Default:
    the model's own, else 0.25."""
    only: Sequence[str] | None = None
    """Report only these classes: --only person,dog."""


@dataclass(frozen=True)
class _Arguments(ModelOptions, LoadOptions):
    model: str | Path | None = None


@arguments_of(_Arguments)
def load(model: str | Path | None = None, **options: Any) -> Detector:
    """A detector from a preset or a model file; by default, the newest finished run.

    `only` is a class name or a list of them. The other keywords are the options of `predict.py`,
    as in `load("yolov3-tiny", confidence=0.5, only="person", size=608)`.
    """
    given = _Arguments(model, **options)
    return open_detector(model, given, given.confidence, given.only)


def open_detector(
    model: str | Path | None,
    options: ModelOptions,
    confidence: Confidence | None = None,
    only: Sequence[str] | None = None,
) -> Detector:
    """`load`, with its options already gathered."""
    if confidence is not None:
        split_confidence(confidence)  # so that a mistake is reported before the model loads
    model = model or default_model()
    detector = (_from_export if is_exported(model) else _from_network)(model, options)
    return replace(
        detector,
        confidence=detector.info.threshold or DEFAULT_CONFIDENCE,
        iou=detector.iou if options.iou is None else options.iou,
        agnostic_nms=options.agnostic_nms,
        max_detections=options.max_detections,
        tile=_tile(options, detector.size, detector.info.tile),
        only=() if only is None else _class_ids(only, detector.classes),
    ).with_confidence(confidence)


def adjusted(detector: Detector, confidence: float | None = None, **options: Any) -> Detector:
    """A copy of a detector with other `ModelOptions`. Options that loading fixed are refused."""
    settings = ModelOptions(**options)
    given = {name: value for name, value in options.items() if value not in (None, "auto")}
    changes = {
        name: given.pop(name)
        for name in ("iou", "agnostic_nms", "max_detections", "full_padding")
        if name in given
    }
    size = detector.info.input_size(given.pop("size", detector.size))
    tile = size if detector.tile == detector.size else detector.tile
    tile = (tile or detector.info.tile or size) if given.pop("tile", tile) else None
    if given.pop("tile_size", None):
        tile = _tile(settings, size, detector.info.tile)
    changed = replace(detector, size=size, tile=tile, **changes)

    fixed = list(given)
    if detector.full_padding or not detector.info.letterbox:  # its engine may take one shape only
        fixed += [n for n in ("size", "full_padding") if vars(changed)[n] != vars(detector)[n]]
    if fixed:
        raise UserError(
            f"This Detector's {' and '.join(fixed)} cannot change once it is loaded. Give that to"
            " load(), or name the model in place of the Detector."
        )
    return changed.with_confidence(confidence)


def _class_ids(wanted: Sequence[str], classes: tuple[str, ...]) -> tuple[int, ...]:
    """Each entry is a class's name, or several with commas between them."""
    ids = listed_class_ids(map(str, [wanted] if isinstance(wanted, str | int) else wanted), classes)
    if not ids:
        raise UserError("`only` names no class. Leave it out to report them all.")
    return tuple(dict.fromkeys(ids))


def _tile(options: ModelOptions, size: Size, own: Size | None) -> Size | None:
    if options.tile_size:
        return parse_size(options.tile_size, multiple=1)
    if options.tile is None:
        return own
    return (own or size) if options.tile else None


def _from_network(model: str | Path, options: ModelOptions) -> Detector:
    stored = open_detecting_model(model, options)
    size = stored.info.input_size(options.size)
    fixed_size = size if options.full_padding or not stored.info.letterbox else None
    engine = make_engine(stored, fixed_size, options.engine, options.precision)
    loaded = FileVersion.of(stored.path)

    @cache
    def build_keras_model() -> Any:
        if FileVersion.of(stored.path) != loaded:  # as best.keras is replaced during a run
            raise UserError(
                f"{stored.path}, or the working folder, has changed since the model was loaded."
                " Load it again."
            )
        network = stored.build()
        network.name = described_name(network.name, stored.info)
        return network

    return Detector(
        stored.info,
        engine,
        size,
        full_padding=options.full_padding,
        build_keras_model=build_keras_model,
    )


def _from_export(model: str | Path, options: ModelOptions) -> Detector:
    export, engine = open_exported(Path(model), options.engine, options.precision)
    require_agreement(Path(model), export.model, options)
    size = export.model.input_size(options.size)
    if export.fixed_size and size != export.model.size:
        width, height = export.model.size
        raise UserError(f"{model} takes only {width}x{height}. Leave out --size, or export again.")
    if export.nms_iou is not None and (
        (options.iou or 0) > export.nms_iou or (options.max_detections or 0) > export.max_detections
    ):
        raise UserError(
            f"{model} holds its own NMS, at IoU {export.nms_iou:g} and for at most"
            f" {export.max_detections} boxes. No option can loosen that: export it again."
        )
    on_openvino = options.engine == "openvino" or Path(model).suffix.lower() == SUFFIXES["openvino"]
    if not on_openvino and options.precision not in ("auto", "fp32"):
        raise UserError(
            f"The runtime of {model} cannot be told to compute in {options.precision}. Leave out"
            " --precision, or run an ONNX or OpenVINO export with --engine openvino."
        )
    full_padding = options.full_padding or export.fixed_size
    iou = DEFAULT_IOU if export.nms_iou is None else export.nms_iou
    return Detector(export.model, engine, size, iou=iou, full_padding=full_padding)
