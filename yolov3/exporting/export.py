"""Writes a model in another format, and keeps the copy only if it matches in its own runtime."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from cyclopts import Parameter

from yolov3.data.dataset import Dataset
from yolov3.evaluation.results import evaluate_samples
from yolov3.evaluation.scores import Scores
from yolov3.exporting.format import Format, Job
from yolov3.exporting.formats import FORMATS, FormatName
from yolov3.exporting.samples import Samples
from yolov3.exporting.verify import difference, reference_engine
from yolov3.inference.detector import Detector
from yolov3.inference.postprocess import DEFAULT_IOU, DEFAULT_MAX_DETECTIONS
from yolov3.models.formats.exported import NMS_CANDIDATES, ExportInfo
from yolov3.models.import_options import ImportOptions
from yolov3.models.load import default_model, open_detecting_model
from yolov3.support.errors import UserError
from yolov3.support.messages import log, table
from yolov3.support.options import (
    SizeOption,
    arguments_of,
    require_between,
    require_choice,
)
from yolov3.support.runtimes import exact_float32
from yolov3.support.work_folder import work_folder

ExportPrecision: TypeAlias = Literal["auto", "fp32", "fp16", "bf16", "int8"]

# The share by which a score and a box's side may change. For int8, it limits the mean change.
_TOLERANCES = {"fp32": (0.01, 0.002), "fp16": (0.1, 0.02), "int8": (0.3, 0.1)}
# Runtimes approximate the sigmoid, and fp16's rounding moves a score of 0.02 by a tenth of itself.
_SCORE_FLOORS = {"fp32": 1e-3, "fp16": 0.1, "int8": 1e-3}
_MAX_AP50_LOSS = 0.05


@dataclass(frozen=True, kw_only=True)
class ExportOptions(ImportOptions):
    format: FormatName
    """The runtime to write for."""
    out: Annotated[Path | str, Parameter(metavar="PATH")]
    """The file to write, or for savedmodel the folder. Its ending may be left out."""
    precision: ExportPrecision = "auto"
    """auto is fp32. fp16 halves the file's size. int8 quarters it and often runs faster, but
    needs --data."""
    data: Annotated[Path | str | Dataset | None, Parameter(metavar="PATH", accepts_keys=False)] = (
        None
    )
    """A data set or a folder of images. The export is compared with its source on them, and int8
    is calibrated on them. With labels, both models are scored too."""
    size: SizeOption = None
    """Fix the input's size at N or WxH. By default an export takes any size, but litert takes
    only the model's own."""
    nms: bool = False
    """Put NMS inside the export, so that it returns the final boxes."""
    iou: float | None = None
    """With --nms: the most that a box may overlap a better one of its class. Default: 0.45."""
    max_detections: int | None = None
    """With --nms: the most boxes for one image. Default: 300."""
    force: bool = False
    """Replace files that exist."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("format", self.format, FormatName)
        require_between("iou", self.iou, 0, 1)
        require_between("max-detections", self.max_detections, 1, NMS_CANDIDATES)
        precisions = FORMATS[self.format].precisions
        if self.precision not in ("auto", *precisions):
            raise UserError(
                f"{self.format} cannot hold {self.precision}. Give --precision"
                f" {' or '.join(precisions)}."
            )
        if self.precision == "int8" and not self.data:
            raise UserError("int8 is calibrated on images like yours. Name some with --data.")
        if self.nms and self.format == "darknet":
            raise UserError("Darknet's files cannot hold NMS. Leave out --nms.")
        if not self.nms and (self.iou is not None or self.max_detections is not None):
            raise UserError(
                "--iou and --max-detections set the NMS that --nms puts in the graph. Add --nms, or"
                " give them when you predict."
            )


@dataclass(frozen=True)
class Exported:
    """The files that were written, and how they compare with their source."""

    files: list[Path]
    runtime: str
    score_difference: float
    """The largest change among the best detections, as a share of the score. For int8, the mean."""
    box_difference: float
    """The same for how far an edge moved, as a share of the box's side."""
    on_average: bool
    before: Scores | None
    """The source's scores, if `data` had labels. `after` holds the export's."""
    after: Scores | None

    def __str__(self) -> str:
        lines = [
            f"In {self.runtime}, scores differ from the source's by {self.score_difference:.3%} and"
            f" boxes by {self.box_difference:.3%} {'on average' if self.on_average else 'at most'}."
        ]
        if self.before and self.after:
            both = ("Source", self.before), ("Export", self.after)
            rows = [[name, f"{each.ap:.3f}", f"{each.ap50:.3f}"] for name, each in both]
            lines.append(table([["", "AP", "AP50"], *rows]))
        return "\n".join(lines)


@dataclass(frozen=True)
class _Arguments(ExportOptions):
    model: str | Path | None = None


@arguments_of(_Arguments)
def export(model: str | Path | None = None, **options: Any) -> Exported:
    """Write a model for another runtime, run it there, and keep it only if it matches.

    `model` is a preset's name or a model file, and by default the newest finished run. The keywords
    are the options of `yolov3 export`, as in `export(run.best, format="onnx", out="model.onnx")`.
    """
    settings = ExportOptions(**options)
    kind = FORMATS[settings.format]
    stored = open_detecting_model(model or default_model(), settings)
    files = _free_targets(Path(settings.out), kind, stored.path, settings.force)
    iou = DEFAULT_IOU if settings.iou is None else settings.iou
    info = replace(stored.info, size=stored.info.input_size(settings.size))
    description = ExportInfo(
        info,
        precision="fp32" if settings.precision == "auto" else settings.precision,
        fixed_size=settings.size is not None or settings.format == "litert",
        nms_iou=iou if settings.nms else None,
        max_detections=settings.max_detections or DEFAULT_MAX_DETECTIONS,
    )
    kind.require_libraries(description.precision)
    samples = Samples.read(settings.data, info.classes) if settings.data else Samples()
    source = Detector(
        info,
        reference_engine(stored),
        info.size,
        full_padding=description.fixed_size,
        tile=info.tile,
    )
    if settings.nms:
        source = replace(source, iou=iou, max_detections=description.max_detections)

    with exact_float32(), staged(files) as path:
        log.info(f"Writing {files[0]}, then running it.")
        job = Job(stored, description, lambda: samples.calibration_inputs(source))
        written, engine, runtime = kind.write(job, path)
        copy = replace(source, info=written, engine=engine)
        return _verified(source, copy, samples, description.precision, files, runtime)


def _verified(
    source: Detector,
    copy: Detector,
    samples: Samples,
    precision: str,
    files: list[Path],
    runtime: str,
) -> Exported:
    on_average = precision == "int8"
    inputs = samples.compared_inputs(source)
    score_gap, box_gap = difference(source, copy, inputs, on_average, _SCORE_FLOORS[precision])
    before, after = (
        evaluate_samples(each, samples.labelled, samples.classes).scores
        if samples.labelled
        else None
        for each in (source, copy)
    )
    result = Exported(files, runtime, score_gap, box_gap, on_average, before, after)
    score_limit, box_limit = _TOLERANCES[precision]
    as_good = not (before and after) or after.ap50 >= before.ap50 - _MAX_AP50_LOSS
    if not (score_gap <= score_limit and box_gap <= box_limit and as_good):
        way_out = "another --format" if precision == "fp32" else "a higher --precision"
        raise UserError(f"The export does not match, so it was not kept. Try {way_out}.\n{result}")
    return result


@contextmanager
def staged(files: list[Path]) -> Iterator[Path]:
    """Yield a stand-in for the first file. The files take their places only if all goes well."""
    with work_folder(files[0].absolute().parent, ".yolov3-export-") as folder:
        stand_ins = [folder / f"model{path.suffix}" for path in files]
        yield stand_ins[0]
        for new, path in zip(stand_ins, files, strict=True):
            if new.is_dir():
                shutil.copytree(new, path, dirs_exist_ok=True)
            else:
                new.replace(path)


def _free_targets(out: Path, kind: Format, source: Path, force: bool) -> list[Path]:
    """The files that an export will write. Any that must not be replaced is refused."""
    if kind.suffixes != ("",) and out.is_dir():
        out = out / source.stem
    stem = str(out).removesuffix(out.suffix) if out.suffix in kind.suffixes else out
    files = [Path(f"{stem}{suffix}") for suffix in kind.suffixes]
    for path in filter(Path.exists, files):
        if path.samefile(source):
            raise UserError(f"{path} is the model being exported. Give --out another name.")
        if path.is_dir() and any(path.iterdir()) and not (path / "saved_model.pb").is_file():
            raise UserError(f"{path} is a folder with other things in it. Give --out a new name.")
        if not force and (path.is_file() or any(path.iterdir())):
            raise UserError(f"{path} exists. Give --out another name, or --force to replace it.")
    return files
