"""One image on its way to the detector, and where it came from."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NoReturn, Self

from utils.boxes import Array, Size
from utils.letterbox import size_of
from yolov3.support.errors import UserError

USUAL_RATE = Fraction(25)
"""The frames a second of a video that does not state them."""
SECONDS_KEY = "yolov3.seconds"
"""In a drawn Pillow image's `info`, the time of its frame, for `VideoWriter`."""


def no_image() -> NoReturn:
    raise UserError("These detections hold no image. Give one to draw().")


@dataclass(eq=False)
class Frame:
    """An image, a page of a file, or a frame of a video."""

    pixels: Array | Callable[[], Array]
    """(height, width, 3) uint8 RGB. After `release`, a function that reads them again."""
    source: str | None = None
    number: int | None = None
    seconds: float | None = None
    rate: Fraction | None = None
    """Its video's frames a second."""
    length: int | None = None
    """Its video's number of frames, if that is known."""
    reread: Callable[[], Array] | None = None
    """A function that reads the image again, if its source allows that."""
    live: bool = False
    """Whether it comes from a camera, or a stream with no end."""
    reduction: int = 1
    """How many times smaller than the image `pixels` was decoded. `reread` gives the full size."""
    place: int | None = None
    """From 0, its place among the image files that are taken as the frames of one video."""
    size: Size = field(init=False)

    def __post_init__(self) -> None:
        width, height = size_of(self.decoded)
        self.size = width * self.reduction, height * self.reduction

    @property
    def decoded(self) -> Array:
        """The pixels as they were read, which may be reduced."""
        return self.pixels() if callable(self.pixels) else self.pixels

    @property
    def image(self) -> Array:
        """The pixels at their full size."""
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
