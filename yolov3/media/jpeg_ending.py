"""Tells a JPEG that lacks only its end marker, as webcams write them, from one that lacks data."""

import io
import os
import re
import zlib

from PIL import Image

from yolov3.media.memory_file import ImageFile

END = b"\xff\xd9"
# Noise after each of the restart markers, one of which a decoder may be waiting for.
_NOISE = b"".join(bytes([*range(37, 255, 7), 0xFF, 0xD0 + number % 8]) for number in range(9))
_PADDING = bytes(64)
_SCAN_HEADER = re.compile(rb"\xff\xda\x00[\x08\x0a\x0c\x0e]([\x01-\x04])")


def ends_in_zeros(path: ImageFile) -> bool:
    """Whether zeros run to a file's end, with no end marker just before them."""
    with path.open("rb") as file:
        file.seek(-len(_PADDING), os.SEEK_END)
        return file.read() == _PADDING and not path.read_bytes().rstrip(b"\0").endswith(END)


def with_end_marker(data: bytes) -> bytes | None:
    """A JPEG with its end marker added, or None if image data is missing too.

    A decoder fills in missing data without a word. So the file is decoded twice, once with noise
    after its data. If the data is complete, the decoder never reads the noise, and both agree.
    """
    data = (data.rstrip(b"\0") if data.endswith(_PADDING) else data).removesuffix(b"\xff")
    checksums = set()
    for tail in (END, _NOISE + END):
        with Image.open(io.BytesIO(data + tail), formats=["JPEG"]) as image:
            coefficients = 64 * len(image.getbands())
            if image.info.get("progressive") and _complete_coefficients(data) < coefficients:
                return None
            image.load()
            checksums.add(zlib.crc32(image.tobytes()))
    return data + END if len(checksums) == 1 else None


def _complete_coefficients(data: bytes) -> int:
    """How many coefficients, over all channels, a progressive file's scans give to the last bit."""
    total = 0
    for header in _SCAN_HEADER.finditer(data):
        channels = header[1][0]
        first, last, bits = data[header.end() + 2 * channels :][:3].ljust(3, b"\xff")
        if bits & 0x0F == 0 and (first, last) != (0, 63):  # the latter is a thumbnail's scan
            total += channels * (last - first + 1)
    return total
