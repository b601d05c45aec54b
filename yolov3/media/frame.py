"""What every source gives."""

from typing import NamedTuple

from utils.boxes import Array


class Frame(NamedTuple):
    """An image, or one frame of a video or page of a file."""

    source: str
    image: Array
    number: int | None = None
    """Counted from 0. None for an image."""
    seconds: float = 0.0
