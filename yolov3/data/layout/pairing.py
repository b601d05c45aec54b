"""Pairs label files with images, for the formats that have one file for each image."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from yolov3.data.annotations import ImageRecord, RawDataset
from yolov3.data.grouping import grouped
from yolov3.data.layout.folder import DataFolder
from yolov3.data.layout.image_sets import image_id
from yolov3.data.layout.own_split import apply_split_folders
from yolov3.data.layout.paths import folded
from yolov3.support.messages import count, progress, some

_Key = Callable[[Path], str]


def read_pairs(
    files: Sequence[Path],
    folder: DataFolder,
    read: Callable[[Iterable[tuple[Path, Path]]], Iterable[ImageRecord]],
    named_image: _Key | None = None,
) -> RawDataset:
    """Read a record for each label file that has an image.

    `read` turns (label file, image) pairs into records. `named_image` gives the image name that is
    stored inside a label file. It is used only where the file's own name does not decide.
    """
    matches = _match(files, folder, named_image)
    records, pairs = {}, {}
    for file, images in matches.items():
        fitting = images
        if images[1:] and named_image:
            name = folded(named_image(file))
            fitting = [image for image in images if folded(image.name) == name]
        if len(fitting) == 1:
            pairs[file] = fitting[0]
        else:
            problem = f"{file} fits {some(images)}. Rename one."
            records[file] = ImageRecord(images[0], file, problem=problem)
    records.update(zip(pairs, read(progress(pairs.items(), "Reading labels", "file")), strict=True))
    raw_dataset = RawDataset(folder.path, [records[file] for file in matches])
    raw_dataset.notes += orphan_notes([file for file in files if file not in matches])
    apply_split_folders(raw_dataset, folder)
    return raw_dataset


def orphan_notes(files: Sequence[Path]) -> list[str]:
    """The note on label files that have no image, if there are any."""
    note = f"Skipped {count(len(files), 'label file')} with no image: {some(files)}"
    return [note] if files else []


def _match(
    files: Sequence[Path], folder: DataFolder, named_image: _Key | None
) -> dict[Path, list[Path]]:
    """Find each label file's images, trying ever looser rules.

    A rule is two functions, which give a key for a label file and a key for an image.
    """

    def exact_id(path: Path) -> str:
        return image_id(path, folder.path)

    def loose_id(path: Path) -> str:
        return folded(exact_id(path))

    def stem(path: Path) -> str:
        return folded(path.stem)

    def name(path: Path) -> str:
        return folded(path.name)

    rules: list[tuple[_Key, _Key]] = [(key, key) for key in (exact_id, loose_id, stem)]
    rules.append((stem, name))
    if named_image:
        rules.append((lambda file: folded(named_image(file)), name))
    matches: dict[Path, list[Path]] = {}
    free = folder.images
    for file_key, image_key in rules:
        by_key = grouped(free, image_key)
        for file in files:
            if images := by_key.pop(file_key(file), None):
                matches[file] = images
        files = [file for file in files if file not in matches]
        free = [image for images in by_key.values() for image in images]
        if not files or not free:
            break
    return matches
