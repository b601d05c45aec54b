"""Puts records in the splits that a data set's folders and lists of images give."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from yolov3.data.annotations import ImageRecord, RawDataset
from yolov3.data.grouping import grouped
from yolov3.data.layout.class_files import RECORD_FILE
from yolov3.data.layout.folder import DataFolder
from yolov3.data.layout.image_sets import (
    SPLIT_FOLDER,
    ImageIds,
    image_id,
    list_files,
    list_lines,
    other_lists,
    read_ids,
)
from yolov3.data.split_names import split_of_list_name
from yolov3.support.messages import count, some


def apply_split_folders(raw_dataset: RawDataset, folder: DataFolder) -> None:
    """Give each record the split of its folder, such as `train/`.

    Images in no such folder, or in one that has `ImageSets`, get an entry in `split_roots`.
    """
    for images, records in _by_image_folder(raw_dataset).items():
        split = None if _image_sets_root(images, folder) else folder.split_of_path(records[0].image)
        for record in records:
            record.split = split
        if not split:
            raw_dataset.split_roots[images] = _split_root(images, folder)


def apply_split_lists(raw_dataset: RawDataset, folder: DataFolder) -> None:
    """Give the records their splits from `ImageSets/Main`, or else `train.txt` and `val.txt`.

    A split that the label files or the folders give takes precedence.
    """
    roots, notes = raw_dataset.split_roots, raw_dataset.notes
    lists = _split_lists(folder)
    if not (lists or folder.image_sets_roots):
        return
    if not roots and not any(record.split for record in raw_dataset.records):
        roots = {images: _split_root(images, folder) for images in _by_image_folder(raw_dataset)}
    by_root = grouped(raw_dataset.records, lambda record: roots.get(record.image.parent))
    records, unlisted = by_root.pop(None, []), {}
    for root in filter(None, by_root):
        members = by_root[root]
        if others := other_lists(root / SPLIT_FOLDER):
            notes.append(f"Ignored lists that are not train, val or test: {some(others)}")
        if lines := read_ids(root / SPLIT_FOLDER):
            records += _by_image_sets(members, lines, root, folder)
        else:
            unlisted[root] = members
    splits = _listed_splits(lists, unlisted, folder, notes) if unlisted else {}
    raw_dataset.records = records + [
        replace(record, split=split)
        for members in unlisted.values()
        for record in members
        for split in splits.get(record.image, [None])
    ]


def _by_image_folder(raw_dataset: RawDataset) -> dict[Path, list[ImageRecord]]:
    groups = grouped(raw_dataset.records, lambda record: record.image.parts[:-1])
    return {records[0].image.parent: records for records in groups.values()}


def _image_sets_root(images: Path, folder: DataFolder) -> Path | None:
    """The nearest folder that has `ImageSets/Main`, from a folder of images upwards."""
    return next((p for p in (images, *images.parents) if p in folder.image_sets_roots), None)


def _split_root(images: Path, folder: DataFolder) -> Path:
    """The folder where the `ImageSets` for a folder of images are, or would go."""
    is_voc_layout = images != folder.path and images.name.lower() == "jpegimages"
    return _image_sets_root(images, folder) or (images.parent if is_voc_layout else folder.path)


def _split_lists(folder: DataFolder) -> list[Path]:
    """The user's `train.txt`, `val.txt` and the like. A training list alone is no split."""
    lists = [
        path
        for path in folder.other_files
        if (folder.is_near_top(path) or path.parts[-2] == "ImageSets")
        and path.suffix.lower() == ".txt"
        and not folder.has_image_for(path)
        and split_of_list_name(path.stem)
        and path.parts[-3:-1] != SPLIT_FOLDER.parts
        and not (path.name.startswith("2007_") and path.with_name(RECORD_FILE).exists())
    ]
    return lists if any(split_of_list_name(path.stem) != "train" for path in lists) else []


def _by_image_sets(
    records: list[ImageRecord], by_split: dict[str, list[str]], root: Path, folder: DataFolder
) -> Iterator[ImageRecord]:
    """Yield each record once for every split that lists it, and a problem for each unknown line."""
    files = list_files(root / SPLIT_FOLDER)
    record_ids = [image_id(record.image, root) for record in records]
    by_id = dict(zip(record_ids, records, strict=True))
    ids = ImageIds([*by_id, *(image_id(p, root) for p in folder.images if p.is_relative_to(root))])
    listed = set()
    for split, lines in by_split.items():
        for line in lines:
            each = ids.find(line)
            if each is None:
                source = files.get(split) or files.get("trainval", root / SPLIT_FOLDER)
                problem = f"{source} lists '{line}', but there is no such image."
                yield ImageRecord(root / line, source, split=split, problem=problem)
            elif each in by_id and (each, split) not in listed:
                listed.add((each, split))
                yield replace(by_id[each], split=split)
    listed_ids = {each for each, _ in listed}
    yield from (r for r, each in zip(records, record_ids, strict=True) if each not in listed_ids)


def _listed_splits(
    lists: list[Path], by_root: dict[Path, list[ImageRecord]], folder: DataFolder, notes: list[str]
) -> dict[Path, dict[str | None, None]]:
    """The splits that list each image, in order."""
    images = {image_id(path, folder.path): path for path in folder.images}
    if len(by_root) == 1:  # a list may name images from the set's folder or from their VOC folder
        ((root, records),) = by_root.items()
        images |= {image_id(record.image, root): record.image for record in records}
    ids, splits = ImageIds(images), defaultdict[Path, dict[str | None, None]](dict)
    for path in lists:
        found = {line: ids.find(line) for line in list_lines(path)}
        for each in filter(None, found.values()):
            splits[images[each]][split_of_list_name(path.stem)] = None
        if unknown := [line[:60] for line, each in found.items() if not each]:
            notes.append(
                f"No image fits {count(len(unknown), 'line')} of {path}: {some(unknown, 3)}"
            )
    return splits
