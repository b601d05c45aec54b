"""Opens an image file with Pillow, within our limits, or says why that is not possible."""

import functools
import os
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import cv2
from PIL import Image, UnidentifiedImageError

from yolov3.media.addresses import may_be_address
from yolov3.media.memory_file import ImageFile
from yolov3.support.errors import UserError
from yolov3.support.files import MEGABYTE

MAX_PIXELS = 250_000_000
MAX_BYTES = 1024 * MEGABYTE

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "AVIF", "JPEG2000", "PPM", "HEIF")
# What Pillow's many decoders raise for a bad file.
_DECODER_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    TypeError,
    LookupError,
    struct.error,
    cv2.error,
)


@contextmanager
def opened_image(path: ImageFile) -> Iterator[Image.Image]:
    """An image, not yet decoded. Any failure to read it, also later inside, is a `UserError`."""
    too_large = f"{path} is past the limit of {MAX_PIXELS // 10**6} megapixels or 1 GB. Shrink it."
    try:
        if (path.stat().st_size if isinstance(path, Path) else len(path.content)) > MAX_BYTES:
            raise UserError(too_large)
        # Given a name, Pillow maps an uncompressed TIFF into memory, and garbles a rotated one.
        with path.open("rb") as file, _open(file) as image:
            yield within_limit(image)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise UserError(too_large) from error
    except UnidentifiedImageError as error:
        raise UserError(_why_unreadable(path)) from error
    except NotImplementedError as error:
        raise UserError(f"{path} cannot be read: {error}. Save it as PNG.") from error
    except MemoryError as error:
        raise UserError(f"{path} does not fit in the free memory. Shrink it.") from error
    except _DECODER_ERRORS as error:
        if isinstance(path, Path) and not os.path.lexists(path) and may_be_address(str(path)):
            raise UserError(
                "An image was given as an address, not a file. Download it, and pass its bytes."
            ) from None
        if reason := getattr(error, "strerror", None):
            raise UserError(f"Cannot read {path}: {reason}.") from error
        raise UserError(f"{path} is truncated or damaged ({error}). Copy it again.") from error


def within_limit(image: Image.Image) -> Image.Image:
    """The same image, unless it is too large. Call this inside `opened_image`."""
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    return image


def _open(file: IO[bytes]) -> Image.Image:
    _configure_pillow()
    with suppress(UnidentifiedImageError):  # loading every other decoder takes a tenth of a second
        return Image.open(file, formats=_FORMATS[:2])
    return Image.open(file, formats=_readable_formats())


@functools.cache
def _configure_pillow() -> None:
    # Pillow warns from 89 megapixels, which phones pass; `opened_image` holds our own limit.
    if Image.MAX_IMAGE_PIXELS:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
    warnings.filterwarnings("ignore", module=r"PIL\.TiffImagePlugin")  # about invalid EXIF


@functools.cache
def _readable_formats() -> tuple[str, ...]:
    with suppress(ImportError):
        import pillow_heif

        pillow_heif.register_heif_opener()
    Image.init()
    return tuple(name for name in _FORMATS if name in Image.OPEN)


def _why_unreadable(path: ImageFile) -> str:
    with path.open("rb") as file:
        start = file.read(12)
    if start[4:10] in (b"ftyphe", b"ftypmi") and "HEIF" not in _readable_formats():
        return f"{path} is a HEIC photo. To read those, install the extra 'heic' (pillow-heif)."
    if not start:
        return f"{path} is an empty file. Copy it again."
    return f"{path} is not an image that can be read. Save it as JPEG or PNG."
