"""A model's labels carry a checksum, which no longer matches once a person edits them."""

import zlib
from collections.abc import Iterable, Sequence

from yolov3.data.annotations import Annotation

CHECKSUM_KEY = "model_labelled"
"""The name of the XML element or the JSON key that holds the checksum."""
CHECKSUM_DIGITS = 8


def checksum(content: Iterable[object]) -> str:
    """A checksum in decimal digits, so that YOLO text can carry it inside a number."""
    return f"{zlib.crc32(ascii(list(content)).encode()) % 10**CHECKSUM_DIGITS:0{CHECKSUM_DIGITS}}"


def annotations_checksum(annotations: Sequence[Annotation]) -> str:
    return checksum(
        (each.name, *map(float, each.box), each.difficult, each.crowd) for each in annotations
    )
