"""Splits a data set and writes the lists that training reads."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from yolov3.data.dataset import SPLITS, UNSPLIT, Dataset, Sample
from yolov3.data.folders import picture_id
from yolov3.data.labels import Label, Labelling
from yolov3.data.lists import listed_images, write_list
from yolov3.data.paths import Finder, relative
from yolov3.data.provenance import CLASSES_FILE, LIST_FILES, write_record
from yolov3.data.recognise import read_labels
from yolov3.data.split_files import SplitFiles
from yolov3.data.splits import deal
from yolov3.data.verify import require_usable, verify
from yolov3.data.voc import as_id
from yolov3.errors import UserError
from yolov3.messages import count, log, some
from yolov3.name_files import read_classes, write_classes
from yolov3.options import require_between

_SPLIT_ONLY, _LISTS_ONLY = 1, 2


@dataclass(frozen=True, kw_only=True)
class AnnotateOptions:
    annotation_mode: Literal[0, 1, 2] = 0
    """0 writes the split and the lists, 1 only the split, 2 only the lists."""
    classes: Path | None = None
    """A class list, one name a line, to keep only these classes and in this order."""
    out: Path = Path()
    """The folder for the lists."""
    seed: int = 0
    """Decides which new images are held out."""
    force: bool = False
    """Replace lists that are another data set's."""

    def __post_init__(self) -> None:
        require_between("seed", self.seed, 0)


@dataclass
class _Entry:
    """An image's place in the split files."""

    files: SplitFiles
    id: str
    own_split: str | None
    """What the data set itself says."""
    split: str | None


def split_and_list(data: Path, options: AnnotateOptions) -> Dataset:
    """Bring the split and the lists up to date with the labels, and return the set as split."""
    out = Path(options.out)
    given = read_classes(Path(options.classes)) if options.classes else None
    labelling = read_labels(data, given)
    # A listed picture that is gone was deleted, which is no fault here.
    labels = {label.image: label for label in labelling.labels if label.image.is_file()}
    same_data = _lists_are_of(labels, out)
    if same_data is False and options.annotation_mode != _SPLIT_ONLY and not options.force:
        raise UserError(
            f"{out / LIST_FILES['train']} lists the pictures of another data set. Give --out DIR"
            " to keep both, or --force to replace it."
        )
    if any(
        label.source.parent.resolve() == out.resolve() and label.source.name in LIST_FILES.values()
        for label in labels.values()
    ):
        raise UserError(
            f"The labels in {data} are the very lists that would be written. Give --out DIR."
        )

    classes = given or _extended_classes(labelling, out / CLASSES_FILE if same_data else None)
    unsplit = replace(labelling, labels=[replace(label, split=None) for label in labels.values()])
    dataset = require_usable(verify(unsplit, classes, [UNSPLIT]))
    entries = _entries(labels.values(), data, out)
    if options.annotation_mode != _LISTS_ONLY or not any(entry.split for entry in entries.values()):
        _update_split(dataset.samples, entries, labelling.unlabelled, options.seed)
    elif left_out := sum(entry.split is None for entry in entries.values()):
        log.warning(
            f"Left out {count(left_out, 'image')} that no split lists. Mode 0 adds new images."
        )

    usable = [s for s in dataset.samples if not s.by_model or entries[s.image].split == "train"]
    splits = {name: [s for s in usable if entries[s.image].split == name] for name in SPLITS}
    dataset = replace(dataset, splits=splits)
    if options.annotation_mode != _SPLIT_ONLY:
        write_classes(out / CLASSES_FILE, classes)
        for name, samples in splits.items():
            write_list(out / LIST_FILES[name], samples)
        write_record(out, labelling, given, dataset)
        log.info(
            f"Wrote {', '.join(str(out / name) for name in (*LIST_FILES.values(), CLASSES_FILE))}."
        )
    return dataset


def _lists_are_of(labels: dict[Path, Label], out: Path) -> bool | None:
    """Whether the lists in a folder name any of these pictures; None if there are no lists."""
    paths = [out / name for name in LIST_FILES.values() if (out / name).is_file()]
    listed = [written for path in paths for written in listed_images(path)]
    if not listed:
        return None
    finder, ours = Finder(), {image.resolve() for image in labels}
    return any(
        (found := finder.find(written, [out])) and found.resolve() in ours for written in listed
    )


def _extended_classes(labelling: Labelling, earlier_file: Path | None) -> tuple[str, ...]:
    """Earlier classes keep their ids; new ones go at the end."""
    earlier = read_classes(earlier_file) if earlier_file and earlier_file.is_file() else ()
    new = tuple(name for name in labelling.classes() if name not in earlier)
    if earlier and new:
        log.info(f"New classes, at the end of the list: {some(new)}")
    return earlier + new


def _entries(labels: Iterable[Label], data: Path, out: Path) -> dict[Path, _Entry]:
    stored: dict[Path | None, tuple[SplitFiles, dict[str, str], dict[str, str]]] = {}
    entries = {}
    for label in labels:
        if label.voc_root not in stored:
            files = SplitFiles.of(label.voc_root or data, label.voc_root is not None, out)
            stored[label.voc_root] = files, files.current(), files.removed()
        files, current, removed = stored[label.voc_root]
        each = label.voc_id or as_id(relative(label.image, data))
        split = current.get(each) or label.split or removed.get(each)
        entries[label.image] = _Entry(files, each, label.split, split)
    return entries


def _update_split(
    samples: Sequence[Sample], entries: dict[Path, _Entry], unlabelled: Sequence[Path], seed: int
) -> None:
    known = [entries[sample.image].split for sample in samples]
    new = known.count(None)
    has_test_list = any(
        (files.folder / "test.txt").is_file() for files in {e.files for e in entries.values()}
    )
    with_test = new == len(known) or "test" in known or has_test_list
    lacks_val = new < len(known) and "val" not in known
    held_out = ["val"] * (not lacks_val) + ["test"] * with_test
    for sample, split in zip(samples, deal(samples, known, held_out, seed), strict=True):
        entries[sample.image].split = split
    if lacks_val:
        log.info("There is no validation split: taking one from the training images.")
        train = [sample for sample in samples if entries[sample.image].split == "train"]
        for sample, split in zip(
            train, deal(train, [None] * len(train), ["val"], seed), strict=True
        ):
            entries[sample.image].split = split

    by_files = defaultdict(list)
    for entry in entries.values():
        by_files[entry.files].append(entry)
    for files, members in by_files.items():
        untouched = all(entry.split == entry.own_split for entry in members)
        if not files.in_data and untouched and not files.folder.exists():
            continue
        pictured = {entry.id for entry in members}
        if files.in_data:
            root = files.folder.parents[1]
            pictured |= {picture_id(path, root) for path in unlabelled if path.is_relative_to(root)}
        if files.update({e.id: e.split for e in members if e.split}, pictured, with_test):
            log.info(f"Wrote the split to {files.folder}, with {count(new, 'new image')}.")
