"""Takes each picture and frame through the detector and on to every output."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from PIL import Image

from yolov3.data.drawing import draw_detections
from yolov3.errors import UserError
from yolov3.inference.detector import NEAR_MISS_FLOOR, Detector
from yolov3.inference.predict import Prediction, predict_files, predict_frames
from yolov3.inference.records import Recorder
from yolov3.inference.result_folder import ResultFolder
from yolov3.inference.sources import Sources
from yolov3.inference.video import open_video, shown_name, video_writer
from yolov3.inference.window import Window
from yolov3.messages import count, log, progress
from yolov3.parallel import map_ahead

Item = TypeVar("Item")


class _Output(NamedTuple):
    result: Prediction
    name: Path
    file: Path | None = None
    drawn: Image.Image | None = None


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
    counts: Counter[str] = field(default_factory=Counter)
    failures: int = 0

    def run(self, sources: Sources) -> None:
        self._pictures(sources.pictures)
        for video in self._until_stopped(sources.videos):
            self._video(video, sources.videos[video])

    def _pictures(self, names: dict[Path, Path]) -> None:
        def readable() -> Iterator[_Output]:
            results = zip(names.values(), predict_files(self.detector, names), strict=True)
            for name, result in self._until_stopped(results):
                if isinstance(result, UserError):
                    self._fail(result)
                else:
                    yield _Output(
                        result, name, self.folder.picture_path(name) if self.folder else None
                    )

        hint = " --confidence sets the threshold."
        for output in map_ahead(self._draw, readable()):
            self._record(output)
            if len(found := output.result.found):
                self.tell(f"{output.result.frame.source}: {_tally(Counter(found.labels))}")
            else:
                log.info(_nothing_found(output.result, self.detector.confidence) + hint)
                hint = ""

    def _video(self, source: Path | str | int, name: Path) -> None:
        before, done = self.counts.copy(), 0
        try:
            with open_video(source) as video, ExitStack() as stack:
                path = self.folder.video_path(name) if self.folder else None
                add_frame = stack.enter_context(video_writer(path, video.rate)) if path else None
                frames = self._until_stopped(video.frames)
                for frame in progress(frames, "Detecting", "frame", total=video.length):
                    (result,) = predict_frames(self.detector, [frame])
                    output = self._draw(_Output(result, name))
                    if add_frame:
                        add_frame(np.asarray(output.drawn), frame.seconds)
                    self._record(output)
                    done += 1
        except UserError as error:
            self._fail(error)
        if done:
            found = _tally(self.counts - before) or "nothing"
            self.tell(f"{shown_name(source)}: {found}, over {count(done, 'frame')}")

    def _until_stopped(self, items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            if self.interrupted() or (self.window and self.window.closed):
                return
            yield item

    def _draw(self, output: _Output) -> _Output:
        if not (self.folder or self.window):
            return output
        drawn = draw_detections(output.result.frame.image, output.result.found)
        if output.file:
            drawn.save(output.file, quality=92)
        return output._replace(drawn=drawn)

    def _record(self, output: _Output) -> None:
        result = output.result
        self.counts.update(result.found.labels)
        for record in self.recorders:
            record(result)
        if self.folder and self.crops:
            for path, crop in self.folder.crops(output.name, result):
                crop.save(path, quality=92)
        if self.window and output.drawn:
            self.window.show(output.drawn, wait=result.frame.number is None)

    def _fail(self, error: UserError) -> None:
        self.failures += 1
        log.warning(f"Skipped: {error}")


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{times:,} {name}" for name, times in counts.most_common())


def _nothing_found(result: Prediction, threshold: float) -> str:
    sentence = f"{result.frame.source}: nothing found over {threshold:g}"
    if not result.near_misses:
        return sentence + (f", nor over {NEAR_MISS_FLOOR}." if threshold > NEAR_MISS_FLOOR else ".")
    score, label = result.near_misses.scores[0], result.near_misses.labels[0]
    return f"{sentence}; the best score was {score:.3f} ({label})."
