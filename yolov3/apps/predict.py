"""One run of `predict.py`: its options, and the inputs and outputs that they ask for."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, TextIO

from yolov3.apps.limit import Limit, without_limit
from yolov3.apps.pipeline import Pipeline
from yolov3.apps.prelabel import Prelabeller
from yolov3.apps.result_folder import ResultFolder
from yolov3.apps.result_writers import CocoResults, Recorder, Writing, csv_rows, json_lines
from yolov3.data.class_names import match_classes
from yolov3.data.formats.prelabel_writer import LabelFormat
from yolov3.inference.load import ModelOptions, open_detector
from yolov3.media.sources import Sources, find_sources
from yolov3.media.window import Window
from yolov3.support.errors import UserError
from yolov3.support.locks import locked, locked_file
from yolov3.support.messages import log, some
from yolov3.support.outputs import results_folder
from yolov3.support.signals import deferred_stop

_RIVAL = "Another prediction"


@dataclass(frozen=True, kw_only=True)
class _RunOptions:
    model: str | None = None
    """A preset, a model file, an export or Darknet weights. Default: the newest finished run."""
    confidence: float | None = None
    """The lowest score to report. Default: the model's own, else 0.25."""
    only: list[str] = field(default_factory=list)
    """Report only these classes: --only person,dog."""
    out: Path | None = None
    """The folder for the results. Default: a new one in predictions/."""
    crops: bool = False
    """Also save each detection as an image, in a folder for its class."""
    csv: bool = False
    """Also write detections.csv."""
    coco: Path | None = None
    """Also write coco-results.json, with the image and category ids of this COCO file."""
    labels: LabelFormat | None = None
    """Write labels for the images that have none, into their own data set, to be corrected."""
    show: bool = False
    """Show each result in a window. A key goes on to the next image, and q stops."""


@dataclass(frozen=True, kw_only=True)
class PredictOptions(ModelOptions, _RunOptions):
    """In this order, --help lists the commonest options first."""


class Outcome(NamedTuple):
    counts: Counter[str]
    inputs: int
    failures: int
    interrupted: bool


def predict_sources(
    names: Iterable[str],
    options: PredictOptions,
    lines: Path | TextIO | None = None,
    tell: Callable[[str], None] = lambda _: None,
) -> Outcome:
    """Write JSON to `lines`, by default a file among the results, and `tell` a line for each input.

    With an open file for `lines`, there is a results folder only if some option needs one.
    """
    sources = find_sources(names)
    if not sources.images and not sources.videos:
        raise UserError(" ".join([*sources.failures, "Name an image, a video or a folder."]))
    for failure in sources.failures:
        log.warning(f"Skipped: {failure}")
    detector = open_detector(options.model, options, options.confidence)
    detector = replace(detector, only=_class_ids(options.only, detector.classes))

    inputs, files = sources.files, dict[str, Writing]()
    if options.labels:
        detector = without_limit(detector)
        labeller = Prelabeller(sources, options.labels, detector)
        sources = Sources(labeller.unlabelled, {}, sources.failures)
        files["least-sure.csv"] = labeller.writing
    if options.coco:
        files["coco-results.json"] = CocoResults(
            options.coco, sources.images, detector.classes
        ).writing
    if options.csv:
        files["detections.csv"] = csv_rows
    if lines is None:
        files["detections.jsonl"] = json_lines

    limit = Limit(detector.max_detections, each_tile=detector.tile is not None)
    with ExitStack() as stack:
        interrupted, folder, recorders = stack.enter_context(deferred_stop()).is_set, None, []
        if isinstance(lines, Path):
            stack.enter_context(locked_file(lines, _RIVAL))
        if files or options.out or options.crops or isinstance(lines, Path):
            folder = ResultFolder(results_folder(options.out, Path("predictions")), inputs)
            recorders = _start_files(stack, folder, files, lines)
        if lines is not None:
            recorders.append(stack.enter_context(json_lines(lines)))
        window = stack.enter_context(closing(Window(interrupted))) if options.show else None
        pipeline = Pipeline(
            limit.watching(detector),
            recorders,
            folder,
            options.crops,
            window,
            interrupted,
            tell,
            pages=not (options.labels or options.coco),
            limit=limit,
        )
        pipeline.run(sources)
        limit.report()
    total, failures = len(sources.images) + len(sources.videos), len(sources.failures)
    return Outcome(pipeline.counts, total, failures + len(pipeline.failed), interrupted())


def _start_files(
    stack: ExitStack, folder: ResultFolder, files: dict[str, Writing], lines: Path | TextIO | None
) -> list[Recorder]:
    stack.enter_context(locked(folder.folder, _RIVAL))
    stack.callback(log.info, f"The results are in {folder.folder}.")
    if isinstance(lines, Path):
        folder.reserve(lines)
    folder.remove_stale()
    recorders = []
    for name, writing in files.items():
        path = folder.free_path(Path(name))
        stack.enter_context(locked_file(path, _RIVAL))  # another run's --json may name it
        stack.enter_context(folder.writing(path, one_run=True))
        recorders.append(stack.enter_context(writing(path)))
    return recorders


def _class_ids(wanted: Iterable[str], classes: tuple[str, ...]) -> tuple[int, ...]:
    names = [n.strip() for each in wanted for n in ([each] if each in classes else each.split(","))]
    places = {name: int(match_classes([name], classes)[0]) for name in names}
    if unknown := [name for name, place in places.items() if place < 0]:
        raise UserError(f"The model has no class '{unknown[0]}'. It has: {some(classes, 100)}.")
    return tuple(places.values())
