"""CreateML JSON: a list of images, each with boxes given by their centre, width and height."""

import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

from yolov3.data.annotations import Annotation, ImageRecord, RawDataset
from yolov3.data.formats import shapes
from yolov3.data.formats.base import Format
from yolov3.data.formats.merging import join_files
from yolov3.data.formats.parsing import is_json_list, read_json, start_of
from yolov3.data.layout.folder import DataFolder
from yolov3.data.limits import MAX_INDEX_BYTES
from yolov3.support.errors import UserError

# Roboflow and labelImg write the first key of each pair, and Apple's documentation the second.
_IMAGE_KEYS = ("image", "imagefilename")
_OBJECT_KEYS = ("annotations", "annotation")
_IMAGE = re.compile(rb'"image(filename)?"\s*:', re.IGNORECASE)
_NO_OBJECTS = re.compile(rb'"annotations?"\s*:\s*\[\s*\]')


def accepts(file: Path) -> bool:
    start = start_of(file, ".json")
    if not is_json_list(start) or not _IMAGE.search(start):
        return False
    # Label Studio's tasks have images and annotations too, beside their `data`.
    return b'"coordinates"' in start or bool(_NO_OBJECTS.search(start) and b'"data"' not in start)


def find(files: Sequence[Path], folder: DataFolder) -> list[Path]:
    return list(filter(accepts, files))


def read(files: Sequence[Path], folder: DataFolder) -> RawDataset:
    return join_files([_read_file(file, folder) for file in files])


FORMAT = Format("CreateML JSON", find, read, accepts)


def _read_file(file: Path, folder: DataFolder) -> RawDataset:
    entries = read_json(file, MAX_INDEX_BYTES)
    names = [_value(entry, _IMAGE_KEYS) for entry in entries]
    for number, name in enumerate(names, 1):
        if not name or not isinstance(name, str):
            raise UserError(f"{file}, entry {number}: there is no 'image'. Give the file's name.")
    split = folder.split_of_file(file)
    # labelImg saves one file for each image, so `test_1.json` names an image and not a split.
    if len(entries) == 1 and folder.has_image_for(file):
        split = folder.split_of_path(file)
        if PureWindowsPath(names[0]).stem != file.stem:  # both were renamed after labelling
            beside = folder.images_beside(file)
            names = [beside[0].name if len(beside) == 1 else file.stem]

    # Some scripts write an entry for each box, so one image may have several.
    records = {name: folder.record_for(name, file, split) for name in dict.fromkeys(names)}
    for entry, name in zip(entries, names, strict=True):
        _read_objects(records[name], _value(entry, _OBJECT_KEYS), f"{file}, {name}")
    folder.reconcile(list(records.values()), list(records))
    return RawDataset(folder.path, list(records.values()))


def _value(entry: Any, keys: Sequence[str]) -> Any:
    fields = entry.items() if isinstance(entry, dict) else ()
    return next((value for key, value in fields if key.lower() in keys), None)


def _read_objects(record: ImageRecord, objects: Any, where: str) -> None:
    record.gives_centres = True
    if not isinstance(objects, list):
        record.problem = f"{where}: there is no list of 'annotations'. For background, give []."
        return
    try:
        record.annotations += [_annotation(each) for each in objects]
    except ValueError as error:
        record.problem = f"{where}: {error}."


def _annotation(entry: Any) -> Annotation:
    coordinates = _value(entry, ["coordinates"])
    x, y, width, height = shapes.numbers(
        _value(coordinates, [key]) for key in ("x", "y", "width", "height")
    )
    name = shapes.shape_name(_value(entry, ["label"]))
    return Annotation(name, shapes.from_centre(x, y, width, height))
