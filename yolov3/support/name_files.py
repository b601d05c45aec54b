"""The two small files that travel with models and data sets: class lists and anchors."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from pathlib import Path

import numpy as np

from utils.boxes import Array
from yolov3.support.errors import UserError
from yolov3.support.files import MEGABYTE, read_lines, write_text

MAX_CLASSES = 20_000
# Control characters, and any blank but the plain one, such as a no-break space.
_UNSEEN = re.compile(r" *(?:[^\S ]|[\x00-\x1f])[\s\x00-\x1f]*")


def clean_name(name: str) -> str:
    """A class name without the differences that nobody can see."""
    return unicodedata.normalize("NFC", _UNSEEN.sub(" ", name).strip())


def class_list(given: Path | str | Sequence[str] | None) -> tuple[str, ...] | None:
    """The names in a user's class file, or in their list."""
    if given is None or isinstance(given, Path | str):
        return read_classes(Path(given)) if given else None
    if isinstance(given, Mapping | Set):
        raise UserError(
            f"The classes are a {type(given).__name__}. Give a list of names, in the order of their"
            " ids."
        )
    return checked_classes([str(name) for name in given], "The class list")


def read_classes(path: Path) -> tuple[str, ...]:
    """One name a line; a name's line is its class id."""
    lines = read_lines(path, MEGABYTE)
    if lines and lines[-1][0] != len(lines):
        blank = next(due for due, (number, _) in enumerate(lines, 1) if number != due)
        raise UserError(
            f"{path}, line {blank}: a blank line before the last name leaves the class ids unclear."
            " Remove it, or give that class a name."
        )
    return checked_classes([name for _, name in lines], path)


def checked_classes(names: Sequence[str], source: Path | str) -> tuple[str, ...]:
    """Clean names, refused if there are none, or one is blank or repeats."""
    cleaned = tuple(map(clean_name, names))
    if not 0 < len(cleaned) <= MAX_CLASSES:
        raise UserError(f"{source} names {len(cleaned):,} classes; give 1 to {MAX_CLASSES:,}.")
    if not all(cleaned):
        raise UserError(f"{source}: class {cleaned.index('')} has no name. Give it one.")
    name, times = Counter(cleaned).most_common(1)[0]
    if times > 1:
        raise UserError(f"{source} names the class '{name}' {times} times. Give each its own name.")
    return cleaned


def classes_text(classes: Sequence[str]) -> str:
    """What a class file holds."""
    return "".join(f"{name}\n" for name in classes)


def write_classes(path: Path, classes: Sequence[str]) -> None:
    """The inverse of `read_classes`."""
    write_text(path, classes_text(classes))


def read_anchors(path: Path) -> Array:
    """Comma-separated widths and heights, as (A, 2)."""
    values = []
    for number, line in read_lines(path, MEGABYTE):
        for word in re.findall(r"[^,\s]+", line):
            if not re.fullmatch(r"\d{0,5}\.?\d+|\d{1,5}\.", word) or not 0 < float(word) < 1e5:
                raise UserError(f"{path}, line {number}: '{word}' is not a size in pixels.")
            values.append(float(word))
    if not values or len(values) % 2:
        raise UserError(f"{path} holds {len(values)} numbers, but anchors are width,height pairs.")
    if max(values) <= 1:
        raise UserError(
            f"{path} holds fractions, but anchors are in pixels of the network's input."
        )
    return np.array(values, np.float32).reshape(-1, 2)


def format_anchors(anchors: Array) -> str:
    """The usual single line, which a cfg takes too."""
    return ", ".join(f"{width:g},{height:g}" for width, height in anchors)
