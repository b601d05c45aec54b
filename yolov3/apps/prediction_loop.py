"""The loop of `predict.py`: each result of `Detector.stream` is drawn, saved, written and shown."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from PIL import Image

from utils.boxes import Array
from yolov3.apps.result_folder import ResultFolder
from yolov3.apps.result_writers import Writer
from yolov3.inference.detector import Detector
from yolov3.inference.postprocess import NEAR_MISS_FLOOR
from yolov3.media.detections import Detections
from yolov3.media.reading import image_batches
from yolov3.media.sources import Sources
from yolov3.media.video import VideoSource, shown_name, video_writer
from yolov3.media.window import Window
from yolov3.support.errors import UserError
from yolov3.support.messages import count, log, progress
from yolov3.support.threads import map_ahead

Item = TypeVar("Item")

_FAILURES = (UserError, OSError, MemoryError)


class _Result(NamedTuple):
    found: Detections
    image: Array
    """Held here, since the stream frees it as it moves on."""
    name: Path
    file: Path | None = None
    drawn: Image.Image | None = None
    failure: Exception | None = None


@dataclass
class PredictionLoop:
    """Carries on past a bad input, and stops between two frames when it is interrupted."""

    detector: Detector
    writers: list[Writer]
    draw: Callable[[Detections, Array], Image.Image]
    folder: ResultFolder | None
    crops: bool
    window: Window | None
    interrupted: Callable[[], bool]
    summarise: Callable[[str], None]
    """Takes a line for each input."""
    pages: bool
    """Whether a file may give several results. A label or a COCO id stands for one image."""
    counts: Counter[str] = field(default_factory=Counter)
    failed: set[str] = field(default_factory=set)
    truncated: list[str] = field(default_factory=list)
    """The source of each result that a limit has cut."""

    def run(self, sources: Sources) -> None:
        self._images(sources.images)
        for video in self._until_stopped(sources.videos):
            self._video(video, sources.videos[video])

    def _images(self, names: dict[Path, Path]) -> None:
        advice = " --confidence sets the threshold."
        results = self._until_stopped(self._image_results(names))
        for result in map_ahead(self._draw_and_save, results, lambda each: each.image.nbytes):
            self._write(result)
            if len(found := result.found):
                self.summarise(f"{_title(found)}: {_tally(Counter(found.labels))}")
            else:
                log.info(_nothing_found(found, self.detector.confidence) + advice)
                advice = ""

    def _image_results(self, names: dict[Path, Path]) -> Iterator[_Result]:
        def skip(error: UserError) -> None:
            self._fail(str(error), error)

        if self.pages:
            results = self.detector.stream(list(names), on_error=skip)
        else:
            results = self.detector.predict_batches(image_batches(list(names)), skip)
        with progress(None, "Detecting", "image", total=len(names)) as bar:
            for found in results:
                bar.update(not found.frame)  # a file's later pages do not count
                with self._carrying_on(source := str(found.source)):
                    name = names[Path(source)]
                    file = self.folder.image_path(name, found) if self.folder else None
                    yield _Result(found, found.image, name, file)

    def _video(self, source: VideoSource, name: Path) -> None:
        before, done, shown = self.counts.copy(), 0, shown_name(source)
        with self._carrying_on(shown), ExitStack() as stack:
            add_frame, bar = None, stack.enter_context(progress(None, "Detecting", "frame"))
            results = stack.enter_context(closing(self.detector.stream(source)))
            for found in self._until_stopped(results):
                if not done and (first := found.origin):
                    bar.total = first.length
                    if self.folder:
                        path = self.folder.video_path(name)
                        stack.enter_context(self.folder.writing(path))
                        add_frame = stack.enter_context(video_writer(path, first.rate))
                drawn = self.draw(found, found.image) if add_frame or self.window else None
                if add_frame:
                    add_frame(np.asarray(drawn), found.seconds or 0)
                self._write(_Result(found, found.image, name, drawn=drawn), wait=False)
                done += 1
                bar.update()
        if done:
            tally = _tally(self.counts - before) or "nothing"
            self.summarise(f"{shown}: {tally}, over {count(done, 'frame')}")

    def _until_stopped(self, items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            if self.interrupted() or (self.window and self.window.closed):
                return
            yield item

    def _draw_and_save(self, result: _Result) -> _Result:
        if not (self.folder or self.window):
            return result
        try:
            drawn = self.draw(result.found, result.image)
            if self.folder and result.file:
                self.folder.save(drawn, result.file)
        except _FAILURES as error:
            return result._replace(failure=error)
        return result._replace(drawn=drawn if self.window else None)

    def _write(self, result: _Result, wait: bool = True) -> None:
        found, source = result.found, str(result.found.source)
        self.counts.update(found.labels)
        if found.truncated:
            self.truncated.append(source)
        if result.failure:
            self._fail(source, result.failure)
        for write in self.writers:
            with self._carrying_on(source):
                write(found)
        if self.folder and self.crops:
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
        except _FAILURES as error:
            self._fail(source, error)

    def _fail(self, source: str, error: Exception) -> None:
        if isinstance(error, UserError):
            log.warning(f"Skipped: {error}")
        elif source not in self.failed:
            log.warning(f"A result for {source} could not be saved: {error}")
        self.failed.add(source)


def _title(found: Detections) -> str:
    return f"{found.source}" + ("" if found.frame is None else f", frame {found.frame}")


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{times:,} {name}" for name, times in counts.most_common())


def _nothing_found(found: Detections, threshold: float) -> str:
    sentence = f"{_title(found)}: nothing found over {threshold:g}"
    if not found.near_misses:
        return sentence + (f", nor over {NEAR_MISS_FLOOR}." if threshold > NEAR_MISS_FLOOR else ".")
    score, label = found.near_misses.scores[0], found.near_misses.labels[0]
    return f"{sentence}; the best score was {score:.3f} ({label})."
