"""YOLO text labels: one file an image, with lines of `class x y width height` in fractions."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import mode

import numpy as np

from utils.boxes import Size, centres, sides
from yolov3.data.annotations import (
    MAX_LABEL_BYTES,
    SEAL_DIGITS,
    Annotation,
    ImageRecord,
    class_name,
    parse_number,
    place,
    seal,
)
from yolov3.data.formats.paths import Finder
from yolov3.support.errors import UserError
from yolov3.support.files import read_lines

# Boxes run a little past the edge, but no box in pixels stays this small.
_LARGEST_FRACTION = 1.5
_EXTRA_COLUMNS = (
    "there are extra columns beside 'class x y width height', such as a score, a track id or an"
    " angle. Remove them."
)
_POSE = (
    "this looks like a box and its keypoints, not a polygon. Give 'kpt_shape' in the set's"
    " data.yaml, or remove the extra columns."
)


def read_labels(files: Iterable[tuple[Path, Path]], keypoint_values: int = 0) -> list[ImageRecord]:
    """The objects of each label file and its image, with their classes still as numbers.

    A polygon counts as the box around it. `keypoint_values` follow each box in a pose set.
    """
    labels, polygons = [], []
    for path, image in files:
        try:
            lines = read_lines(path, MAX_LABEL_BYTES)
            rows = [_row(text.split(), keypoint_values, path, number) for number, text in lines]
        except UserError as error:
            labels.append(ImageRecord(image, path, in_fractions=True, problem=str(error)))
            continue
        words = " ".join(text for _, text in lines).split()
        model_labelled = bool(words) and words == _sealed([*words[:-1], words[-1][:-SEAL_DIGITS]])
        annotations = [annotation for annotation, _ in rows]
        labels.append(
            ImageRecord(image, path, annotations, in_fractions=True, model_labelled=model_labelled)
        )
        polygons += [(labels[-1], m.line, len(v), _other_reading(v)) for m, v in rows if v[4:]]
    # One polygon may look like anything, but real ones differ in length or mostly look the part.
    doubts = [doubt for *_, doubt in polygons if doubt]
    if len({length for *_, length, _ in polygons}) == 1 and 2 * len(doubts) > len(polygons):
        for label, line, *_ in reversed(polygons):
            label.annotations, label.problem = (), f"{place(label.source, line)}: {mode(doubts)}"
    return labels


def model_label_text(size: Size, annotations: Sequence[Annotation], classes: Sequence[str]) -> str:
    """A model's labels for one image."""
    words = []
    for annotation in annotations:
        box = np.divide(annotation.box, size * 2)
        words += [
            str(classes.index(annotation.name)),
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


def _sealed(words: list[str]) -> list[str]:
    """The format has no room for a note, so the seal goes on as the last number's last decimals."""
    return [*words[:-1], words[-1] + seal(words)]


def _row(
    words: list[str], keypoint_values: int, path: Path, line: int
) -> tuple[Annotation, list[float]]:
    """A line's object, and the numbers that its box was made from."""
    where = place(path, line)
    if len(words) < 5:
        raise UserError(f"{where}: expected 'class x y width height', not {len(words)} values.")
    name = class_name(words[0], None, path, line)
    values = [parse_number(word, "a coordinate", path, line) for word in words[1:]]
    if keypoint_values and len(values) not in (4, 4 + keypoint_values):
        raise UserError(
            f"{where}: with its 'kpt_shape', a line has {5 + keypoint_values} values, not"
            f" {len(words)}. Correct one, or remove the extra columns."
        )
    if keypoint_values or _has_visibility_flags(values):
        values = values[:4]
    if (largest := max(values[: max(4, len(values) - 2)])) > _LARGEST_FRACTION:
        raise UserError(
            f"{where}: {largest:g} looks like pixels, but this format holds"
            " fractions from 0 to 1. Divide by the image's width and height."
        )
    if len(values) % 2 or max(values) > _LARGEST_FRACTION:
        raise UserError(f"{where}: {_POSE if _is_like_pose(values) else _EXTRA_COLUMNS}")
    if len(values) > 4:
        xs, ys = values[::2], values[1::2]
        return Annotation(name, (min(xs), min(ys), max(xs), max(ys)), line), values
    x, y, width, height = values
    return Annotation(
        name, (x - width / 2, y - height / 2, x + width / 2, y + height / 2), line
    ), values


def _has_visibility_flags(values: list[float]) -> bool:
    """Whether keypoints follow the box as `x y flag`, in a way that no polygon's points could."""
    flags = set(values[6::3])
    fits = len(values) % 3 == 1 and bool(flags) and flags <= {0, 1, 2}
    return fits and (2 in flags or len(values) % 2 == 1)


def _other_reading(values: list[float]) -> str | None:
    """What else a line that could be a polygon looks like."""
    if _is_like_pose(values):
        return _POSE
    # A track id is whole, and comes last or just before the score. A score is not whole.
    last_two = [value.is_integer() for value in values[-2:]]
    is_tracked = last_two == [False, True] or (len(values) == 6 and any(last_two))
    return _EXTRA_COLUMNS if is_tracked else None


def _is_like_pose(values: list[float]) -> bool:
    """Whether the first four numbers are a box that holds the rest, and make no outline."""
    x, y, width, height = values[:4]
    if not (min(x, 1 - x) + 0.01 >= width / 2 > 0 and min(y, 1 - y) + 0.01 >= height / 2 > 0):
        return False
    for step in (2, 3):
        points = zip(values[4::step], values[5::step], strict=False)
        # From -1 to 1 across the box. A keypoint that cannot be seen is written as 0 0.
        seen = np.array([point for point in points if any(point)]).reshape(-1, 2)
        seen = (seen - (x, y)) / (width / 2, height / 2)
        if (len(values) - 4) % step or len(seen) < 2 or np.abs(seen).max() > 1.2:
            continue
        # As a polygon, the second point would be a spike, or the first lie in the middle.
        is_spike = abs(width - x) > width / 2 or abs(height - y) > height / 2
        low, high = seen.min(axis=0), seen.max(axis=0)
        if is_spike or (np.abs(low + high) < (high - low) / 2).all():
            return True
    return False
