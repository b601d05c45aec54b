"""The files that describe a YOLO text data set: `data.yaml`, and Darknet's `.data`."""

from collections import Counter
from collections.abc import Sequence
from math import prod
from pathlib import Path, PurePath, PureWindowsPath
from typing import Any

import yaml

from yolov3.data.annotations import ImageRecord, RawDataset, location
from yolov3.data.formats import yolo_text
from yolov3.data.formats.base import Format, Writer, Written
from yolov3.data.formats.lists import read_list
from yolov3.data.formats.parsing import mentions
from yolov3.data.layout.class_files import apply_class_list, class_files_in, name_classes
from yolov3.data.layout.folder import DataFolder
from yolov3.data.layout.pairing import orphan_notes
from yolov3.data.layout.paths import PathFinder
from yolov3.data.split_names import split_mentioned, split_of_list_name
from yolov3.media.images import is_image
from yolov3.support.errors import UserError
from yolov3.support.files import MEGABYTE, read_bytes, read_lines
from yolov3.support.messages import count, some
from yolov3.support.name_files import checked_classes, clean_name, read_classes
from yolov3.support.scanning import is_hidden, walk

_SUFFIXES = (".yaml", ".yml", ".data")
_OTHER_KEYS = {"path", "names", "nc", "classes", "kpt_shape", "download", "backup", "results"}


def accepts(file: Path) -> bool:
    return file.suffix.lower() in _SUFFIXES


def find(files: Sequence[Path], folder: DataFolder) -> list[Path]:
    """The config files nearest to the top of the folder. Among those, `data.*` is preferred."""
    configs = [p for p in files if accepts(p) and folder.is_near_top(p) and mentions(p, b"names")]
    configs = [path for path in configs if path.parent == folder.path] or configs
    return [path for path in configs if path.stem == "data"] or configs


def read(files: Sequence[Path], folder: DataFolder) -> RawDataset:
    """Read every split that the config file names."""
    if files[1:]:
        raise UserError(f"{folder.path} holds several data sets: {some(files)}. Name one.")
    path = files[0]
    config = _Config(path)
    classes, keypoint_values = config.classes(), config.keypoint_values()
    raw_dataset = RawDataset(path, [], classes, notes=config.notes)
    finder, unlabelled = PathFinder(), dict[Path, list[str]]()
    for split, source in config.sources():
        if source.is_dir():
            part = _read_folder(source, split, keypoint_values)
            raw_dataset.folders |= {source, *part.folders}
        else:
            part = read_list(source, split, config.bases, finder, keypoint_values)
        raw_dataset.records += part.records
        raw_dataset.notes += part.notes
        for image in part.unlabelled:
            unlabelled.setdefault(image, []).append(split)
    if not raw_dataset.records and not unlabelled:
        lack = f"{path} names no images under 'train', 'val' or 'test'."
        raise UserError(" ".join([lack, *raw_dataset.notes]))

    if classes:
        apply_class_list(raw_dataset.records, classes)
        raw_dataset.notes += _class_list_notes(raw_dataset.records, classes, path)
    else:
        name_classes(raw_dataset, path.parent, folder.given_classes)
    raw_dataset.unlabelled = list(unlabelled)
    if not config.is_darknet:
        _add_backgrounds(raw_dataset, unlabelled)
    return raw_dataset


FORMAT = Format("YOLO text", find, read, accepts)


def write(records: Sequence[ImageRecord], classes: Sequence[str], folder: Path) -> Written:
    texts, ignored, unmarked = {}, 0, 0
    for record in records:
        assert record.declared_size
        counted = [each for each in record.annotations if each.counted]
        ignored += len(record.annotations) - len(counted)
        unmarked += record.model_labelled and not counted
        texts[folder / "labels" / str(record.split) / f"{record.image.stem}.txt"] = (
            yolo_text.label_text(record.declared_size, counted, classes, record.model_labelled)
        )
    config = {record.split: f"images/{record.split}" for record in records}
    text = yaml.safe_dump(
        {**config, "names": dict(enumerate(classes))}, allow_unicode=True, sort_keys=False
    )
    return texts | {folder / "data.yaml": text}, {
        "YOLO has no difficult objects or crowds: {:,} became background.": ignored,
        "An empty YOLO label cannot say that a model wrote it: {:,} lost that mark.": unmarked,
    }


WRITER = Writer(lambda split: f"images/{split}", write)


class _Config:
    """A file's settings, and where its paths lead on this machine."""

    def __init__(self, path: Path) -> None:
        self.path, self.is_darknet = path, path.suffix.lower() == ".data"
        self.notes: list[str] = []
        self._settings = _read_data(path) if self.is_darknet else _read_yaml(path)
        self._known = {k.lower(): v for k, v in self._settings.items() if k.lower() in _OTHER_KEYS}
        self._finder = PathFinder()
        # Darknet's paths start where it was run, which is usually one folder up.
        bases = [path.parent, path.absolute().parent.parent, Path()]
        self.bases = bases if self.is_darknet else bases[:1]
        root = self._known.get("path")
        if isinstance(root, str) and (found := self._finder.find(root, bases)):
            self.bases.insert(0, found)

    def classes(self) -> tuple[str, ...] | None:
        names = self._known.get("names")
        if not isinstance(names, str) or not names:
            classes = _inline_classes(names, self.path)
        elif file := self._exact(names) or self._moved(names):
            classes = read_classes(file)
        else:
            raise UserError(self._missing("names", names))
        stated = self._known.get("nc") or self._known.get("classes")
        if classes and isinstance(stated, str) and stated.removesuffix(".0") != str(len(classes)):
            raise UserError(
                f"{self.path} counts {stated} classes but names {len(classes)}. Make them agree."
            )
        return classes

    def keypoint_values(self) -> int:
        """How many numbers follow each box in a set with keypoints. It is 0 for other sets."""
        shape = self._known.get("kpt_shape") or ["0", "0"]
        if not isinstance(shape, list) or [str(n).isdecimal() for n in shape] != [True, True]:
            raise UserError(f"{self.path}: 'kpt_shape' must be two numbers, such as [17, 3].")
        return prod(map(int, shape))

    def sources(self) -> list[tuple[str, Path]]:
        """The split and the path of each folder or list of images."""
        entries = self._entries()
        paths = {each: self._exact(each) or self._moved(each) for *_, each in entries}
        sources = []
        for key, split, written in entries:
            others = [other for each, other in paths.items() if other and each != written]
            found = paths[written]
            if found and (self._exact(written) or _overlaps_none(found, others)):
                sources.append((split, found))
            elif split == "train":
                raise UserError(self._missing(key, written))
            else:  # exports name splits that they left empty
                self.notes.append(self._missing(key, written))
        return list(dict.fromkeys(sources))

    def _entries(self) -> list[tuple[str, str, str]]:
        entries = []
        for key, value in self._settings.items():
            values = value if isinstance(value, list) else [value]
            values = [each for each in values if each not in ("", "null", "~")]
            paths = [each for each in values if isinstance(each, str)]
            if split := split_of_list_name(key):
                if paths != values:
                    raise UserError(f"{self.path}: '{key}' must be a path, or a list of paths.")
                entries += [(key, split, each) for each in paths]
            elif key.lower() not in _OTHER_KEYS and any(self._moved(each) for each in paths):
                self.notes.append(
                    f"{self.path}: '{key}' is not 'train', 'val' or 'test', so {some(paths)} is"
                    " not read. If it is a split, rename it."
                )
        return entries

    def _exact(self, written: str) -> Path | None:
        written = written.replace("\\", "/")
        # Roboflow writes ../train/images for what lies beside the file.
        beside = self.bases[0] / written.removeprefix("../")
        candidates = [beside, *(base / written for base in self.bases)]
        return next(filter(None, map(self._finder.existing, candidates)), None)

    def _moved(self, written: str) -> Path | None:
        """Find a path that was written on another machine. A folder must keep its split's name."""
        path = PureWindowsPath(written)  # which takes either slash
        found = self._finder.find(written, self.bases)
        found = found or self._finder.existing(self.path.parent / path.name)
        if found and found.is_dir() and _split_of(path) not in (None, _split_of(found.absolute())):
            return None
        return found

    def _missing(self, key: str, written: str) -> str:
        return f"{self.path}: '{key}' names {written}, which is not there. Correct the path."


def _split_of(folder: PurePath) -> str | None:
    return next(filter(None, map(split_mentioned, folder.parts[:-3:-1])), None)


def _overlaps_none(guess: Path, others: Sequence[Path]) -> bool:
    """Whether the folder that was guessed for an outdated path holds none of the other entries."""
    return not any(other.resolve().is_relative_to(guess.resolve()) for other in others)


def _read_folder(folder: Path, split: str, keypoint_values: int) -> RawDataset:
    images = list(filter(is_image, walk(folder)))
    pairs = yolo_text.with_label_files(images, PathFinder())
    part = RawDataset(folder, yolo_text.read_records(pairs, keypoint_values))
    part.find_unlabelled(images)
    for record in part.records:
        record.split = split
    used = {file for file, _ in pairs}
    part.folders = {file.parent for file, image in pairs if file.parent != image.parent}
    orphans = [
        path
        for each in sorted(part.folders)
        for path in sorted(set(each.glob("*.txt")).difference(used, class_files_in(each)))
        if not is_hidden(path.name)
    ]
    part.notes += orphan_notes(orphans)
    return part


def _class_list_notes(
    records: Sequence[ImageRecord], classes: Sequence[str], path: Path
) -> list[str]:
    """A note for each class list beside the labels that contradicts the config at `path`."""
    notes = []
    for folder in dict.fromkeys(record.source.parent for record in records if record.in_fractions):
        for file in class_files_in(folder):
            lines = read_lines(file, MEGABYTE, "replace")
            if any(clean_name(a) != b for (_, a), b in zip(lines, classes, strict=False)):
                notes.append(f"{file} has other class names than {path}, and is ignored.")
    return notes


def _add_backgrounds(raw_dataset: RawDataset, unlabelled: dict[Path, list[str]]) -> None:
    """Take images with no label file as background, unless labelling looks unfinished."""
    records = raw_dataset.records
    if len(unlabelled) > len(records) or any(record.is_provisional for record in records):
        return
    labelled = Counter(record.split for record in records if not record.problem)
    lacking = Counter(split for splits in unlabelled.values() for split in splits)
    backgrounds = {
        image: splits
        for image, splits in unlabelled.items()
        if all(lacking[split] <= labelled[split] for split in splits)
        and not any(image.with_suffix(other).exists() for other in (".xml", ".json"))
    }
    raw_dataset.unlabelled = [image for image in unlabelled if image not in backgrounds]
    raw_dataset.records += [
        ImageRecord(image, image, split=split, in_fractions=True)
        for image, splits in backgrounds.items()
        for split in splits
    ]
    if backgrounds:
        raw_dataset.notes.append(
            f"Took {count(len(backgrounds), 'image')} with no label file as background:"
            f" {some(backgrounds, 3)}"
        )


class _Loader(yaml.BaseLoader):
    """Keeps every value as text, since `no` and `007` are class names. Refuses a repeated key."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        for key, value in node.value:
            if mapping[key.value] is not self.construct_object(value):
                problem = f"'{key.value}' is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        return mapping


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        settings = yaml.load(read_bytes(path, MEGABYTE), _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = location(path, mark and mark.line + 1)
        cause = getattr(error, "problem", None) or "save it as UTF-8"
        raise UserError(f"{where}: malformed YAML ({cause}).") from error
    if not isinstance(settings, dict):
        raise UserError(f"{path} does not describe a data set: it needs 'train' and 'names'.")
    return settings


def _read_data(path: Path) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for number, text in read_lines(path, MEGABYTE):
        key, equals, value = text.partition("=")
        if text.startswith(("#", ";")):
            continue
        if not equals:
            raise UserError(f"{path}, line {number}: expected 'key = value'.")
        settings.setdefault(key.strip(), value.partition(" #")[0].strip())
    return settings


def _inline_classes(names: Any, path: Path) -> tuple[str, ...] | None:
    if not names:
        return None
    if isinstance(names, dict):
        names = [names.get(str(number)) for number in range(len(names))]
    if not all(isinstance(name, str) and name.strip() for name in names):
        raise UserError(
            f"{path}: 'names' must be a list of names, or number them from 0 with no gap."
        )
    return checked_classes(names, path)
