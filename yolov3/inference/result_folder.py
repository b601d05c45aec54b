"""The folder that a prediction's files go to."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from yolov3.data.paths import folded
from yolov3.errors import UserError
from yolov3.files import OUTPUT_MARK, numbered
from yolov3.inference.predict import Prediction

_KEPT_SUFFIXES = (".jpg", ".jpeg", ".png")
_LONGEST_NAME = 40


class ResultFolder:
    """A folder in which only our own earlier results are ever replaced."""

    def __init__(self, folder: Path, inputs: Collection[Path]) -> None:
        if any(folder.samefile(parent) for parent in {path.parent for path in inputs}):
            raise UserError(f"{folder} holds the input pictures. Give --out another folder.")
        self.folder = folder
        self._is_ours = (folder / OUTPUT_MARK).exists()
        self._taken = {folded(str(path.resolve())) for path in inputs}

    def free_path(self, name: Path) -> Path:
        """The name in this folder, numbered if it is taken."""
        path = next(
            path
            for path in numbered(self.folder / name)
            if folded(str(path.resolve())) not in self._taken
            and (self._is_ours or not path.exists())
        )
        self._taken.add(folded(str(path.resolve())))
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def picture_path(self, name: Path) -> Path:
        return self.free_path(
            name if name.suffix.lower() in _KEPT_SUFFIXES else Path(f"{name}.jpg")
        )

    def video_path(self, name: Path) -> Path:
        return self.free_path(name if name.suffix.lower() == ".mp4" else Path(f"{name}.mp4"))

    def crops(self, name: Path, result: Prediction) -> Iterator[tuple[Path, Image.Image]]:
        """Each detection's own picture, and a path for it in its class's folder."""
        frame, found = result.frame, result.found
        stem = name.name[-_LONGEST_NAME:] + ("" if frame.number is None else f"-{frame.number}")
        corners = np.hstack([np.floor(found.boxes[:, :2]), np.ceil(found.boxes[:, 2:])]).astype(int)
        for place, (x1, y1, x2, y2) in enumerate(corners):
            # The id keeps apart names that differ only in what a path cannot hold.
            label = re.sub(r"\W+", "_", found.labels[place])[:_LONGEST_NAME]
            folder = Path("crops", f"{found.class_ids[place]}-{label}") / name.parent
            path = self.free_path(folder / f"{stem}-{place + 1}.jpg")
            yield path, Image.fromarray(frame.image[y1:y2, x1:x2])
