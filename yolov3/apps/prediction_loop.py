"""The loop of `predict.py`: it detects, tracks and counts, and hands on to the outputs."""

import math
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import TypeVar

import numpy as np

from yolov3.apps.predict_options import PredictOptions
from yolov3.apps.result_outputs import Outputs, Result
from yolov3.counting.counter import ObjectCounter
from yolov3.counting.files import mot_lines
from yolov3.counting.privacy import Cover
from yolov3.counting.totals import Event, Totals
from yolov3.counting.tracker import Tracker
from yolov3.detections import Detections
from yolov3.inference.detector import Detector
from yolov3.inference.postprocess import NEAR_MISS_FLOOR
from yolov3.media.reading import Batches, Reading, image_batches, source_batches
from yolov3.media.sources import Sources, in_name_order
from yolov3.media.video import VideoSource
from yolov3.media.video_writer import VideoWriter
from yolov3.support.errors import UserError
from yolov3.support.files import numbered
from yolov3.support.messages import count, log, progress, tally
from yolov3.support.prefetch import prefetch
from yolov3.support.threads import map_ahead

Item = TypeVar("Item")


@dataclass
class PredictionLoop:
    """Carries on past a bad input, and stops between two frames when it is interrupted."""

    detector: Detector
    options: PredictOptions
    outputs: Outputs
    totals: Totals
    """Of all inputs, for the regions that are to be counted."""
    interrupted: Callable[[], bool]
    summarise: Callable[[str], None]
    """Is called with each input's summary."""
    track: bool
    images_are_frames: bool
    """Whether each folder's images are tracked as one video."""
    blurred: Sequence[int]
    """Class ids."""
    by_source: dict[str, Totals] = field(default_factory=dict)
    """Each video's own totals."""
    truncated: Counter[str] = field(default_factory=Counter)
    """For each source, how many of its results lost boxes to a limit."""

    def run(self, sources: Sources) -> None:
        if self.images_are_frames:
            for folder, paths in groupby(in_name_order(sources.images), lambda path: path.parent):
                self._sequence(folder, {path: sources.images[path] for path in paths})
        else:
            self._stills(sources.images)
            self.totals.warn_of_other_position(self.options.position)
        taken: set[Path] = set()
        for video in self._until_stopped(sources.videos):
            name = sources.videos[video]
            if not isinstance(video, Path):  # so that two streams' snapshots can be told apart
                name = next(each for each in numbered(name) if each not in taken)
            taken.add(name)
            self._video(video, name)

    def _stills(self, names: dict[Path, Path]) -> None:
        zones, position = replace(self.totals.regions, lines={}), self.options.position

        def counted(result: Result) -> Result:
            events: list[Event] = []
            counter = ObjectCounter(regions=zones, position=position, on_event=events.append)
            counter.update(result.found)
            totals = counter.totals
            self.totals.merge(totals)
            result.source, result.events = _title(result.found), events
            result.regions, result.notes = counter.overlays, totals.summary()
            return result

        advice = " --confidence sets the threshold."
        for result in self._images(names, counted):
            found = result.found
            if len(found):
                headline = f"{_title(found)}: {tally(Counter(found.labels))}"
                self.summarise("\n  ".join([headline, *result.notes]))
            else:
                log.info(_nothing_found(found, self.detector) + advice)
                advice = ""

    def _sequence(self, folder: Path, names: dict[Path, Path]) -> None:
        name = next(iter(names.values())).with_name(folder.resolve().name or "frames")
        with self._following(str(folder), name) as follow:
            for _ in self._images(names, follow):
                pass

    def _images(
        self, names: dict[Path, Path], counted: Callable[[Result], Result]
    ) -> Iterator[Result]:
        """Yield each result once it is written. Images are drawn and saved on other threads."""
        # A label or a COCO id stands for one image, so a file of several pages cannot have one.
        read = image_batches if self.options.labels or self.options.coco else source_batches
        outputs = self.outputs

        def prepared() -> Iterator[Result]:
            step = self.options.stride if self.images_are_frames else 1
            results = self._results(
                read(list(names), self._reading),
                lambda found: names[Path(str(found.source))],
                self.images_are_frames,
                lambda error: outputs.fail(str(error), error),
            )
            with progress(None, "Detecting", "image", total=len(names)) as bar:
                for result in results:
                    # A file's later pages do not count.
                    bar.update(0 if result.found.frame else step)
                    with outputs.carrying_on(str(result.found.source)):
                        if outputs.folder:
                            result.file = outputs.folder.image_path(result.name, result.found)
                        yield counted(result)

        for result in map_ahead(outputs.save_drawn, self._until_stopped(prepared()), _drawn_bytes):
            outputs.write(result)
            yield result

    def _video(self, source: VideoSource, name: Path) -> None:
        outputs, folder = self.outputs, self.outputs.folder
        with outputs.carrying_on(str(source)), ExitStack() as stack:
            follow = stack.enter_context(self._following(str(source), name))
            video, bar = None, stack.enter_context(progress(None, "Detecting", "frame"))
            # Decoding and detecting have a thread each, beside drawing and encoding.
            results = self._results(
                source_batches(source, self._reading), lambda _: name, self.track
            )
            ahead = stack.enter_context(closing(prefetch(results)))
            for result in map(follow, self._until_stopped(ahead)):
                frame = result.found.origin
                assert frame
                outputs.write(result, wait=False)
                if folder and self.options.video and not video:
                    path = stack.enter_context(folder.writing(folder.video_path(name)))
                    like = source if isinstance(source, Path) else None
                    video = stack.enter_context(VideoWriter(path, like=like, rate=frame.rate))
                if video:
                    video.write(outputs.drawn(result), frame.seconds)
                bar.total = frame.length
                bar.update()

    def _results(
        self,
        batches: Batches,
        name_of: Callable[[Detections], Path],
        track: bool,
        on_error: Callable[[UserError], object] | None = None,
    ) -> Generator[Result, None, None]:
        """Detect in each frame, choose what to blur, and track."""
        only = self.detector.only
        # What --only leaves out must still be detected, if it is to be blurred.
        detector = replace(self.detector, only=only and (*only, *self.blurred))
        tracker, cover = Tracker(detector.thresholds), Cover(self.blurred)
        with closing(detector.predict_batches(batches, on_error)) as results:
            for found in results:
                to_hide = cover.boxes(found) if self.blurred else None
                if only and self.blurred:
                    found = _of_classes(found, only)
                if found.truncated:
                    self.truncated[str(found.source)] += 1
                pixels = found.image if found.origin and found.origin.reduction == 1 else None
                yield Result(
                    tracker.update(found) if track else found, name_of(found), pixels, to_hide
                )

    @contextmanager
    def _following(self, source: str, name: Path) -> Iterator[Callable[[Result], Result]]:
        """Give a function to call with each frame of a video. On exit, summarise the video."""
        options, folder, events = self.options, self.outputs.folder, list[Event]()
        counter = ObjectCounter(
            regions=self.totals.regions,
            position=options.position,
            stay=options.stay,
            on_event=events.append,
        )
        frames, write_mot = 0, None
        last: Result | None = None

        def follow(result: Result) -> Result:
            nonlocal frames, last
            counter.update(result.found)
            frames, last = frames + 1, result
            if write_mot:
                write_mot(result.found)
            result.source, result.events, result.regions = source, events.copy(), counter.overlays
            events.clear()
            return result

        def finish() -> None:
            counter.finish()
            totals = self.by_source[source] = counter.totals
            self.totals.merge(totals)
            if last is None:
                return
            self.outputs.write_events(replace(last, events=events))
            length = f"{'tracked ' if self.track else ''}over {count(frames, 'frame')}"
            headline = f"{source}: {tally(totals.objects) or 'nothing'}, {length}"
            self.summarise("\n  ".join([headline, *totals.summary()]))
            if totals.objects and not self.track:
                log.info("An object is counted in every frame. To count it once, add --track.")

        with ExitStack() as stack:
            stack.callback(finish)
            if folder and options.mot:
                path = folder.free_path(Path("mot", name.with_suffix(".txt")))
                stack.enter_context(folder.writing(path, one_run=True))
                write_mot = stack.enter_context(mot_lines(path))
            yield follow

    @property
    def _reading(self) -> Reading:
        return replace(
            self.detector.reading(),
            video=self.options,
            interrupted=self.interrupted,
            images_are_frames=self.images_are_frames,
        )

    def _until_stopped(self, items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            if self.interrupted() or (self.outputs.window and self.outputs.window.closed):
                return
            yield item


def _of_classes(found: Detections, class_ids: Sequence[int]) -> Detections:
    faint = found.near_misses and _of_classes(found.near_misses, class_ids)
    return replace(found[np.isin(found.class_ids, class_ids)], near_misses=faint)


def _drawn_bytes(result: Result) -> int:
    return 3 * math.prod(result.found.image_size)


def _title(found: Detections) -> str:
    return f"{found.source}" + ("" if found.frame is None else f", frame {found.frame}")


def _nothing_found(found: Detections, detector: Detector) -> str:
    threshold = min(detector.thresholds.values())
    limit = "its class's threshold" if detector.class_confidence else f"{threshold:g}"
    sentence = f"{_title(found)}: nothing found over {limit}"
    if not found.near_misses:
        return sentence + (f", nor over {NEAR_MISS_FLOOR}." if threshold > NEAR_MISS_FLOOR else ".")
    score, label = found.near_misses.scores[0], found.near_misses.labels[0]
    return f"{sentence}; the best score was {score:.3f} ({label})."
