"""Makes a new data set of one or several: in another format, merged, or with other classes."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from cyclopts import Parameter

from yolov3.data.checks.duplicates import fingerprints, group_alike, members_of
from yolov3.data.class_names import listed_classes, match_classes
from yolov3.data.dataset import OBJECT_FIELDS, SPLITS, UNSPLIT, Dataset, Sample
from yolov3.data.formats.writing import LabelFormat, file_names, require_new_folder, write_dataset
from yolov3.data.grouping import grouped
from yolov3.data.load import load_dataset
from yolov3.data.merge import merge, with_classes
from yolov3.data.splits.assign import held_out_images, warn_of_absent_classes
from yolov3.support.errors import UserError
from yolov3.support.files import sha256
from yolov3.support.messages import count, log, some, suggestion
from yolov3.support.name_files import clean_name
from yolov3.support.options import ClassList
from yolov3.support.threads import map_ahead

_COPY_SIMILARITY = 0.995  # of a copy that was resized or saved again


@dataclass(frozen=True, kw_only=True)
class DatasetOptions:
    format: LabelFormat
    """The label format of the new set."""
    out: Path
    """The folder for the new set. It must be new or empty, and outside the sources."""
    rename: Annotated[Sequence[str], Parameter(metavar="OLD=NEW")] = ()
    """Rename a class. Repeat it for several classes. Classes that get the same name are merged."""
    only: Sequence[str] = ()
    """Keep only these classes, in this order, as in --only cat,dog. Use their new names."""
    drop: Sequence[str] = ()
    """Leave out these classes. Their objects become background."""
    classes: ClassList = None
    """A file with one class name a line. It picks classes by name, or names numbered ones."""


def make_dataset(sources: Sequence[Path], options: DatasetOptions) -> Dataset:
    """Write the sets at `sources` as one new set, and return it with its images' old paths."""
    if not sources:
        raise UserError("Name a data set, or several.")
    require_new_folder(options.out)
    parts = [load_dataset(source, options.classes, choose=list) for source in sources]
    for source, part in zip(sources, parts, strict=True):
        _require_outside(options.out, source, part)
    merged = _with_chosen_classes(merge(_renamed(parts, options.rename)), options)

    # A data.yaml must name a validation split.
    needs_val = len(parts) > 1 or options.format == "yolo" or "val" in merged.splits
    dataset = _arranged(merged, parts, held_out_images(parts) if needs_val else set())
    if not needs_val and not _holds_out_alike(parts[0], dataset, options.format):
        dataset = _arranged(merged, parts, held_out_images(parts))
    if options.format == "yolo" and "val" not in dataset.splits:  # as when val equalled train
        dataset = _with_splits(dataset, held_out_images([dataset]))

    if dataset.partly_labelled:
        log.warning(
            f"Not every set labels {some(dataset.partly_labelled)}. In the new set, such an object"
            " with no label counts as background. To avoid that, pass the sets to one run without"
            " merging them, as in 'train.py cats/ dogs/'."
        )
    warn_of_absent_classes(dataset)
    write_dataset(dataset, options.format, options.out)
    return dataset


def _require_outside(out: Path, source: Path, dataset: Dataset) -> None:
    """Refuse a folder whose images would join a source, the next time that it is read."""
    folders = dataset.folders | {sample.image.parent for sample in dataset.samples}
    above = {out.resolve(), *out.resolve().parents}
    for folder in sorted(folders):
        if folder.resolve() in above:
            where = folder if folder == source else f"{folder.resolve()}, which {source} reads"
            raise UserError(f"{out} lies inside {where}. Give --out a folder outside it.")


def _renamed(parts: Sequence[Dataset], entries: Sequence[str]) -> list[Dataset]:
    """Apply `--rename` to each set, however that set spells the old names."""
    own = list(dict.fromkeys(name for part in parts for name in part.classes))
    renames: dict[str, str] = {}
    for entry in entries:
        # A class's own name may hold an equals sign.
        cuts = [(entry[:at], entry[at + 1 :]) for at, sign in enumerate(entry) if sign == "="]
        old, new = next((cut for cut in cuts if cut[0] in own), cuts[0] if cuts else ("", ""))
        old, new = clean_name(old), clean_name(new)
        if not old or not new:
            raise UserError(f"--rename takes OLD=NEW, not {entry}.")
        if renames.setdefault(old, new) != new:
            raise UserError(
                f"--rename gives {old} two names. A class can be merged, but not split."
            )
    old_names, new_names = list(renames), list(renames.values())
    _class_ids(old_names, own)

    renamed = []
    for part in parts:
        matches = zip(part.classes, match_classes(part.classes, old_names), strict=True)
        names = [name if index < 0 else new_names[index] for name, index in matches]
        classes = list(dict.fromkeys(names))
        renamed.append(with_classes(part, classes, [classes.index(name) for name in names]))
    return renamed


def _with_chosen_classes(dataset: Dataset, options: DatasetOptions) -> Dataset:
    """Apply `--only` and `--drop`."""
    own = dataset.classes
    picked = _class_ids(listed_classes(options.only, own), own) or range(len(own))
    dropped = _class_ids(listed_classes(options.drop, own), own)
    classes = [own[class_id] for class_id in picked if class_id not in dropped]
    new_ids = [classes.index(name) if name in classes else -1 for name in own]
    dataset = with_classes(dataset, classes, new_ids)
    if not any(len(sample.boxes) for sample in dataset.samples):
        raise UserError("--only and --drop leave no boxes. Keep a class that has some.")
    return dataset


def _class_ids(names: Sequence[str], classes: Sequence[str]) -> list[int]:
    """The id of each class that the user names. Two spellings of one class give its id once."""
    class_ids = [int(match_classes([name], classes)[0]) for name in names]
    if -1 in class_ids:
        unknown = names[class_ids.index(-1)]
        raise UserError(f"There is no class '{unknown}'. {suggestion(unknown, classes)}")
    return list(dict.fromkeys(class_ids))


def _arranged(merged: Dataset, parts: Sequence[Dataset], held_out: Set[Path]) -> Dataset:
    """Put each image in exactly one split."""
    if merged.splits.keys() - {UNSPLIT} or held_out:
        merged = _with_splits(merged, held_out)
    return _with_copies_together(_with_each_file_once(merged), parts)


def _with_splits(dataset: Dataset, held_out: Set[Path]) -> Dataset:
    """Move the held-out images to `val`, and the other images that are in no split to `train`."""
    splits: dict[str, list[Sample]] = {name: [] for name in SPLITS}
    for name, samples in dataset.splits.items():
        for sample in samples:
            if name in ("val", "test"):
                splits[name].append(sample)
            else:
                splits["val" if sample.image.resolve() in held_out else "train"].append(sample)
    if UNSPLIT in dataset.splits and "train" in dataset.splits:
        log.info("The images that are in no split, and are not held out, go to the train split.")
    return replace(dataset, splits={name: samples for name, samples in splits.items() if samples})


def _holds_out_alike(source: Dataset, copy: Dataset, label_format: LabelFormat) -> bool:
    """Whether training would hold out the same images from a copy that has no validation split.

    Its choice depends on the training images' names, their classes and their order.
    """
    before, after = (d.splits.get("train") or d.splits.get(UNSPLIT, []) for d in (source, copy))
    names = [name.name for name in file_names(after).values()]
    if label_format == "voc" and UNSPLIT in copy.splits and names != sorted(names):
        return False  # VOC's files are read in the order of their names
    has_same_names = names == [sample.image.name for sample in before]
    return has_same_names and all(
        np.array_equal(old.class_ids, new.class_ids) for old, new in zip(before, after, strict=True)
    )


def _with_each_file_once(dataset: Dataset) -> Dataset:
    """Join the samples of a file that is listed several times, in the first of their splits."""
    split_of = _split_of_each(dataset)
    listings = grouped(dataset.samples, lambda sample: sample.image.resolve()).values()
    if repeated := [samples[0].image for samples in listings if len(samples) > 1]:
        log.warning(
            f"Several sets or splits list {count(len(repeated), 'image')}. Each is written once, in"
            f" the first of train, val and test that has it: {some(repeated, 3)}"
        )
    joined = {_joined(samples): split_of[samples[0]] for samples in listings}
    return replace(dataset, splits=dict(grouped(joined, joined.__getitem__)))


def _split_of_each(dataset: Dataset) -> dict[Sample, str]:
    return {sample: name for name, samples in dataset.splits.items() for sample in samples}


def _joined(samples: Sequence[Sample]) -> Sample:
    """Join one image's samples, keeping each object once. A person's labels replace a model's."""
    samples = [each for each in samples if not each.model_labelled] or samples
    if len(samples) == 1:
        return samples[0]
    fields: dict[str, Any] = {
        name: np.concatenate([getattr(each, name) for each in samples]) for name in OBJECT_FIELDS
    }
    unlabelled = set.intersection(*(set(each.unlabelled) for each in samples))
    joined = replace(samples[0], unlabelled=tuple(unlabelled), **fields)
    objects = np.column_stack([joined.boxes.round(), joined.class_ids])
    return joined.with_objects(np.sort(np.unique(objects, axis=0, return_index=True)[1]))


def _with_copies_together(dataset: Dataset, parts: Sequence[Dataset]) -> Dataset:
    """Move all copies of an image to the first of train, val and test that has one.

    A model may already have been trained on that copy. Within one set, only equal files count as
    copies, because its author may have split a video's frames on purpose.
    """
    if len(dataset.splits) < 2:
        return dataset
    samples, split_of = dataset.samples, _split_of_each(dataset)
    hashes = map_ahead(sha256, [sample.image for sample in samples])
    keys: dict[Sample, object] = dict(zip(samples, hashes, strict=True))
    if len(parts) > 1:
        source = {each.image: number for number, part in enumerate(parts) for each in part.samples}
        for members in members_of(group_alike(fingerprints(samples)[0], _COPY_SIMILARITY)):
            if len({source[samples[i].image] for i in members}) > 1:
                keys |= {samples[i]: members[0] for i in members}
    first: dict[object, str] = {}
    new_split = {each: first.setdefault(keys[each], split_of[each]) for each in samples}
    if moved := [each.image for each in samples if new_split[each] != split_of[each]]:
        log.warning(f"Moved {count(len(moved), 'image')} to the split of a copy: {some(moved, 3)}")
    return replace(dataset, splits=dict(grouped(samples, new_split.__getitem__)))
