"""The label formats, and which of them a file is in."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from enum import StrEnum
from pathlib import Path

from yolov3.data.formats import csv_labels
from yolov3.data.formats.coco import MODEL_LABELS
from yolov3.data.formats.paths import folded
from yolov3.support.files import MEGABYTE

TABLE_SUFFIXES = (".csv", ".tsv")

_ROBOFLOW_LIST = "_annotations.txt"
_COCO_KEYS = ((b'"images"', b'"file_name"'), (b'"image_id"', b'"category_id"'))
_LABELME_KEYS = (b'"imagePath"', b'"imageData"', b'"shape_type"')
# What COCO's own folder and CVAT's exports hold beside `instances_*.json`.
_OTHER_COCO_TASKS = ("captions", "person_keypoints", "stuff", "panoptic", "image_info", "labels_")


class Format(StrEnum):
    VOC = "VOC XML"
    YOLO = "YOLO text"
    COCO = "COCO JSON"
    LABELME = "LabelMe JSON"
    CVAT = "CVAT XML"
    CSV = "CSV"
    LISTS = "training lists"
    UNKNOWN = "unknown"


def files_by_format(files: Sequence[Path], images: Sequence[Path]) -> dict[Format, list[Path]]:
    """The label files that `Layout` does not pair with images."""
    stems = {folded(path.stem) for path in images}
    found = defaultdict(list)
    xml = [path for path in files if path.suffix.lower() == ".xml"]
    # To open every file of a VOC set twice would be slow.
    if xml and format_of(xml[0]) != Format.CVAT:
        xml = [path for path in xml if folded(path.stem) not in stems]
    for path in (*xml, *(p for p in files if p.suffix.lower() in (".json", *TABLE_SUFFIXES))):
        found[format_of(path)].append(path)
    found[Format.LISTS] = [path for path in files if path.name == _ROBOFLOW_LIST]
    if found[Format.LABELME]:  # so that an empty or damaged one is named
        found[Format.LABELME] += [
            path
            for path in found[Format.UNKNOWN]
            if path.suffix == ".json" and folded(path.stem) in stems
        ]
    if any(path.name.startswith("instances") for path in found[Format.COCO]):
        found[Format.COCO] = [
            p for p in found[Format.COCO] if not p.name.startswith(_OTHER_COCO_TASKS)
        ]
    found[Format.COCO].sort(key=lambda path: path.name.startswith(MODEL_LABELS.stem))
    return found


def format_of(path: Path) -> Format:
    """What a JSON, XML or CSV file holds, going by how it begins."""
    suffix, start = path.suffix.lower(), start_of(path)
    if suffix == ".xml" and re.search(rb"<annotations[\s>]", start[:4096]):
        return Format.CVAT if b"<annotation>" not in start else Format.UNKNOWN
    if suffix in TABLE_SUFFIXES and csv_labels.holds_labels(start.decode(errors="replace")):
        return Format.CSV
    # A list is a detector's results, or another tool's export.
    if suffix == ".json" and not re.match(rb"[^{]*\[", start):
        if any(first in start and second in start for first, second in _COCO_KEYS):
            return Format.COCO
        if any(key in start for key in _LABELME_KEYS):
            return Format.LABELME
    return Format.UNKNOWN


def start_of(path: Path) -> bytes:
    """A file's first megabyte, if it can be read. Without its NULs, UTF-16 shows its words too."""
    with suppress(OSError), path.open("rb") as file:
        return file.read(MEGABYTE).replace(b"\0", b"")
    return b""
