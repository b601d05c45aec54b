"""Tells a data set's format from its path, and reads its labels."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from yolov3.data.annotations import RawDataset, split_named
from yolov3.data.formats import csv_labels, list_record, lists
from yolov3.data.formats.class_files import CLASSES_FILE, RECORD_FILE, classes_in
from yolov3.data.formats.coco import read_coco
from yolov3.data.formats.cvat import read_cvat
from yolov3.data.formats.folders import Layout
from yolov3.data.formats.image_search import ImageSearch
from yolov3.data.formats.kinds import TABLE_SUFFIXES, Format, files_by_format, format_of, start_of
from yolov3.data.formats.labelme import read_labelme
from yolov3.data.formats.merging import Conflict, join_files, join_formats
from yolov3.data.formats.yolo_config import read_config
from yolov3.media.images import is_image
from yolov3.support.errors import UserError
from yolov3.support.messages import count, some
from yolov3.support.name_files import read_classes
from yolov3.support.scanning import walk

_CONFIG_SUFFIXES = (".yaml", ".yml", ".data")
_MASK_FOLDERS = {"SegmentationClass", "SegmentationObject"}

_Reader = Callable[[], RawDataset]


class NoLabels(UserError):
    """A folder is not a data set, though it may hold images."""


def read_labels(path: Path, classes: Sequence[str] | None = None) -> RawDataset:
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
    if suffix in TABLE_SUFFIXES:
        return csv_labels.read_csv(path, ImageSearch(path))
    if (label_format := format_of(path)) == Format.LABELME:
        return read_labelme([path], ImageSearch(path))
    if label_format == Format.CVAT:
        return read_cvat(path, ImageSearch(path))
    if suffix == ".json":
        return read_coco(path, ImageSearch(path))
    raise UserError(
        f"{path} is not a data set. Name a folder, or a list, JSON, CSV, CVAT XML, YAML or .data"
        " file."
    )


def _read_folder(
    folder: Path, classes: Sequence[str] | None, join: Callable[[dict[str, RawDataset]], RawDataset]
) -> RawDataset:
    depth = len(folder.parts)
    files = [path for path in walk(folder) if _MASK_FOLDERS.isdisjoint(path.parts[depth:])]
    images = [path for path in files if is_image(path)]
    by_format = files_by_format(files, images)
    unknown = [path for path in by_format[Format.UNKNOWN] if path.name != RECORD_FILE]
    usable: dict[str, RawDataset] = {}
    unusable: list[RawDataset] = []
    notes = []
    for label_format, read in _readers(folder, files, images, by_format, classes):
        try:
            raw = read()
        except UserError as error:
            if not usable or isinstance(error, Conflict):
                raise
            notes.append(f"Did not read the {label_format} in {folder}: {error}")
            continue
        if any(not label.problem for label in raw.labels):
            usable[label_format] = raw
        else:
            unusable.append(raw)
            notes += [
                f"Did not read the {label_format} in {folder}: {label.problem}"
                for label in raw.labels[:1]
            ]
    if usable:
        raw = join(usable)
        raw.notes += notes
        # They may be the labels of those images: an empty val.json, or a table with no header.
        if raw.unlabelled and unknown:
            raw.notes.append(f"These files are in no known label format: {some(unknown, 3)}")
        return raw
    if training_list := _training_list_among(files, folder):
        return _read_lists(training_list, classes)
    if unusable and (images or unusable[0].path != folder):
        return max(unusable, key=lambda each: bool(each.labels))
    if unusable:
        raise NoLabels(f"{folder} holds labels but no images: name the folder that holds both.")
    raise NoLabels(
        f"{folder} holds {count(len(images), 'image')} and no labels for them in VOC XML, YOLO"
        " text, COCO JSON, LabelMe JSON, CVAT XML or a CSV with the columns filename, class, xmin,"
        " ymin, xmax and ymax. "
        + (f"None of these is: {some(unknown, 3)}. " if unknown else "")
        + "Name the folder that holds both images and labels."
    )


def _readers(
    folder: Path,
    files: Sequence[Path],
    images: Sequence[Path],
    by_format: dict[Format, list[Path]],
    classes: Sequence[str] | None,
) -> Iterator[tuple[Format, _Reader]]:
    """Each format that a folder holds, those that people edit before those made from them."""
    taken = set(by_format[Format.CVAT])
    layout = Layout(folder, [p for p in files if p not in taken] if taken else files, images)
    near = [path for path in files if len(path.parts) <= len(folder.parts) + 2]
    if not layout.is_voc and (config := _config_among(near, folder)):
        yield Format.YOLO, partial(read_config, config, classes)
    elif layout.label_files:
        yield Format.VOC if layout.is_voc else Format.YOLO, partial(layout.read, classes)
    rival_suffix = ".txt" if layout.is_voc else ".xml"
    if layout.label_files and any(path.suffix.lower() == rival_suffix for path in files):
        taken.update(layout.label_files)
        other = Layout(folder, [path for path in files if path not in taken], images)
        if other.label_files:
            yield Format.VOC if other.is_voc else Format.YOLO, partial(other.read, None)

    search = ImageSearch(folder, images)

    def read(label_format: Format) -> RawDataset:
        found = by_format[label_format]
        if label_format == Format.LABELME:
            raw = read_labelme(found, search)
        elif label_format == Format.LISTS:
            raw = join_files([_read_roboflow_list(each, search, classes) for each in found])
        else:
            reader = {
                Format.COCO: read_coco,
                Format.CVAT: read_cvat,
                Format.CSV: csv_labels.read_csv,
            }[label_format]
            raw = join_files([reader(each, search) for each in found])
        listed = {label.image for label in raw.labels}
        raw.path = folder
        raw.unlabelled = [path for path in images if path not in listed]
        return raw

    for label_format in (Format.LABELME, Format.CVAT, Format.COCO, Format.CSV, Format.LISTS):
        if by_format[label_format]:
            yield label_format, partial(read, label_format)


def _training_list_among(files: Sequence[Path], folder: Path) -> Path | None:
    """A list that holds a folder's labels, and is not merely made from them."""
    for path in files:
        if path.suffix == ".txt" and path.parent == folder and split_named(path.stem) == "train":
            record = list_record.read_record(path)
            if record is None or (folder / record.data).resolve() != folder.resolve():
                return path
    return None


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
    start = start_of(path)
    return any(word in start for word in words)


def _read_roboflow_list(path: Path, search: ImageSearch, given: Sequence[str] | None) -> RawDataset:
    classes = classes_in(path.parent, given) or given
    return lists.read_list(path, classes, search.split_of_file(path))


def _read_lists(path: Path, given: Sequence[str] | None) -> RawDataset:
    record = list_record.read_record(path)
    if record is None:
        return lists.read_lists(path, given)
    list_record.require_fresh(record, path, _read_source)
    whole = lists.read_lists(path, None, read_classes(path.with_name(CLASSES_FILE)))
    list_record.restore_flags(record, whole, path.parent)
    return whole


def _read_source(path: Path, classes: Sequence[str] | None) -> RawDataset:
    """The labels that our lists were made from. A rival format beside them does not age those."""
    try:
        return read_labels(path, classes)
    except Conflict:
        return _read_folder(path, classes, lambda readings: next(iter(readings.values())))
