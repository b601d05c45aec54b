"""Edits COCO JSON. Ids, outlines, attributes and all other keys stay."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from utils.boxes import Size
from yolov3.data.annotations import Annotation, ImageRecord
from yolov3.data.editing.base import (
    ImageKeys,
    Label,
    Original,
    Stored,
    absolute,
    is_same_box,
    rewrite,
)
from yolov3.data.formats import coco
from yolov3.data.formats.checksums import CHECKSUM_KEY
from yolov3.data.formats.parsing import read_json
from yolov3.data.layout.folder import DataFolder
from yolov3.data.layout.paths import relative
from yolov3.data.limits import MAX_INDEX_BYTES
from yolov3.media.rereading import FileVersion
from yolov3.support.name_files import clean_name

_NEW_FILE = "added-labels.json"

Entry = dict[str, Any]


class CocoEditor:
    """A person's new labels join those of their folder. A model's go to a file of their own."""

    def __init__(self, root: Path, records: Sequence[ImageRecord], classes: Sequence[str]) -> None:
        self._root, self._classes, self._key = root, classes, ImageKeys()
        self._files = {self._key(each.image): each.source for each in records}
        self._folders = {
            self._key(each.image).parent: each.source for each in records if not each.model_labelled
        }
        self._documents: dict[Path, _Document] = {}
        self._waiting: dict[Path, tuple[Size, Sequence[Label]] | None] = {}

    def read(self, image: Path) -> Stored:
        return self._document(self._file_of(image)).read(image)

    def write(self, image: Path, size: Size, labels: Sequence[Label], by_model: bool) -> None:
        if by_model:
            self._waiting[image] = size, labels
            return
        document = self._document(self._file_of(image))
        document.put(image, size, labels, by_model)
        document.save()

    def remove(self, image: Path, by_model: bool) -> None:
        if by_model:
            self._waiting[image] = None
            return
        document = self._document(self._file_of(image))
        document.drop(image)
        document.save()

    def finish(self) -> None:
        waiting, self._waiting = self._waiting, {}
        by_file = defaultdict(list)
        for image in waiting:
            if not self.read(image).is_checked:  # as it may have been meanwhile
                file = self._files.get(self._key(image), self._root / coco.PRELABEL_FILE)
                by_file[file].append(image)
        for file, images in by_file.items():
            document = self._document(file)
            for image in images:
                if guess := waiting[image]:
                    document.put(image, *guess, by_model=True)
                else:
                    document.drop(image)
            document.save()

    def _file_of(self, image: Path) -> Path:
        key = self._key(image)
        return self._files.get(key) or self._folders.get(key.parent, self._root / _NEW_FILE)

    def _document(self, file: Path) -> "_Document":
        if file not in self._documents or self._documents[file].version != FileVersion.of(file):
            self._documents[file] = _Document(file, self._root, self._classes)
        return self._documents[file]


class _Document:
    """One file, with each image's entries beside what the reader makes of them."""

    def __init__(self, file: Path, root: Path, classes: Sequence[str]) -> None:
        self.version: FileVersion | None = FileVersion.of(file)
        """Of the file that this agrees with. None while there are unsaved changes."""
        self._file, self._root, self._key = file, root, ImageKeys()
        records = []
        if file.exists():
            records = coco.FORMAT.read([file], DataFolder(root)).records
            self._content = read_json(file, MAX_INDEX_BYTES)
        else:
            self._content = json.loads(coco.json_text([], classes, root))
        by_image = defaultdict(list)
        for entry in self._content["annotations"]:
            by_image[_id(entry["image_id"])].append(entry)
        self._annotations: dict[str, list[Entry]] = by_image
        self._images = {
            self._key(record.image): (entry, record)
            for entry, record in zip(self._content["images"], records, strict=True)
        }
        self._last_ids = {
            kind: _last_id(self._content[kind]) for kind in ("images", "annotations", "categories")
        }

    def read(self, image: Path) -> Stored:
        if (key := self._key(image)) not in self._images:
            return Stored()
        entry, record = self._images[key]
        return Stored(record, [json.dumps(each) for each in self._annotations[_id(entry["id"])]])

    def put(self, image: Path, size: Size, labels: Sequence[Label], by_model: bool) -> None:
        self.version, key = None, self._key(image)
        annotations = [label.annotation for label in labels]
        record = ImageRecord(image, self._file, annotations, None, size, model_labelled=by_model)
        names = list(dict.fromkeys(each.name for each in annotations))
        ours = json.loads(coco.json_text([record], names, image.parent))
        entry = self._images[key][0] if key in self._images else self._add_image(image)
        entry.pop(CHECKSUM_KEY, None)
        entry |= {k: v for k, v in ours["images"][0].items() if k not in ("id", "file_name")}

        entries = []
        for (annotation, original), new in zip(labels, ours["annotations"], strict=True):
            if original:
                new = _updated(original, annotation, new)
            else:
                new |= self._new_id("annotations")
            category = self._category(annotation.name)
            entries.append(new | {"image_id": entry["id"], "category_id": category["id"]})
        self._annotations[_id(entry["id"])] = entries
        self._images[key] = entry, record

    def drop(self, image: Path) -> None:
        if (key := self._key(image)) in self._images:
            self.version, (entry, _) = None, self._images.pop(key)
            self._content["images"].remove(entry)
            self._annotations.pop(_id(entry["id"]), None)

    def save(self) -> None:
        if self.version is None:
            self._content["annotations"] = [e for each in self._annotations.values() for e in each]
            rewrite(self._file, json.dumps(self._content, ensure_ascii=False) + "\n")
            self.version = FileVersion.of(self._file)

    def _add_image(self, image: Path) -> Entry:
        """Its path is written as those of its folder's other images are."""
        folder = self._key(image).parent
        name = relative(absolute(image), self._root)
        for key, (sibling, _) in self._images.items():
            if key.parent == folder and sibling["file_name"].endswith(key.name):
                name = sibling["file_name"].removesuffix(key.name) + image.name
                break
        entry = self._new_id("images") | {"file_name": name}
        self._content["images"].append(entry)
        return entry

    def _category(self, name: str) -> Entry:
        categories: list[Entry] = self._content["categories"]
        # The last, since Roboflow's unused first category may have the name of a real one.
        for category in reversed(categories):
            if clean_name(str(category["name"])) == name:
                return category
        parent = {k: v for each in categories[-1:] for k, v in each.items() if k == "supercategory"}
        categories.append(self._new_id("categories") | {"name": name} | parent)
        return categories[-1]

    def _new_id(self, kind: str) -> Entry:
        self._last_ids[kind] += 1
        return {"id": self._last_ids[kind]}


def _updated(original: Original, new: Annotation, ours: Entry) -> Entry:
    """An annotation as it was read, with whatever has been changed since."""
    entry: Entry = json.loads(original.text)
    if new.counted != original.annotation.counted:
        entry["iscrowd"] = ours["iscrowd"]
    if not is_same_box(new.box, original.annotation.box):
        entry |= {"bbox": ours["bbox"], "area": ours["area"]}
        if isinstance(attributes := entry.get("attributes"), dict) and "rotation" in attributes:
            attributes["rotation"] = 0  # ours is the box around the turned one
    return entry


def _id(identifier: object) -> str:
    return str(identifier).removesuffix(".0")


def _last_id(entries: Sequence[Entry]) -> int:
    ids = (_id(entry.get("id")) for entry in entries)
    return max((int(each) for each in ids if each.isdecimal()), default=0)
