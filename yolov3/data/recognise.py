"""Tells a data set's format from its path, and reads its labels."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from yolov3.data import csv_labels, lists, provenance
from yolov3.data.class_files import CLASSES_FILE, classes_in
from yolov3.data.coco import MODEL_LABELS, read_coco
from yolov3.data.cvat import read_cvat
from yolov3.data.folders import Layout
from yolov3.data.image_search import ImageSearch
from yolov3.data.images import is_picture
from yolov3.data.labelme import read_labelme
from yolov3.data.labels import Labelling, split_named
from yolov3.data.paths import folded
from yolov3.data.rivals import Conflict, join_files, join_formats
from yolov3.data.yolo_config import read_config
from yolov3.errors import UserError
from yolov3.files import MEGABYTE, walk
from yolov3.messages import count, some
from yolov3.name_files import read_classes

_CONFIG_SUFFIXES = (".yaml", ".yml", ".data")
_TABLE_SUFFIXES = (".csv", ".tsv")
_MASK_FOLDERS = {"SegmentationClass", "SegmentationObject"}
_VOC, _YOLO, _COCO, _LABELME = "VOC XML", "YOLO text", "COCO JSON", "LabelMe JSON"
_CVAT, _CSV, _LISTS, _UNKNOWN = "CVAT XML", "CSV", "training lists", ""
_ROBOFLOW_LIST = "_annotations.txt"
# What COCO's own folder and CVAT's exports hold beside `instances_*.json`.
_OTHER_COCO_TASKS = ("captions", "person_keypoints", "stuff", "panoptic", "image_info", "labels_")

_Reader = Callable[[], Labelling]


class NoLabels(UserError):
    """A folder is not a data set, though it may hold pictures."""


def read_labels(path: Path, classes: Sequence[str] | None = None) -> Labelling:
    """A data set's labels. `classes` puts names to class numbers that the set does not name."""
    suffix = path.suffix.lower()
    if path.is_dir():
        return _read_folder(path, classes, join_formats)
    if not path.exists():
        raise UserError(f"There is no data set {path}. Name its folder, or its label file.")
    if suffix in _CONFIG_SUFFIXES:
        return read_config(path, classes)
    if suffix == ".txt":
        return _read_lists(path, classes)
    if suffix in _TABLE_SUFFIXES:
        return csv_labels.read_csv(path, ImageSearch(path))
    if (label_format := _format_of(path)) == _LABELME:
        return read_labelme([path], ImageSearch(path))
    if label_format == _CVAT:
        return read_cvat(path, ImageSearch(path))
    if suffix == ".json":
        return read_coco(path, ImageSearch(path))
    raise UserError(
        f"{path} is not a data set. Name a folder, or a list, JSON, CSV, CVAT XML, YAML or .data"
        " file."
    )


def _read_folder(
    folder: Path, classes: Sequence[str] | None, join: Callable[[dict[str, Labelling]], Labelling]
) -> Labelling:
    depth = len(folder.parts)
    files = [path for path in walk(folder) if _MASK_FOLDERS.isdisjoint(path.parts[depth:])]
    images = [path for path in files if is_picture(path)]
    by_format = _by_format(files, images)
    usable: dict[str, Labelling] = {}
    unusable: list[Labelling] = []
    notes = []
    for label_format, read in _readers(folder, files, images, by_format, classes):
        try:
            labelling = read()
        except UserError as error:
            if not usable or isinstance(error, Conflict):
                raise
            notes.append(f"Did not read the {label_format} in {folder}: {error}")
            continue
        if any(not label.problem for label in labelling.labels):
            usable[label_format] = labelling
        else:
            unusable.append(labelling)
            notes += [
                f"Did not read the {label_format} in {folder}: {label.problem}"
                for label in labelling.labels[:1]
            ]
    if usable:
        labelling = join(usable)
        labelling.notes += notes
        return labelling
    if training_list := _training_list_among(files, folder):
        return _read_lists(training_list, classes)
    if unusable and (images or unusable[0].path != folder):
        return max(unusable, key=lambda each: bool(each.labels))
    if unusable:
        raise NoLabels(f"{folder} holds labels but no images: name the folder that holds both.")
    unknown = by_format[_UNKNOWN]
    raise NoLabels(
        f"{folder} holds {count(len(images), 'picture')} and no labels for them in {_VOC}, {_YOLO},"
        f" {_COCO}, {_LABELME}, {_CVAT} or a {_CSV} with the columns filename, class, xmin, ymin,"
        " xmax and ymax. "
        + (f"None of these is: {some(unknown, 3)}. " if unknown else "")
        + "Name the folder that holds both pictures and labels."
    )


def _readers(
    folder: Path,
    files: Sequence[Path],
    images: Sequence[Path],
    by_format: dict[str, list[Path]],
    classes: Sequence[str] | None,
) -> Iterator[tuple[str, _Reader]]:
    """Each format that a folder holds, those that people edit before those made from them."""
    taken = set(by_format[_CVAT])
    layout = Layout(folder, [path for path in files if path not in taken], images)
    near = [path for path in files if len(path.parts) <= len(folder.parts) + 2]
    if not layout.is_voc and (config := _config_among(near, folder)):
        yield _YOLO, partial(read_config, config, classes)
    elif layout.label_files:
        yield _VOC if layout.is_voc else _YOLO, partial(layout.read, classes)
    taken.update(layout.label_files)
    rest = [path for path in files if path not in taken]
    if layout.label_files and any(path.suffix.lower() in (".xml", ".txt") for path in rest):
        other = Layout(folder, rest, images)
        if other.label_files:
            yield _VOC if other.is_voc else _YOLO, partial(other.read, None)

    search = ImageSearch(folder, images)

    def read(label_format: str) -> Labelling:
        found = by_format[label_format]
        if label_format == _LABELME:
            labelling = read_labelme(found, search)
        elif label_format == _LISTS:
            labelling = join_files([_read_roboflow_list(each, search, classes) for each in found])
        else:
            reader = {_COCO: read_coco, _CVAT: read_cvat, _CSV: csv_labels.read_csv}[label_format]
            labelling = join_files([reader(each, search) for each in found])
        listed = {label.image for label in labelling.labels}
        labelling.path = folder
        labelling.unlabelled = [path for path in images if path not in listed]
        return labelling

    for label_format in (_LABELME, _CVAT, _COCO, _CSV, _LISTS):
        if by_format[label_format]:
            yield label_format, partial(read, label_format)


def _by_format(files: Sequence[Path], images: Sequence[Path]) -> dict[str, list[Path]]:
    """The label files that `Layout` does not pair with images."""
    stems = {folded(path.stem) for path in images}
    found = defaultdict(list)
    xml = [path for path in files if path.suffix.lower() == ".xml"]
    # To open every file of a VOC set twice would be slow.
    if xml and _format_of(xml[0]) != _CVAT:
        xml = [path for path in xml if folded(path.stem) not in stems]
    for path in (*xml, *(p for p in files if p.suffix.lower() in (".json", *_TABLE_SUFFIXES))):
        found[_format_of(path)].append(path)
    found[_LISTS] = [path for path in files if path.name == _ROBOFLOW_LIST]
    if found[_LABELME]:  # so that an empty or damaged one is named
        found[_LABELME] += [
            path
            for path in found[_UNKNOWN]
            if path.suffix == ".json" and folded(path.stem) in stems
        ]
    if any(path.name.startswith("instances") for path in found[_COCO]):
        found[_COCO] = [p for p in found[_COCO] if not p.name.startswith(_OTHER_COCO_TASKS)]
    found[_COCO].sort(key=lambda path: path.name.startswith(MODEL_LABELS.stem))
    return found


def _format_of(path: Path) -> str:
    """What a JSON, XML or CSV file holds, going by how it begins."""
    suffix, start = path.suffix.lower(), _start_of(path)
    if suffix == ".xml" and re.search(rb"<annotations[\s>]", start[:4096]):
        return _CVAT if b"<annotation>" not in start else _UNKNOWN
    if suffix in _TABLE_SUFFIXES and csv_labels.holds_labels(start.decode(errors="replace")):
        return _CSV
    # A list is a detector's results, or another tool's export.
    if suffix == ".json" and not re.match(rb"[^{]*\[", start):
        if b'"imagePath"' in start or b'"imageData"' in start or b'"shape_type"' in start:
            return _LABELME
        if b'"file_name"' in start or b'"image_id"' in start:
            return _COCO
    return _UNKNOWN


def _training_list_among(files: Sequence[Path], folder: Path) -> Path | None:
    text_files = (path for path in files if path.suffix == ".txt" and path.parent == folder)
    return next((path for path in text_files if split_named(path.stem) == "train"), None)


def _config_among(files: Sequence[Path], folder: Path) -> Path | None:
    configs = [
        path
        for path in files
        if path.suffix.lower() in _CONFIG_SUFFIXES and mentions(path, b"names")
    ]
    configs = [path for path in configs if path.parent == folder] or configs
    configs = [path for path in configs if path.stem == "data"] or configs
    if len(configs) > 1:
        raise UserError(f"{folder} holds several data sets: {some(configs)}. Name one.")
    return configs[0] if configs else None


def mentions(path: Path, *words: bytes) -> bool:
    """Whether any of the words is in a file's first megabyte."""
    start = _start_of(path)
    return any(word in start for word in words)


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MEGABYTE).replace(b"\0", b"")


def _read_roboflow_list(path: Path, search: ImageSearch, given: Sequence[str] | None) -> Labelling:
    classes = classes_in(path.parent, given) or given
    return lists.read_list(path, classes, search.split_of_file(path))


def _read_lists(path: Path, given: Sequence[str] | None) -> Labelling:
    record = provenance.read_record(path)
    if record is None:
        return lists.read_lists(path, given)
    provenance.require_fresh(record, path, _read_source)
    whole = lists.read_lists(path, None, read_classes(path.with_name(CLASSES_FILE)))
    provenance.restore_flags(record, whole, path.parent)
    return whole


def _read_source(path: Path, classes: Sequence[str] | None) -> Labelling:
    """The labels that our lists were made from. A rival format beside them does not age those."""
    try:
        return read_labels(path, classes)
    except Conflict:
        return _read_folder(path, classes, lambda readings: next(iter(readings.values())))
