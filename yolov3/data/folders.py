"""Folders with one label file an image, in VOC XML or YOLO text, however they are laid out."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from yolov3.data import voc, yolo_text
from yolov3.data.images import PICTURE_SUFFIXES
from yolov3.data.labels import Label, Labelling, split_named
from yolov3.data.paths import folded
from yolov3.messages import count, progress, some
from yolov3.name_files import read_classes

# Folders that say what kind of file they hold, and so are no part of an image's identity.
_KIND_FOLDERS = {"images", "jpegimages", "annotations", "labels"}


def picture_id(path: Path, root: Path) -> str:
    """What a picture and its label file have in common, and `ImageSets` calls them by."""
    folders = [
        part for part in path.parts[len(root.parts) : -1] if part.lower() not in _KIND_FOLDERS
    ]
    return voc.as_id("/".join([*folders, path.stem]))


class Layout:
    """The pictures and the label files below a folder."""

    def __init__(self, folder: Path, files: Sequence[Path], pictures: Sequence[Path]) -> None:
        self.folder = folder
        self.pictures = pictures
        self._depth = len(folder.parts)
        self._split_roots = {
            path.parents[2] for path in files if path.parts[-3:-1] == voc.SPLIT_FOLDER.parts
        }
        names = {folded(path.stem) for path in pictures} | {folded(path.name) for path in pictures}
        xml, text = (
            [
                path
                for path in files
                if path.suffix.lower() == suffix and "ImageSets" not in path.parts
            ]
            for suffix in (".xml", ".txt")
        )
        text = [path for path in text if folded(path.stem) in names]
        self.is_voc = bool(xml) and sum(folded(path.stem) in names for path in xml) >= len(text)
        self.label_files = xml if self.is_voc else text

    def read(self, classes: Sequence[str] | None) -> Labelling:
        """Read every label file that has a picture. `classes` puts names to numbered classes."""
        matches, orphans = self._pair()
        folders = dict.fromkeys([*(path.parent for path in matches), self.folder])
        if self.is_voc:
            classes = None
        elif classes is None and (class_file := yolo_text.class_file_in(folders)):
            classes = read_classes(class_file)
        labels = [
            self._read(path, pictures, classes)
            for path, pictures in progress(matches.items(), "Reading labels", "file")
        ]
        labelled = {label.image for label in labels}
        labelling = Labelling(
            self.folder, list(self._with_splits(labels)), classes, not self.is_voc
        )
        labelling.unlabelled = [path for path in self.pictures if path not in labelled]
        if orphans:
            labelling.notes.append(
                f"Skipped {count(len(orphans), 'label file')} with no picture: {some(orphans)}"
            )
        return labelling

    def _identity(self, path: Path) -> str:
        return picture_id(path, self.folder)

    def _pair(self) -> tuple[dict[Path, list[Path]], list[Path]]:
        """Each label file's pictures, by ever looser rules, and the label files left over."""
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
        orphans, free = list(self.label_files), list(self.pictures)
        for label_key, picture_key in rules:
            by_key = defaultdict(list)
            for picture in free if orphans else ():
                by_key[picture_key(picture)].append(picture)
            for path in orphans if free else ():
                if pictures := by_key.pop(label_key(path), None):
                    matches[path] = pictures
            taken = {picture for pictures in matches.values() for picture in pictures}
            orphans = [path for path in orphans if path not in matches]
            free = [picture for picture in free if picture not in taken]
        return matches, orphans

    def _read(self, path: Path, pictures: list[Path], classes: Sequence[str] | None) -> Label:
        if len(pictures) > 1 and self.is_voc:
            name = folded(voc.named_image(path))
            pictures = [picture for picture in pictures if folded(picture.name) == name] or pictures
        if len(pictures) > 1:
            return Label(pictures[0], path, problem=f"{path} fits {some(pictures)}. Rename one.")
        if self.is_voc:
            return voc.read_label(path, pictures[0])
        return yolo_text.read_label(path, pictures[0], classes)

    def _with_splits(self, labels: list[Label]) -> Iterator[Label]:
        """The labels, each once for every split that `ImageSets` or its folder puts it in."""
        homes = {folder: self._home(folder) for folder in {label.image.parent for label in labels}}
        by_root: dict[Path, list[Label]] = defaultdict(list)
        for label in labels:
            label.voc_root, label.split = homes[label.image.parent]
            if label.voc_root:
                label.voc_id = picture_id(label.image, label.voc_root)
                by_root[label.voc_root].append(label)
            else:
                yield label
        for root, members in by_root.items():
            yield from self._by_image_sets(root, members)

    def _home(self, folder: Path) -> tuple[Path | None, str | None]:
        """For a folder of pictures: the root whose `ImageSets` count, or the split in its path."""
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

    def _by_image_sets(self, root: Path, labels: list[Label]) -> Iterator[Label]:
        folder = root / voc.SPLIT_FOLDER
        by_id = {label.voc_id: label for label in labels}
        listed, pictured = set(), None
        for split, ids in voc.read_ids(folder).items():
            for each in ids:
                if label := by_id.get(each) or by_id.get(_without_picture_suffix(each)):
                    listed.add(label.voc_id)
                    yield replace(label, split=split)
                    continue
                if pictured is None:
                    pictured = {
                        picture_id(p, root) for p in self.pictures if p.is_relative_to(root)
                    }
                if _without_picture_suffix(each) not in pictured:
                    source = folder / f"{split}.txt"
                    problem = f"{source} lists '{each}', but there is no such picture."
                    yield Label(root / each, source, (), split, problem=problem)
        yield from (label for label in labels if label.voc_id not in listed)


def _without_picture_suffix(text: str) -> str:
    stem, dot, ending = text.rpartition(".")
    return stem if f"{dot}{ending}".lower() in PICTURE_SUFFIXES else text
