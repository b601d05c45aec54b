"""Tells a data set's format from its path, and reads its labels."""

from collections.abc import Sequence
from pathlib import Path

from yolov3.data import lists, provenance, yolo_text
from yolov3.data.coco import MODEL_LABELS, read_coco
from yolov3.data.folders import Layout
from yolov3.data.images import is_picture
from yolov3.data.labels import Labelling, split_named
from yolov3.data.yolo_config import read_config
from yolov3.errors import UserError
from yolov3.files import walk
from yolov3.messages import count, some
from yolov3.name_files import read_classes

_CONFIG_SUFFIXES = (".yaml", ".yml", ".data")
_MASK_FOLDERS = {"SegmentationClass", "SegmentationObject"}
_MAX_JSON_FILES = 20


class NoLabels(UserError):
    """A folder is not a data set, though it may hold pictures."""


def read_labels(path: Path, classes: Sequence[str] | None = None) -> Labelling:
    """A data set's labels. `classes` puts names to class numbers that the set does not name."""
    suffix = path.suffix.lower()
    if path.is_dir():
        return _read_folder(path, classes)
    if not path.exists():
        raise UserError(f"There is no data set {path}. Name its folder, or its list, JSON or YAML.")
    if suffix == ".json":
        return read_coco(path, [path])
    if suffix in _CONFIG_SUFFIXES:
        return read_config(path, classes)
    if suffix == ".txt":
        return _read_lists(path, classes)
    raise UserError(
        f"{path} is not a data set. Name a folder, or a .txt, .json, .yaml or .data file."
    )


def _read_folder(folder: Path, classes: Sequence[str] | None) -> Labelling:
    depth = len(folder.parts)
    files = [path for path in walk(folder) if _MASK_FOLDERS.isdisjoint(path.parts[depth:])]
    layout = Layout(folder, files, [path for path in files if is_picture(path)])
    near = [path for path in files if len(path.parts) <= depth + 2]
    if not layout.is_voc and (config := _config_among(near, folder)):
        return read_config(config, classes)
    if layout.label_files:
        return layout.read(classes)
    if json_files := _coco_files_among(near):
        labelling = read_coco(folder, json_files)
        listed = {label.image for label in labelling.labels}
        labelling.unlabelled = [path for path in layout.pictures if path not in listed]
        return labelling
    text_files = [path for path in near if path.parent == folder and path.suffix == ".txt"]
    if training_lists := [path for path in text_files if split_named(path.stem) == "train"]:
        return _read_lists(training_lists[0], classes)
    raise NoLabels(
        f"{folder} holds {count(len(layout.pictures), 'picture')} and no labels for them in VOC"
        " XML, YOLO text or COCO JSON. Name the folder that holds both pictures and labels."
    )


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


def _coco_files_among(files: Sequence[Path]) -> list[Path]:
    """The JSON files that hold a set's labels: its own, then any that a model added."""
    found = [path for path in files if path.suffix.lower() == ".json"]
    added = [path for path in found if path.name.startswith(MODEL_LABELS.stem)]
    return _own_coco_files([path for path in found if path not in added]) + added


def _own_coco_files(found: list[Path]) -> list[Path]:
    # The official folder also holds captions and keypoints.
    found = [path for path in found if path.name.startswith("instances")] or found
    if len(found) > _MAX_JSON_FILES:
        return []  # one file an image is some other format
    found = [path for path in found if mentions(path, b'"images"', b'"image_id"')]
    if len(found) > 1:
        found = [p for p in found if split_named(p.stem) or split_named(p.parent.name)] or found
    if len(found) > 1 and not any(split_named(p.stem) or split_named(p.parent.name) for p in found):
        raise UserError(
            f"There are several COCO files, and no name tells a split: {some(found)}. Name one."
        )
    return found


def mentions(path: Path, *words: bytes) -> bool:
    """Whether any of the words is in a file's first megabyte."""
    with path.open("rb") as file:
        start = file.read(2**20).replace(b"\0", b"")
    return any(word in start for word in words)


def _read_lists(path: Path, given: Sequence[str] | None) -> Labelling:
    record = provenance.read_record(path)
    if record:
        provenance.require_fresh(record, path, read_labels)
        classes: Sequence[str] | None = read_classes(path.with_name(provenance.CLASSES_FILE))
    elif given is None and (class_file := yolo_text.class_file_in([path.parent])):
        classes = read_classes(class_file)
    else:
        classes = given
    whole = Labelling(path, [], classes, numbered=record is None)
    for split, file in lists.sibling_lists(path).items():
        part = lists.read_list(file, classes, split)
        whole.labels += part.labels
        whole.unlabelled += part.unlabelled
    if record:
        provenance.restore_flags(record, whole, path.parent)
    return whole
