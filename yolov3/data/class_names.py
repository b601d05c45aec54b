"""Matches class names that are spelled differently, such as `Person` and `person`."""

import re
from collections.abc import Iterable, Sequence
from itertools import compress
from pathlib import Path

import numpy as np

from utils.boxes import Array
from yolov3.support.errors import UserError
from yolov3.support.messages import some

_COCO_SPELLINGS = {
    "motorbike": "motorcycle",
    "aeroplane": "airplane",
    "sofa": "couch",
    "tvmonitor": "tv",
}


def match_classes(names: Sequence[str], others: Sequence[str]) -> Array:
    """For each name, its index in `others`, or -1 if it is not there.

    An exact match comes first. Failing that, case and spacing are ignored, and Darknet's spellings
    match COCO's, as `sofa` matches `couch`. No two names get the same index that way.
    """

    def loose(name: str) -> str:
        return _COCO_SPELLINGS.get(plain_name(name), plain_name(name))

    exact = {name: index for index, name in enumerate(others)}
    spare = {loose(name): exact[name] for name in sorted(set(others).difference(names))}
    return np.array(
        [exact[name] if name in exact else spare.pop(loose(name), -1) for name in names], int
    )


def unmatched(names: Sequence[str], others: Sequence[str]) -> list[str]:
    """The names that have no match in `others`."""
    return list(compress(names, match_classes(names, others) < 0))


def listed_classes(entries: Iterable[str], classes: Sequence[str]) -> list[str]:
    """Split entries such as `cat,dog` into names. An entry that is itself a class stays whole."""
    lists = ([entry] if entry in classes else entry.split(",") for entry in entries)
    return list(dict.fromkeys(name.strip() for names in lists for name in names))


def plain_name(name: str) -> str:
    """A class name without its case and spacing."""
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", "", name.casefold())


def require_shared_class(data: Path, classes: Sequence[str], model_classes: Sequence[str]) -> Array:
    """For each of a model's classes, its index in a data set's classes, or -1.

    Raises `UserError` if the two have no class in common.
    """
    indices = match_classes(model_classes, classes)
    if (indices < 0).all():
        raise UserError(
            f"None of the classes of {data} ({some(classes)}) is one of the model's"
            f" ({some(model_classes)}). Name the right model with --model."
        )
    return indices
