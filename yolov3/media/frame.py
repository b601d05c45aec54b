"""One image on its way to the detector, and where it came from."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NoReturn, Self

from utils.boxes import Array, Size
from utils.letterbox import size_of
from yolov3.support.errors import UserError


def no_image() -> NoReturn:
    raise UserError("These detections hold no image. Give one to draw().")


@dataclass(eq=False)
class Frame:
    """An image, a page of a file, or a frame of a video."""

    pixels: Array | Callable[[], Array]
    """(height, width, 3) uint8 RGB or, after `release`, the way to read them."""
    source: str | None = None
    number: int | None = None
    seconds: float | None = None
    rate: Fraction | None = None
    """Its video's frames a second."""
    length: int | None = None
    """Its video's number of frames, if that is known."""
    reread: Callable[[], Array] | None = None
    size: Size = field(init=False)

    def __post_init__(self) -> None:
        self.size = size_of(self.image)

    @property
    def image(self) -> Array:
        return pixels() if callable(pixels := self.pixels) else pixels

    def release(self) -> None:
        """Free the pixels, if they can be read again."""
        if self.reread:
            self.pixels = self.reread

    def without_pixels(self) -> Self:
        """A copy that frees the pixels, even if they cannot be read again."""
        bare = copy.copy(self)
        bare.pixels = self.reread or no_image
        return bare
