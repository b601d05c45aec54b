"""The folder that a prediction's files go to."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import numpy as np
from PIL import Image

from utils.boxes import Array, Size
from yolov3.counting.totals import Event
from yolov3.data.layout.paths import folded
from yolov3.detections import Detections
from yolov3.support.errors import UserError
from yolov3.support.outputs import OwnFiles

_KEPT_SUFFIXES = (".jpg", ".jpeg", ".png")
_LONGEST_NAME = 40
_LONGEST_JPEG_SIDE = 65_500
# Tables and crops would mislead beside those of a later run. A drawn copy stays true.
_ONE_RUN = "one prediction"


class ResultFolder:
    """A folder in which only our own earlier results are ever replaced."""

    def __init__(self, folder: Path, inputs: Collection[Path]) -> None:
        if any(folder.samefile(parent) for parent in {path.parent for path in inputs}):
            raise UserError(f"{folder} holds the input images. Give --out another folder.")
        self.folder = folder
        self._own = OwnFiles(folder)
        self._taken = set(map(_identity, inputs))
        self._numbering: dict[Path, Iterator[Path]] = {}

    def reserve(self, path: Path) -> None:
        """Make sure that no result is written to this path."""
        self._taken.add(_identity(path))

    def remove_stale(self) -> None:
        """Remove the tables and crops of the run before, unless they were changed or are inputs."""
        inside = self.folder.resolve()
        for path, receipt in self._own.receipts.items():
            stale = receipt.group == _ONE_RUN and self._own.is_ours(path)
            if stale and _identity(path) not in self._taken and inside in path.resolve().parents:
                path.unlink()
                with suppress(OSError):
                    for parent in Path(receipt.name).parents[:-1]:
                        (self.folder / parent).rmdir()

    def free_path(self, name: Path) -> Path:
        """The name in this folder, numbered if it is taken."""
        # Go on from a name's last number, or many namesakes would take quadratic time.
        candidates = self._numbering.get(name) or self._own.free_paths(name)
        path = next(p for p in candidates if _identity(p) not in self._taken)
        if path.name != name.name:
            self._numbering[name] = candidates
        self.reserve(path)
        return path

    def writing(self, path: Path, one_run: bool = False) -> AbstractContextManager[Path]:
        """A context in which to write a path from `free_path`.

        With `one_run`, the next prediction into this folder removes the file.
        """
        return self._own.writing(path, _ONE_RUN if one_run else "")

    def save(self, image: Image.Image, path: Path, one_run: bool = False) -> None:
        with self.writing(path, one_run):
            image.save(path, quality=92)

    def image_path(self, name: Path, found: Detections) -> Path:
        suffix = _suffix_for(found.image_size)
        if found.frame is not None:
            return self.free_path(Path(f"{name}-{found.frame}{suffix}"))
        keeps_name = name.suffix.lower() in (_KEPT_SUFFIXES if suffix == ".jpg" else (suffix,))
        return self.free_path(name if keeps_name else Path(f"{name}{suffix}"))

    def video_path(self, name: Path) -> Path:
        return self.free_path(name if name.suffix.lower() == ".mp4" else Path(f"{name}.mp4"))

    def crops(
        self, name: Path, found: Detections, image: Array
    ) -> Iterator[tuple[Path, Image.Image]]:
        """Each detection's own image, and a path for it in its class's folder."""
        stem = _stem(name, found)
        corners = np.hstack([np.floor(found.boxes[:, :2]), np.ceil(found.boxes[:, 2:])]).astype(int)
        for index, (x1, y1, x2, y2) in enumerate(corners):
            # The id keeps apart names that differ only in what a path cannot hold.
            label = _as_name(found.labels[index])
            folder = Path("crops", f"{found.class_ids[index]}-{label}") / name.parent
            crop = Image.fromarray(image[y1:y2, x1:x2])
            yield self.free_path(folder / f"{stem}-{index + 1}{_suffix_for(crop.size)}"), crop

    def snapshot_path(self, name: Path, found: Detections, event: Event) -> Path:
        """Such as `snapshots/clip.mp4-120-gate-forward-7.jpg`, for frame 120 and track 7."""
        parts = _stem(name, found), _as_name(event.name), event.kind, event.track_id
        file = "-".join(str(part) for part in parts if part) + _suffix_for(found.image_size)
        return self.free_path(Path("snapshots", name.parent, file))


def _stem(name: Path, found: Detections) -> str:
    return name.name[-_LONGEST_NAME:] + ("" if found.frame is None else f"-{found.frame}")


def _as_name(text: str) -> str:
    return re.sub(r"\W+", "_", text)[:_LONGEST_NAME]


def _suffix_for(size: Size) -> str:
    return ".jpg" if max(size) <= _LONGEST_JPEG_SIDE else ".png"


def _identity(path: Path) -> str:
    return folded(os.path.realpath(path))
