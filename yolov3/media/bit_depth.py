"""Reduces images of more than 8 bits a channel to 8 bits, keeping their contrast."""

from typing import Any

import cv2
import numpy as np
from PIL import Image
from PIL.TiffImagePlugin import BITSPERSAMPLE, PLANAR_CONFIGURATION

from utils.boxes import Array

# Floats, then 8, 10, 12, 14 and 16 bits. A file does not say how many its sensor fills.
_WHITES = (1, 255, 1023, 4095, 16383, 65535)


def deep_values(image: Any) -> Array | None:
    """The values of a Pillow image, if it has more than 8 bits a channel."""
    if image.mode.startswith(("I", "F")):
        return np.asarray(image)
    if not (image.format in ("PNG", "TIFF") and image.mode.startswith("RGB") and image.tile):
        return None
    tags = getattr(image, "tag_v2", {})
    if 16 not in tags.get(BITSPERSAMPLE, ()) and ";16" not in str(image.tile[0].args):
        return None
    if tags.get(PLANAR_CONFIGURATION) == 2:  # OpenCV garbles these, as Pillow does raw ones
        if image.info["compression"] == "raw":
            raise NotImplementedError("its 16-bit bands are stored apart, not interleaved")
        return np.asarray(image).astype(np.uint16) << 8
    # Pillow keeps only the upper 8 bits of a colour.
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)  # it warns of GeoTIFF's tags
    image.fp.seek(0)
    data, page = np.frombuffer(image.fp.read(), np.uint8), image.tell()
    _, decoded = cv2.imdecodemulti(data, cv2.IMREAD_UNCHANGED, range=(page, page + 1))
    return decoded[0][..., [2, 1, 0, 3][: decoded[0].shape[2]]] if decoded else None


def eight_bit_image(values: Array) -> Image.Image:
    """A Pillow image from grey, RGB or RGBA values."""
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    if values.shape[2:] != (4,):
        return Image.fromarray(_to_eight_bits(values))
    alpha = (values[..., 3] >> 8).astype(np.uint8)
    return Image.fromarray(np.dstack([_to_eight_bits(values[..., :3]), alpha]))


def _to_eight_bits(values: Array) -> Array:
    """All channels get one scale, which keeps the colours."""
    if values.dtype != np.uint16:
        values = np.nan_to_num(values.astype(np.float32), copy=False, posinf=0, neginf=0)
    black, white = _black_and_white(values)
    scale = 255 / (white - black)
    return cv2.addWeighted(values, scale, values, 0, -black * scale, dtype=cv2.CV_8U)


def _black_and_white(values: Array) -> tuple[float, float]:
    """The values that become 0 and 255.

    They are the ends of the bit depth's range if the image fills at least half of that range.
    Otherwise they are the image's own darkest and brightest values.
    """
    full_scale = 65535 if values.dtype == np.uint16 else 1
    if all(_is_eight_bit(row * (255 / full_scale)) for row in values):
        return 0, full_scale
    smooth = cv2.medianBlur(np.ascontiguousarray(values), 3)  # without dead and hot pixels
    measured = smooth != 0  # 0 fills what lies outside a mosaic or a depth camera's reach
    low, high = _extremes(smooth[measured]) if measured.any() else (0, 0)
    if low == high:
        low, high = _extremes(values)
    elif not measured.all():
        low -= min((high - low) / 8, abs(low))  # keeps the darkest value apart from the fill
    white = next((top for top in _WHITES if high <= top), high)
    return (0, white) if low == high or (low >= 0 and high - low >= white / 2) else (low, high)


def _is_eight_bit(levels: Array) -> bool:
    """Whether these are the levels of an 8-bit image that was saved with more bits."""
    return bool(np.abs(levels - levels.round().clip(0, 255)).max() < 1e-3)


def _extremes(values: Array) -> tuple[float, float]:
    return float(values.min()), float(values.max())
