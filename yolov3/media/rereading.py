"""Reads a file's image again, so that a kept result need not hold its pixels."""

import atexit
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from utils.boxes import Array
from yolov3.media.frame import Frame
from yolov3.media.images import read_image
from yolov3.support.errors import UserError


@dataclass(frozen=True)
class FileVersion:
    """A file's path, size and time of change, to tell later whether it is still the same."""

    path: Path
    size_and_time: tuple[int, int] | None

    @classmethod
    def of(cls, path: Path) -> Self:
        with suppress(OSError):
            status = path.stat()
            return cls(path.absolute(), (status.st_size, status.st_mtime_ns))
        return cls(path, None)

    def image(self) -> Array:
        self._require_unchanged()
        return read_image(self.path)

    def frame(self, read: Callable[[Path], Iterator[Frame]], number: int) -> Array:
        """The image of one of the frames that `read` gives."""
        self._require_unchanged()
        return _playhead.image(self, read, number)

    def _require_unchanged(self) -> None:
        if self != self.of(self.path):
            raise UserError(
                f"{self.path} has changed or gone since it was read. Give draw() the image."
            )


class _Playhead:
    """Keeps the last video open, so that drawing its frames in order decodes it only once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._position: tuple[FileVersion, Iterator[Frame], Frame] | None = None

    def image(
        self, file: FileVersion, read: Callable[[Path], Iterator[Frame]], number: int
    ) -> Array:
        with self._lock:
            position, self._position = self._position, None
            if position and position[0] == file and (position[2].number or 0) <= number:
                _, frames, frame = position
            else:
                frames = read(file.path)
                frame = next(frames)
            while frame.number != number:
                frame = next(frames)
            self._position = file, frames, frame
            return frame.image

    def close(self) -> None:
        self._position = None


_playhead = _Playhead()
atexit.register(_playhead.close)  # while its decoder's modules are still there
