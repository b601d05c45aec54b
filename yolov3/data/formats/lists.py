"""Training lists such as `2007_train.txt`, with lines of `path x1,y1,x2,y2,class ...`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from yolov3.data.annotations import Annotation, ImageRecord, RawDataset
from yolov3.data.dataset import Sample
from yolov3.data.formats import list_record, yolo_text
from yolov3.data.formats.base import Format
from yolov3.data.formats.merging import join_files
from yolov3.data.formats.parsing import parse_class_id, parse_coordinates
from yolov3.data.layout.class_files import CLASSES_FILE, apply_class_list, classes_in, name_classes
from yolov3.data.layout.folder import DataFolder
from yolov3.data.layout.paths import PathFinder, relative
from yolov3.data.limits import MAX_INDEX_BYTES
from yolov3.data.split_names import split_mentioned
from yolov3.media.images import IMAGE_SUFFIXES
from yolov3.support.errors import UserError
from yolov3.support.files import read_lines
from yolov3.support.name_files import read_classes

_ENDINGS = "|".join(map(re.escape, IMAGE_SUFFIXES))
# A path may hold spaces, so it runs to the last image ending, or else to the first box.
_LINE = re.compile(rf'"?(.+(?:{_ENDINGS}))"?(\s.*)?', re.IGNORECASE)
_BOX_START = re.compile(r"\s(?=-?[\d.]+,)")
_ROBOFLOW_LIST = "_annotations.txt"


def accepts(file: Path) -> bool:
    return file.suffix.lower() == ".txt"


def find(files: Sequence[Path], folder: DataFolder) -> list[Path]:
    """Find only Roboflow's lists. Other lists in a folder are usually made from its label files."""
    return [path for path in files if path.name == _ROBOFLOW_LIST]


def read(files: Sequence[Path], folder: DataFolder) -> RawDataset:
    if folder.path in files:
        return _read_with_siblings(folder.path, folder.given_classes)
    return join_files([_read_roboflow_list(file, folder) for file in files])


FORMAT = Format("training lists", find, read, accepts)


def _read_with_siblings(path: Path, given: Sequence[str] | None) -> RawDataset:
    raw_dataset, finder = RawDataset(path, []), PathFinder()
    for split, file in _sibling_lists(path).items():
        part = read_list(file, split, finder=finder)
        raw_dataset.records += part.records
        raw_dataset.unlabelled += part.unlabelled
    if ours := list_record.read_record(path):
        raw_dataset.declared_classes = read_classes(path.with_name(CLASSES_FILE))
        apply_class_list(raw_dataset.records, raw_dataset.declared_classes)
        list_record.restore_flags(ours, raw_dataset, path.parent)
        raw_dataset.folders.add(path.parent / ours.data)
    else:
        name_classes(raw_dataset, path.parent, given)
    return raw_dataset


def _read_roboflow_list(path: Path, folder: DataFolder) -> RawDataset:
    records = read_list(path, folder.split_of_file(path)).records
    own = classes_in(path.parent, folder.given_classes)
    if classes := own or folder.given_classes:
        apply_class_list(records, classes)
    return RawDataset(folder.path, records, classes, numbered=not own)


def read_list(
    path: Path,
    split: str | None,
    bases: Sequence[Path] = (),
    finder: PathFinder | None = None,
    keypoint_values: int = 0,
) -> RawDataset:
    """Read one list into records of `split`, with class ids in place of names.

    Paths are looked for below `bases`, then beside the list. If no line has boxes, the list is
    Darknet's kind, and each image's boxes come from its YOLO text file. Lists that go together
    share a `finder`, so that two outdated paths cannot lead to one image.
    """
    lines = _lines(path)
    finder = finder or PathFinder()
    images = [
        finder.find_distinct(written, (*bases, path.parent, Path())) for _, written, _ in lines
    ]
    if lines and not any(images) and not any(_LINE.fullmatch(written) for _, written, _ in lines):
        raise UserError(
            f"{path}, line {lines[0][0]}: '{lines[0][1][:60]}' is not an image's path. If this is"
            " an id list from ImageSets, name the data set's folder instead, or the"
            " 2007_train.txt that voc_annotation.py writes."
        )
    has_boxes = any(boxes for _, _, boxes in lines)
    pairs = (
        [] if has_boxes else yolo_text.with_label_files(dict.fromkeys(filter(None, images)), finder)
    )

    raw_dataset = RawDataset(path, [])
    from_files = {record.image: record for record in yolo_text.read_records(pairs, keypoint_values)}
    for (number, written, boxes), image in zip(lines, images, strict=True):
        if image is None:
            hint = " Is the list saved as UTF-8?" * (not written.isprintable())
            problem = f"{path}, line {number}: there is no image {written}.{hint}"
            record = ImageRecord(path.parent / written, path, problem=problem)
        elif image in from_files:
            record = replace(from_files[image])
        elif from_files:
            raw_dataset.unlabelled.append(image)
            continue
        else:
            record = _record(image, boxes, path, number)
        record.split = split
        raw_dataset.records.append(record)
    return raw_dataset


def _sibling_lists(path: Path) -> dict[str | None, Path]:
    """The lists to read, by split. A training list brings its `val` and `test` lists along."""
    split = split_mentioned(path.stem)
    if split != "train":
        return {split: path}
    lists: dict[str | None, Path] = {"train": path}
    pattern = re.compile(r"train(ing|val)?(?!.*train)", re.IGNORECASE)
    for word in ("validation", "valid", "val", "testing", "test"):
        if found := PathFinder().existing(path.with_name(pattern.sub(word, path.name))):
            lists[split_mentioned(word)] = found
    return lists


def list_text(path: Path, samples: Sequence[Sample]) -> str:
    """The text of a list to be saved at `path`. It leaves out difficult objects and crowds.

    Whole numbers are written without decimals, as other tools expect.
    """
    folders = {sample.image.parent for sample in samples}
    prefixes = {folder: relative(folder / "_", path.parent)[:-1] for folder in folders}
    lines = []
    for sample in samples:
        rows = np.column_stack([sample.boxes, sample.class_ids])[sample.counted]
        boxes = (",".join(f"{value:g}" for value in row) for row in rows.tolist())
        lines.append(" ".join([prefixes[sample.image.parent] + sample.image.name, *boxes]) + "\n")
    return "".join(lines)


def listed_images(path: Path) -> list[str]:
    """The image paths of a list, as written."""
    return [written for _, written, _ in _lines(path)]


def _lines(path: Path) -> list[tuple[int, str, str]]:
    # A file's name need not be UTF-8, and is listed as the bytes that it is.
    lines = read_lines(path, MAX_INDEX_BYTES, "surrogateescape")
    return [(number, *_split_line(text)) for number, text in lines]


def _split_line(text: str) -> tuple[str, str]:
    if match := _LINE.fullmatch(text):
        return match[1], (match[2] or "").strip()
    written, *boxes = _BOX_START.split(text, maxsplit=1)
    return written.strip(), "".join(boxes)


def _record(image: Path, boxes: str, path: Path, line: int) -> ImageRecord:
    record = ImageRecord(image, path)
    with record.catching_faults():
        words = re.sub(r",\s+", ",", boxes).split()
        record.annotations = [_annotation(word, path, line) for word in words]
    return record


def _annotation(word: str, path: Path, line: int) -> Annotation:
    *corners, class_id = word.split(",")
    if len(corners) != 4:
        raise UserError(f"{path}, line {line}: '{word[:60]}' is not 'x1,y1,x2,y2,class'.")
    x1, y1, x2, y2 = parse_coordinates(corners, path, line)
    return Annotation(parse_class_id(class_id, path, line), (x1, y1, x2, y2), line)
