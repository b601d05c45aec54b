"""The pictures' labels. The label files are the only store: every read and save goes to disk."""

import re
import threading
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from utils.boxes import Size
from yolov3.data.annotations import ImageRecord
from yolov3.data.box_validation import upright_boxes
from yolov3.data.editing.base import ImageKeys, Label, Original, Stored
from yolov3.data.editing.label_set import LabelSet
from yolov3.labelling.pictures import Picture
from yolov3.media.images import read_header
from yolov3.support.errors import UserError
from yolov3.support.messages import count, log, some
from yolov3.support.name_files import checked_classes, clean_name

_NOT_TEXT = re.compile("[\ud800-\udfff\ufffe\uffff]")  # which no XML file can hold


class ChangedOnDisk(UserError):
    """A file is no longer the one that an edit began from."""


class Opened(NamedTuple):
    """A picture's label, with its boxes in pixels of the upright image."""

    size: Size
    labels: list[Label]
    checked: bool
    version: int


class _BeforeChecking(NamedTuple):
    """What `revert` goes back to."""

    guesses: list[Label]
    lacked_image: bool


class Store:
    """Threads may share it."""

    def __init__(self, pictures: Sequence[Picture], given: Sequence[str] | None = None) -> None:
        """The `given` classes come before the sets' own."""
        roots = dict.fromkeys(picture.root for picture in pictures)
        self.sets = {root: LabelSet(root, classes=given or (), id_names=given) for root in roots}
        own = (name for each in self.sets.values() for name in each.needed)
        self.classes = tuple(dict.fromkeys([*(given or ()), *own]))
        self.changed: set[Picture] = set()
        """Those that have been saved since this was last emptied."""
        self._lock, self._key = threading.RLock(), ImageKeys()
        self._before: dict[Picture, _BeforeChecking] = {}
        self._checked: dict[Path, Counter[str]] = {}
        for label_set in self.sets.values():
            for record in label_set.records:
                self._count(record.image, record)
        self.pictures = self._within_sets(pictures)
        self._keys = {picture: self._key(picture.image) for picture in self.pictures}

    def is_checked(self, picture: Picture) -> bool:
        """Whether a person has labelled it, as of when it was last read or saved."""
        return self._keys[picture] in self._checked

    @property
    def checked_images(self) -> int:
        """In the whole of the sets, of which the pictures may be a part."""
        return len(self._checked)

    def newly_checked(self) -> list[Picture]:
        """Those that were first checked in this sitting, in that order."""
        with self._lock:
            return list(self._before)

    def box_counts(self) -> Counter[str]:
        """The checked boxes of each class."""
        total: Counter[str] = Counter()
        with self._lock:
            for counts in self._checked.values():
                total.update(counts)
        return total

    def add_class(self, name: str) -> str:
        """Offer a class, and return its clean name. It reaches the disk with its first box."""
        name = clean_name(name)
        if not name or _NOT_TEXT.search(name):
            raise UserError("Give the class a name, of characters that can be printed.")
        with self._lock:
            if name not in self.classes:
                self.classes = checked_classes([*self.classes, name], "The page")
        return name

    def open(self, picture: Picture) -> Opened:
        """The label as it is now. Raises `UserError` if that or the image is damaged."""
        header = read_header(picture.file())
        with self._lock:
            stored = self._read(picture)
        if not (record := stored.record):
            return Opened(header.size, [], False, stored.version)
        if record.problem:
            raise UserError(record.problem)
        boxes = upright_boxes(record, record.annotations, header)[0].astype(float).round(3)
        labels = [
            # A model's entries hold nothing to keep, and may hold the mark that they are a model's.
            Label(
                each._replace(box=tuple(box)), Original(text, each) if stored.is_checked else None
            )
            for each, box, text in zip(
                record.annotations, boxes.tolist(), stored.texts, strict=True
            )
        ]
        return Opened(header.size, labels, stored.is_checked, stored.version)

    def save(self, picture: Picture, labels: Sequence[Label], version: int) -> int:
        """Write a person's labels over those of that `version`, and return the new one."""
        with self._lock:
            old = self._open_unchanged(picture, version)
            labels = [self._with_class(label) for label in labels]
            is_added = picture.add_to_set()
            try:
                self.sets[picture.root].editor.write(picture.image, old.size, labels, False)
            except (UserError, OSError):
                if is_added:
                    picture.image.unlink()
                raise
            if not old.checked:
                self._before[picture] = _BeforeChecking(old.labels, is_added)
            self.changed.add(picture)
            return self._read(picture).version

    def revert(self, picture: Picture, version: int) -> int:
        """Undo the first save too, so that a slip of the mouse does not leave an empty label."""
        with self._lock:
            old, editor = self._open_unchanged(picture, version), self.sets[picture.root].editor
            if before := self._before.get(picture):
                editor.remove(picture.image, by_model=False)
                if before.guesses:
                    editor.write(picture.image, old.size, before.guesses, by_model=True)
                    editor.finish()
                if before.lacked_image:
                    picture.image.unlink()
                del self._before[picture]
            return self._read(picture).version

    def _open_unchanged(self, picture: Picture, version: int) -> Opened:
        if (opened := self.open(picture)).version != version:
            raise ChangedOnDisk(f"Another tab or program has changed the label of {picture.name}.")
        return opened

    def _with_class(self, label: Label) -> Label:
        annotation = label.annotation._replace(name=self.add_class(label.annotation.name))
        return label._replace(annotation=annotation)

    def _read(self, picture: Picture) -> Stored:
        stored = self.sets[picture.root].editor.read(picture.image)
        self._count(picture.image, stored.record)
        names = [each.name for each in stored.record.annotations] if stored.record else []
        self.classes = tuple(dict.fromkeys([*self.classes, *names]))
        return stored

    def _count(self, image: Path, record: ImageRecord | None) -> None:
        if record and not record.model_labelled and not record.problem:
            self._checked[self._key(image)] = Counter(each.name for each in record.annotations)
        else:
            self._checked.pop(self._key(image), None)

    def _within_sets(self, pictures: Sequence[Picture]) -> list[Picture]:
        """Without the images whose labels nothing would read, such as segmentation masks."""
        members = {
            root: {self._key(image) for image in each.images} for root, each in self.sets.items()
        }
        outside = {
            picture: None
            for picture in pictures
            if members[picture.root]
            and not picture.origin
            and self._key(picture.image) not in members[picture.root]
        }
        if outside:
            names = some([picture.name for picture in outside], 3)
            log.warning(f"Skipped {count(len(outside), 'image')} outside the data set: {names}")
        return [picture for picture in pictures if picture not in outside]
