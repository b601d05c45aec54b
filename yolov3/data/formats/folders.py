"""Folders with one label file an image, in VOC XML or YOLO text, however they are laid out."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import starmap
from pathlib import Path

from yolov3.data.annotations import ImageRecord, RawDataset, split_called, split_named
from yolov3.data.formats import voc, yolo_text
from yolov3.data.formats.class_files import RECORD_FILE, name_classes
from yolov3.data.formats.image_sets import (
    SPLIT_FOLDER,
    Ids,
    image_id,
    list_files,
    list_lines,
    other_lists,
    read_ids,
)
from yolov3.data.formats.paths import folded
from yolov3.support.messages import count, progress, some


class Layout:
    """The images and the label files below a folder."""

    def __init__(self, folder: Path, files: Sequence[Path], images: Sequence[Path]) -> None:
        self.folder = folder
        self.images = images
        self._depth = len(folder.parts)
        self._split_roots = {
            path.parents[2] for path in files if path.parts[-3:-1] == SPLIT_FOLDER.parts
        }
        names = {folded(path.stem) for path in images} | {folded(path.name) for path in images}
        xml, text = (
            [
                path
                for path in files
                if path.suffix.lower() == suffix and "ImageSets" not in path.parts
            ]
            for suffix in (".xml", ".txt")
        )
        text = [path for path in text if folded(path.stem) in names]
        self._lists = [
            path
            for path in files
            if path.suffix.lower() == ".txt"
            and (len(path.parts) <= self._depth + 2 or path.parent.name == "ImageSets")
            and split_called(path.stem)
            and folded(path.stem) not in names
            and path.parts[-3:-1] != SPLIT_FOLDER.parts
            and not (path.name.startswith("2007_") and path.with_name(RECORD_FILE).exists())
        ]
        self.is_voc = bool(xml) and sum(folded(path.stem) in names for path in xml) >= len(text)
        self.label_files = xml if self.is_voc else text

    def read(self, classes: Sequence[str] | None) -> RawDataset:
        """Read every label file that has an image. `classes` serves where the set names none."""
        matches, orphans = self._pair()
        labels = self._read(matches)
        labelled = {label.image for label in labels}
        raw = RawDataset(self.folder, labels)
        if not self.is_voc:
            name_classes(raw, self.folder, classes)
        raw.labels = list(self._with_splits(labels, raw.notes))
        raw.unlabelled = [path for path in self.images if path not in labelled]
        if orphans:
            raw.notes.append(
                f"Skipped {count(len(orphans), 'label file')} with no image: {some(orphans)}"
            )
        return raw

    def _identity(self, path: Path) -> str:
        return image_id(path, self.folder)

    def _pair(self) -> tuple[dict[Path, list[Path]], list[Path]]:
        """Each label file's images, by ever looser rules, and the label files left over."""
        rules: list[tuple[Callable[[Path], str], Callable[[Path], str]]] = [
            (self._identity, self._identity),
            (
                lambda label: folded(self._identity(label)),
                lambda image: folded(self._identity(image)),
            ),
            (lambda label: folded(label.stem), lambda image: folded(image.stem)),
            (lambda label: folded(label.stem), lambda image: folded(image.name)),
        ]
        if self.is_voc:
            rules.append(
                (lambda label: folded(voc.named_image(label)), lambda image: folded(image.name))
            )
        matches: dict[Path, list[Path]] = {}
        orphans, free = list(self.label_files), list(self.images)
        for label_key, image_key in rules:
            by_key = defaultdict(list)
            for picture in free if orphans else ():
                by_key[image_key(picture)].append(picture)
            for path in orphans if free else ():
                if images := by_key.pop(label_key(path), None):
                    matches[path] = images
            taken = {picture for images in matches.values() for picture in images}
            orphans = [path for path in orphans if path not in matches]
            free = [picture for picture in free if picture not in taken]
        return matches, orphans

    def _read(self, matches: dict[Path, list[Path]]) -> list[ImageRecord]:
        labels, pairs = {}, {}
        for path, images in matches.items():
            fitting = images
            if len(images) > 1 and self.is_voc:
                name = folded(voc.named_image(path))
                fitting = [image for image in images if folded(image.name) == name]
            if len(fitting) == 1:
                pairs[path] = fitting[0]
            else:
                problem = f"{path} fits {some(images)}. Rename one."
                labels[path] = ImageRecord(images[0], path, problem=problem)
        files = progress(pairs.items(), "Reading labels", "file")
        read = starmap(voc.read_label, files) if self.is_voc else yolo_text.read_labels(files)
        labels.update(zip(pairs, read, strict=True))
        return [labels[path] for path in matches]

    def _with_splits(self, labels: list[ImageRecord], notes: list[str]) -> Iterator[ImageRecord]:
        """The labels, each once for every split that a list or its folder puts it in."""
        homes = {folder: self._home(folder) for folder in {label.image.parent for label in labels}}
        by_root: dict[Path, list[ImageRecord]] = defaultdict(list)
        for label in labels:
            label.voc_root, label.split = homes[label.image.parent]
            if label.voc_root:
                label.voc_id = image_id(label.image, label.voc_root)
                by_root[label.voc_root].append(label)
            else:
                yield label
        unsplit = []
        for root, members in by_root.items():
            if others := other_lists(root / SPLIT_FOLDER):
                notes.append(f"Not taken for train.txt, val.txt or test.txt: {some(others)}")
            if list_files(root / SPLIT_FOLDER):
                yield from self._by_image_sets(root, members)
            else:
                unsplit += members
        yield from self._by_lists(unsplit, notes) if unsplit else ()

    def _home(self, folder: Path) -> tuple[Path | None, str | None]:
        """For a folder of images: the root whose `ImageSets` count, or the split in its path."""
        for parent in (folder, *folder.parents):
            if parent in self._split_roots:
                return parent, None
        parts = folder.parts[self._depth :]
        # Only a bare name counts: a folder of "train photos" may well be about trains.
        for part in parts:
            if (split := split_named(part)) and part.strip("0123456789_-").isalpha():
                return None, split
        is_voc_folder = bool(parts) and parts[-1].lower() == "jpegimages"
        return folder.parent if is_voc_folder else self.folder, None

    def _by_image_sets(self, root: Path, labels: list[ImageRecord]) -> Iterator[ImageRecord]:
        folder = root / SPLIT_FOLDER
        files, by_id = list_files(folder), {label.voc_id: label for label in labels}
        ids = Ids(image_id(path, root) for path in self.images if path.is_relative_to(root))
        listed = set()
        for split, lines in read_ids(folder).items():
            for line in lines:
                if (each := ids.find(line)) is None:
                    source = files.get(split) or files["trainval"]
                    problem = f"{source} lists '{line}', but there is no such image."
                    yield ImageRecord(root / line, source, (), split, problem=problem)
                elif each in by_id and (each, split) not in listed:
                    listed.add((each, split))
                    yield replace(by_id[each], split=split)
        placed = {each for each, _ in listed}
        yield from (label for label in labels if label.voc_id not in placed)

    def _by_lists(self, labels: list[ImageRecord], notes: list[str]) -> Iterator[ImageRecord]:
        """With no `ImageSets/Main`, a `train.txt` and a `val.txt` in the set give its split."""
        if not any(split_called(path.stem) != "train" for path in self._lists):
            yield from labels
            return
        names = {self._identity(path): path for path in self.images}
        # A list may name images from the set's folder or from their VOC folder.
        if len({label.voc_root for label in labels}) == 1:
            names |= {label.voc_id: label.image for label in labels}
        ids, splits = Ids(names), defaultdict[Path, dict[str | None, None]](dict)
        for path in self._lists:
            found = {line: ids.find(line) for line in list_lines(path)}
            for each in filter(None, found.values()):
                splits[names[each]][split_called(path.stem)] = None
            if unknown := [line[:60] for line, each in found.items() if not each]:
                notes.append(
                    f"No image fits {count(len(unknown), 'line')} of {path}: {some(unknown, 3)}"
                )
        for label in labels:
            yield from (replace(label, split=split) for split in splits[label.image] or [None])
