"""YOLO text labels: one file an image, with lines of `class x y width height` in fractions."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from utils.boxes import Size, centres, sides
from yolov3.data.labels import (
    MAX_LABEL_BYTES,
    SEAL_DIGITS,
    Label,
    Mark,
    class_name,
    parse_number,
    seal,
)
from yolov3.data.paths import Finder
from yolov3.errors import UserError
from yolov3.files import read_lines

# Boxes run a little past the edge, but no box in pixels stays this small.
_LARGEST_FRACTION = 1.5


def read_label(path: Path, image: Path, classes: Sequence[str] | None) -> Label:
    """One image's objects. A polygon counts as the box around it."""
    try:
        lines = read_lines(path, MAX_LABEL_BYTES)
        marks = [_mark(text.split(), classes, path, number) for number, text in lines]
    except UserError as error:
        return Label(image, path, problem=str(error))
    words = " ".join(text for _, text in lines).split()
    by_model = bool(words) and words == _sealed([*words[:-1], words[-1][:-SEAL_DIGITS]])
    return Label(image, path, marks, in_fractions=True, by_model=by_model)


def model_label_text(size: Size, marks: Sequence[Mark], classes: Sequence[str]) -> str:
    """A model's labels for one image."""
    words = []
    for mark in marks:
        box = np.divide(mark.box, size * 2)
        words += [
            str(classes.index(mark.name)),
            *(f"{v:.6f}" for v in (*centres(box), *sides(box))),
        ]
    words = _sealed(words)
    return "".join(" ".join(words[start : start + 5]) + "\n" for start in range(0, len(words), 5))


def label_file_for(image: Path, finder: Finder) -> Path | None:
    """An image's label file: under `labels` in place of its last `images`, else beside it."""
    beside = image.with_suffix(".txt")
    in_labels, swapped = re.subn(
        r"^(.*/)?(images|JPEGImages)/",
        r"\1labels/",
        beside.as_posix(),
        count=1,
        flags=re.IGNORECASE,
    )
    return (finder.existing(Path(in_labels)) if swapped else None) or finder.existing(beside)


def class_file_in(folders: Iterable[Path]) -> Path | None:
    """The class list in the first of the folders to hold one."""
    for folder in folders:
        found = sorted(
            path
            for pattern in ("classes.txt", "*_classes.txt", "*.names", "_darknet.labels")
            for path in folder.glob(pattern)
            if not path.name.startswith(".")
        )
        if (
            len({tuple(text for _, text in read_lines(path, MAX_LABEL_BYTES)) for path in found})
            > 1
        ):
            raise UserError(f"{found[0]} and {found[-1]} both name classes. Choose with --classes.")
        if found:
            return found[0]
    return None


def _sealed(words: list[str]) -> list[str]:
    """The format has no room for a note, so the seal goes on as the last number's last decimals."""
    return [*words[:-1], words[-1] + seal(words)]


def _mark(words: list[str], classes: Sequence[str] | None, path: Path, line: int) -> Mark:
    if len(words) < 5 or len(words) % 2 == 0:
        raise UserError(
            f"{path}, line {line}: expected 'class x y width height', not {len(words)} values."
        )
    name = class_name(words[0], classes, path, line)
    values = [parse_number(word, "a coordinate", path, line) for word in words[1:]]
    if max(values) > _LARGEST_FRACTION:
        raise UserError(
            f"{path}, line {line}: {max(values):g} looks like pixels, but this format holds"
            " fractions from 0 to 1. Divide by the image's width and height."
        )
    if len(values) > 4:
        xs, ys = values[::2], values[1::2]
        return Mark(name, (min(xs), min(ys), max(xs), max(ys)), line)
    x, y, width, height = values
    return Mark(name, (x - width / 2, y - height / 2, x + width / 2, y + height / 2), line)
