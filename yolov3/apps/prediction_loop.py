"""The loop of `predict.py`: each result is counted, drawn, saved, written and shown."""

import math
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, TypeVar

from PIL import Image

from utils.boxes import Array
from yolov3.apps.count_files import CountFiles, mot_lines, region_summary
from yolov3.apps.result_folder import ResultFolder
from yolov3.apps.result_writers import Writer
from yolov3.detections import Detections
from yolov3.inference.detector import Detector
from yolov3.inference.postprocess import NEAR_MISS_FLOOR
from yolov3.inference.tracking import tracked
from yolov3.media.overlays import Region, draw_regions
from yolov3.media.reading import Reading, image_batches, source_batches
from yolov3.media.sources import Sources, in_name_order
from yolov3.media.video import VideoOptions, VideoSource
from yolov3.media.video_writer import VideoWriter
from yolov3.media.window import Window
from yolov3.support.errors import UserError
from yolov3.support.messages import count, log, progress, tally
from yolov3.support.prefetch import prefetch
from yolov3.support.threads import map_ahead

Item = TypeVar("Item")


class _Result(NamedTuple):
    found: Detections
    image: Array | None
    """Kept here, since `found` frees its pixels. None if they were decoded at a reduced size."""
    name: Path
    regions: Sequence[Region] = ()
    notes: Sequence[str] = ()
    """Lines to add to its summary."""
    file: Path | None = None
    drawn: Image.Image | None = None
    failure: Exception | None = None


@dataclass
class PredictionLoop:
    """Carries on past a bad input, and stops between two frames when it is interrupted."""

    detector: Detector
    writers: list[Writer]
    draw: Callable[[Detections, Array | None], Image.Image]
    folder: ResultFolder | None
    crops: bool
    window: Window | None
    interrupted: Callable[[], bool]
    summarise: Callable[[str], None]
    """Is called with each input's summary."""
    pages: bool
    """Whether a file may give several results. A label or a COCO id stands for one image."""
    count_files: CountFiles
    video: VideoOptions
    track: bool
    images_are_frames: bool
    """Whether each folder's images are tracked as one video."""
    mot: bool
    failed: set[str] = field(default_factory=set)
    truncated: Counter[str] = field(default_factory=Counter)
    """For each source, how many of its results lost boxes to a limit."""

    def run(self, sources: Sources) -> None:
        if self.images_are_frames:
            for folder, paths in groupby(in_name_order(sources.images), lambda path: path.parent):
                self._sequence(folder, {path: sources.images[path] for path in paths})
        else:
            self._stills(sources.images)
        for video in self._until_stopped(sources.videos):
            self._video(video, sources.videos[video])

    def _stills(self, names: dict[Path, Path]) -> None:
        def counted(result: _Result) -> _Result:
            with self.count_files.counting(_title(result.found), still=True) as counter:
                counter.update(result.found)
                return result._replace(
                    regions=counter.regions, notes=region_summary(counter.totals)
                )

        advice = " --confidence sets the threshold."
        for result in self._images(names, self._detect(list(names)), counted):
            found = result.found
            if len(found):
                self.summarise(
                    "\n".join([f"{_title(found)}: {tally(Counter(found.labels))}", *result.notes])
                )
            else:
                log.info(_nothing_found(found, self.detector.confidence) + advice)
                advice = ""

    def _sequence(self, folder: Path, names: dict[Path, Path]) -> None:
        results = tracked(self._detect(list(names)), self.detector.confidence)
        name = next(iter(names.values())).with_name(folder.resolve().name or "frames")
        with self._following(str(folder), name) as follow:
            for _ in self._images(names, results, follow):
                pass

    def _images(
        self,
        names: dict[Path, Path],
        results: Iterable[Detections],
        counted: Callable[[_Result], _Result],
    ) -> Iterator[_Result]:
        """Yield each result once it is written. Images are drawn and saved on other threads."""

        def prepared() -> Iterator[_Result]:
            step = self.video.stride if self.images_are_frames else 1
            with progress(None, "Detecting", "image", total=len(names)) as bar:
                for found in results:
                    # A file's later pages do not count.
                    bar.update(0 if found.frame else step)
                    with self._carrying_on(str(found.source)):
                        name = names[Path(str(found.source))]
                        file = self.folder.image_path(name, found) if self.folder else None
                        yield counted(_Result(found, _whole_pixels(found), name, file=file))

        waiting = self._until_stopped(prepared())
        for result in map_ahead(self._draw_and_save, waiting, _drawn_bytes):
            self._write(result)
            yield result

    def _video(self, source: VideoSource, name: Path) -> None:
        def detected() -> Generator[_Result, None, None]:
            results = self.detector.predict_batches(source_batches(source, self._reading))
            with closing(
                tracked(results, self.detector.confidence) if self.track else results
            ) as each:
                yield from (_Result(found, found.image, name) for found in each)

        with self._carrying_on(str(source)), ExitStack() as stack:
            follow = stack.enter_context(self._following(str(source), name))
            video, bar = None, stack.enter_context(progress(None, "Detecting", "frame"))
            # Decoding and detecting have a thread each, beside drawing and encoding.
            results = stack.enter_context(closing(prefetch(detected())))
            for result in map(follow, self._until_stopped(results)):
                frame = result.found.origin
                assert frame
                if self.folder and not video:
                    path = stack.enter_context(self.folder.writing(self.folder.video_path(name)))
                    like = source if isinstance(source, Path) else None
                    video = stack.enter_context(VideoWriter(path, like=like, rate=frame.rate))
                drawn = self._drawn(result) if video or self.window else None
                if video and drawn:
                    video.write(drawn, frame.seconds)
                self._write(result._replace(drawn=drawn), wait=False)
                bar.total = frame.length
                bar.update()

    @contextmanager
    def _following(self, source: str, name: Path) -> Iterator[Callable[[_Result], _Result]]:
        """Give a function to call with each frame of a video. On exit, summarise the video."""
        frames, write_mot = 0, None

        def follow(result: _Result) -> _Result:
            nonlocal frames
            counter.update(result.found)
            frames += 1
            if write_mot:
                write_mot(result.found)
            return result._replace(regions=counter.regions)

        def summarise() -> None:
            totals, length = counter.totals, count(frames, "frame")
            found = f"{source}: {tally(totals.objects) or 'nothing'}"
            line = f"{found}, tracked over {length}" if self.track else f"{found}, over {length}"
            if frames:
                self.summarise("\n".join([line, *region_summary(totals)]))
            if totals.objects and not self.track:
                log.info("An object is counted in every frame. To count it once, add --track.")

        with ExitStack() as stack:
            stack.callback(summarise)
            counter = stack.enter_context(self.count_files.counting(source))
            if self.folder and self.mot:
                path = self.folder.free_path(Path("mot", name.with_suffix(".txt")))
                write_mot = stack.enter_context(
                    mot_lines(stack.enter_context(self.folder.writing(path, one_run=True)))
                )
            yield follow

    def _detect(self, images: list[Path]) -> Generator[Detections, None, None]:
        batches = (source_batches if self.pages else image_batches)(images, self._reading)
        return self.detector.predict_batches(batches, lambda error: self._fail(str(error), error))

    @property
    def _reading(self) -> Reading:
        return replace(
            self.detector.reading(),
            video=self.video,
            interrupted=self.interrupted,
            images_are_frames=self.images_are_frames,
        )

    def _drawn(self, result: _Result) -> Image.Image:
        drawn = self.draw(result.found, result.image)
        return draw_regions(drawn, result.regions) if result.regions else drawn

    def _until_stopped(self, items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            if self.interrupted() or (self.window and self.window.closed):
                return
            yield item

    def _draw_and_save(self, result: _Result) -> _Result:
        if not (self.folder or self.window):
            return result
        try:
            if result.image is None:
                result = result._replace(image=result.found.image)
            drawn = self._drawn(result)
            if self.folder and result.file:
                self.folder.save(drawn, result.file)
        except Exception as error:
            return result._replace(failure=error)
        return result._replace(drawn=drawn if self.window else None)

    def _write(self, result: _Result, wait: bool = True) -> None:
        found, source = result.found, str(result.found.source)
        if found.truncated:
            self.truncated[source] += 1
        if result.failure:
            self._fail(source, result.failure)
        for write in self.writers:
            with self._carrying_on(source):
                write(found)
        if self.folder and self.crops and result.image is not None:
            with self._carrying_on(source):
                for path, crop in self.folder.crops(result.name, found, result.image):
                    self.folder.save(crop, path, one_run=True)
        if self.window and result.drawn:
            self.window.show(result.drawn, wait)

    @contextmanager
    def _carrying_on(self, source: str) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:  # nobody is left to read the results
            raise
        except Exception as error:  # whatever one input raises, the others go on
            self._fail(source, error)

    def _fail(self, source: str, error: Exception) -> None:
        if isinstance(error, UserError):
            log.warning(f"Skipped: {error}")
        elif source not in self.failed:
            reason = error if isinstance(error, OSError) else repr(error)
            log.warning(f"A result for {source} could not be saved: {reason}")
        self.failed.add(source)


def _whole_pixels(found: Detections) -> Array | None:
    return found.image if found.origin and found.origin.reduction == 1 else None


def _drawn_bytes(result: _Result) -> int:
    return 3 * math.prod(result.found.image_size)


def _title(found: Detections) -> str:
    return f"{found.source}" + ("" if found.frame is None else f", frame {found.frame}")


def _nothing_found(found: Detections, threshold: float) -> str:
    sentence = f"{_title(found)}: nothing found over {threshold:g}"
    if not found.near_misses:
        return sentence + (f", nor over {NEAR_MISS_FLOOR}." if threshold > NEAR_MISS_FLOOR else ".")
    score, label = found.near_misses.scores[0], found.near_misses.labels[0]
    return f"{sentence}; the best score was {score:.3f} ({label})."
