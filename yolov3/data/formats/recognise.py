"""Tells which label formats a path holds, and reads them."""

from collections.abc import Callable, Sequence
from pathlib import Path

from yolov3.data.annotations import RawDataset
from yolov3.data.formats import (
    coco,
    createml,
    csv_labels,
    cvat,
    labelme,
    list_record,
    lists,
    voc,
    yolo_config,
    yolo_text,
)
from yolov3.data.formats.base import Format
from yolov3.data.formats.foreign import refuse_foreign
from yolov3.data.formats.merging import Conflict, join_formats
from yolov3.data.layout.class_files import RECORD_FILE
from yolov3.data.layout.folder import DataFolder
from yolov3.data.layout.own_split import apply_split_lists
from yolov3.data.split_names import split_mentioned
from yolov3.support.errors import UserError
from yolov3.support.messages import count, some

FORMATS = (
    voc.FORMAT,
    yolo_config.FORMAT,
    yolo_text.FORMAT,
    labelme.FORMAT,
    cvat.FORMAT,
    createml.FORMAT,
    coco.FORMAT,
    csv_labels.FORMAT,
    lists.FORMAT,
)
"""Formats that people edit come before those made from them. In a folder, the first one counts."""

_LABEL_SUFFIXES = (".json", ".xml", *csv_labels.SUFFIXES)


class NoLabels(UserError):
    """A folder is not a data set, though it may hold images."""


def read_labels(path: Path, classes: Sequence[str] | None = None) -> RawDataset:
    """Read the records of the data set in a folder or a file, without checking its images.

    `classes` names the class ids of a set that has no names of its own.
    """
    if path.is_dir():
        raw_dataset = _read_folder(path, classes, join_formats)
        raw_dataset.folders.add(path)
        return raw_dataset
    if not path.exists():
        raise UserError(f"There is no data set {path}. Name its folder, or its label file.")
    label_format = format_of(path)
    if label_format is None:
        raise UserError(
            f"{path} is not a data set. Name a folder, or a list, JSON, CSV, CVAT XML, YAML or"
            " .data file."
        )
    refuse_foreign([path])
    list_record.require_fresh(path, _read_origin)
    folder = DataFolder(path, classes)
    raw_dataset = label_format.read([path], folder)
    if not raw_dataset.has_boxes:
        refuse_foreign(record.source for record in raw_dataset.records)
    if label_format not in (yolo_config.FORMAT, lists.FORMAT):  # these name their own folders
        raw_dataset.folders.add(folder.root)
    return raw_dataset


def format_of(file: Path) -> Format | None:
    """The format of a file that can be a whole data set, or None."""
    return next((each for each in FORMATS if each.accepts(file)), None)


def _read_folder(
    path: Path, classes: Sequence[str] | None, join: Callable[[dict[str, RawDataset]], RawDataset]
) -> RawDataset:
    folder = DataFolder(path, classes)
    found, unknown = _find_formats(folder)
    usable, unusable, notes = dict[str, RawDataset](), list[RawDataset](), []
    for label_format, files in found.items():
        not_read = f"Did not read the {label_format.name} in {path}:"
        try:
            raw_dataset = _read_format(label_format, files, folder)
        except UserError as error:
            if not usable or isinstance(error, Conflict):
                raise
            notes.append(f"{not_read} {error}")
            continue
        if any(not record.problem for record in raw_dataset.records):
            usable[label_format.name] = raw_dataset
            if not raw_dataset.numbered:  # the set has names, so the user's only pick among them
                folder.given_classes = None
        else:
            unusable.append(raw_dataset)
            notes += [f"{not_read} {record.problem}" for record in raw_dataset.records[:1]]
            unknown += [] if raw_dataset.records else files
    if not any(each.has_boxes for each in usable.values()):
        refuse_foreign(folder.other_files)
    if usable:
        raw_dataset = join(usable)
        raw_dataset.notes += notes
        # They may be the labels of those images: an empty val.json, or a table with no header.
        if raw_dataset.unlabelled and unknown:
            raw_dataset.notes.append(
                f"These files are in no known label format: {some(unknown, 3)}"
            )
        return raw_dataset
    if training_list := _training_list_in(folder):
        return read_labels(training_list, classes)
    if unusable and (folder.images or unusable[0].path != path):
        return max(unusable, key=lambda each: bool(each.records))
    if unusable:
        raise NoLabels(f"{path} holds labels but no images: name the folder that holds both.")
    raise NoLabels(
        f"{path} holds {count(len(folder.images), 'image')} and no labels for them in VOC XML, YOLO"
        " text, COCO JSON, LabelMe JSON, CreateML JSON, CVAT XML or a CSV with the columns"
        " filename, class, xmin, ymin, xmax and ymax. "
        + (f"These files are in none of those formats: {some(unknown, 3)}. " if unknown else "")
        + "Name the folder that holds both images and labels."
    )


def _find_formats(folder: DataFolder) -> tuple[dict[Format, list[Path]], list[Path]]:
    """Sort a folder's files by format, with the format that counts first.

    Also returns the files that look like label files but are in no known format.
    """
    found, rest = {}, folder.other_files
    for label_format in FORMATS:
        found[label_format] = label_format.find(rest, folder)
        if taken := set(found[label_format]):
            rest = [path for path in rest if path not in taken]
    # Of VOC and YOLO text, the one that labels more images leads. A config reads its own text.
    xml, text = found[voc.FORMAT], found[yolo_text.FORMAT]
    if xml and (not text or sum(map(folder.has_image_for, xml)) >= len(text)):
        del found[yolo_config.FORMAT]
    else:
        leader = yolo_config.FORMAT if found[yolo_config.FORMAT] else yolo_text.FORMAT
        found = {leader: found[leader]} | found
        if leader is yolo_config.FORMAT:
            del found[yolo_text.FORMAT]
    unknown = [p for p in rest if p.suffix.lower() in _LABEL_SUFFIXES and p.name != RECORD_FILE]
    return {label_format: files for label_format, files in found.items() if files}, unknown


def _read_format(label_format: Format, files: Sequence[Path], folder: DataFolder) -> RawDataset:
    raw_dataset = label_format.read(files, folder)
    if raw_dataset.path == folder.path:  # a config says for itself which images are in the set
        raw_dataset.find_unlabelled(folder.images)
        apply_split_lists(raw_dataset, folder)
    return raw_dataset


def _training_list_in(folder: DataFolder) -> Path | None:
    """The training list in a folder, unless it was only made from that folder's label files."""
    for path in folder.other_files:
        is_list = path.suffix == ".txt" and path.parent == folder.path
        if is_list and split_mentioned(path.stem) == "train":
            record = list_record.read_record(path)
            if record is None or (folder.path / record.data).resolve() != folder.path.resolve():
                return path
    return None


def _read_origin(path: Path, classes: Sequence[str] | None) -> RawDataset:
    """Read the labels that training lists were made from. A conflicting format is ignored."""
    try:
        return read_labels(path, classes)
    except Conflict:
        return _read_folder(path, classes, lambda by_format: next(iter(by_format.values())))
