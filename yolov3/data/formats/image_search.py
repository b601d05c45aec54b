"""Finds the images that label files name, and the splits that their paths speak of."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path, PureWindowsPath

from yolov3.data.annotations import ImageRecord, split_called, split_named
from yolov3.data.formats.paths import Finder, folded
from yolov3.media.images import IMAGE_SUFFIXES, is_image
from yolov3.support.messages import some
from yolov3.support.scanning import walk

_LABEL_FOLDERS = {"annotations", "annotation", "ann", "labels", "data", "json", "csv"}


class ImageSearch:
    """The images of one data set."""

    def __init__(self, path: Path, images: Sequence[Path] | None = None) -> None:
        """`path` is the set's folder with its `images`, or one label file that the user named."""
        self.path = path
        self._images = images
        self._root = path if images is not None else _set_folders(path)[-1]
        self._finder = Finder()
        self._folders: dict[Path, list[Path]] = {}

    def split_of_file(self, file: Path) -> str | None:
        """A file's name or folder speaks of a split only in a set; a named file is the whole."""
        if file == self.path:
            return None
        names = [file.stem, *reversed(self._folders_above(file))]
        return next(filter(None, map(split_named, names)), None)

    def split_of_folder(self, file: Path) -> str | None:
        """The split of the folder that a file is in, if its bare name is one."""
        return next(filter(None, map(split_called, self._folders_above(file))), None)

    def label(self, written: str, file: Path, split: str | None, subset: str = "") -> ImageRecord:
        """A label, as yet without marks, for the image that `file` calls `written`."""
        if file not in self._folders:
            self._folders[file] = self._usual_folders(file)
        folders = self._folders[file]
        if subset:
            folders = [folder / subset for folder in folders] + folders
        found = self._finder.find(written, folders) if written else None
        images = [found] if found else self._elsewhere(written, file, split)
        label = ImageRecord(images[0] if images else file.parent / written, file, [], split)
        if not images:
            label.problem = f"{file} lists {written}, but there is no such image."
        elif images[1:]:
            label.problem = f"{file} lists {written}, which fits {some(images)}. Give its folder."
        return label

    def settle(self, labels: Sequence[ImageRecord], written: Sequence[str]) -> None:
        """What only all of a file's labels show: splits by folder, and names that collide."""
        if not any(label.split for label in labels):
            one_of = {label.image.parent: label.image for label in labels if not label.problem}
            splits = {folder: self.split_of_folder(image) for folder, image in one_of.items()}
            for label in labels if len(set(splits.values()) - {None}) > 1 else ():
                label.split = splits.get(label.image.parent)
        first: dict[Path, tuple[ImageRecord, str]] = {}
        for label, name in zip(labels, written, strict=True):
            other, other_name = first.setdefault(label.image, (label, name))
            if other_name != name:
                label.problem = other.problem = (
                    f"{label.source} lists {other_name} and {name}, and only {label.image} fits"
                    " them. Correct the paths."
                )

    def named(self, name: str) -> list[Path]:
        """Every image of a name, which may lack its ending."""
        namesakes = self._by_stem.get(folded(name), [])
        if Path(name).suffix.lower() in IMAGE_SUFFIXES or not namesakes:
            namesakes = self._by_stem.get(folded(Path(name).stem), [])
            return [image for image in namesakes if folded(image.name) == folded(name)]
        return namesakes

    def _elsewhere(self, written: str, file: Path, split: str | None) -> list[Path]:
        """The best of the images with that name, for a path from another machine or layout."""
        path = PureWindowsPath(written.strip())  # which takes either slash
        images = self.named(path.name)
        # Where the folder that is meant exists, a namesake in another is another image.
        if (folder := folded(path.parent.name)) in self._folder_names:
            images = [image for image in images if folded(image.parent.name) == folder]
        elif split in self._splits:
            images = [image for image in images if self.split_of_folder(image) in (split, None)]

        def fit(image: Path) -> tuple[int, bool, int]:
            tail = _shared_start(image.parts[-2::-1], path.parts[-2::-1])
            same_split = self.split_of_folder(image) == split
            return tail, bool(split) and same_split, _shared_start(image.parts, file.parts)

        best = max(map(fit, images), default=None)
        return [image for image in images if fit(image) == best]

    def _usual_folders(self, file: Path) -> list[Path]:
        """Where the images may be, the most specific place first."""
        named = file.stem.rpartition("_")[2]  # instances_val2017.json goes with val2017/
        own = file.stem.partition("_")[0]  # and train_labels.csv with train/
        names = [named, own] if split_named(own) else [named]
        below = [f"{above}{name}" for name in names for above in ("", "images/")]
        folders = [
            root / each
            for each in (*below, "images", "JPEGImages", "data", "")
            for root in _set_folders(file)
        ]
        return [found for folder in folders if (found := self._finder.existing(folder))]

    def _folders_above(self, file: Path) -> tuple[str, ...]:
        return file.parts[len(self._root.parts) : -1] if file.is_relative_to(self._root) else ()

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        images = filter(is_image, walk(self._root)) if self._images is None else self._images
        by_stem = defaultdict(list)
        for image in images:
            by_stem[folded(image.stem)].append(image)
        return by_stem

    @cached_property
    def _one_image_a_folder(self) -> list[Path]:
        return list(
            {each.parent: each for same in self._by_stem.values() for each in same}.values()
        )

    @cached_property
    def _folder_names(self) -> set[str]:
        # Most machines have an `images`, so that name tells nothing.
        names = {folded(image.parent.name) for image in self._one_image_a_folder}
        return names - {"", "images"}

    @cached_property
    def _splits(self) -> set[str]:
        return set(filter(None, map(self.split_of_folder, self._one_image_a_folder)))


def _set_folders(file: Path) -> list[Path]:
    """A label file's folder and, if that is one for labels, the folder above."""
    folder = file.parent
    if folder.absolute().name.lower() not in _LABEL_FOLDERS:
        return [folder]
    return [folder, folder / ".." if folder == Path() else folder.parent]


def _shared_start(first: Sequence[str], second: Sequence[str]) -> int:
    same = [folded(a) == folded(b) for a, b in zip(first, second, strict=False)]
    return [*same, False].index(False)
