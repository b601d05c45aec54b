"""Reading images as upright 8-bit RGB, whatever their format, mode and extension."""

import io
import math
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from PIL import Image

from utils.boxes import Array, Size
from yolov3.media.bit_depth import deep_values, eight_bit_image
from yolov3.media.jpeg_ending import END, ends_in_zeros, with_end_marker
from yolov3.media.memory_file import ImageFile, MemoryFile
from yolov3.media.opening import opened_image, within_limit
from yolov3.media.pages import pages
from yolov3.support.errors import UserError

ImageLike: TypeAlias = str | os.PathLike[str] | bytes | bytearray | Image.Image | Array

# Formats that we cannot read are listed too, so that such a file gets a message.
IMAGE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .bmp .tif .tiff .webp .gif .avif .jp2 .ppm .pgm .pbm .pnm"
    " .heic .heif .hif .jxl .tga .psd .exr .dcm .svg .dng .cr2 .cr3 .nef .arw .orf .rw2".split()
)
_OTHER_SUFFIXES = frozenset(".xml .txt .json .jsonl .csv .yaml .yml .md .db .ini .zip".split())
_ORIENTATION_TAG, _EXTRA_SAMPLES_TAG = 0x0112, 0x0152
_MOST_PIXELS_AT_ONCE, _STRIP_PIXELS = 25_000_000, 2**21
# `ImageOps.exif_transpose` rewrites the EXIF block too, and raises on a malformed one, such as a
# resolution stored as text. It cannot work in strips either.
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_END_MARKERS = {"JPEG": END, "PNG": b"IEND\xaeB`\x82"}


class SeveralPagesError(UserError):
    """A file holds several pages or frames where one image was expected. See `read_pages`."""


class Header(NamedTuple):
    """What an image file says of itself before its pixels are decoded."""

    size: Size
    """The width and height of the upright image."""
    orientation: int
    """The EXIF orientation, from 1 to 8. From 5 on, the stored width and height are swapped."""


def is_image(path: Path) -> bool:
    """Whether a file has an image's extension or, under an unknown one, an image's content."""
    suffix = path.suffix.lower()
    if suffix in IMAGE_SUFFIXES or suffix in _OTHER_SUFFIXES:
        return suffix in IMAGE_SUFFIXES
    with suppress(UserError), opened_image(path):
        return True
    return False


def has_several_pages(path: Path) -> bool:
    """Whether a file is an animation, or a TIFF of several pages."""
    with suppress(UserError), opened_image(path) as image:
        return _is_paged(image)
    return False


def read_header(path: Path) -> Header:
    """An image's size and orientation. Raises `UserError` if the file is cut short."""
    with opened_image(path) as image:
        _seek_only_page(image, path)
        orientation = _orientation(image)
        header = Header(_upright_size(image, orientation), orientation)
        if not _has_end_marker(path, image.format):
            _loaded(image, path, at_least=1)
        return header


def decoded_bytes(path: Path, at_least: int | None = None) -> int:
    """How many bytes `read_image` would return, or 0 if the file cannot be opened."""
    with suppress(UserError), opened_image(path) as image:
        if at_least:
            image.draft(None, (at_least, at_least))
        return 3 * image.width * image.height
    return 0


def read_image(path: ImageFile, at_least: int | None = None) -> Array:
    """An image as (height, width, 3) uint8 RGB.

    With `at_least`, a large JPEG is decoded at a reduced size, which is much faster. Neither side
    is then less than `at_least` pixels.
    """
    with opened_image(path) as image:
        _seek_only_page(image, path)
        return _pixels(image, path, at_least)


def read_reduced(path: ImageFile, needed: Callable[[Size], Size]) -> tuple[Array, int]:
    """An image's RGB pixels, and the factor by which they were reduced: 1, 2, 4 or 8.

    A JPEG decodes far faster at a reduced size. The factor must divide both sides, and leave at
    least the size that `needed` returns when it is given the image's full size.
    """
    with opened_image(path) as image:
        _seek_only_page(image, path)
        upright = _upright_size(image, _orientation(image))
        size = np.array(upright)
        fitting = (
            k for k in (8, 4, 2) if not (size % k).any() and (size // k >= needed(upright)).all()
        )
        factor = next(fitting, 1) if image.format == "JPEG" else 1
        pixels = _pixels(image, path, min(upright) // factor)
        return pixels, upright[0] // pixels.shape[1]


def read_pages(path: Path) -> Iterator[tuple[Array, float]]:
    """Each page or frame of a file, and the second at which an animation shows it."""
    with opened_image(path) as image:
        seconds = 0.0
        for page in pages(image):
            yield _pixels(within_limit(page), path), seconds
            seconds += page.info.get("duration", 0) / 1000


def as_rgb(source: ImageLike) -> Array:
    """A file or its bytes, a Pillow image, or an array, as (height, width, 3) uint8 RGB."""
    if isinstance(source, str | os.PathLike):
        return read_image(Path(source))
    if isinstance(source, bytes | bytearray | memoryview):
        return read_image(MemoryFile(bytes(source)))
    image = to_rgb(source) if isinstance(source, Image.Image) else np.asarray(source)
    if (
        image.dtype.type not in (np.uint8, np.uint16)
        or image.ndim < 2
        or image.shape[2:] not in ((), (3,), (4,))
        or not image.size
    ):
        raise UserError(
            "An image array must be uint8 or uint16 RGB, shaped (height, width, 3), not"
            f" {image.dtype} {image.shape}."
        )
    if image.dtype != np.uint8:
        return to_rgb(eight_bit_image(image))
    return image if image.shape[2:] == (3,) else to_rgb(Image.fromarray(image))


def to_rgb(image: Image.Image) -> Array:
    """A Pillow image as people see it: upright, in 8 bits, and white where it is transparent."""
    orientation = 1 if image.format == "TIFF" else _orientation(image)  # decoding rotates a TIFF
    # A TIFF's fourth band may be near infrared, say. Pillow takes an undeclared one for alpha.
    tags = getattr(image, "tag_v2", None)
    opaque = tags is not None and tags.get(_EXTRA_SAMPLES_TAG, (0,))[:1] in ((), (0,))
    deep = deep_values(image)
    if deep is not None:
        image = eight_bit_image(deep[..., :3] if opaque and deep.ndim == 3 else deep)

    def converted(part: Image.Image) -> Array:
        if orientation > 1:
            part = part.transpose(_TO_UPRIGHT[orientation])
        if part.has_transparency_data and not opaque:
            part = Image.alpha_composite(
                Image.new("RGBA", part.size, "white"), part.convert("RGBA")
            )
        return np.asarray(part if part.mode == "RGB" else part.convert("RGB"))

    width, height = image.size
    if width * height <= _MOST_PIXELS_AT_ONCE:
        return converted(image)
    # Each step copies what it is given, so a large image goes through in strips.
    header = Header(_upright_size(image, orientation), orientation)
    pixels = np.empty((*header.size[::-1], 3), np.uint8)
    rows = math.ceil(_STRIP_PIXELS / width)
    for top in range(0, height, rows):
        strip = 0, top, width, min(top + rows, height)
        ((x1, y1, x2, y2),) = boxes_upright(np.array([strip]), header)
        pixels[y1:y2, x1:x2] = converted(image.crop(strip))
    return pixels


def boxes_upright(boxes: Array, header: Header) -> Array:
    """Move (N, 4) boxes from the stored pixels to the upright image, by its EXIF orientation."""
    if header.orientation >= 5:
        boxes = boxes[:, [1, 0, 3, 2]]
    x1, y1, x2, y2 = boxes.T
    if header.orientation in (2, 3, 6, 7):
        x1, x2 = header.size[0] - x2, header.size[0] - x1
    if header.orientation in (3, 4, 7, 8):
        y1, y2 = header.size[1] - y2, header.size[1] - y1
    return np.column_stack([x1, y1, x2, y2])


def _is_paged(image: Image.Image) -> bool:
    return len(list(islice(pages(image), 2))) > 1


def _seek_only_page(image: Image.Image, path: ImageFile) -> None:
    if _is_paged(image):
        raise SeveralPagesError(
            f"{path} holds several pages or frames, so one set of boxes cannot describe it. Save"
            " each as an image of its own."
        )
    within_limit(image)


def _pixels(image: Image.Image, path: ImageFile, at_least: int | None = None) -> Array:
    return to_rgb(_loaded(image, path, at_least) if image.format == "JPEG" else image)


def _loaded(image: Image.Image, path: ImageFile, at_least: int | None) -> Image.Image:
    """The image, decoded. A JPEG may lack its end marker."""
    scale = (at_least, at_least) if at_least else None
    try:
        image.draft(None, scale)
        image.load()
        if image.format == "JPEG" and ends_in_zeros(path):
            raise OSError("it ends in zeros")  # as a broken-off download does; they would decode
    except OSError:
        image.close()
        whole = with_end_marker(path.read_bytes()) if image.format == "JPEG" else None
        if not whole:
            raise
        image = Image.open(io.BytesIO(whole))
        image.draft(None, scale)
    return image


def _orientation(image: Image.Image) -> int:
    try:
        # The base class's method: the one for PNG decodes the whole image to look for more.
        value = Image.Image.getexif(image).get(_ORIENTATION_TAG)
    except Exception:  # Pillow raises all kinds for a broken EXIF block; viewers ignore one
        return 1
    return int(value) if value in _TO_UPRIGHT else 1


def _upright_size(image: Image.Image, orientation: int) -> Size:
    return image.size[::-1] if orientation >= 5 and image.format != "TIFF" else image.size


def _has_end_marker(path: Path, image_format: str | None) -> bool:
    """Whether the file ends with its format's end marker, so that it need not be decoded."""
    ending = _END_MARKERS.get(image_format or "")
    if ending is None:
        return False
    with path.open("rb") as file:
        file.seek(-len(ending), os.SEEK_END)
        return file.read() == ending
