"""Detections that show as a picture in a notebook."""

import io
import os
import sys
from dataclasses import dataclass
from typing import Self

from PIL import Image

from utils.detections import Detections
from yolov3.data.drawing import draw_detections
from yolov3.data.images import Picture, as_rgb

_NOTEBOOK_SIZE = (1024, 1024)


@dataclass(frozen=True, eq=False, repr=False)
class PicturedDetections(Detections):
    """Detections, and the picture that they are in."""

    _picture: Picture | None = None

    @classmethod
    def of(cls, found: Detections, picture: Picture) -> Self:
        """Pixels are kept only in a notebook: elsewhere a list of results would fill the memory."""
        keep = isinstance(picture, str | os.PathLike) or "ipykernel" in sys.modules
        return cls(**vars(found), _picture=picture if keep else None)

    def draw(self, picture: Picture) -> Image.Image:
        """A copy of the picture with the boxes on it."""
        return draw_detections(as_rgb(picture), self)

    def _repr_jpeg_(self) -> bytes | None:
        if self._picture is None:
            return None
        drawn, file = self.draw(self._picture), io.BytesIO()
        drawn.thumbnail(_NOTEBOOK_SIZE)
        drawn.save(file, "JPEG", quality=90)
        return file.getvalue()
