"""COCO JSON: one file for each split."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

from yolov3.data.annotations import Annotation, Box, ImageRecord, RawDataset
from yolov3.data.dataset import UNSPLIT
from yolov3.data.formats import shapes
from yolov3.data.formats.base import Format, Writer, Written
from yolov3.data.formats.checksums import CHECKSUM_KEY, annotations_checksum
from yolov3.data.formats.merging import join_files
from yolov3.data.formats.parsing import read_json, start_of_json_object
from yolov3.data.grouping import grouped
from yolov3.data.layout.folder import DataFolder
from yolov3.data.layout.paths import folded
from yolov3.data.limits import MAX_INDEX_BYTES
from yolov3.data.split_names import CVAT_UNSPLIT
from yolov3.support.errors import UserError
from yolov3.support.messages import some
from yolov3.support.name_files import clean_name

PRELABEL_FILE = Path("model-labels.json")

_KEPT_KEYS = frozenset(
    "images annotations categories id file_name width height image_id category_id bbox iscrowd name"
    f" supercategory counts size rotation licenses url occluded is_crowd"
    f" {CHECKSUM_KEY}".split()
)
_TELLING_KEYS = ((b'"images"', b'"file_name"'), (b'"image_id"', b'"category_id"'))
# What COCO's own folder and CVAT's exports hold beside `instances_*.json`.
_OTHER_TASKS = ("captions", "person_keypoints", "stuff", "panoptic", "image_info", "labels_")
# CVAT writes this in every file. The exports of other tools have a real licence, or none.
_CVAT_LICENSES = [{"name": "", "id": 0, "url": ""}]
_NO_BOX: tuple[object, ...] = (None, [], [0, 0, 0, 0])


def accepts(file: Path) -> bool:
    return file.suffix.lower() == ".json"


def find(files: Sequence[Path], folder: DataFolder) -> list[Path]:
    return [path for path in files if begins_like_coco(start_of_json_object(path))]


def read(files: Sequence[Path], folder: DataFolder) -> RawDataset:
    if any(path.name.startswith("instances") for path in files):
        files = [path for path in files if not path.name.startswith(_OTHER_TASKS)]
    files = sorted(files, key=lambda path: path.name.startswith(PRELABEL_FILE.stem))
    return join_files([_read_file(file, folder) for file in files])


FORMAT = Format("COCO JSON", find, read, accepts)


def begins_like_coco(start: bytes) -> bool:
    return any(first in start and second in start for first, second in _TELLING_KEYS)


def _read_file(file: Path, folder: DataFolder) -> RawDataset:
    document = _load(file, "images", "annotations", "categories")
    with _checking(file):
        names = _class_names(document, file)
        notes = _settle_crowd_masks(document, names, file)
        records = _records(document, names, file, folder)
    return RawDataset(folder.path, records, tuple(dict.fromkeys(names.values())), notes=notes)


def _settle_crowd_masks(document: dict[str, Any], names: dict[str, str], file: Path) -> list[str]:
    """Take CVAT's masks as objects, since it sets `iscrowd` on them all. Returns the notes."""
    annotations, is_from_cvat = document["annotations"], document.get("licenses") == _CVAT_LICENSES
    masks = [each for each in annotations if "crowd_mask" in each]
    if objects := [each for each in masks if is_from_cvat or each["crowd_mask"] == "from CVAT"]:
        for annotation in objects:
            annotation["iscrowd"] = 0
        return [
            f"Each mask in {file} is taken as one object, because CVAT marks every mask as a crowd."
        ]
    only_crowds = {_key(each["category_id"]) for each in masks}
    only_crowds -= {_key(each["category_id"]) for each in annotations if not _is_crowd(each)}
    if classes := [name for key, name in names.items() if key in only_crowds]:
        return [
            f"{file} has only crowds, which are not learned, of: {some(classes)}. Some tools mark"
            " every mask as a crowd. If these masks are single objects, set their 'iscrowd' to 0."
        ]
    return []


def _is_crowd(annotation: dict[str, Any]) -> bool:
    return annotation.get("iscrowd") in (1, "1")


def read_ids(file: Path, images: Collection[Path]) -> tuple[dict[Path, Any], dict[str, Any]]:
    """Look up the ids that a COCO file gives to some images, and to its classes.

    Returns the id of each of `images` that the file lists, and the id of each class name.
    """
    document = _load(file, "images", "categories")
    with _checking(file):
        by_name = defaultdict(list)
        for image in document["images"]:
            parts = PurePosixPath(folded(image["file_name"]).replace("\\", "/")).parts
            by_name[parts[-1:]].append((parts, image["id"]))
        categories = {_name(category, file): category["id"] for category in document["categories"]}
    image_ids = {}
    for image in images:
        own = tuple(map(folded, image.absolute().parts))
        namesakes = by_name[own[-1:]]
        fitting = [each for parts, each in namesakes if own[-len(parts) :] == parts]
        ids = fitting or [each for _, each in namesakes]
        if len(ids) == 1:
            image_ids[image] = ids[0]
    if len(set(image_ids.values())) < len(image_ids):
        raise UserError(f"Several images match one entry of {file}. Pass only its own images.")
    return image_ids, categories


def write(records: Sequence[ImageRecord], classes: Sequence[str], folder: Path) -> Written:
    texts = {}
    for split, members in grouped(records, lambda record: record.split or CVAT_UNSPLIT).items():
        text = json_text(members, classes, members[0].image.parent)
        texts[folder / "annotations" / f"instances_{split}.json"] = text
    difficult = sum(each.difficult and not each.crowd for r in records for each in r.annotations)
    loss = "COCO has no difficult objects: wrote {:,} as crowds, which also go unscored."
    return texts, {loss: difficult}


WRITER = Writer(lambda split: f"images/{CVAT_UNSPLIT if split == UNSPLIT else split}", write)


def json_text(records: Sequence[ImageRecord], classes: Sequence[str], folder: Path) -> str:
    """The text of a COCO file for these records. File names are relative to `folder`.

    An image that a model labelled gets a checksum.
    """
    category_ids = {name: number for number, name in enumerate(classes, 1)}
    images, annotations = [], list[dict[str, Any]]()
    for image_id, record in enumerate(records, 1):
        image = {"id": image_id, "file_name": record.image.relative_to(folder).as_posix()}
        image |= zip(("width", "height"), record.declared_size or (), strict=True)
        as_read = []
        for annotation in record.annotations:
            x1, y1, x2, y2 = annotation.box
            width, height, ignored = round(x2 - x1, 6), round(y2 - y1, 6), not annotation.counted
            box = x1, y1, x1 + width, y1 + height
            as_read.append(Annotation(annotation.name, box, crowd=ignored))
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": category_ids[annotation.name],
                    "bbox": [x1, y1, width, height],
                    "area": round(width * height, 3),
                    "iscrowd": int(ignored),
                    "segmentation": [],  # CVAT refuses an annotation without it
                }
            )
        if record.model_labelled:
            image[CHECKSUM_KEY] = annotations_checksum(as_read)
        images.append(image)
    categories = [
        {"id": number, "name": name, "supercategory": ""} for name, number in category_ids.items()
    ]
    content = {"images": images, "annotations": annotations, "categories": categories}
    document = {"info": {}, "licenses": [], **content}
    return json.dumps(document, indent=1) + "\n"


@contextmanager
def _checking(file: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, AttributeError) as error:
        cause = f"an entry has no {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{file} is not valid COCO JSON: {cause}.") from error


def _load(file: Path, *lists: str) -> dict[str, Any]:
    document = read_json(file, MAX_INDEX_BYTES, _without_bulk)
    for key in lists:
        if not isinstance(document, dict) or not isinstance(document.get(key), list):
            raise UserError(f"{file} is not COCO JSON: it has no '{key}' list.")
    return document


def _without_bulk(entry: dict[str, Any]) -> dict[str, Any]:
    """Keep only what is needed of a parsed JSON object, to save memory.

    Outlines make up most of a file, and are needed only where there is no box.
    """
    kept = {key: value for key, value in entry.items() if key in _KEPT_KEYS}
    outline, attributes = entry.get("segmentation"), entry.get("attributes")
    attributes = attributes if isinstance(attributes, dict) else {}
    is_called_crowd = attributes.get("is_crowd") or attributes.get("iscrowd")
    if isinstance(outline, dict) and _is_crowd(entry) and not is_called_crowd:
        # CVAT's `occluded` outlasts the scripts that split or join its files.
        kept["crowd_mask"] = "from CVAT" if "occluded" in attributes else "from any tool"
    if outline:
        if entry.get("bbox") in _NO_BOX:
            kept["segmentation"] = outline
    # CVAT gives a turned box as it was before the turn; an outline's box is already the right one.
    elif attributes.get("rotation"):
        kept["rotation"] = attributes["rotation"]
    return kept


def _key(identifier: Any) -> str:
    """Ids are compared as text: tools write the same one as 7, 7.0 and "7"."""
    return str(identifier).removesuffix(".0")


def _class_names(document: dict[str, Any], file: Path) -> dict[str, str]:
    used = {_key(annotation["category_id"]) for annotation in document["annotations"]}
    categories = sorted(document["categories"], key=lambda each: _key(each["id"]).zfill(20))
    parents = {category.get("supercategory") for category in categories[1:]}
    # Roboflow puts an unused category 0 first, as the parent of all the others.
    if categories and _key(categories[0]["id"]) == "0" and "0" not in used:
        categories = categories[1:] if parents == {categories[0]["name"]} else categories
    return {_key(category["id"]): _name(category, file) for category in categories}


def _name(category: dict[str, Any], file: Path) -> str:
    name = "" if category["name"] is None else clean_name(str(category["name"]))
    if not name:
        raise UserError(f"{file}: category {category['id']} has no name. Give it one.")
    return name


def _records(
    document: dict[str, Any], names: dict[str, str], file: Path, folder: DataFolder
) -> list[ImageRecord]:
    split = folder.split_of_file(file)
    records: dict[str, ImageRecord] = {}
    for image in document["images"]:
        key = _key(image["id"])
        if key in records:
            raise UserError(f"{file}: two images have the id {key}, so their boxes are mixed up.")
        if not isinstance(image["file_name"], str):
            raise UserError(f"{file}: image {key} has no file_name. Give it one.")
        record = records[key] = folder.record_for(image["file_name"], file, split)
        record.declared_size = shapes.declared_size(image.get("width"), image.get("height"))
    folder.reconcile(list(records.values()), [image["file_name"] for image in document["images"]])

    annotations = document["annotations"]
    annotations.reverse()
    while annotations:  # taken off one by one, so that the parsed file shrinks as records grow
        annotation = annotations.pop()
        key = _key(annotation["image_id"])
        if key not in records:
            raise UserError(f"{_location(file, annotation)}: no image has the id {key}.")
        try:
            records[key].annotations.append(_annotation(annotation, names))
        except ValueError as error:
            records[key].problem = f"{_location(file, annotation)}: {error}."
    for image, record in zip(document["images"], records.values(), strict=True):
        if stored := image.get(CHECKSUM_KEY):
            record.model_labelled = stored == annotations_checksum(record.annotations)
    return list(records.values())


def _location(file: Path, annotation: dict[str, Any]) -> str:
    return f"{file}, annotation {annotation.get('id', 'without an id')}"


def _annotation(annotation: dict[str, Any], names: dict[str, str]) -> Annotation:
    name = names.get(_key(annotation["category_id"]))
    if name is None:
        raise ValueError(f"category id {annotation['category_id']} is not among the categories")
    return Annotation(name, _box(annotation), crowd=_is_crowd(annotation))


def _box(annotation: dict[str, Any]) -> Box:
    if outline := annotation.get("segmentation"):
        return _around_outline(outline)
    try:
        x, y, width, height = shapes.numbers(annotation["bbox"])
    except (KeyError, ValueError):
        raise ValueError("its bbox is not four numbers") from None
    box = x, y, x + width, y + height
    if degrees := annotation.get("rotation"):
        return shapes.around_turned(box, *shapes.numbers([degrees]))
    return box


def _around_outline(outline: Any) -> Box:
    """The box around polygons, or around a mask in either kind of run-length encoding."""
    try:
        if not isinstance(outline, dict):
            polygons = outline if isinstance(outline[0], list) else [outline]
            corners = [shapes.around_points(polygon) for polygon in polygons]
            return shapes.around_points(chain.from_iterable(corners))
        from faster_coco_eval.core import mask

        if isinstance(outline["counts"], list):
            outline = mask.frPyObjects(outline, *outline["size"])
        x, y, width, height = mask.toBbox(outline).tolist()
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ValueError("it has no bbox, and its segmentation is no polygon or mask") from error
    return x, y, x + width, y + height
