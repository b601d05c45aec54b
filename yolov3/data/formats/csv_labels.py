"""Tables with one row for each box: TensorFlow-style CSV, and the CSV of makesense.ai."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from utils.boxes import Size
from yolov3.data.annotations import Annotation, Box, ImageRecord, RawDataset
from yolov3.data.formats import shapes
from yolov3.data.formats.base import Format
from yolov3.data.formats.foreign import OPEN_IMAGES
from yolov3.data.formats.merging import join_files
from yolov3.data.formats.parsing import is_true, parse_number, start_of
from yolov3.data.layout.folder import DataFolder
from yolov3.data.limits import MAX_INDEX_BYTES
from yolov3.data.split_names import split_mentioned
from yolov3.media.images import IMAGE_SUFFIXES
from yolov3.support.errors import UserError
from yolov3.support.files import read_bytes
from yolov3.support.messages import some
from yolov3.support.name_files import clean_name

SUFFIXES = (".csv", ".tsv")

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_SIDES = ("width", "height")
_CORNER_AND_SIDES = ("bbox_x", "bbox_y", "bbox_width", "bbox_height")
# Older exports of makesense.ai have these columns, but no header.
_MAKESENSE = ("label_name", *_CORNER_AND_SIDES, "image_name", "image_width", "image_height")
# Each column's headings in letters and digits alone, the most telling first.
_HEADINGS = {
    "filename": "filename imagepath filepath path imagename image file imageid",
    "class": "class classname label labelname category name",
    "xmin": "xmin x1",
    "ymin": "ymin y1",
    "xmax": "xmax x2",
    "ymax": "ymax y2",
    **{column: column.replace("_", "") for column in _CORNER_AND_SIDES},
    "width": "width imagewidth",
    "height": "height imageheight",
    "split": "split subset set",
    "difficult": "difficult",
    "score": "score confidence",
}
_DELIMITERS = ",;\t|"
_MAX_TITLE_LINES, _FEWEST_COLUMNS = 20, 6
_POINT_THOUSANDS = re.compile(r"[1-9]\.\d{3}")
_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d?,\d{3}")


class _Header(NamedTuple):
    line: int
    delimiter: str
    columns: dict[str, int]
    is_implied: bool = False
    """Whether the table has no header, so that `line` is its first row."""


def accepts(file: Path) -> bool:
    return file.suffix.lower() in SUFFIXES


def find(files: Sequence[Path], folder: DataFolder) -> list[Path]:
    return [path for path in files if accepts(path) and _holds_labels(path)]


def read(files: Sequence[Path], folder: DataFolder) -> RawDataset:
    return join_files([_read_file(file, folder) for file in files])


FORMAT = Format("CSV", find, read, accepts)


def _holds_labels(file: Path) -> bool:
    """Whether a table has boxes, and not a detector's: those have scores."""
    start = start_of(file)
    columns = _header(start.decode(errors="replace")).columns
    has_boxes = columns.keys() >= set(_box_columns(columns))
    return has_boxes and "score" not in columns and not OPEN_IMAGES.search(start[:4096])


def _box_columns(columns: Collection[str]) -> tuple[str, ...]:
    return _CORNER_AND_SIDES if "bbox_x" in columns and "xmin" not in columns else _CORNERS


def _read_file(file: Path, folder: DataFolder) -> RawDataset:
    notes, file_split = list[str](), folder.split_of_file(file)
    records: dict[tuple[str, str | None], ImageRecord] = {}
    sizes, sizes_are_of_boxes = defaultdict(set), True
    for line, row in _rows(file, notes):
        if not row["filename"]:
            raise UserError(f"{file}, line {line}: there is no filename. Give one in every row.")
        written, split = key = row["filename"], split_mentioned(row.get("split", "")) or file_split
        if key not in records:
            records[key] = folder.record_for(written, file, split)
        with records[key].catching_faults():
            if annotation := _annotation(row, file, line):
                records[key].annotations.append(annotation)
                if size := _size(row, file, line):
                    sizes[key].add(size)
                    sizes_are_of_boxes &= _is_size_of(annotation.box, size)
    if not sizes_are_of_boxes:
        for key, record in records.items():
            record.declared_size = min(sizes[key], default=None)
            if len(sizes[key]) > 1 and not record.problem:
                record.problem = f"{file} gives {key[0]} several sizes. Correct them."
    folder.reconcile(list(records.values()), [written for written, _ in records])
    return RawDataset(folder.path, list(records.values()), notes=notes)


def _header(text: str) -> _Header:
    """Find the line that is most like a header, among any title lines."""
    lines = list(islice(io.StringIO(text[: 2**16], newline=""), _MAX_TITLE_LINES))
    for delimiter in _DELIMITERS:
        if line := _first_makesense_row(lines, delimiter):
            return _Header(line, delimiter, _columns(_MAKESENSE), is_implied=True)
    headers = (
        _Header(number, delimiter, _columns(line.split(delimiter)))
        for number, line in enumerate(lines, 1)
        for delimiter in _DELIMITERS
    )
    return max(headers, key=lambda header: len(header.columns), default=_Header(1, ",", {}))


def _first_makesense_row(lines: Sequence[str], delimiter: str) -> int | None:
    """The line on which rows in makesense.ai's order begin, if no header comes before them."""
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    for cells in reader:
        if sum(map(bool, cells)) >= _FEWEST_COLUMNS:
            fits = len(cells) >= len(_MAKESENSE) and not any(cells[len(_MAKESENSE) :])
            return (
                line if fits and Path(cells[5].strip()).suffix.lower() in IMAGE_SUFFIXES else None
            )
        line = reader.line_num + 1
    return None


def _plain(heading: str) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", heading.casefold())


def _columns(headings: Sequence[str]) -> dict[str, int]:
    plain = list(map(_plain, headings))
    return {
        column: plain.index(heading)
        for column, known in _HEADINGS.items()
        for heading in reversed(known.split())
        if heading in plain
    }


def _rows(file: Path, notes: list[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield the line number and the cells, by column, of each row that is not empty."""
    try:
        text = read_bytes(file, MAX_INDEX_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{file} is not UTF-8 text. Save the file as CSV UTF-8.") from error
    first, delimiter, _, is_implied = _header(text)
    lines = islice(io.StringIO(text, newline=""), first - 1, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        headings = _MAKESENSE if is_implied else [cell.strip() for cell in next(reader, [])]
        columns = _checked_columns(headings, file, notes)
        box_columns = _box_columns(columns)
        has_decimal_commas = _has_decimal_commas(text, delimiter)
        for cells in reader:
            line = first - 1 + reader.line_num
            cells = [cell.strip() for cell in cells] + [""] * (len(headings) - len(cells))
            if any(cells[len(headings) :]):
                raise UserError(
                    f"{file}, line {line}: more cells than headings. Is a quote missing?"
                )
            row = {column: cells[index] for column, index in columns.items()}
            if has_decimal_commas:
                row |= {c: row[c].replace(",", ".") for c in (*box_columns, *_SIDES) if c in row}
            # Files that were joined repeat their header.
            if any(row.values()) and row[box_columns[0]] != headings[columns[box_columns[0]]]:
                yield line, row
    except csv.Error as error:
        line = first - 1 + reader.line_num
        raise UserError(f"{file}, line {line}: malformed CSV ({error}).") from error


def _checked_columns(headings: Sequence[str], file: Path, notes: list[str]) -> dict[str, int]:
    columns = _columns(headings)
    needed = ("filename", "class", *_box_columns(columns))
    if missing := [column for column in needed if column not in columns]:
        raise UserError(
            f"{file} has no column for {some(missing, 6)}. A table of labels begins with a line"
            " such as 'filename,width,height,class,xmin,ymin,xmax,ymax'."
        )
    used = {_plain(headings[index]) for column, index in columns.items() if column != "score"}
    kept = [each for each in headings if _plain(each) in used]
    if len(kept) > len(used):
        raise UserError(f"{file} has two columns of one name, among {some(kept, 12)}. Remove one.")
    if unused := [each for each in headings if each and each not in kept]:
        notes.append(f"Did not use these columns of {file}: {some(unused)}")
    return columns


def _has_decimal_commas(text: str, delimiter: str) -> bool:
    """Whether some cell proves decimal commas. `120,5` does, but `1,205` may mean 1205."""
    edge = '"' if delimiter == "," else f'[{delimiter}"\\s]'
    cells = re.finditer(rf"{edge}(-?\d+,\d+)(?={edge}|$)", text)
    return any(not _MAYBE_THOUSANDS.fullmatch(cell[1]) for cell in cells)


def _annotation(row: dict[str, str], file: Path, line: int) -> Annotation | None:
    """A row's object, or None for a row that only names a background image."""
    name = clean_name(row["class"])
    if not name:
        if all(row[corner] in ("", "0", "0.0") for corner in _box_columns(row)):
            return None
        raise UserError(f"{file}, line {line}: the box has no class.")
    x1, y1, x2, y2 = (_number(row, column, file, line) for column in _box_columns(row))
    if _box_columns(row) is _CORNER_AND_SIDES:
        x2, y2 = x1 + x2, y1 + y2
    return Annotation(name, (x1, y1, x2, y2), line, is_true(row.get("difficult")))


def _size(row: dict[str, str], file: Path, line: int) -> Size | None:
    sides = [_number(row, side, file, line) for side in _SIDES if row.get(side)]
    return shapes.declared_size(*sides) if len(sides) == 2 else None


def _number(row: dict[str, str], column: str, file: Path, line: int) -> float:
    text = row[column]
    # A corner may well lie at 1.920, but no image is that wide.
    if _MAYBE_THOUSANDS.fullmatch(text) or (column in _SIDES and _POINT_THOUSANDS.fullmatch(text)):
        raise UserError(
            f"{file}, line {line}: {column} is '{text}', which may or may not be thousands. Save"
            " the numbers without digit grouping."
        )
    return parse_number(text, column, file, line)


def _is_size_of(box: Box, size: Size) -> bool:
    """Whether a size is the box's own. Some tables give that in place of the image's size."""
    x1, y1, x2, y2 = box
    return max(abs(x2 - x1 - size[0]), abs(y2 - y1 - size[1])) <= 1
