"""YOLO text: one file for each image, with lines of `class x y width height` in fractions."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from statistics import mode
from typing import NamedTuple

import numpy as np

from utils.boxes import Size, centres, sides
from yolov3.data.annotations import Annotation, Box, ImageRecord, RawDataset, location
from yolov3.data.formats import shapes
from yolov3.data.formats.base import Format
from yolov3.data.formats.checksums import CHECKSUM_DIGITS, checksum
from yolov3.data.formats.parsing import parse_class_id, parse_coordinates
from yolov3.data.layout.class_files import name_classes
from yolov3.data.layout.folder import DataFolder
from yolov3.data.layout.pairing import read_pairs
from yolov3.data.layout.paths import PathFinder
from yolov3.data.limits import MAX_LABEL_BYTES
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
_TRIANGLES = (
    "every line has six numbers after its class, which may be a box and two extra columns, such as"
    " scores, or a triangle. Remove the extra columns, or repeat each triangle's last point."
)
_MOST_LINES = 0.9
_LAST_IMAGE_FOLDER = re.compile(r"^(.*/)?(images|JPEGImages)/", re.IGNORECASE)


class _Polygon(NamedTuple):
    """A line with more numbers than a box has."""

    record: ImageRecord
    line: int
    values: list[float]


def find(files: Sequence[Path], folder: DataFolder) -> list[Path]:
    text = (p for p in files if p.suffix.lower() == ".txt" and "ImageSets" not in p.parts)
    return list(filter(folder.has_image_for, text))


def read(files: Sequence[Path], folder: DataFolder) -> RawDataset:
    raw_dataset = read_pairs(files, folder, read_records)
    name_classes(raw_dataset, folder.path, folder.given_classes)
    return raw_dataset


FORMAT = Format("YOLO text", find, read)


def read_records(pairs: Iterable[tuple[Path, Path]], keypoint_values: int = 0) -> list[ImageRecord]:
    """Read a record for each (label file, image) pair, with class ids in place of names.

    A polygon becomes the box around it. In a set with keypoints, `keypoint_values` is how many
    numbers follow each box.
    """
    records, polygons = [], []
    for path, image in pairs:
        record = ImageRecord(image, path, in_fractions=True)
        records.append(record)
        with record.catching_faults():
            lines = {number: text.split() for number, text in read_lines(path, MAX_LABEL_BYTES)}
            rows = {n: _row(words, keypoint_values, path, n) for n, words in lines.items()}
            for line, (class_id, values) in rows.items():
                record.annotations.append(Annotation(class_id, _box(values), line))
                if len(values) > 4:
                    polygons.append(_Polygon(record, line, values))
            record.model_labelled = _has_checksum(list(chain.from_iterable(lines.values())))
    if cause := _why_not_polygons(polygons, sum(len(each.annotations) for each in records)):
        for record, line, _ in reversed(polygons):
            record.annotations, record.problem = [], f"{location(record.source, line)}: {cause}"
    return records


def label_text(
    size: Size, annotations: Sequence[Annotation], classes: Sequence[str], with_checksum: bool
) -> str:
    """The text of one image's label file. `with_checksum` marks the labels as a model's.

    `size` is the image's width and height, and `classes` gives each name its id.
    """
    words = []
    for annotation in annotations:
        box = np.divide(annotation.box, size * 2)
        words.append(str(classes.index(annotation.name)))
        words += [f"{value:.6f}" for value in (*centres(box), *sides(box))]
    words = _with_checksum(words) if with_checksum and words else words
    return "".join(" ".join(words[start : start + 5]) + "\n" for start in range(0, len(words), 5))


def with_label_files(images: Iterable[Path], finder: PathFinder) -> list[tuple[Path, Path]]:
    """Pair each image that has a label file with it, as (label file, image).

    The file for `images/a.jpg` is `labels/a.txt`, or else `images/a.txt`.
    """
    pairs = []
    for image in images:
        beside = image.with_suffix(".txt")
        in_labels = Path(_LAST_IMAGE_FOLDER.sub(r"\1labels/", beside.as_posix()))
        if file := finder.existing(in_labels) or finder.existing(beside):
            pairs.append((file, image))
    return pairs


def _with_checksum(words: list[str]) -> list[str]:
    """Append the checksum to the last number's decimals, since the format has no room for notes."""
    return [*words[:-1], words[-1] + checksum(words)]


def _has_checksum(words: list[str]) -> bool:
    if not words or len(words[-1]) <= CHECKSUM_DIGITS:
        return False
    return words == _with_checksum([*words[:-1], words[-1][:-CHECKSUM_DIGITS]])


def _row(words: list[str], keypoint_values: int, path: Path, line: int) -> tuple[str, list[float]]:
    """A line's class id, and the four numbers of its box or the points of its polygon."""
    if len(words) < 5:
        raise UserError(
            f"{location(path, line)}: expected 'class x y width height', not {len(words)} values."
        )
    class_id = parse_class_id(words[0], path, line)
    values = parse_coordinates(words[1:], path, line)
    if len(values) == 4 and max(values) <= _LARGEST_FRACTION:
        return class_id, values
    where = location(path, line)
    if keypoint_values and len(values) not in (4, 4 + keypoint_values):
        raise UserError(
            f"{where}: with its 'kpt_shape', a line has {5 + keypoint_values} values, not"
            f" {len(words)}. Correct 'kpt_shape', or remove the extra columns."
        )
    if keypoint_values or _has_visibility_flags(values):
        values = values[:4]
    largest = max(values[: max(4, len(values) - 2)])
    if largest > _LARGEST_FRACTION:
        raise UserError(
            f"{where}: {largest:g} looks like pixels, but this format holds"
            " fractions from 0 to 1. Divide by the image's width and height."
        )
    if len(values) % 2 or max(values) > _LARGEST_FRACTION:
        raise UserError(f"{where}: {_POSE if _is_like_pose(values) else _EXTRA_COLUMNS}")
    return class_id, values


def _box(values: list[float]) -> Box:
    return shapes.around_points(values) if len(values) > 4 else shapes.from_centre(*values)


def _has_visibility_flags(values: list[float]) -> bool:
    """Whether keypoints follow the box as `x y flag`, in a way that no polygon's points could."""
    flags = set(values[6::3])
    fits = len(values) % 3 == 1 and bool(flags) and flags <= {0, 1, 2}
    return fits and (2 in flags or len(values) % 2 == 1)


def _why_not_polygons(polygons: Sequence[_Polygon], lines: int) -> str | None:
    """A message if the long lines may be boxes with extra columns, and not polygons.

    `lines` is the number of lines in the whole set. One polygon may look like anything. But real
    polygons differ in length, or at least most of them look like outlines.
    """
    lengths = {len(polygon.values) for polygon in polygons}
    if len(lengths) != 1:
        return None
    causes = list(filter(None, (_other_reading(polygon.values) for polygon in polygons)))
    if 2 * len(causes) > len(polygons):
        return mode(causes)
    if lengths == {6} and len(polygons) == lines:
        boxes = sum(_starts_with_box(polygon.values) for polygon in polygons)
        return _TRIANGLES if boxes >= _MOST_LINES * lines else None
    return None


def _starts_with_box(values: list[float]) -> bool:
    """Whether the first four numbers are the centre and the sides of a box inside the image."""
    x, y, width, height = values[:4]
    return min(x, 1 - x) + 0.01 >= width / 2 > 0 and min(y, 1 - y) + 0.01 >= height / 2 > 0


def _other_reading(values: list[float]) -> str | None:
    """The message for a line that could be a polygon, but looks like something else."""
    if _is_like_pose(values):
        return _POSE
    # A track id is whole, and comes last or just before the score. A score is not whole.
    last_two = [value.is_integer() for value in values[-2:]]
    is_tracked = last_two == [False, True] or (len(values) == 6 and any(last_two))
    return _EXTRA_COLUMNS if is_tracked else None


def _is_like_pose(values: list[float]) -> bool:
    """Whether a line looks like a box with keypoints inside it, and not like an outline."""
    if not _starts_with_box(values):
        return False
    x, y, width, height = values[:4]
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
