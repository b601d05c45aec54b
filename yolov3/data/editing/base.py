"""What the editors of all formats share."""

import os
import shutil
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from utils.boxes import Size
from yolov3.data.annotations import Annotation, Box, ImageRecord
from yolov3.support.errors import UserError
from yolov3.support.files import replacing

_SAME_PIXEL = 0.01


class Original(NamedTuple):
    """An object's entry in its file, whose other fields an edit must keep."""

    text: str
    """An XML element, a line or a JSON object."""
    annotation: Annotation
    """What the reader made of it, in the file's own units."""


class Label(NamedTuple):
    """One object to write, with its box in pixels of the upright image."""

    annotation: Annotation
    original: Original | None = None


class Stored(NamedTuple):
    """What is on disk for one image."""

    record: ImageRecord | None = None
    """None if it has no label."""
    texts: Sequence[str] = ()
    """The entry of each of the record's annotations."""

    @property
    def is_checked(self) -> bool:
        """Whether it has a label that is not just a model's guess."""
        return bool(self.record and not self.record.model_labelled)

    @property
    def version(self) -> int:
        """Changes whenever the objects do."""
        state = bool(self.record), self.is_checked, self.texts
        return zlib.crc32(ascii(state).encode())


class Editor(Protocol):
    """Reads and writes single images' labels in one format."""

    def read(self, image: Path) -> Stored:
        """The label as it is on disk now."""

    def write(self, image: Path, size: Size, labels: Sequence[Label], by_model: bool) -> None:
        """Replace the image's objects. A model's are marked so, and may wait for `finish`."""

    def remove(self, image: Path, by_model: bool) -> None:
        """Leave the image with no label."""

    def finish(self) -> None:
        """Write whatever has waited."""


def is_same_box(first: Box, second: Box) -> bool:
    """Whether two boxes in pixels differ by no more than float32 rounds."""
    return all(abs(a - b) <= _SAME_PIXEL for a, b in zip(first, second, strict=True))


def rewrite(path: Path, text: str) -> None:
    """Write a user's file, all or nothing. It keeps its permissions, and a link stays a link."""
    path = path.resolve()
    if path.exists() and not os.access(path, os.W_OK):
        raise UserError(f"{path} is read-only. Allow writing to it, and save again.")
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")
        if path.exists():
            shutil.copymode(path, partial)


def absolute(path: Path) -> Path:
    """With no `..`, but links left alone, since `JPEGImages` is often one."""
    return Path(os.path.abspath(path))  # noqa: PTH100


class ImageKeys:
    """Gives one path for an image, by whichever way its folder is reached."""

    def __init__(self) -> None:
        self._folders: dict[Path, Path] = {}

    def __call__(self, image: Path) -> Path:
        if (folder := image.parent) not in self._folders:
            self._folders[folder] = folder.resolve()
        return self._folders[folder] / image.name
