"""LabelMe JSON: one file an image."""

import base64
import hashlib
import math
import os
from collections.abc import Sequence
from itertools import chain
from pathlib import Path, PureWindowsPath
from typing import Any

from yolov3.data.annotations import MAX_LABEL_BYTES, Annotation, ImageRecord, RawDataset
from yolov3.data.formats import shapes
from yolov3.data.formats.image_search import ImageSearch
from yolov3.data.formats.json_files import read_json
from yolov3.data.formats.paths import Finder, folded
from yolov3.media.images import IMAGE_SUFFIXES
from yolov3.support.errors import UserError
from yolov3.support.files import cache_folder, replacing
from yolov3.support.messages import progress, some

# A mask's two points are the corners of the patch that it fills.
_OUTLINED = ("rectangle", "polygon", "mask", "rotation", "oriented_rectangle", "quadrilateral")
_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_NOT_CLASSES = ("__ignore__", "_background_")


def read_labelme(files: Sequence[Path], search: ImageSearch) -> RawDataset:
    """The labels in some files of one data set."""
    raw, finder = RawDataset(search.path, []), Finder()
    skipped: list[tuple[str, Path]] = []
    first: dict[Path, ImageRecord] = {}
    for file in progress(files, "Reading labels", "file"):
        label = ImageRecord(file, file, split=search.split_of_folder(file))
        try:
            _fill(label, search, finder, skipped)
        except UserError as error:
            label.problem = str(error)
            label.image = search.label(file.stem, file, label.split).image
        if label.problem or (other := first.setdefault(label.image, label)) is label:
            raw.labels.append(label)
        elif other.annotations != label.annotations:
            other.problem = f"{other.source} and {file} both label {label.image}. Remove one."
    raw.notes += shapes.skipped_notes(skipped)
    return raw


def _fill(
    label: ImageRecord, search: ImageSearch, finder: Finder, skipped: list[tuple[str, Path]]
) -> None:
    file = label.source
    document = read_json(file, MAX_LABEL_BYTES)
    if not isinstance(document, dict) or not isinstance(document.get("shapes"), list):
        raise UserError(f"{file} is not LabelMe JSON: it has no 'shapes' list.")
    label.image = _image(document, file, search, finder)
    label.split = label.split or search.split_of_folder(label.image)
    label.declared_size = shapes.declared_size(
        document.get("imageWidth"), document.get("imageHeight")
    )
    annotations, groups = [], []
    for number, shape in enumerate(document["shapes"], 1):
        try:
            # Files from before version 3 have only polygons, and do not say so.
            if (kind := shape.get("shape_type") or "polygon") in _WITHOUT_AREA:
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
    label.annotations = shapes.join_parts(annotations, groups)


def _box(kind: str, points: Any) -> shapes.Box:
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


def _image(document: dict[str, Any], file: Path, search: ImageSearch, finder: Finder) -> Path:
    """The image of the file's own name, since `imagePath` goes stale when both are renamed."""
    written = str(document.get("imagePath") or "")
    path = PureWindowsPath(written)
    listed = finder.existing(file.parent / path.as_posix()) if path.name else None
    if listed and folded(path.stem) == folded(file.stem):
        return _without_detour(listed)
    namesakes = search.named(file.stem)
    beside = [image for image in namesakes if image.parent == file.parent]
    if beside[1:]:
        beside = [each for each in beside if folded(each.suffix) == folded(path.suffix)] or beside
    if beside[1:]:
        raise UserError(f"{file} fits {some(beside)}. Rename one.")
    if beside:
        return beside[0]
    if listed:
        return _without_detour(listed)
    is_stale = namesakes and not set(namesakes).intersection(search.named(path.name))
    found = search.label(file.stem if is_stale else written, file, search.split_of_folder(file))
    if embedded := (found.problem or not namesakes) and document.get("imageData"):
        return _extracted(embedded, file, path.suffix)
    if found.problem:
        raise UserError(found.problem)
    return found.image


def _without_detour(path: Path) -> Path:
    """`labels/../images/a.jpg` as the folder's own listing has it."""
    direct = Path(os.path.normpath(path))
    return direct if direct == path or (direct.exists() and direct.samefile(path)) else path


def _extracted(image_data: Any, file: Path, suffix: str) -> Path:
    """The image that a file embeds, in the cache, since the data set is not ours to write to."""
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
