"""A data set's folder: its images, the image that a label means, and the split in a path."""

from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from pathlib import Path, PureWindowsPath

from yolov3.data.annotations import ImageRecord
from yolov3.data.grouping import grouped
from yolov3.data.layout.image_sets import SPLIT_FOLDER
from yolov3.data.layout.paths import PathFinder, folded
from yolov3.data.split_names import split_mentioned, split_of_folder_name
from yolov3.media.images import IMAGE_SUFFIXES, is_image
from yolov3.support.messages import some
from yolov3.support.scanning import walk

_LABEL_FOLDERS = {"annotations", "annotation", "ann", "labels", "data", "json", "csv"}
_MASK_FOLDERS = {"SegmentationClass", "SegmentationObject"}


class DataFolder:
    """The folder that a data set lies in. It is listed only when a reader needs that."""

    def __init__(self, path: Path, given_classes: Sequence[str] | None = None) -> None:
        self.path = path
        """What the user named: the folder, or one label file in it."""
        self.given_classes = given_classes
        """The user's names, for class ids that the set does not name."""
        self.root = path if path.is_dir() else _set_folders(path)[-1]
        self._finder = PathFinder()
        self._image_folders = cache(self._usual_folders)
        self._namesakes: dict[str, dict[Path, list[Path]]] = {}

    @property
    def images(self) -> list[Path]:
        return self._listing[0]

    @property
    def other_files(self) -> list[Path]:
        return self._listing[1]

    @cached_property
    def image_sets_roots(self) -> set[Path]:
        """The folders that have an `ImageSets/Main`."""
        wanted = SPLIT_FOLDER.parts
        return {path.parents[2] for path in self.other_files if path.parts[-3:-1] == wanted}

    def is_near_top(self, file: Path) -> bool:
        """Whether a file is in the folder itself, or one folder down."""
        return len(file.parts) <= len(self.root.parts) + 2

    def has_image_for(self, file: Path) -> bool:
        """Whether some image has a file's name, as `a.jpg` has for `a.txt` and `a.jpg.txt`."""
        return bool(self._by_stem[folded(file.stem)] or self._by_name[folded(file.stem)])

    def split_of_file(self, file: Path) -> str | None:
        """The split that a label file's name or folders mention.

        A file that the user named as the whole data set has none.
        """
        if file == self.path:
            return None
        names = [file.stem, *reversed(self._folders_above(file))]
        return next(filter(None, map(split_mentioned, names)), None)

    def split_of_path(self, file: Path) -> str | None:
        """The split of the outermost folder above a file that is named for one."""
        return next(filter(None, map(split_of_folder_name, self._folders_above(file))), None)

    def record_for(
        self, written: str, file: Path, split: str | None, subset: str = ""
    ) -> ImageRecord:
        """Make an empty record for the image that the label file `file` calls `written`.

        `subset` is a subfolder to look in first. If no image fits, or several do, the record has a
        `problem`.
        """
        folders = self._image_folders(file)
        if subset:
            folders = [folder / subset for folder in folders] + folders
        found = self._finder.find(written, folders) if written else None
        images = [found] if found else self._elsewhere(written, file, split)
        record = ImageRecord(images[0] if images else file.parent / written, file, [], split)
        if not images:
            record.problem = f"{file} lists {written}, but there is no such image."
        elif images[1:]:
            record.problem = f"{file} lists {written}, which fits {some(images)}. Give its folder."
        return record

    def reconcile(self, records: Sequence[ImageRecord], written: Sequence[str]) -> None:
        """Finish the records of one label file.

        `written` has each image's path as the file gives it. If the file gave no split, the images'
        folders may. Two different paths that led to the same image become a problem of both
        records.
        """
        if not any(record.split for record in records):
            splits = self._splits_by_folder(each.image for each in records if not each.problem)
            if len(set(splits.values()) - {None}) > 1:
                for record in records:
                    record.split = splits.get(record.image.parent)
        first: dict[Path, tuple[ImageRecord, str]] = {}
        for record, name in zip(records, written, strict=True):
            other, other_name = first.setdefault(record.image, (record, name))
            if other_name != name:
                record.problem = other.problem = (
                    f"{record.source} lists {other_name} and {name}, but both lead to"
                    f" {record.image}. Correct the paths."
                )

    def images_named(self, name: str) -> list[Path]:
        """Every image with this name, which may lack its ending."""
        has_ending = Path(name).suffix.lower() in IMAGE_SUFFIXES
        return (not has_ending and self._by_stem[folded(name)]) or self._by_name[folded(name)]

    def images_beside(self, file: Path) -> list[Path]:
        """The images in a label file's folder that have its name."""
        if file.stem not in self._namesakes:
            self._namesakes[file.stem] = grouped(self.images_named(file.stem), lambda i: i.parent)
        return self._namesakes[file.stem][file.parent]

    def _elsewhere(self, written: str, file: Path, split: str | None) -> list[Path]:
        """The likeliest images of that name, for a path from another machine or layout."""
        path = PureWindowsPath(written.strip())  # which takes either slash
        images = self.images_named(path.name)
        # Where the folder that is meant exists, a namesake in another is another image.
        folder = folded(path.parent.name)
        if folder in self._folder_names:
            images = [image for image in images if folded(image.parent.name) == folder]
        elif split in self._splits:
            images = [image for image in images if self.split_of_path(image) in (split, None)]

        def fit(image: Path) -> tuple[int, bool, int]:
            tail = _shared_start(image.parts[-2::-1], path.parts[-2::-1])
            same_split = self.split_of_path(image) == split
            return tail, bool(split) and same_split, _shared_start(image.parts, file.parts)

        best = max(map(fit, images), default=None)
        return [image for image in images if fit(image) == best]

    def _usual_folders(self, file: Path) -> list[Path]:
        """Where a label file's images may be, the most specific folder first."""
        named = file.stem.rpartition("_")[2]  # instances_val2017.json goes with val2017/
        own = file.stem.partition("_")[0]  # and train_labels.csv with train/
        names = [named, own] if split_mentioned(own) else [named]
        below = [f"{above}{name}" for name in names for above in ("", "images/")]
        folders = [
            root / each
            for each in (*below, "images", "JPEGImages", "data", "")
            for root in _set_folders(file)
        ]
        return list(filter(None, map(self._finder.existing, folders)))

    def _folders_above(self, file: Path) -> tuple[str, ...]:
        return file.parts[len(self.root.parts) : -1] if file.is_relative_to(self.root) else ()

    @cached_property
    def _listing(self) -> tuple[list[Path], list[Path]]:
        images, others = list[Path](), list[Path]()
        for path in walk(self.root):
            if _MASK_FOLDERS.isdisjoint(path.parts[len(self.root.parts) :]):
                (images if is_image(path) else others).append(path)
        return images, others

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        return grouped(self.images, lambda image: folded(image.name))

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        return grouped(self.images, lambda image: folded(image.stem))

    @cached_property
    def _folder_names(self) -> set[str]:
        # Most machines have an `images`, so that name tells nothing.
        return {folded(image.parent.name) for image in self.images} - {"", "images"}

    @cached_property
    def _splits(self) -> set[str | None]:
        return set(self._splits_by_folder(self.images).values()) - {None}

    def _splits_by_folder(self, images: Iterable[Path]) -> dict[Path, str | None]:
        one_image = {image.parent: image for image in images}
        return {folder: self.split_of_path(image) for folder, image in one_image.items()}


def _set_folders(file: Path) -> list[Path]:
    """A label file's folder and, if that is a folder like `annotations`, also its parent."""
    folder = file.parent
    if folder.absolute().name.lower() not in _LABEL_FOLDERS:
        return [folder]
    return [folder, folder / ".." if folder == Path() else folder.parent]


def _shared_start(first: Sequence[str], second: Sequence[str]) -> int:
    """How many leading parts two paths have in common."""
    same = [folded(a) == folded(b) for a, b in zip(first, second, strict=False)]
    return [*same, False].index(False)
