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
    live: bool = False
    """Whether it comes from a camera, or a stream with no end."""
    reduction: int = 1
    """`pixels` are at first this many times smaller than the image, which `reread` gives whole."""
    size: Size = field(init=False)

    def __post_init__(self) -> None:
        width, height = size_of(self.decoded)
        self.size = width * self.reduction, height * self.reduction

    @property
    def decoded(self) -> Array:
        """The pixels as they were read, which may be reduced."""
        return pixels() if callable(pixels := self.pixels) else pixels

    @property
    def image(self) -> Array:
        return self.reread() if self.reduction > 1 and self.reread else self.decoded

    def release(self) -> None:
        """Free the pixels, if they can be read again."""
        if self.reread:
            self.pixels = self.reread

    def without_pixels(self) -> Self:
        """A copy that frees the pixels, even if they cannot be read again."""
        bare = copy.copy(self)
        bare.pixels = self.reread or no_image
        return bare
