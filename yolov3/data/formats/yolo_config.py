"""The files that describe a YOLO text data set: `data.yaml`, and Darknet's `.data`."""

from collections import Counter
from collections.abc import Sequence
from math import prod
from pathlib import Path, PurePath, PureWindowsPath
from typing import Any

import yaml

from yolov3.data.annotations import ImageRecord, RawDataset, split_called, split_named
from yolov3.data.formats import yolo_text
from yolov3.data.formats.class_files import class_files_in, name_classes, put_names
from yolov3.data.formats.lists import read_list
from yolov3.data.formats.paths import Finder
from yolov3.media.images import is_image
from yolov3.support.errors import UserError
from yolov3.support.files import MEGABYTE, read_bytes, read_lines
from yolov3.support.messages import count, some
from yolov3.support.name_files import checked_classes, clean_name, read_classes
from yolov3.support.scanning import is_hidden, walk

_OTHER_KEYS = {"path", "names", "nc", "classes", "kpt_shape", "download", "backup", "results"}


def read_config(path: Path, given_classes: Sequence[str] | None) -> RawDataset:
    """Every split that the file names. `given_classes` serves where the set names no classes."""
    config = _Config(path)
    classes, keypoint_values = config.classes(), config.keypoint_values()
    whole = RawDataset(path, [], classes, notes=config.notes)
    finder, bare = Finder(), dict[Path, list[str]]()
    for split, source in config.sources():
        if source.is_dir():
            part = _read_folder(source, split, keypoint_values)
        else:
            part = read_list(source, None, split, config.bases, finder, keypoint_values)
        whole.labels += part.labels
        whole.notes += part.notes
        for image in part.unlabelled:
            bare.setdefault(image, []).append(split)
    if not whole.labels and not bare:
        lack = f"{path} names no images under 'train', 'val' or 'test'."
        raise UserError(" ".join([lack, *whole.notes]))

    if classes:
        for label in whole.labels:
            put_names(label, classes)
        whole.notes += _disagreements(whole.labels, classes, path)
    else:
        name_classes(whole, path.parent, given_classes)
    whole.unlabelled = list(bare)
    if not config.is_darknet:
        _add_backgrounds(whole, bare)
    return whole


class _Config:
    """A file's settings, and where its paths lead on this machine."""

    def __init__(self, path: Path) -> None:
        self.path, self.is_darknet = path, path.suffix.lower() == ".data"
        self.notes: list[str] = []
        self._settings = _read_data(path) if self.is_darknet else _read_yaml(path)
        self._known = {k.lower(): v for k, v in self._settings.items() if k.lower() in _OTHER_KEYS}
        self._finder = Finder()
        # Darknet's paths start where it was run, which is usually one folder up.
        self.bases = [path.parent, path.absolute().parent.parent, Path()]
        root = self._known.get("path")
        if isinstance(root, str) and (found := self._finder.find(root, self.bases)):
            self.bases.insert(0, found)
        if not self.is_darknet:
            del self.bases[-2:]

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
                f"{self.path} counts {stated} classes but names {len(classes)}. Correct one."
            )
        return classes

    def keypoint_values(self) -> int:
        """How many numbers follow each box."""
        shape = self._known.get("kpt_shape") or ["0", "0"]
        if not isinstance(shape, list) or [str(n).isdecimal() for n in shape] != [True, True]:
            raise UserError(f"{self.path}: 'kpt_shape' must be two numbers, such as [17, 3].")
        return prod(map(int, shape))

    def sources(self) -> list[tuple[str, Path]]:
        """Each split's folders and lists."""
        entries = self._entries()
        places = {each: self._exact(each) or self._moved(each) for *_, each in entries}
        sources = []
        for key, split, written in entries:
            others = [other for each, other in places.items() if other and each != written]
            if (found := places[written]) and (self._exact(written) or _is_apart(found, others)):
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
            if split := split_called(key):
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
        places = [self.bases[0] / written.removeprefix("../"), *(b / written for b in self.bases)]
        return next(filter(None, map(self._finder.existing, places)), None)

    def _moved(self, written: str) -> Path | None:
        """What a path from another machine has become, unless that drops the name of its split."""
        path = PureWindowsPath(written)  # which takes either slash
        found = self._finder.find(written, self.bases)
        found = found or self._finder.existing(self.path.parent / path.name)
        if found and found.is_dir() and _split_of(path) not in (None, _split_of(found.absolute())):
            return None
        return found

    def _missing(self, key: str, written: str) -> str:
        return f"{self.path}: '{key}' names {written}, which is not there. Correct the path."


def _split_of(folder: PurePath) -> str | None:
    return next(filter(None, map(split_named, folder.parts[:-3:-1])), None)


def _is_apart(guess: Path, others: Sequence[Path]) -> bool:
    """Whether a guess at a stale path takes in no other entry."""
    return not any(other.resolve().is_relative_to(guess.resolve()) for other in others)


def _read_folder(folder: Path, split: str, keypoint_values: int) -> RawDataset:
    finder = Finder()
    files = {i: yolo_text.label_file_for(i, finder) for i in filter(is_image, walk(folder))}
    pairs = [(file, image) for image, file in files.items() if file]
    part = RawDataset(folder, yolo_text.read_labels(pairs, keypoint_values))
    part.unlabelled = [image for image, file in files.items() if not file]
    for label in part.labels:
        label.split = split
    used = {file for file, _ in pairs}
    orphans = [
        path
        for each in sorted({file.parent for file, image in pairs if file.parent != image.parent})
        for path in sorted(set(each.glob("*.txt")).difference(used, class_files_in(each)))
        if not is_hidden(path.name)
    ]
    if orphans:
        part.notes.append(
            f"Skipped {count(len(orphans), 'label file')} with no image: {some(orphans)}"
        )
    return part


def _disagreements(labels: Sequence[ImageRecord], classes: Sequence[str], path: Path) -> list[str]:
    notes = []
    for folder in dict.fromkeys(label.source.parent for label in labels if label.in_fractions):
        for file in class_files_in(folder):
            lines = read_lines(file, MEGABYTE, "replace")
            if any(clean_name(a) != b for (_, a), b in zip(lines, classes, strict=False)):
                notes.append(f"{file} names the classes otherwise than {path}, whose names count.")
    return notes


def _add_backgrounds(whole: RawDataset, bare: dict[Path, list[str]]) -> None:
    """Take images with no label file as background, unless labelling is plainly under way."""
    if len(bare) > len(whole.labels) or any(label.model_labelled for label in whole.labels):
        return
    labelled = Counter(label.split for label in whole.labels if not label.problem)
    lacking = Counter(split for splits in bare.values() for split in splits)
    backgrounds = {
        image: splits
        for image, splits in bare.items()
        if all(lacking[split] <= labelled[split] for split in splits)
        and not any(image.with_suffix(other).exists() for other in (".xml", ".json"))
    }
    whole.unlabelled = [image for image in bare if image not in backgrounds]
    whole.labels += [
        ImageRecord(image, image, (), split, in_fractions=True)
        for image, splits in backgrounds.items()
        for split in splits
    ]
    if backgrounds:
        whole.notes.append(
            f"Took {count(len(backgrounds), 'image')} with no label file as background:"
            f" {some(backgrounds, 3)}"
        )


class _Loader(yaml.BaseLoader):
    """Keeps every value as text, since `no` and `007` are class names, and takes a key once."""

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
        annotation = getattr(error, "problem_mark", None)
        where = f"{path}, line {annotation.line + 1}" if annotation else path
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
