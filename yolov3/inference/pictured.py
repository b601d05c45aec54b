"""Detections that show as an image in a notebook."""

import io
import os
import sys
from dataclasses import dataclass
from typing import Self

from PIL import Image

from yolov3.media.detections import Detections
from yolov3.media.drawing import draw_detections
from yolov3.media.images import ImageLike, as_rgb

_NOTEBOOK_SIZE = (1024, 1024)


@dataclass(frozen=True, eq=False, repr=False)
class PicturedDetections(Detections):
    """Detections, and the image that they are in."""

    _image: ImageLike | None = None

    @classmethod
    def of(cls, found: Detections, image: ImageLike) -> Self:
        """Pixels are kept only in a notebook: elsewhere a list of results would fill the memory."""
        keep = isinstance(image, str | os.PathLike) or "ipykernel" in sys.modules
        return cls(**vars(found), _image=image if keep else None)

    def draw(self, image: ImageLike) -> Image.Image:
        """A copy of the image with the boxes on it."""
        return draw_detections(as_rgb(image), self)

    def _repr_jpeg_(self) -> bytes | None:
        if self._image is None:
            return None
        drawn, file = self.draw(self._image), io.BytesIO()
        drawn.thumbnail(_NOTEBOOK_SIZE)
        drawn.save(file, "JPEG", quality=90)
        return file.getvalue()
