"""The files that describe a YOLO text data set: `data.yaml`, and Darknet's `.data`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from yolov3.data import yolo_text
from yolov3.data.images import is_picture
from yolov3.data.labels import Labelling
from yolov3.data.lists import read_list
from yolov3.data.paths import Finder
from yolov3.errors import UserError
from yolov3.files import MEGABYTE, read_bytes, read_lines, walk
from yolov3.name_files import checked_classes, read_classes

_SPLIT_KEYS = {"train": "train", "val": "val", "valid": "val", "test": "test"}


def read_config(path: Path, given_classes: Sequence[str] | None) -> Labelling:
    """Every split that the file names. `given_classes` serves where it names no classes."""
    settings = _read_data(path) if path.suffix.lower() == ".data" else _read_yaml(path)
    finder = Finder()
    # Darknet's paths start where it was run, which is usually one folder up.
    bases = [path.parent, path.absolute().parent.parent, Path()]
    if isinstance(root := settings.get("path"), str) and (found := finder.find(root, bases)):
        bases.insert(0, found)
    if path.suffix.lower() != ".data":
        del bases[-2:]

    def locate(key: str, written: Any) -> Path:
        if not isinstance(written, str):
            raise UserError(f"{path}: '{key}' must be a path, or a list of paths.")
        # Roboflow writes ../train/images for what lies beside the file.
        found = finder.find(written.removeprefix("../"), bases[:1]) or finder.find(written, bases)
        if found := found or finder.existing(path.parent / Path(written).name):
            return found
        raise UserError(f"{path}: '{key}' names {written}, which is not there. Correct the path.")

    names = settings.get("names")
    own_classes = read_classes(locate("names", names)) if isinstance(names, str) and names else None
    classes = own_classes or _inline_classes(names, path)
    stated = settings.get("nc") or settings.get("classes")
    if classes and isinstance(stated, str) and stated.removesuffix(".0") != str(len(classes)):
        raise UserError(f"{path} counts {stated} classes but names {len(classes)}. Correct one.")

    whole = Labelling(path, [], classes or given_classes, numbered=not classes)
    for key, split in _SPLIT_KEYS.items():
        entries = settings.get(key) or []
        for entry in entries if isinstance(entries, list) else [entries]:
            if entry in ("null", "~"):
                continue
            try:
                source = locate(key, entry)
            except UserError as error:
                if split == "train":
                    raise
                whole.notes.append(str(error))  # exports name splits that they left empty
                continue
            read = _read_folder if source.is_dir() else read_list
            part = read(source, whole.declared_classes, split, bases)
            whole.labels += part.labels
            whole.unlabelled += part.unlabelled
    if not whole.labels and not whole.unlabelled:
        raise UserError(f"{path} names no pictures under 'train', 'val' or 'test'.")
    return whole


def _read_folder(
    folder: Path, classes: Sequence[str] | None, split: str, _: Sequence[Path]
) -> Labelling:
    finder = Finder()
    part = Labelling(folder, [])
    for image in filter(is_picture, walk(folder)):
        if label_file := yolo_text.label_file_for(image, finder):
            part.labels.append(yolo_text.read_label(label_file, image, classes))
            part.labels[-1].split = split
        else:
            part.unlabelled.append(image)
    return part


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        # This loader keeps every value as text: `no` and `007` are class names.
        settings = yaml.load(read_bytes(path, MEGABYTE), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        cause = getattr(error, "problem", None) or "save it as UTF-8"
        raise UserError(f"{where}: malformed YAML ({cause}).") from error
    if not isinstance(settings, dict):
        raise UserError(f"{path} does not describe a data set: it needs 'train' and 'names'.")
    return settings


def _read_data(path: Path) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for number, text in read_lines(path, MEGABYTE):
        key, equals, value = text.partition("=")
        if text.startswith(("#", ";")):
            continue
        if not equals:
            raise UserError(f"{path}, line {number}: expected 'key = value'.")
        settings.setdefault(key.strip(), value.partition(" #")[0].strip())
    return settings


def _inline_classes(names: Any, path: Path) -> tuple[str, ...] | None:
    if not names:
        return None
    if isinstance(names, dict):
        names = [names.get(str(number)) for number in range(len(names))]
    if not all(isinstance(name, str) and name.strip() for name in names):
        raise UserError(
            f"{path}: 'names' must be a list of names, or number them from 0 with no gap."
        )
    return checked_classes(names, path)
