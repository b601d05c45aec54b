"""Reading pictures as upright 8-bit RGB, whatever their format, mode and ending."""

import functools
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from PIL import Image, UnidentifiedImageError

from utils.boxes import Array, Size
from yolov3.errors import UserError
from yolov3.files import MEGABYTE

Picture: TypeAlias = str | os.PathLike[str] | Image.Image | Array

MAX_PIXELS = 250_000_000
MAX_BYTES = 1024 * MEGABYTE

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "AVIF", "JPEG2000", "PPM", "HEIF")
# Those that we cannot read are here too, so that they are named rather than passed over.
PICTURE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .bmp .tif .tiff .webp .gif .avif .jp2 .ppm .pgm .pbm .pnm"
    " .heic .heif .hif .jxl .tga .psd .exr .dcm .svg .dng .cr2 .cr3 .nef .arw .orf .rw2".split()
)
_OTHER_SUFFIXES = frozenset(".xml .txt .json .jsonl .csv .yaml .yml .md .db .ini .zip".split())
_ORIENTATION_TAG = 0x0112
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_ENDINGS = {"JPEG": b"\xff\xd9", "PNG": b"IEND\xaeB`\x82"}


class Header(NamedTuple):
    """What is known of a picture without its pixels."""

    size: Size
    """Upright."""
    orientation: int
    """EXIF's, from 1 to 8; from 5 on, the stored pixels have width and height swapped."""


def is_picture(path: Path) -> bool:
    """Whether a file has a picture's ending or, under an unknown one, a picture's content."""
    if (suffix := path.suffix.lower()) in PICTURE_SUFFIXES or suffix in _OTHER_SUFFIXES:
        return suffix in PICTURE_SUFFIXES
    with suppress(UserError), _opened(path):
        return True
    return False


def read_header(path: Path) -> Header:
    """A picture's size, having made sure that the file is not cut short."""
    with _opened(path) as image:
        orientation = _orientation(image)
        header = Header(_upright_size(image, orientation), orientation)
        if not _ends_properly(path, image.format):
            image.draft(None, (1, 1))
            image.load()
        return header


def read_image(path: Path, at_least: int | None = None) -> Array:
    """A picture as (height, width, 3) uint8 RGB.

    Given `at_least`, a large JPEG may come back smaller, which is much faster, but with no side
    below that.
    """
    with _opened(path) as image:
        if at_least:
            image.draft(None, (at_least, at_least))
        return to_rgb(image)


def as_rgb(picture: Picture) -> Array:
    """A file, a Pillow image or a uint8 array, as (height, width, 3) RGB."""
    if isinstance(picture, str | os.PathLike):
        return read_image(Path(picture))
    image = to_rgb(picture) if isinstance(picture, Image.Image) else np.asarray(picture)
    if (
        image.dtype != np.uint8
        or image.ndim < 2
        or image.shape[2:] not in ((), (3,), (4,))
        or not image.size
    ):
        raise UserError(
            f"An image array must be uint8 RGB, shaped (height, width, 3), not {image.dtype}"
            f" {image.shape}."
        )
    return image if image.shape[2:] == (3,) else to_rgb(Image.fromarray(image))


def to_rgb(image: Image.Image) -> Array:
    """A Pillow image as people see it: upright, in 8 bits, and white where it is transparent."""
    orientation = _orientation(image)
    if orientation in _TO_UPRIGHT and image.format != "TIFF":  # Pillow turns a TIFF itself
        image = image.transpose(_TO_UPRIGHT[orientation])
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips these to white
        grey = np.nan_to_num(np.asarray(image, np.float32))
        peak = next((top for top in (1, 255) if grey.max() <= top), 65535)
        white = 65535 if image.mode.startswith("I;16") else peak
        image = Image.fromarray((grey * (255 / white)).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def boxes_upright(boxes: Array, header: Header) -> Array:
    """Boxes drawn on the stored pixels, moved to the upright image."""
    if header.orientation >= 5:
        boxes = boxes[:, [1, 0, 3, 2]]
    x1, y1, x2, y2 = boxes.T
    if header.orientation in (2, 3, 6, 7):
        x1, x2 = header.size[0] - x2, header.size[0] - x1
    if header.orientation in (3, 4, 7, 8):
        y1, y2 = header.size[1] - y2, header.size[1] - y1
    return np.column_stack([x1, y1, x2, y2])


@functools.cache
def _readable_formats() -> tuple[str, ...]:
    with suppress(ImportError):
        import pillow_heif

        pillow_heif.register_heif_opener()
    Image.init()
    # Pillow warns from 89 megapixels, which phones pass; `_opened` holds our own limit.
    if Image.MAX_IMAGE_PIXELS:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
    warnings.filterwarnings("ignore", module=r"PIL\.TiffImagePlugin")  # about invalid EXIF
    return tuple(name for name in _FORMATS if name in Image.OPEN)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    too_large = f"{path} is past the limit of {MAX_PIXELS // 10**6} megapixels or 1 GB. Shrink it."
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(too_large)
        with Image.open(path, formats=_readable_formats()) as image:
            if image.width * image.height > MAX_PIXELS:
                raise UserError(too_large)
            yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise UserError(too_large) from error
    except UnidentifiedImageError as error:
        raise UserError(_why_unreadable(path)) from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        if reason := getattr(error, "strerror", None):
            raise UserError(f"Cannot read {path}: {reason}.") from error
        raise UserError(f"{path} is truncated or damaged ({error}). Copy it again.") from error


def _why_unreadable(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(12)
    if start[4:10] in (b"ftyphe", b"ftypmi") and "HEIF" not in _readable_formats():
        return f"{path} is a HEIC photo. To read those, install the extra 'heic' (pillow-heif)."
    if not start:
        return f"{path} is an empty file. Copy it again."
    return f"{path} is not a picture that can be read. Save it as JPEG or PNG."


def _orientation(image: Image.Image) -> int:
    try:
        # The base class's method: the one for PNG decodes the whole picture to look for more.
        value = Image.Image.getexif(image).get(_ORIENTATION_TAG)
    except Exception:  # Pillow raises all kinds for a broken EXIF block; viewers ignore one
        return 1
    return int(value) if value in _TO_UPRIGHT else 1


def _upright_size(image: Image.Image, orientation: int) -> Size:
    return image.size[::-1] if orientation >= 5 and image.format != "TIFF" else image.size


def _ends_properly(path: Path, image_format: str | None) -> bool:
    """Whether the file ends with its format's end marker, which spares decoding it."""
    if (ending := _ENDINGS.get(image_format or "")) is None:
        return False
    with path.open("rb") as file:
        file.seek(-len(ending), os.SEEK_END)
        return file.read() == ending
