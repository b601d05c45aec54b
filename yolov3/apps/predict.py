"""Sets up `predict.py`: the inputs, detector and outputs that its options ask for."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, TextIO

from yolov3.apps.predict_options import PredictOptions
from yolov3.apps.prediction_loop import PredictionLoop
from yolov3.apps.result_folder import ResultFolder
from yolov3.apps.result_outputs import Outputs
from yolov3.apps.result_writers import (
    CocoResults,
    WriterFactory,
    csv_rows,
    json_lines,
    json_records,
)
from yolov3.counting.files import event_rows, write_counts
from yolov3.counting.totals import Totals
from yolov3.detections import Detections
from yolov3.inference.load import open_detector
from yolov3.media.sources import Sources, find_sources
from yolov3.media.window import Window
from yolov3.support.errors import UserError
from yolov3.support.locks import locked, locked_file
from yolov3.support.messages import count, log, some
from yolov3.support.outputs import results_folder
from yolov3.support.signals import deferred_stop
from yolov3.thresholds import listed_class_ids

_LOCK_HOLDER = "Another prediction"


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
    events: Path | TextIO | None = None,
) -> Outcome:
    """Detect the objects in each source, and write the results that the options ask for.

    Args:
        names: Files, folders, glob patterns, streams' addresses and cameras' numbers.
        options: Those of the command line.
        lines: Where the JSON lines go. Default: a file in the results folder. If this is an open
            file, a results folder is made only when some option needs one.
        summarise: Is called with a summary of each input, to be shown.
        events: Where to write a JSON line for each event, if anywhere.
    """
    regions, sources = options.checked_regions(events is not None), find_sources(names)
    if not sources.images and not sources.videos:
        raise UserError(" ".join([*sources.failures, "Name an image, a video or a folder."]))
    for failure in sources.failures:
        log.warning(f"Skipped: {failure}")
    detector = open_detector(options.model, options, options.confidence, options.only)
    blurred = listed_class_ids(options.blur, detector.classes)

    track = options.needs_frames(regions) or bool(regions and sources.videos)
    images_are_frames = options.needs_frames(regions) and not sources.videos
    if images_are_frames:
        log.info(
            "Taking each folder's images as the frames of a video, in the order of their names."
        )
    elif options.stride > 1 and not sources.videos:
        log.warning("Every image is used: --stride applies to images only with --track.")
    inputs, files = sources.files, dict[str, WriterFactory]()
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
    outputs = Outputs(draw, options.crops, options.snapshots)
    named = [target for target in (lines, events) if isinstance(target, Path)]
    has_extras = options.crops or options.mot or regions
    with ExitStack() as stack:
        interrupted, counts_file = stack.enter_context(deferred_stop()).is_set, None
        for path in named:
            stack.enter_context(locked_file(path, _LOCK_HOLDER))
        if files or named or options.out or has_extras:
            folder = ResultFolder(results_folder(options.out, Path("predictions")), inputs)
            outputs.folder = _opened(stack, folder, named)
            for name, writing in files.items():
                outputs.writers.append(stack.enter_context(writing(_claim(stack, folder, name))))
            if regions:
                counts_file = _claim(stack, folder, "counts.json")
                table = event_rows(_claim(stack, folder, "events.csv"))
                outputs.event_writers.append(stack.enter_context(table))
        if lines is not None:
            outputs.writers.append(stack.enter_context(json_lines(lines)))
        if events is not None:
            outputs.event_writers.append(stack.enter_context(json_records(events)))
        if options.show:
            outputs.window = stack.enter_context(closing(Window(interrupted)))
        loop = PredictionLoop(
            detector,
            options,
            outputs,
            Totals(regions),
            interrupted,
            summarise,
            track=track,
            images_are_frames=images_are_frames,
            blurred=blurred,
        )
        if counts_file:
            stack.callback(write_counts, counts_file, loop.totals, loop.by_source)
        loop.run(sources)
        if detector.max_detections and loop.truncated:
            log.warning(
                f"--max-detections {detector.max_detections} cut"
                f" {count(loop.truncated.total(), 'result')}, so the counts are a lower bound:"
                f" {some(loop.truncated, 3)}"
            )
    total, failures = len(sources.images) + len(sources.videos), len(sources.failures)
    return Outcome(loop.totals.objects, total, failures + len(outputs.failed), interrupted())


def _opened(stack: ExitStack, folder: ResultFolder, named: Iterable[Path]) -> ResultFolder:
    """Lock the folder and clear it of the last run's tables. The `named` files may lie in it."""
    stack.enter_context(locked(folder.folder, _LOCK_HOLDER))
    stack.callback(log.info, f"The results are in {folder.folder}.")
    for path in named:
        folder.reserve(path)
    folder.remove_stale()
    return folder


def _claim(stack: ExitStack, folder: ResultFolder, name: str) -> Path:
    """The path for a file that describes the whole run, and is written until the stack closes."""
    path = folder.free_path(Path(name))
    stack.enter_context(locked_file(path, _LOCK_HOLDER))  # another run's --json may name it
    return stack.enter_context(folder.writing(path, one_run=True))
