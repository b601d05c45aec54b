"""Takes each image and frame through the detector and on to every output."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from PIL import Image

from yolov3.apps.limit import Limit
from yolov3.apps.result_folder import ResultFolder
from yolov3.apps.result_writers import Recorder
from yolov3.inference.detector import Detector
from yolov3.inference.postprocess import NEAR_MISS_FLOOR
from yolov3.inference.stream import Prediction, predict_files, predict_frames
from yolov3.media.drawing import draw_detections
from yolov3.media.frame import Frame
from yolov3.media.images import SeveralPagesError, read_pages
from yolov3.media.sources import Sources
from yolov3.media.video import open_video, shown_name, video_writer
from yolov3.media.window import Window
from yolov3.support.errors import UserError
from yolov3.support.messages import count, log, progress
from yolov3.support.threads import map_ahead

Item = TypeVar("Item")

_FAILURES = (UserError, OSError, MemoryError)


class _Output(NamedTuple):
    result: Prediction
    name: Path
    file: Path | None = None
    drawn: Image.Image | None = None
    failure: Exception | None = None


@dataclass
class Pipeline:
    """Carries on past a bad input, and stops between two frames when it is interrupted."""

    detector: Detector
    recorders: list[Recorder]
    folder: ResultFolder | None
    crops: bool
    window: Window | None
    interrupted: Callable[[], bool]
    tell: Callable[[str], None]
    pages: bool = True
    """Whether a file may give several results. A label or a COCO id stands for one image."""
    limit: Limit = field(default_factory=Limit)
    counts: Counter[str] = field(default_factory=Counter)
    failed: set[str] = field(default_factory=set)

    def run(self, sources: Sources) -> None:
        self._images(sources.images)
        for video in self._until_stopped(sources.videos):
            self._video(video, sources.videos[video])

    def _images(self, names: dict[Path, Path]) -> None:
        hint = " --confidence sets the threshold."
        outputs = self._until_stopped(self._image_outputs(names))
        for output in map_ahead(self._save, outputs, lambda each: each.result.frame.image.nbytes):
            self._record(output)
            if len(found := output.result.found):
                self.tell(f"{_title(output.result.frame)}: {_tally(Counter(found.labels))}")
            else:
                log.info(_nothing_found(output.result, self.detector.confidence) + hint)
                hint = ""

    def _image_outputs(self, names: dict[Path, Path]) -> Iterator[_Output]:
        for path, outcome in zip(names, predict_files(self.detector, names), strict=True):
            name = names[path]
            with self._carrying_on(str(path)):
                for result in self._each_page(path, outcome):
                    file = self.folder.image_path(name, result.frame) if self.folder else None
                    yield _Output(self.limit.apply(result), name, file)

    def _each_page(self, path: Path, outcome: Prediction | UserError) -> Iterator[Prediction]:
        if isinstance(outcome, SeveralPagesError) and self.pages:
            for number, (image, seconds) in enumerate(read_pages(path)):
                yield from predict_frames(self.detector, [Frame(str(path), image, number, seconds)])
        elif isinstance(outcome, UserError):
            raise outcome
        else:
            yield outcome

    def _video(self, source: Path | str | int, name: Path) -> None:
        before, done, shown = self.counts.copy(), 0, shown_name(source)
        with self._carrying_on(shown), open_video(source) as video, ExitStack() as stack:
            add_frame = None
            if self.folder:
                path = stack.enter_context(self.folder.writing(self.folder.video_path(name)))
                add_frame = stack.enter_context(video_writer(path, video.rate))
            frames = self._until_stopped(video.frames)
            for frame in progress(frames, "Detecting", "frame", total=video.length):
                (result,) = map(self.limit.apply, predict_frames(self.detector, [frame]))
                drawn = _drawn(result) if add_frame or self.window else None
                if add_frame:
                    add_frame(np.asarray(drawn), frame.seconds)
                self._record(_Output(result, name, drawn=drawn), wait=False)
                done += 1
        if done:
            found = _tally(self.counts - before) or "nothing"
            self.tell(f"{shown}: {found}, over {count(done, 'frame')}")

    def _until_stopped(self, items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            if self.interrupted() or (self.window and self.window.closed):
                return
            yield item

    def _save(self, output: _Output) -> _Output:
        if not (self.folder or self.window):
            return output
        try:
            drawn = _drawn(output.result)
            if self.folder and output.file:
                self.folder.save(drawn, output.file)
        except _FAILURES as error:
            return output._replace(failure=error)
        return output._replace(drawn=drawn if self.window else None)

    def _record(self, output: _Output, wait: bool = True) -> None:
        result, source = output.result, output.result.frame.source
        self.counts.update(result.found.labels)
        if output.failure:
            self._fail(source, output.failure)
        for record in self.recorders:
            with self._carrying_on(source):
                record(result)
        if self.folder and self.crops:
            with self._carrying_on(source):
                for path, crop in self.folder.crops(output.name, result):
                    self.folder.save(crop, path, one_run=True)
        if self.window and output.drawn:
            self.window.show(output.drawn, wait)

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


def _drawn(result: Prediction) -> Image.Image:
    return draw_detections(result.frame.image, result.found)


def _title(frame: Frame) -> str:
    return frame.source if frame.number is None else f"{frame.source}, frame {frame.number}"


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{times:,} {name}" for name, times in counts.most_common())


def _nothing_found(result: Prediction, threshold: float) -> str:
    sentence = f"{_title(result.frame)}: nothing found over {threshold:g}"
    if not result.near_misses:
        return sentence + (f", nor over {NEAR_MISS_FLOOR}." if threshold > NEAR_MISS_FLOOR else ".")
    score, label = result.near_misses.scores[0], result.near_misses.labels[0]
    return f"{sentence}; the best score was {score:.3f} ({label})."
