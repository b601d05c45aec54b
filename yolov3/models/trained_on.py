"""Hashes by which a model knows its training images again, whatever they are called by then."""

from collections.abc import Collection
from pathlib import Path

from yolov3.support.files import sha256
from yolov3.support.messages import progress
from yolov3.support.threads import map_ahead

_DIGITS = 12


def image_hashes(images: Collection[Path]) -> list[str]:
    """The first 12 hex digits of each file's SHA-256."""
    digests = progress(map_ahead(sha256, images), "Hashing", "image", total=len(images))
    return [digest[:_DIGITS] for digest in digests]
