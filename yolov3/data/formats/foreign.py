"""Label formats that are not read. They are recognised only to tell the user how to convert."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from yolov3.data.formats.parsing import start_of
from yolov3.support.errors import UserError

_FILES_TRIED = 20  # of each type in each folder
_NUMBER = rb"-?[\d.]+(?:e[-+]?\d+)?"

OPEN_IMAGES = re.compile(rb"(?m)^\W*ImageID\b.*\bLabelName\b.*\bXMin\b")
# Each format's name, its files' ending, a pattern that their start holds, and the way out.
_FORMATS = (
    ("Open Images", ".csv", OPEN_IMAGES, "Convert them to COCO, for example with FiftyOne"),
    (
        "KITTI",
        ".txt",
        rb"\A\W*[A-Za-z]\S*(?:[ \t]+%b){14,15}\s*(?m:$)" % _NUMBER,
        "Convert them to COCO, for example with Datumaro",
    ),
    (
        "VisDrone",
        ".txt",
        rb"\A\W*(?:-?\d+, ?){4}(?:(?:-?\d+, ?){2})?[01], ?\d+, ?[012], ?[012],?\s*(?m:$)",
        "Convert them to YOLO text, as the script in Ultralytics' VisDrone.yaml does",
    ),
    (
        "DOTA",
        ".txt",
        rb"(?m)^(?:%b ){8}[A-Za-z]\S*(?: [012])?\s*$" % _NUMBER,
        "Convert them to YOLO text, as Ultralytics' convert_dota_to_yolo_obb does",
    ),
    ("Label Studio", ".json", rb'"rectanglelabels"\s*:', "Export them as COCO or VOC"),
    ("VIA", ".json", rb'"shape_attributes"\s*:', "Export them as COCO"),
)


def refuse_foreign(files: Iterable[Path]) -> None:
    """Raise a `UserError` that names the format, if one of the files is in such a format."""
    tried = Counter[tuple[Path, str]]()
    for file in files:
        tried[file.parent, file.suffix] += 1
        if tried[file.parent, file.suffix] > _FILES_TRIED:
            continue
        for name, suffix, pattern, way_out in _FORMATS:
            if re.search(pattern, start_of(file, suffix)[:4096]):
                raise UserError(
                    f"{file} holds labels in the {name} format, which is not read. {way_out}."
                )
