"""What happens to each result of `predict.py`: it is blurred, drawn, saved, written and shown."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from utils.boxes import Array
from yolov3.apps.result_folder import ResultFolder
from yolov3.apps.result_writers import Writer
from yolov3.counting.files import EventWriter, event_record
from yolov3.counting.totals import Event
from yolov3.detections import Detections
from yolov3.media.hiding import hide_boxes
from yolov3.media.overlays import Region, draw_regions
from yolov3.media.window import Window
from yolov3.support.errors import UserError
from yolov3.support.messages import log


@dataclass
class Result:
    """One image or frame on its way to the outputs."""

    found: Detections
    name: Path
    pixels: Array | None
    """Kept here, since `found` frees its own. None if they were decoded at a reduced size."""
    to_hide: Array | None = None
    """The boxes that are yet to be blurred."""
    source: str = ""
    """What its events belong to: a still image, a video, or a folder of frames."""
    events: Sequence[Event] = ()
    regions: Sequence[Region] = ()
    notes: Sequence[str] = ()
    """Lines to add to its summary."""
    file: Path | None = None
    drawn: Image.Image | None = None
    failure: Exception | None = None

    @property
    def image(self) -> Array:
        """The pixels, with the objects of `--blur` hidden. Every picture is made from these."""
        if self.pixels is None:
            self.pixels = self.found.image
        if self.to_hide is not None:
            self.pixels, self.to_hide = hide_boxes(self.pixels, self.to_hide), None
        return self.pixels


@dataclass
class Outputs:
    """Where results go. A result that cannot be saved is noted in `failed`, and the rest go on."""

    draw: Callable[[Detections, Array], Image.Image]
    crops: bool
    snapshots: bool
    writers: list[Writer] = field(default_factory=list)
    event_writers: list[EventWriter] = field(default_factory=list)
    folder: ResultFolder | None = None
    window: Window | None = None
    failed: set[str] = field(default_factory=set)

    def drawn(self, result: Result) -> Image.Image:
        """The result's picture, which is drawn only once."""
        if result.drawn is None:
            result.drawn = draw_regions(self.draw(result.found, result.image), result.regions)
        return result.drawn

    def save_drawn(self, result: Result) -> Result:
        """Draw and save a still image. This may run on any thread."""
        try:
            if self.folder and result.file:
                self.folder.save(self.drawn(result), result.file)
        except Exception as error:
            result.failure = error
        return result

    def write(self, result: Result, wait: bool = True) -> None:
        """Write all but the drawn copy. With `wait`, a window waits for a key."""
        found, source = result.found, str(result.found.source)
        if result.failure:
            self.fail(source, result.failure)
        self.write_events(result)
        for write in self.writers:
            with self.carrying_on(source):
                write(found)
        if self.folder and self.crops and not result.failure:
            with self.carrying_on(source):
                for path, crop in self.folder.crops(result.name, found, result.image):
                    self.folder.save(crop, path, one_run=True)
        if self.window and not result.failure:
            with self.carrying_on(source):
                self.window.show(self.drawn(result), wait)

    def write_events(self, result: Result) -> None:
        """An event's snapshot is saved first, so that whoever reads the event can open it."""
        for event in result.events:
            snapshot = None
            if self.folder and self.snapshots:
                with self.carrying_on(result.source):
                    path = self.folder.snapshot_path(result.name, result.found, event)
                    self.folder.save(self.drawn(result), path, one_run=True)
                    snapshot = path
            for write in self.event_writers:
                with self.carrying_on(result.source):
                    write(event_record(event, result.source, snapshot))

    @contextmanager
    def carrying_on(self, source: str) -> Iterator[None]:
        """A context whose error fails only this source."""
        try:
            yield
        except BrokenPipeError:  # nobody is left to read the results
            raise
        except Exception as error:  # whatever one input raises, the others go on
            self.fail(source, error)

    def fail(self, source: str, error: Exception) -> None:
        if isinstance(error, UserError):
            log.warning(f"Skipped: {error}")
        elif source not in self.failed:
            reason = error if isinstance(error, OSError) else repr(error)
            log.warning(f"A result for {source} could not be saved: {reason}")
        self.failed.add(source)
