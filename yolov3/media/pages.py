"""Finds a file's real pages or frames, leaving out its thumbnails and previews."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Any

import numpy as np
from PIL import Image

from utils.boxes import Array

# The further frames of a phone's MPO or HEIC file are previews, depth maps and gain maps.
_ANIMATED = ("GIF", "PNG", "WEBP", "AVIF")
_NEW_SUBFILE_TYPE, _SUBFILE_TYPE = 254, 255
_REDUCED_OR_MASK, _OLD_REDUCED = 0b101, 2
_MIN_COPY_CORRELATION = 0.95


def pages(image: Image.Image) -> Iterator[Image.Image]:
    """Seek to each frame or page in turn, and yield the same image object there."""
    if image.format == "TIFF":
        numbers = _tiff_pages(image) or [0]
    else:
        numbers = list(range(getattr(image, "n_frames", 1) if image.format in _ANIMATED else 1))
    for number in numbers:
        if number or image.format == "TIFF":
            image.seek(number)
        yield image


def _tiff_pages(image: Any) -> list[int]:
    sizes: dict[int, tuple[int, int]] = {}
    for number in count():
        try:
            with suppress(SyntaxError):  # Pillow reads a mask's tags, but has no mode for it
                image.seek(number)
        except EOFError:
            break
        tags = image.tag_v2
        flagged = tags.get(_NEW_SUBFILE_TYPE, 0) & _REDUCED_OR_MASK
        if not flagged and tags.get(_SUBFILE_TYPE) != _OLD_REDUCED:
            sizes[number] = image.size
    if not sizes:
        return []
    # Some writers do not mark their smaller copies, so only the pixels tell.
    first, (width, height) = next(iter(sizes.items()))
    smaller = [n for n, (w, h) in sizes.items() if w < width and abs(w * height / width - h) <= 1]
    signature = _signature(image, first) if smaller else np.zeros(0)
    copies = [n for n in smaller if signature @ _signature(image, n) > _MIN_COPY_CORRELATION]
    return [number for number in sizes if number not in copies]


def _signature(image: Image.Image, number: int) -> Array:
    """A page's 8 x 8 grey thumbnail as a unit vector, so that a dot product is a correlation."""
    image.seek(number)
    small = np.asarray(image.convert("F").resize((8, 8), Image.Resampling.BOX)).ravel()
    return (small - small.mean()) / (np.linalg.norm(small - small.mean()) or 1)
