"""Adds a model's labels to a folder of images, where its own labels lie or would."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

from utils.boxes import Size
from yolov3.data.annotations import Annotation, ImageRecord, RawDataset
from yolov3.data.formats import coco, lists, voc, yolo_config, yolo_text
from yolov3.data.formats.parsing import mentions
from yolov3.data.formats.recognise import NoLabels, format_of, read_labels
from yolov3.data.formats.writing import LabelFormat
from yolov3.data.layout.class_files import class_files_in, classes_in
from yolov3.data.layout.paths import PathFinder, folded
from yolov3.data.split_names import split_mentioned
from yolov3.media.images import IMAGE_SUFFIXES
from yolov3.support.errors import UserError
from yolov3.support.files import numbered, write_new
from yolov3.support.messages import log, some
from yolov3.support.name_files import write_classes
from yolov3.support.outputs import OUTPUT_MARK

_IMAGE_FOLDERS = ("images", "jpegimages")
_SUFFIXES = {"voc": ".xml", "yolo": ".txt"}
# A word that tells a file with many images' labels from others of its type.
_INDEXES = {".json": b'"file_name"', ".xml": b"<annotations", ".csv": b"xmin", ".tsv": b"xmin"}
_NAMES_SOUGHT = 200


def root_of(folder: Path, label_format: LabelFormat) -> Path:
    """The data set that a folder of images is part of, or else the folder itself."""
    root = _absolute(folder)
    images = next((f for f in (root, *root.parents) if f.name.lower() in _IMAGE_FOLDERS), None)
    companions = ("annotations", "labels", "data.yaml")
    if images and (
        images.name == "JPEGImages"
        or any(PathFinder().existing(images.parent / n) for n in companions)
        or _is_labelled_from(images.parent, root)
    ):
        root = images.parent
    elif _is_labelled_from(root.parent, root):
        root = root.parent
    is_part = split_mentioned(root.name) or label_format == "yolo"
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
            if suffix in (*_SUFFIXES.values(), ".json") and folded(path.stem) in stems:
                return True
            if suffix in _INDEXES and mentions(path, _INDEXES[suffix]) and mentions(path, *names):
                return True
    return False


class PrelabelWriter:
    """One data set's labels and class list. Nothing that is there is ever changed."""

    def __init__(self, root: Path, label_format: LabelFormat, classes: Sequence[str]) -> None:
        """`classes` become the set's own if it has none."""
        try:
            raw_dataset = read_labels(root)
        except NoLabels:
            raw_dataset = RawDataset(root, [])
        records = [record for record in raw_dataset.records if not record.is_implied]
        by_source = {each.source: each for each in records if not each.problem}
        formats = set(map(_format_name, by_source.values()))
        if other := min(formats - {label_format}, default=None):
            is_written = other in get_args(LabelFormat)
            way_out = f"Give --labels {other}" if is_written else "Label another folder"
            raise UserError(f"{root} holds {other} labels, and a set has one format. {way_out}.")
        self.root, self._format, self._finder = root, label_format, PathFinder()
        self._labelled = {record.image.resolve() for record in records}
        self._folders = {
            record.image.parent.resolve(): record.source.parent
            for record in records
            if not record.problem
        }
        self._has_config = yolo_config.accepts(raw_dataset.path)
        self._numberings: dict[Path, Sequence[str]] = {}
        self._stems: dict[Path, Counter[str]] = {}
        self._for_coco: list[ImageRecord] = []
        used = sorted({each.name for record in records for each in record.annotations})
        own = self._class_list(replace(raw_dataset, records=records))
        self.classes = own or tuple(classes)
        self.needed = tuple(dict.fromkeys([*own, *used]))
        """The classes that a label must cover, since what it leaves out is background."""

    def lacks_label(self, image: Path) -> bool:
        if image.resolve() in self._labelled:
            return False
        candidates = [image.with_suffix(suffix) for suffix in _SUFFIXES.values()]
        candidates += [self._label_path(image)] if self._format != "coco" else []
        return not any(map(self._finder.existing, candidates))

    def add(self, image: Path, size: Size, annotations: Sequence[Annotation]) -> bool:
        """Write a model's labels for an image. Returns whether that could be done."""
        if self._format == "coco":
            self._for_coco.append(
                ImageRecord(
                    _absolute(image),
                    self.root,
                    annotations,
                    declared_size=size,
                    model_labelled=True,
                )
            )
            return True
        if self._has_namesake(image):
            log.warning(f"{image} gets no label: another image has that name. Rename one.")
            return False
        path = self._label_path(image)
        if self._format == "voc":
            return write_new(path, voc.xml_text(image, size, annotations, with_checksum=True))
        numbering = self._numbering(path.parent)
        if lacking := {annotation.name for annotation in annotations}.difference(numbering):
            log.warning(f"{image} gets no label: its folder's class list lacks {some(lacking)}.")
            return False
        return write_new(
            path, yolo_text.label_text(size, annotations, numbering, with_checksum=True)
        )

    def finish(self) -> None:
        """Write the file of a format that has one for all images."""
        if self._for_coco:
            text = coco.json_text(self._for_coco, self.classes, self.root)
            next(p for p in numbered(self.root / coco.PRELABEL_FILE) if write_new(p, text))

    def _numbering(self, folder: Path) -> Sequence[str]:
        """The list by which a folder's labels will be read."""
        if folder not in self._numberings:
            if not class_files_in(folder):  # where labelImg looks
                write_classes(folder / "classes.txt", self._inherited(folder))
            own = None if self._has_config else classes_in(folder)
            self._numberings[folder] = own or self.classes
        return self._numberings[folder]

    def _inherited(self, folder: Path) -> Sequence[str]:
        """The list by which the labels already in a folder are read, though it has none."""
        above = (each for each in folder.parents if each.is_relative_to(self.root))
        return next(filter(None, map(classes_in, () if self._has_config else above)), self.classes)

    def _class_list(self, raw_dataset: RawDataset) -> tuple[str, ...]:
        usual = [self.root / name for name in ("labels", "annotations", *_IMAGE_FOLDERS)]
        folders = [
            *self._folders.values(),
            self.root,
            *filter(None, map(self._finder.existing, usual)),
        ]
        if raw_dataset.declared_classes is None:
            raw_dataset.declared_classes = next(filter(None, map(classes_in, folders)), None)
        if raw_dataset.lacks_names and raw_dataset.records:
            raise UserError(
                f"The labels in {self.root} number their classes, and nothing names them. Put a"
                " classes.txt beside them, one name a line."
            )
        raw_dataset.records = [
            record for record in raw_dataset.records if not record.is_provisional
        ]
        return raw_dataset.classes() if raw_dataset.records or raw_dataset.declared_classes else ()

    def _label_path(self, image: Path) -> Path:
        folder, name = _absolute(image.parent), image.stem + _SUFFIXES[self._format]
        if with_siblings := self._folders.get(folder.resolve()):
            return with_siblings / name
        parts = list(folder.relative_to(self.root).parts)
        for index in reversed(range(len(parts))):
            if parts[index].lower() in _IMAGE_FOLDERS:
                for_voc = "Annotations" if parts[index] == "JPEGImages" else "annotations"
                parts[index] = for_voc if self._format == "voc" else "labels"
                above = self.root.joinpath(*parts[: index + 1])
                return (self._finder.existing(above) or above).joinpath(*parts[index + 1 :], name)
        return folder / name

    def _has_namesake(self, image: Path) -> bool:
        if (folder := image.parent) not in self._stems:
            images = (p for p in folder.iterdir() if p.suffix.lower() in IMAGE_SUFFIXES)
            self._stems[folder] = Counter(folded(path.stem) for path in images)
        return self._stems[folder][folded(image.stem)] > 1


def _absolute(path: Path) -> Path:
    """With no `..`, but links left alone, since `JPEGImages` is often one."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _format_name(record: ImageRecord) -> str:
    """What `--labels` calls a record's format or, if it cannot be written, what a message does."""
    found = None if record.in_fractions else format_of(record.source)
    if found is None:
        return "yolo" if record.in_fractions else "voc"
    return {coco.FORMAT: "coco", lists.FORMAT: "list"}.get(found, found.name.split()[0])
