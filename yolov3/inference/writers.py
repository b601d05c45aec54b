"""Writes detections as JSON lines and as annotated pictures."""

import json
from collections.abc import Collection
from pathlib import Path

from utils.boxes import Array
from utils.detections import Detections
from utils.letterbox import size_of
from yolov3.data.drawing import draw_detections
from yolov3.data.paths import folded
from yolov3.errors import UserError
from yolov3.files import OUTPUT_MARK, numbered

_KEPT_SUFFIXES = (".jpg", ".jpeg", ".png")


def json_line(path: Path, image: Array, found: Detections) -> str:
    """One image's detections."""
    width, height = size_of(image)
    rows = zip(
        found.labels,
        found.class_ids.tolist(),
        found.scores.tolist(),
        found.boxes.tolist(),
        strict=True,
    )
    detections = [
        {
            "label": label,
            "class_id": class_id,
            "score": round(score, 5),
            "box": [round(value, 2) for value in box],
        }
        for label, class_id, score, box in rows
    ]
    return json.dumps(
        {"image": str(path), "width": width, "height": height, "detections": detections}
    )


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

    def draw(self, name: Path, image: Array, found: Detections) -> None:
        """Save a picture with its boxes."""
        if name.suffix.lower() not in _KEPT_SUFFIXES:
            name = name.with_name(f"{name.name}.jpg")
        draw_detections(image, found).save(self.free_path(name), quality=92)
