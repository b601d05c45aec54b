"""COCO JSON: one file a split."""

import json
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from yolov3.data.labels import MAX_INDEX_BYTES, Label, Labelling, Mark, seal_of_marks, split_named
from yolov3.data.paths import Finder, folded
from yolov3.errors import UserError
from yolov3.files import read_bytes
from yolov3.name_files import clean_name

MODEL_LABELS = Path("model-labels.json")

_SEAL_KEY = "model_labelled"
_KEPT_KEYS = frozenset(
    "images annotations categories id file_name width height image_id category_id bbox iscrowd name"
    f" supercategory {_SEAL_KEY}".split()
)


def read_coco(path: Path, files: Sequence[Path]) -> Labelling:
    """The labels in one JSON file, or in those of the folder `path`."""
    labels: list[Label] = []
    classes: dict[str, None] = {}
    for file in files:
        # A file's name speaks of a split only among others; a lone one is the whole set.
        own_folder = file.parent.name if file.parent != path else ""
        split = split_named(file.stem) or split_named(own_folder) if path != file else None
        document = _load(file, "images", "annotations", "categories")
        with _checking(file):
            names = _class_names(document, file)
            labels += _labels(document, names, file, split)
        classes |= dict.fromkeys(names.values())
    # A person's labels for a picture supersede a model's, whichever file they are in.
    if files[1:] and any(label.by_model for label in labels):
        corrected = {label.image.resolve() for label in labels if not label.by_model}
        labels = [
            each for each in labels if not (each.by_model and each.image.resolve() in corrected)
        ]
    return Labelling(path, labels, tuple(classes))


def read_ids(file: Path, pictures: Collection[Path]) -> tuple[dict[Path, Any], dict[str, Any]]:
    """The id of each of some pictures that a file lists, and the id of each class name."""
    document = _load(file, "images", "categories")
    with _checking(file):
        by_name = defaultdict(list)
        for image in document["images"]:
            parts = PurePosixPath(folded(image["file_name"]).replace("\\", "/")).parts
            by_name[parts[-1:]].append((parts, image["id"]))
        categories = {_name(category, file): category["id"] for category in document["categories"]}
    image_ids = {}
    for picture in pictures:
        own = tuple(map(folded, picture.absolute().parts))
        namesakes = by_name[own[-1:]]
        fitting = [each for parts, each in namesakes if own[-len(parts) :] == parts]
        if len(ids := fitting or [each for _, each in namesakes]) == 1:
            image_ids[picture] = ids[0]
    if len(set(image_ids.values())) < len(image_ids):
        raise UserError(f"Several of these pictures have one name in {file}. Name only its own.")
    return image_ids, categories


def model_labels_text(labels: Sequence[Label], classes: Sequence[str], folder: Path) -> str:
    """A model's labels, as a file in `folder`."""
    category_ids = {name: number for number, name in enumerate(classes, 1)}
    images, annotations = [], list[dict[str, Any]]()
    for image_id, label in enumerate(labels, 1):
        image = {"id": image_id, "file_name": label.image.relative_to(folder).as_posix()}
        image |= zip(("width", "height"), label.declared_size or (), strict=True)
        images.append(image | {_SEAL_KEY: seal_of_marks(label.marks)})
        for mark in label.marks:
            x1, y1, x2, y2 = mark.box
            ids = {"image_id": image_id, "category_id": category_ids[mark.name]}
            shape = {
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "area": (x2 - x1) * (y2 - y1),
                "iscrowd": 0,
            }
            annotations.append({"id": len(annotations) + 1, **ids, **shape})
    categories = [{"id": number, "name": name} for name, number in category_ids.items()]
    document = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    return json.dumps(document, indent=1) + "\n"


@contextmanager
def _checking(file: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, AttributeError) as error:
        cause = f"an entry has no {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{file} is not valid COCO JSON: {cause}.") from error


def _load(file: Path, *lists: str) -> dict[str, Any]:
    def without_bulk(entry: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in entry.items() if key in _KEPT_KEYS}

    try:
        document = json.loads(read_bytes(file, MAX_INDEX_BYTES), object_hook=without_bulk)
    except json.JSONDecodeError as error:
        raise UserError(f"{file}, line {error.lineno}: malformed JSON ({error.msg}).") from error
    except (ValueError, RecursionError) as error:
        raise UserError(f"{file} is not JSON in UTF-8 ({error}).") from error
    for key in lists:
        if not isinstance(document, dict) or not isinstance(document.get(key), list):
            raise UserError(f"{file} is not COCO JSON: it has no '{key}' list.")
    return document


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
    if category["name"] is None or not (name := clean_name(str(category["name"]))):
        raise UserError(f"{file}: category {category['id']} has no name. Give it one.")
    return name


def _labels(
    document: dict[str, Any], names: dict[str, str], file: Path, split: str | None
) -> list[Label]:
    finder = Finder()
    folders = _image_folders(file)
    labels: dict[str, Label] = {}
    marks: dict[str, list[Mark]] = {}
    for image in document["images"]:
        if (key := _key(image["id"])) in labels:
            raise UserError(f"{file}: two images have the id {key}, so their boxes are mixed up.")
        found = finder.find(image["file_name"], folders)
        label = Label(
            found or file.parent / image["file_name"], file, marks.setdefault(key, []), split
        )
        labels[key] = label
        if found is None:
            label.problem = f"{file} lists {image['file_name']}, but there is no such picture."
        if all(
            isinstance(image.get(side), int | float) and 0 < image[side] < math.inf
            for side in ("width", "height")
        ):
            label.declared_size = round(image["width"]), round(image["height"])

    annotations = document["annotations"]
    annotations.reverse()
    while annotations:  # taken off one by one, so that the parsed file shrinks as the labels grow
        annotation = annotations.pop()
        where = f"{file}, annotation {annotation.get('id', 'without an id')}"
        if (key := _key(annotation["image_id"])) not in labels:
            raise UserError(f"{where}: no image has the id {key}.")
        try:
            marks[key].append(_mark(annotation, names))
        except ValueError as error:
            labels[key].problem = f"{where}: {error}."
    for image, label in zip(document["images"], labels.values(), strict=True):
        label.by_model = _SEAL_KEY in image and image[_SEAL_KEY] == seal_of_marks(label.marks)
    return list(labels.values())


def _mark(annotation: dict[str, Any], names: dict[str, str]) -> Mark:
    if (name := names.get(_key(annotation["category_id"]))) is None:
        raise ValueError(f"category id {annotation['category_id']} is not among the categories")
    try:
        x, y, width, height = map(float, annotation["bbox"])
    except (KeyError, TypeError, ValueError):
        x = y = width = height = math.nan
    if not math.isfinite(x + y + width + height):
        raise ValueError("its bbox is not four numbers")
    return Mark(name, (x, y, x + width, y + height), crowd=annotation.get("iscrowd") in (1, "1"))


def _image_folders(file: Path) -> list[Path]:
    """Where the pictures may be, the most specific place first."""
    named = file.stem.rpartition("_")[2]  # instances_val2017.json goes with val2017/
    in_annotations = file.absolute().parent.name.lower() == "annotations"
    roots = [file.parent, file.parent / ".." if file.parent == Path() else file.parent.parent]
    folders = [
        root / below
        for below in (named, f"images/{named}", "images", "JPEGImages", "data", "")
        for root in roots[: 1 + in_annotations]
    ]
    return [found for folder in folders if (found := Finder().existing(folder))]
