"""What label files say, before it is checked against the images. Every reader returns this."""

import math
import re
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from utils.boxes import Size
from yolov3.support.errors import UserError
from yolov3.support.files import MEGABYTE
from yolov3.support.name_files import MAX_CLASSES

MAX_LABEL_BYTES = 32 * MEGABYTE
"""For one image's label file."""
MAX_INDEX_BYTES = 2048 * MEGABYTE
"""For a list or a JSON file that covers a whole split."""
SEAL_DIGITS = 8


class Annotation(NamedTuple):
    """One labelled object."""

    name: str
    box: tuple[float, float, float, float]
    line: int | None = None
    difficult: bool = False
    crowd: bool = False


@dataclass(slots=True)
class ImageRecord:
    """One image's labels, or the `problem` that kept them from being read."""

    image: Path
    source: Path
    annotations: Sequence[Annotation] = ()
    split: str | None = None
    declared_size: Size | None = None
    in_fractions: bool = False
    """Whether the boxes are fractions of the image's sides, not pixels."""
    problem: str | None = None
    voc_root: Path | None = None
    """The folder whose `ImageSets` do, or would, give this image's split."""
    voc_id: str = ""
    model_labelled: bool = False
    """Whether a model wrote them, and nobody has edited or confirmed them since."""

    @property
    def is_implied(self) -> bool:
        """Whether the image is background only because it has no label file."""
        return self.source == self.image and not self.problem


@dataclass
class RawDataset:
    """All the labels of a data set."""

    path: Path
    labels: list[ImageRecord]
    declared_classes: Sequence[str] | None = None
    """The set's own class list, if it has one."""
    numbered: bool = False
    """Whether its files give classes by number, so that a class list only puts names to them."""
    unlabelled: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def classes(self) -> tuple[str, ...]:
        """The declared classes, then any others in alphabetical order."""
        found = {annotation.name for label in self.labels for annotation in label.annotations}
        if self.numbered and self.declared_classes is None:
            return tuple(map(str, range(max(map(int, found), default=-1) + 1)))
        declared = tuple(self.declared_classes or ())
        return declared + tuple(sorted(found.difference(declared)))


def seal(content: Iterable[object]) -> str:
    """Digits that a model's labels carry, and that no longer fit once the labels are changed."""
    return f"{zlib.crc32(ascii(list(content)).encode()) % 10**SEAL_DIGITS:0{SEAL_DIGITS}}"


def seal_of_annotations(annotations: Sequence[Annotation]) -> str:
    return seal(
        (annotation.name, *map(float, annotation.box), annotation.difficult, annotation.crowd)
        for annotation in annotations
    )


def place(source: Path, line: int | None) -> str:
    """How a message names a spot in a file."""
    return f"{source}, line {line}" if line else str(source)


def parse_number(text: str | None, what: str, source: Path, line: int | None) -> float:
    """A finite number, or an error that says where it should have been."""
    try:
        if math.isfinite(value := float(text or "")):
            return value
    except ValueError:
        pass
    found = f"'{text[:40]}', not a number" if text and text.strip() else "missing"
    raise UserError(f"{place(source, line)}: {what} is {found}.")


def class_name(text: str, classes: Sequence[str] | None, source: Path, line: int) -> str:
    """The name of a class given by number; the number itself where the set has no names."""
    number = parse_number(text, "the class id", source, line)
    count = MAX_CLASSES if classes is None else len(classes)
    if number % 1 or not 0 <= number < count:
        raise UserError(
            f"{place(source, line)}: class id {text} is out of range: ids run from 0 to"
            f" {count - 1}. Is the class list the right one?"
        )
    return str(int(number)) if classes is None else classes[int(number)]


def split_named(name: str) -> str | None:
    """The split that a folder's or file's name speaks of: `valid`, `train2017`, `2007_test`."""
    match = re.search(
        r"(?<![a-z])(train|val|test)(ing|id|idation|(?<=train)val)?(?![a-z])", name.lower()
    )
    return match[1] if match else None


def split_called(name: str) -> str | None:
    """The split whose name this is and no more: `Train`, `validation`, `2007_test`."""
    word = name.lower().strip("0123456789_-")
    return split_named(word) if word.isalpha() and word != "trainval" else None
