"""Fitting an image to the network's input, and mapping boxes there and back."""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from utils.boxes import Array, Size

GREY = 128


def size_of(image: Array) -> Size:
    """The width and height of an image array."""
    return image.shape[1], image.shape[0]


def resize(image: Array, size: Size) -> Array:
    """Resize bilinearly, averaging first where that alone would skip most pixels."""
    while image.shape[1] > 2 * size[0] and image.shape[0] > 2 * size[1]:
        half = (image.shape[1] // 2, image.shape[0] // 2)
        image = cv2.resize(image, half, interpolation=cv2.INTER_LINEAR)
    return cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)


@dataclass(frozen=True)
class Letterbox:
    """An image of size `image`, resized to `scaled`, with its corner at `offset` on a `canvas`."""

    image: Size
    scaled: Size
    offset: tuple[int, int]
    canvas: Size

    @classmethod
    def fit(cls, image: Size, canvas: Size, letterbox: bool = True) -> Self:
        """Fit an image to a canvas. It is centred with its aspect ratio, or else stretched."""
        scaled = canvas
        if letterbox:
            scale = min(canvas[0] / image[0], canvas[1] / image[1])
            scaled = max(1, round(image[0] * scale)), max(1, round(image[1] * scale))
        return cls(image, scaled, (0, 0), scaled).centred_on(canvas)

    def with_minimal_padding(self, multiple: int) -> Self:
        """The same scale, with only the padding that makes each side a multiple of a number."""
        width, height = (-(-side // multiple) * multiple for side in self.scaled)
        return self.centred_on((width, height))

    def centred_on(self, canvas: Size) -> Self:
        """The same scale, in the middle of another canvas."""
        offset = (canvas[0] - self.scaled[0]) // 2, (canvas[1] - self.scaled[1]) // 2
        return replace(self, offset=offset, canvas=canvas)

    def apply(self, image: Array) -> Array:
        """The image, resized, on a grey canvas. Whatever overhangs the canvas is cut off."""
        canvas = np.full((self.canvas[1], self.canvas[0], 3), GREY, np.uint8)
        x, y = self.offset
        visible = resize(image, self.scaled)[max(-y, 0) :, max(-x, 0) :]
        target = canvas[max(y, 0) :, max(x, 0) :]
        rows, columns = np.minimum(visible.shape[:2], target.shape[:2])
        target[:rows, :columns] = visible[:rows, :columns]
        return canvas

    def to_canvas(self, boxes: Array) -> Array:
        """Boxes in the image's pixels, as they lie on the canvas."""
        return (boxes * self._scale + self.offset * 2).astype(np.float32)

    def to_image(self, boxes: Array) -> Array:
        """The exact inverse of `to_canvas`."""
        return ((boxes - np.array(self.offset * 2)) / self._scale).astype(np.float32)

    @property
    def _scale(self) -> Array:
        return np.divide(self.scaled * 2, self.image * 2)
