"""Splits a data set and writes the lists that training reads."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from yolov3.data.annotations import ImageRecord, RawDataset
from yolov3.data.dataset import SPLITS, UNSPLIT, Dataset, Sample
from yolov3.data.formats.list_record import LIST_FILES, record_text
from yolov3.data.formats.lists import list_text
from yolov3.data.formats.recognise import read_labels
from yolov3.data.grouping import grouped
from yolov3.data.layout.class_files import CLASSES_FILE, RECORD_FILE
from yolov3.data.layout.image_sets import as_id, image_id
from yolov3.data.layout.paths import relative
from yolov3.data.split_names import split_mentioned
from yolov3.data.splits.assign import assign_splits, seeded_validation, warn_of_absent_classes
from yolov3.data.splits.earlier_lists import EarlierLists
from yolov3.data.splits.split_files import SplitFiles
from yolov3.data.validation import require_usable, verify, without_unchecked_held_out
from yolov3.support.errors import UserError
from yolov3.support.files import replacing, write_text
from yolov3.support.messages import count, log, some
from yolov3.support.name_files import class_list, classes_text, read_classes
from yolov3.support.options import ClassList, require_between

_SPLIT_ONLY, _LISTS_ONLY = 1, 2


@dataclass(frozen=True, kw_only=True)
class AnnotateOptions:
    annotation_mode: Literal[0, 1, 2] = 0
    """What to write: 0 for the split and the lists, 1 for only the split, 2 for only the lists."""
    classes: ClassList = None
    """A file with one class name a line. Only these classes are kept, in this order."""
    out: Path = Path()
    """The folder for the lists."""
    seed: int = 0
    """The random seed that decides which new images go to validation and test."""
    force: bool = False
    """Replace existing lists even if they belong to another data set, or give another split."""

    def __post_init__(self) -> None:
        require_between("seed", self.seed, 0)


@dataclass
class _Entry:
    """An image's line in the split files."""

    files: SplitFiles
    id: str
    own_split: str | None
    """The split that the data set itself gives the image, if any."""
    split: str | None
    also_test: bool
    """Whether the data set both validates and tests on it."""

    def is_in(self, split: str) -> bool:
        return split == self.split or (split == "test" and self.also_test)


def split_and_list(data: Path, options: AnnotateOptions) -> Dataset:
    """Bring the stored split and the training lists up to date with the labels at `data`.

    Returns the set as it is now split.
    """
    out, mode = Path(options.out), options.annotation_mode
    given = class_list(options.classes)
    raw_dataset = read_labels(data, given)
    # A listed image that is gone was deleted, which is no fault here.
    records = {each.image: each for each in raw_dataset.records if os.path.isfile(each.image)}  # noqa: PTH113
    _require_listable(records.values(), data, out)
    earlier = EarlierLists(out, records)
    entries = _entries(raw_dataset, records, data, out, earlier)
    if mode != _SPLIT_ONLY and not options.force:
        earlier.require_replaceable({image: entry.split for image, entry in entries.items()})

    earlier_classes = out / CLASSES_FILE if earlier.splits else None
    classes = given or _extended_classes(raw_dataset, earlier_classes)
    unsplit = [replace(record, split=None) for record in records.values()]
    dataset = require_usable(verify(replace(raw_dataset, records=unsplit), classes, [UNSPLIT]))
    texts = {}
    has_split = any(entry.own_split or entry.files.current for entry in entries.values())
    if mode != _LISTS_ONLY or not has_split:
        texts = _update_split(dataset.samples, entries, earlier, options.seed)
    elif left_out := sum(entry.split is None for entry in entries.values()):
        log.warning(f"Left out {count(left_out, 'image')} in no split. Use --annotation-mode 0.")

    splits = {name: [s for s in dataset.samples if entries[s.image].is_in(name)] for name in SPLITS}
    dataset = without_unchecked_held_out(replace(dataset, splits=splits))
    warn_of_absent_classes(dataset)
    lists = {}
    if mode != _SPLIT_ONLY:
        for split, name in LIST_FILES.items():
            lists[out / name] = list_text(out / name, dataset.splits[split])
        lists[out / CLASSES_FILE] = classes_text(classes)
    _write_together(texts | lists)
    for folder in dict.fromkeys(path.parent for path in texts):
        log.info(f"Wrote the split to {folder}.")
    if lists:
        write_text(out / RECORD_FILE, record_text(out, raw_dataset, given, dataset))
        log.info(f"Wrote {', '.join(map(str, lists))}.")
    return dataset


def _require_listable(records: Iterable[ImageRecord], data: Path, out: Path) -> None:
    for record in records:
        is_list = record.source.name in LIST_FILES.values()
        if is_list and record.source.parent.resolve() == out.resolve():
            raise UserError(
                f"The labels in {data} are the lists that this would overwrite. Give --out DIR."
            )
        if str(record.image).splitlines() != [str(record.image)]:
            raise UserError(f"{str(record.image)!r} has a line break in its name. Rename it.")


def _write_together(texts: Mapping[Path, str]) -> None:
    """Write several files, replacing none until all are on disk.

    A file name in them that is not UTF-8 keeps its bytes.
    """
    staged = {path: path.with_name(f".{path.name}.new") for path in texts}
    try:
        for path, text in texts.items():
            with replacing(staged[path]) as partial:
                partial.write_bytes(text.encode(errors="surrogateescape"))
        # Held-out lists first: a kill must not leave their images free to be trained on.
        for path in sorted(texts, key=lambda each: split_mentioned(each.stem) == "train"):
            staged[path].replace(path)
    finally:
        for path in filter(os.path.exists, staged.values()):
            path.unlink()


def _extended_classes(raw_dataset: RawDataset, earlier_file: Path | None) -> tuple[str, ...]:
    """Earlier classes keep their ids; new ones go at the end."""
    earlier = read_classes(earlier_file) if earlier_file and earlier_file.is_file() else ()
    new = tuple(name for name in raw_dataset.classes() if name not in earlier)
    if earlier and new:
        log.info(f"New classes, at the end of the list: {some(new)}")
    return earlier + new


def _entries(
    raw_dataset: RawDataset,
    records: dict[Path, ImageRecord],
    data: Path,
    out: Path,
    earlier: EarlierLists,
) -> dict[Path, _Entry]:
    own: dict[Path, set[str | None]] = defaultdict(set)
    for record in raw_dataset.records:
        own[record.image].add(record.split)
    has_val = any("val" in own[image] for image in records)
    by_root = grouped(records, lambda image: raw_dataset.split_roots.get(image.parent))
    # The user's lists may lie beside a VOC folder, whichever folder the new ones go to.
    nearby = [EarlierLists(folder, records) for folder in (data, data / "..") if folder.is_dir()]
    entries = {}
    for root, images in by_root.items():
        ids = {p: image_id(p, root) if root else as_id(relative(p, data)) for p in images}
        unlabelled = [
            image_id(p, root) for p in raw_dataset.unlabelled if root and p.is_relative_to(root)
        ]
        files = SplitFiles(root or data, root is not None, out, [*ids.values(), *unlabelled])
        listed: dict[Path, str] = {}
        for lists in (*nearby, earlier):
            if not lists.are_ours or (lists is earlier and not files.current):
                listed |= lists.splits
        for image, each in ids.items():
            own_split = next((s for s in ("val", "test", "train") if s in own[image]), None)
            stored = files.current.get(each) or files.removed.get(each) or listed.get(image)
            # Only a validation split that the set lacks is ever taken from its training images.
            is_taken = own_split == "train" and stored == "val" and not has_val
            split = "val" if is_taken else own_split or stored
            entries[image] = _Entry(files, each, own_split, split, {"val", "test"} <= own[image])
    return {image: entries[image] for image in records}


def _update_split(
    samples: Sequence[Sample], entries: dict[Path, _Entry], earlier: EarlierLists, seed: int
) -> dict[Path, str]:
    """Give every image a split, and return the new text of each split file."""
    by_files = grouped(entries.values(), lambda entry: entry.files)
    deleted = {files: earlier.deleted_ids(files.root) for files in by_files}
    for files, members in by_files.items():
        files.require_new(dict.fromkeys(e.id for e in members if not e.split), deleted[files])

    known = [entries[sample.image].split for sample in samples]
    new = known.count(None)
    with_test = new == len(known) or "test" in known or any("test" in f.files for f in by_files)
    lacks_val = new < len(known) and "val" not in known
    tests_on_val = any(entry.also_test for entry in entries.values())
    held_out = ["val"] * (not lacks_val) + ["test"] * (with_test and not tests_on_val)
    for sample, split in zip(samples, assign_splits(samples, known, held_out, seed), strict=True):
        entries[sample.image].split = split
    if new:
        log.info(f"Adding {count(new, 'new image')} to the split.")
    if lacks_val:
        log.info("There is no validation split: taking one from the training images.")
        train = [sample for sample in samples if entries[sample.image].split == "train"]
        for sample, split in zip(train, seeded_validation(train, seed), strict=True):
            entries[sample.image].split = split

    texts: dict[Path, str] = {}
    for files, members in by_files.items():
        untouched = all(entry.split == entry.own_split for entry in members)
        if files.in_data or not untouched or files.folder.exists():
            splits = {e.id: "test" if e.also_test else e.split for e in members if e.split}
            texts |= files.changes(splits, deleted[files], with_test)
    return texts
