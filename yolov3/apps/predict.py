"""Sets up `predict.py`: its options, and the inputs, detector and outputs that they ask for."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple, TextIO

from cyclopts import Parameter

from yolov3.apps.count_files import CountFiles
from yolov3.apps.prediction_loop import PredictionLoop
from yolov3.apps.result_folder import ResultFolder
from yolov3.apps.result_writers import CocoResults, Writer, WriterFactory, csv_rows, json_lines
from yolov3.data.formats.writing import LabelFormat
from yolov3.detections import Detections
from yolov3.inference.load import LoadOptions, ModelOptions, open_detector
from yolov3.media.sources import Sources, find_sources
from yolov3.media.video import VideoOptions
from yolov3.media.window import Window
from yolov3.support.errors import UserError
from yolov3.support.locks import locked, locked_file
from yolov3.support.messages import count, log, some
from yolov3.support.options import require_between
from yolov3.support.outputs import results_folder
from yolov3.support.signals import deferred_stop

_LOCK_HOLDER = "Another prediction"


@dataclass(frozen=True, kw_only=True)
class _OutputOptions:
    out: Path | None = None
    """The folder for the results. Default: a new one in predictions/."""
    crops: bool = False
    """Also save each detection as an image, in a folder for its class."""
    csv: bool = False
    """Also write detections.csv."""
    coco: Path | None = None
    """Also write coco-results.json, with the image and category ids of this COCO file."""
    labels: LabelFormat | None = None
    """Label the images that have no label yet, in this format, for you to correct. The labels are
    saved in the images' data set."""
    show: bool = False
    """Show each result in a window. Any key goes to the next image, and q stops."""
    line_width: int | None = None
    """How thick the boxes are drawn, in pixels. Default: to suit the image."""
    captions: bool = True
    """Write each box's class and score on the drawn image."""
    scores: bool = True
    """Include the score in a caption."""


@dataclass(frozen=True, kw_only=True)
class _TrackingOptions(VideoOptions):
    track: bool = False
    """Follow objects from frame to frame, give each an id, and count each once."""
    line: Annotated[Sequence[str], Parameter(metavar="X1,Y1,X2,Y2", allow_leading_hyphen=True)] = ()
    """Count the objects that cross a line, each way. It may repeat, and implies --track."""
    zone: Annotated[
        Sequence[str], Parameter(metavar="X1,Y1,X2,Y2,X3,Y3...", allow_leading_hyphen=True)
    ] = ()
    """Count the objects in a polygon, and time their stays. It may repeat, and for video implies
    --track."""
    mot: bool = False
    """Also write each video's tracks as MOTChallenge text. It implies --track."""


@dataclass(frozen=True, kw_only=True)
class PredictOptions(ModelOptions, _TrackingOptions, _OutputOptions, LoadOptions):
    """The order of these bases makes --help list the commonest options first."""

    def __post_init__(self) -> None:
        super().__post_init__()
        VideoOptions.__post_init__(self)
        require_between("line-width", self.line_width, 1)
        if self.labels and self.needs_frames:
            raise UserError(
                "--labels cannot be used with tracking. Leave out --track, --line and --mot."
            )

    @property
    def needs_frames(self) -> bool:
        """Whether an option was given that works only on the frames of a video."""
        return self.track or bool(self.line) or self.mot


class Outcome(NamedTuple):
    counts: Counter[str]
    inputs: int
    failures: int
    interrupted: bool


def predict_sources(
    names: Iterable[str],
    options: PredictOptions,
    lines: Path | TextIO | None = None,
    summarise: Callable[[str], None] = lambda _: None,
) -> Outcome:
    """Detect the objects in each source, and write the results that the options ask for.

    Args:
        names: Files, folders, glob patterns, streams' addresses and cameras' numbers.
        options: Those of the command line.
        lines: Where the JSON lines go. Default: a file in the results folder. If this is an open
            file, a results folder is made only when some option needs one.
        summarise: Is called with a summary of each input, to be shown.
    """
    count_files, sources = CountFiles(options.line, options.zone), find_sources(names)
    if not sources.images and not sources.videos:
        raise UserError(" ".join([*sources.failures, "Name an image, a video or a folder."]))
    for failure in sources.failures:
        log.warning(f"Skipped: {failure}")
    detector = open_detector(options.model, options, options.confidence, options.only)

    track = options.needs_frames or bool(options.zone and sources.videos)
    images_are_frames = options.needs_frames and not sources.videos
    if images_are_frames:
        log.info(
            "Taking each folder's images as the frames of a video, in the order of their names."
        )
    elif options.stride > 1 and not sources.videos:
        log.warning("Every image is used: --stride applies to images only with --track.")
    inputs, files = sources.files, count_files.writers
    if options.labels:
        from yolov3.apps.prelabel import Prelabeller  # it loads every label format

        if detector.max_detections:
            log.warning(
                "--max-detections does not apply with --labels: a label holds every object."
            )
        detector = replace(detector, max_detections=None)
        labeller = Prelabeller(sources, options.labels, detector)
        sources = Sources(labeller.unlabelled, {}, sources.failures)
        files["least-sure.csv"] = labeller.writing
    if options.coco:
        files["coco-results.json"] = CocoResults(
            options.coco, sources.images, detector.classes
        ).writing
    if options.csv:
        files["detections.csv"] = partial(csv_rows, tracked=track)
    if lines is None:
        files["detections.jsonl"] = json_lines

    draw = partial(
        Detections.draw,
        line_width=options.line_width,
        captions=options.captions,
        scores=options.scores,
    )
    with ExitStack() as stack:
        interrupted, folder, writers = stack.enter_context(deferred_stop()).is_set, None, []
        if isinstance(lines, Path):
            stack.enter_context(locked_file(lines, _LOCK_HOLDER))
        if files or options.out or options.crops or options.mot or isinstance(lines, Path):
            folder = ResultFolder(results_folder(options.out, Path("predictions")), inputs)
            writers = _start_files(stack, folder, files, lines)
        if lines is not None:
            writers.append(stack.enter_context(json_lines(lines)))
        window = stack.enter_context(closing(Window(interrupted))) if options.show else None
        loop = PredictionLoop(
            detector,
            writers,
            draw,
            folder,
            options.crops,
            window,
            interrupted,
            summarise,
            pages=not (options.labels or options.coco),
            count_files=count_files,
            video=options,
            track=track,
            images_are_frames=images_are_frames,
            mot=options.mot,
        )
        loop.run(sources)
        if detector.max_detections and loop.truncated:
            log.warning(
                f"--max-detections {detector.max_detections} cut"
                f" {count(loop.truncated.total(), 'result')}, so the counts are a lower bound:"
                f" {some(loop.truncated, 3)}"
            )
    total, failures = len(sources.images) + len(sources.videos), len(sources.failures)
    return Outcome(count_files.totals.objects, total, failures + len(loop.failed), interrupted())


def _start_files(
    stack: ExitStack,
    folder: ResultFolder,
    files: dict[str, WriterFactory],
    lines: Path | TextIO | None,
) -> list[Writer]:
    stack.enter_context(locked(folder.folder, _LOCK_HOLDER))
    stack.callback(log.info, f"The results are in {folder.folder}.")
    if isinstance(lines, Path):
        folder.reserve(lines)
    folder.remove_stale()
    writers = []
    for name, writing in files.items():
        path = folder.free_path(Path(name))
        stack.enter_context(locked_file(path, _LOCK_HOLDER))  # another run's --json may name it
        stack.enter_context(folder.writing(path, one_run=True))
        writers.append(stack.enter_context(writing(path)))
    return writers
