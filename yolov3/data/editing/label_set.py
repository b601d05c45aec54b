"""Opens the data set that some images belong to, for changes to its labels."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast, get_args

from yolov3.data.annotations import ImageRecord, RawDataset
from yolov3.data.editing.base import Editor, absolute
from yolov3.data.editing.coco import CocoEditor
from yolov3.data.editing.label_files import IMAGE_FOLDERS
from yolov3.data.editing.voc import VocEditor
from yolov3.data.editing.yolo import YoloEditor
from yolov3.data.formats import coco, lists, yolo_config
from yolov3.data.formats.parsing import mentions, start_of
from yolov3.data.formats.recognise import NoLabels, format_of, read_labels
from yolov3.data.formats.writing import LabelFormat
from yolov3.data.layout.class_files import classes_in
from yolov3.data.layout.paths import PathFinder, folded
from yolov3.data.split_names import split_mentioned
from yolov3.media.images import IMAGE_SUFFIXES
from yolov3.support.errors import UserError
from yolov3.support.outputs import OUTPUT_MARK

# What tells one image's label file from notes that happen to have the image's name.
_LABEL_FILES = {
    ".xml": re.compile(rb"<annotation"),
    ".json": re.compile(rb'"shapes"'),
    ".txt": re.compile(rb"\A\W*\d+(\s+[-+.\de]+){4}"),
}
# Words that tell a file with many images' labels from others of its type.
_INDEXES = {
    ".json": (b'"file_name"', b'"coordinates"'),
    ".xml": (b"<annotations",),
    ".csv": (b"xmin", b"bbox_x"),
    ".tsv": (b"xmin",),
}
_NAMES_SOUGHT = 200


class LabelSet:
    """A data set as it was when it was opened, and an `editor` for its labels as they are now."""

    def __init__(
        self,
        root: Path,
        label_format: LabelFormat | None = None,
        classes: Sequence[str] = (),
        id_names: Sequence[str] | None = None,
    ) -> None:
        """The format is by default the set's own, else VOC. `classes` become the set's if it has
        none, and `id_names` name its classes if it only numbers them."""
        self.root = root
        raw_dataset = read_if_labelled(root, id_names)
        self.images = [*(each.image for each in raw_dataset.records), *raw_dataset.unlabelled]
        """Empty for a folder that has no labels yet."""
        self.records = [record for record in raw_dataset.records if not record.is_implied]
        config = raw_dataset.path if yolo_config.accepts(raw_dataset.path) else None
        self.format = self._one_format(label_format, "yolo" if config else "voc")
        own = self._class_list(raw_dataset)
        self.classes = own or tuple(classes)
        used = sorted({each.name for record in self.records for each in record.annotations})
        self.needed = tuple(dict.fromkeys([*own, *used]))
        """The classes that a label must cover, since what it leaves out is background."""
        self.editor: Editor
        if self.format == "coco":
            self.editor = CocoEditor(root, self.records, self.classes)
        elif self.format == "yolo":
            self.editor = YoloEditor(root, self.records, self.classes, config)
        else:
            self.editor = VocEditor(root, self.records)

    def _one_format(self, wanted: LabelFormat | None, default: LabelFormat) -> LabelFormat:
        by_source = {each.source: each for each in self.records if not each.problem}
        formats = set(map(_format_name, by_source.values()))
        writable = formats.intersection(get_args(LabelFormat))
        chosen = wanted or cast(LabelFormat, min(writable, default=default))
        if not (other := min(formats - {chosen}, default=None)):
            return chosen
        way_out = f"Convert it: yolov3 dataset {self.root} --format voc --out NEW"
        if wanted:
            way_out = f"Give --labels {other}" if other in writable else "Label another folder"
        raise UserError(f"{self.root} holds {other} labels, and a set has one format. {way_out}.")

    def _class_list(self, raw_dataset: RawDataset) -> tuple[str, ...]:
        usable = [record for record in self.records if not record.problem]
        usual = [self.root / name for name in ("labels", "annotations", *IMAGE_FOLDERS)]
        folders = [
            *dict.fromkeys(record.source.parent for record in usable),
            self.root,
            *filter(None, map(PathFinder().existing, usual)),
        ]
        declared = raw_dataset.declared_classes or next(
            filter(None, map(classes_in, folders)), None
        )
        checked = [record for record in usable if not record.model_labelled]
        raw_dataset = replace(raw_dataset, records=checked, declared_classes=declared)
        if raw_dataset.lacks_names and usable:
            raise UserError(
                f"The labels in {self.root} number their classes, and nothing names them. Put a"
                " classes.txt beside them, one name a line."
            )
        return raw_dataset.classes()


def read_if_labelled(root: Path, id_names: Sequence[str] | None = None) -> RawDataset:
    """A folder's records, of which there may be none yet."""
    try:
        return read_labels(root, id_names) if root.exists() else RawDataset(root, [])
    except NoLabels:
        return RawDataset(root, [])


def root_of(folder: Path, label_format: LabelFormat | None = None) -> Path:
    """The data set that a folder of images is part of, or else the folder itself."""
    root = absolute(folder)
    images = next((f for f in (root, *root.parents) if f.name.lower() in IMAGE_FOLDERS), None)
    companions = ("annotations", "labels", "data.yaml")
    if images and (
        images.name == "JPEGImages"
        or any(PathFinder().existing(images.parent / n) for n in companions)
        or _is_labelled_from(images.parent, root)
    ):
        root = images.parent
    elif _is_labelled_from(root.parent, root):
        root = root.parent
    is_part = split_mentioned(root.name) or label_format in ("yolo", None)
    return root.parent if is_part and (root.parent / "data.yaml").is_file() else root


def _is_labelled_from(above: Path, folder: Path) -> bool:
    """Whether files in `above`, or one folder down, hold labels for a folder's images."""
    images = [path for path in folder.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES]
    stems = {folded(path.stem) for path in images}
    names = [os.fsencode(path.name) for path in images[:_NAMES_SOUGHT]]
    for neighbour in [above, *above.glob("[!.]*/")]:
        files = list(neighbour.glob("*.*"))
        if any(path.suffix.lower() in IMAGE_SUFFIXES for path in files):
            continue  # any labels there are its own images'
        if (neighbour / OUTPUT_MARK).exists():
            continue  # detections are no labels
        for path in filter(lambda each: os.access(each, os.R_OK) and each.is_file(), files):
            suffix = path.suffix.lower()
            is_namesake = suffix in _LABEL_FILES and folded(path.stem) in stems
            if is_namesake and _LABEL_FILES[suffix].search(start_of(path)):
                return True
            if suffix in _INDEXES and mentions(path, *_INDEXES[suffix]) and mentions(path, *names):
                return True
    return False


def _format_name(record: ImageRecord) -> str:
    """What `--labels` calls a record's format or, if it cannot be written, what a message does."""
    found = None if record.in_fractions else format_of(record.source)
    if found is None:
        return "yolo" if record.in_fractions else "voc"
    return {coco.FORMAT: "coco", lists.FORMAT: "list"}.get(found, found.name.split()[0])
