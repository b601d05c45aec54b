"""LabelMe JSON: one file for each image."""

import base64
import hashlib
import math
import os
from collections.abc import Sequence
from itertools import chain
from pathlib import Path, PureWindowsPath
from typing import Any

from yolov3.data.annotations import Annotation, Box, ImageRecord, RawDataset
from yolov3.data.formats import coco, shapes
from yolov3.data.formats.base import Format
from yolov3.data.formats.parsing import read_json, start_of_json_object
from yolov3.data.layout.folder import DataFolder
from yolov3.data.layout.paths import PathFinder, folded
from yolov3.data.limits import MAX_LABEL_BYTES
from yolov3.media.images import IMAGE_SUFFIXES
from yolov3.support.errors import UserError
from yolov3.support.files import cache_folder, replacing
from yolov3.support.messages import progress, some

# A mask's two points are the corners of the patch that it fills.
_OUTLINED = ("rectangle", "polygon", "mask", "rotation", "oriented_rectangle", "quadrilateral")
_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_TELLING_KEYS = (b'"imagePath"', b'"imageData"', b'"shape_type"')
_NOT_CLASSES = ("__ignore__", "_background_")


def accepts(file: Path) -> bool:
    start = start_of_json_object(file)
    return any(key in start for key in _TELLING_KEYS) and not coco.begins_like_coco(start)


def find(files: Sequence[Path], folder: DataFolder) -> list[Path]:
    """LabelMe's files, and other JSON files named after an image, so that damage is reported."""
    found = dict.fromkeys(filter(accepts, files))
    if not found:
        return []
    others = (path for path in files if path not in found and path.suffix == ".json")
    return [*found, *(p for p in others if folder.has_image_for(p) and not coco.find([p], folder))]


def read(files: Sequence[Path], folder: DataFolder) -> RawDataset:
    raw_dataset, finder = RawDataset(folder.path, []), PathFinder()
    skipped: list[tuple[str, Path]] = []
    first: dict[Path, ImageRecord] = {}
    for file in progress(files, "Reading labels", "file"):
        record = ImageRecord(file, file, split=folder.split_of_path(file))
        try:
            _read_into(record, folder, finder, skipped)
        except UserError as error:
            record.problem = str(error)
            record.image = folder.record_for(file.stem, file, record.split).image
        other = record if record.problem else first.setdefault(record.image, record)
        if other is record:
            raw_dataset.records.append(record)
        elif other.annotations != record.annotations:
            other.problem = f"{other.source} and {file} both label {record.image}. Remove one."
    raw_dataset.notes += shapes.skipped_notes(skipped)
    return raw_dataset


FORMAT = Format("LabelMe JSON", find, read, accepts)


def _read_into(
    record: ImageRecord, folder: DataFolder, finder: PathFinder, skipped: list[tuple[str, Path]]
) -> None:
    file = record.source
    document = read_json(file, MAX_LABEL_BYTES)
    if not isinstance(document, dict) or not isinstance(document.get("shapes"), list):
        raise UserError(f"{file} is not LabelMe JSON: it has no 'shapes' list.")
    record.image = _image(document, file, folder, finder)
    record.split = record.split or folder.split_of_path(record.image)
    width, height = document.get("imageWidth"), document.get("imageHeight")
    record.declared_size = shapes.declared_size(width, height)
    annotations, groups = [], []
    for number, shape in enumerate(document["shapes"], 1):
        try:
            # Files from before version 3 have only polygons, and do not say so.
            kind = shape.get("shape_type") or "polygon"
            if kind in _WITHOUT_AREA:
                skipped.append((kind, file))
            elif shape.get("label") in _NOT_CLASSES:
                skipped.append((shape["label"], file))
            else:
                name, box = shapes.shape_name(shape.get("label")), _box(kind, shape["points"])
                annotations.append(Annotation(name, box, difficult=shape.get("difficult") is True))
                groups.append(shape.get("group_id") if kind in ("polygon", "mask") else None)
        except ValueError as error:
            raise UserError(f"{file}, shape {number}: {error}.") from error
        except (KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{file}, shape {number}: it has no list of points.") from error
    record.annotations = shapes.join_parts(annotations, groups)


def _box(kind: str, points: Any) -> Box:
    if any(len(point) != 2 for point in points):
        raise ValueError("a point is not an x and a y")
    if kind in _OUTLINED:
        return shapes.around_points(chain.from_iterable(points))
    if kind != "circle":
        raise ValueError(f"the shape type '{kind}' is unknown. Draw a rectangle or a polygon")
    if len(points) != 2:
        raise ValueError("a circle is two points, its centre and one on its edge")
    centre, edge = map(shapes.numbers, points)
    radius = math.dist(centre, edge)
    return shapes.around_ellipse(centre[0], centre[1], radius, radius)


def _image(document: dict[str, Any], file: Path, folder: DataFolder, finder: PathFinder) -> Path:
    """Find a file's image. Its own name counts first, since renaming leaves `imagePath` stale."""
    written = str(document.get("imagePath") or "")
    path = PureWindowsPath(written)
    listed = finder.existing(file.parent / path.as_posix()) if path.name else None
    if listed and folded(path.stem) == folded(file.stem):
        return _normalised(listed)
    beside = folder.images_beside(file)
    if beside[1:]:
        beside = [each for each in beside if folded(each.suffix) == folded(path.suffix)] or beside
    if beside[1:]:
        raise UserError(f"{file} fits {some(beside)}. Rename one.")
    if beside:
        return beside[0]
    if listed:
        return _normalised(listed)
    namesakes = folder.images_named(file.stem)
    is_stale = namesakes and not set(namesakes).intersection(folder.images_named(path.name))
    found = folder.record_for(file.stem if is_stale else written, file, folder.split_of_path(file))
    if (found.problem or not namesakes) and document.get("imageData"):
        return _extracted(document["imageData"], file, path.suffix)
    if found.problem:
        raise UserError(found.problem)
    return found.image


def _normalised(path: Path) -> Path:
    """Shorten `labels/../images/a.jpg` to `images/a.jpg`, as the folder's listing has it."""
    direct = Path(os.path.normpath(path))
    return direct if direct == path or (direct.exists() and direct.samefile(path)) else path


def _extracted(image_data: Any, file: Path, suffix: str) -> Path:
    """Save the image that a file embeds, and return its path.

    It goes into the cache, because reading a data set must not change it.
    """
    try:
        content = base64.b64decode(image_data)
    except (ValueError, TypeError) as error:
        raise UserError(f"{file}: its image is missing, and imageData is damaged.") from error
    name = file.stem + (suffix if suffix.lower() in IMAGE_SUFFIXES else ".jpg")
    image = cache_folder() / "labelme" / hashlib.sha256(content).hexdigest()[:16] / name
    if not image.exists():
        with replacing(image) as partial:
            partial.write_bytes(content)
    return image
