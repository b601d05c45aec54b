"""Adds a model's labels to a folder of images, where its own labels lie or would."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, TypeAlias, get_args

from utils.boxes import Size
from yolov3.data.annotations import Annotation, ImageRecord, RawDataset, split_named
from yolov3.data.formats import coco, voc, yolo_text
from yolov3.data.formats.class_files import class_files_in, classes_in
from yolov3.data.formats.paths import Finder, folded
from yolov3.data.formats.recognise import NoLabels, mentions, read_labels
from yolov3.media.images import IMAGE_SUFFIXES
from yolov3.support.errors import UserError
from yolov3.support.files import numbered, write_new
from yolov3.support.messages import log, some
from yolov3.support.name_files import write_classes
from yolov3.support.outputs import OUTPUT_MARK

LabelFormat: TypeAlias = Literal["voc", "yolo", "coco"]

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
        or any(Finder().existing(images.parent / n) for n in companions)
        or _is_labelled_from(images.parent, root)
    ):
        root = images.parent
    elif _is_labelled_from(root.parent, root):
        root = root.parent
    is_part = split_named(root.name) or label_format == "yolo"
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
            raw = read_labels(root)
        except NoLabels:
            raw = RawDataset(root, [])
        raw.labels = [label for label in raw.labels if not label.is_implied]
        sources = {each.source: each.in_fractions for each in raw.labels if not each.problem}
        formats = {
            "yolo" if in_fractions and source.suffix.lower() == ".txt" else _format_of(source)
            for source, in_fractions in sources.items()
        }
        if other := min(formats - {label_format}, default=None):
            is_written = other in get_args(LabelFormat)
            way_out = f"Give --labels {other}" if is_written else "Label another folder"
            raise UserError(f"{root} holds {other} labels, and a set has one format. {way_out}.")
        self.root, self._format, self._finder = root, label_format, Finder()
        self._labelled = {label.image.resolve() for label in raw.labels}
        self._folders = {
            label.image.parent.resolve(): label.source.parent
            for label in raw.labels
            if not label.problem
        }
        self._has_config = raw.path.suffix.lower() in (".yaml", ".yml", ".data")
        self._numberings: dict[Path, Sequence[str]] = {}
        self._stems: dict[Path, Counter[str]] = {}
        self._for_coco: list[ImageRecord] = []
        used = sorted({annotation.name for label in raw.labels for annotation in label.annotations})
        own = self._class_list(raw)
        self.classes = own or tuple(classes)
        self.needed = tuple(dict.fromkeys([*own, *used]))
        """The classes that a label must cover, since what it leaves out is background."""

    def lacks_label(self, image: Path) -> bool:
        if image.resolve() in self._labelled:
            return False
        places = [image.with_suffix(suffix) for suffix in _SUFFIXES.values()]
        places += [self._label_path(image)] if self._format != "coco" else []
        return not any(map(self._finder.existing, places))

    def add(self, image: Path, size: Size, annotations: Sequence[Annotation]) -> bool:
        """Label an image, marked as a model's work. Returns whether that could be done."""
        if self._format == "coco":
            self._for_coco.append(
                ImageRecord(_absolute(image), self.root, annotations, declared_size=size)
            )
            return True
        if self._has_namesake(image):
            log.warning(f"{image} gets no label: another image has that name. Rename one.")
            return False
        path = self._label_path(image)
        if self._format == "voc":
            return write_new(path, voc.xml_text(image, size, annotations, model_labelled=True))
        numbering = self._numbering(path.parent)
        if lacking := {annotation.name for annotation in annotations}.difference(numbering):
            log.warning(f"{image} gets no label: its folder's class list lacks {some(lacking)}.")
            return False
        return write_new(path, yolo_text.model_label_text(size, annotations, numbering))

    def finish(self) -> None:
        """Write the file of a format that has one for all images."""
        if self._for_coco:
            text = coco.model_labels_text(self._for_coco, self.classes, self.root)
            next(p for p in numbered(self.root / coco.MODEL_LABELS) if write_new(p, text))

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

    def _class_list(self, raw: RawDataset) -> tuple[str, ...]:
        usual = [self.root / name for name in ("labels", "annotations", *_IMAGE_FOLDERS)]
        folders = [
            *self._folders.values(),
            self.root,
            *filter(None, map(self._finder.existing, usual)),
        ]
        if raw.declared_classes is None:
            raw.declared_classes = next(filter(None, map(classes_in, folders)), None)
        if raw.numbered and raw.labels and raw.declared_classes is None:
            raise UserError(
                f"The labels in {self.root} number their classes, and nothing names them. Put a"
                " classes.txt beside them, one name a line."
            )
        raw.labels = [label for label in raw.labels if not label.model_labelled]
        return raw.classes() if raw.labels or raw.declared_classes else ()

    def _label_path(self, image: Path) -> Path:
        folder, name = _absolute(image.parent), image.stem + _SUFFIXES[self._format]
        if with_siblings := self._folders.get(folder.resolve()):
            return with_siblings / name
        parts = list(folder.relative_to(self.root).parts)
        for place in reversed(range(len(parts))):
            if parts[place].lower() in _IMAGE_FOLDERS:
                for_voc = "Annotations" if parts[place] == "JPEGImages" else "annotations"
                parts[place] = for_voc if self._format == "voc" else "labels"
                above = self.root.joinpath(*parts[: place + 1])
                return (self._finder.existing(above) or above).joinpath(*parts[place + 1 :], name)
        return folder / name

    def _has_namesake(self, image: Path) -> bool:
        if (folder := image.parent) not in self._stems:
            images = (p for p in folder.iterdir() if p.suffix.lower() in IMAGE_SUFFIXES)
            self._stems[folder] = Counter(folded(path.stem) for path in images)
        return self._stems[folder][folded(image.stem)] > 1


def _absolute(path: Path) -> Path:
    """With no `..`, but links left alone, since `JPEGImages` is often one."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _format_of(source: Path) -> str:
    """The format of a file that labels were read from."""
    if (suffix := source.suffix.lower()) == ".xml":
        return "CVAT" if mentions(source, b"<annotations") else "voc"
    if suffix == ".json":
        return "coco" if mentions(source, b'"file_name"', b'"image_id"') else "LabelMe"
    return "list" if suffix == ".txt" else "CSV"
