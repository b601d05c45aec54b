"""Makes a new data set of one or several: in another format, merged, or with other classes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
from cyclopts import Parameter

from yolov3.data.checks.duplicates import fingerprints, group_alike
from yolov3.data.class_names import listed_classes, match_classes, unmatched
from yolov3.data.dataset import SPLITS, UNSPLIT, Dataset, Sample
from yolov3.data.formats.writing import LabelFormat, require_new_folder, write_dataset
from yolov3.data.load import load_dataset
from yolov3.data.merge import merge, with_classes
from yolov3.data.splits.assign import assign_splits, warn_of_absent_classes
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
    """The labels to write."""
    out: Path
    """A new folder."""
    rename: Annotated[Sequence[str], Parameter(metavar="OLD=NEW")] = ()
    """Give a class another name. It may repeat, and classes that get one name are merged."""
    only: Sequence[str] = ()
    """Keep only these classes, in this order, by their new names: --only cat,dog."""
    drop: Sequence[str] = ()
    """Leave out these classes. Their objects become background."""
    classes: ClassList = None
    """A class list: it names numbered classes, or picks named ones."""


def make_dataset(sources: Sequence[Path], options: DatasetOptions) -> Dataset:
    """Write the new set, and return it as it was before the writing."""
    if not sources:
        raise UserError("Name a data set, or several.")
    require_new_folder(options.out)
    for source in sources:
        if source.is_dir() and options.out.resolve().is_relative_to(source.resolve()):
            raise UserError(f"{options.out} lies inside {source}. Give --out a folder outside it.")
    parts = [load_dataset(source, options.classes, choose=list) for source in sources]
    parts = _with_new_classes(parts, options)
    wanted = {name for part in parts for name in part.splits if part.splits[name]}
    dataset = merge([_with_splits(part, wanted) for part in parts])
    if options.only:
        dataset = _picked(dataset, listed_classes(options.only, dataset.classes))
    dataset = _with_copies_together(_with_each_file_once(dataset), parts)
    if options.format == "yolo":  # a data.yaml must name a validation split
        dataset = _with_splits(dataset, {"val"})
    if partly := dataset.partly_labelled:
        log.warning(
            f"Not every set labels {some(partly)}. In the merged set, such an object with no label"
            " is background; 'train.py A B' keeps the sets apart."
        )
    warn_of_absent_classes(dataset)
    write_dataset(dataset, options.format, options.out)
    return dataset


def _with_new_classes(parts: Sequence[Dataset], options: DatasetOptions) -> list[Dataset]:
    own = list(dict.fromkeys(name for part in parts for name in part.classes))
    renames: dict[str, str] = {}
    for entry in options.rename:
        cuts = [(entry[:at], entry[at + 1 :]) for at, sign in enumerate(entry) if sign == "="]
        old, new = next((cut for cut in cuts if cut[0] in own), cuts[0] if cuts else ("", ""))
        if not (old and (new := clean_name(new))):
            raise UserError(f"--rename takes OLD=NEW, not {entry}.")
        (old,) = _known([old.strip()], own)
        if renames.setdefault(old, new) != new:
            raise UserError(
                f"--rename gives {old} two names. A class can be merged, but not split."
            )
    renamed = list(dict.fromkeys(renames.get(name, name) for name in own))
    _known(only := listed_classes(options.only, renamed), renamed)
    dropped = _known(listed_classes(options.drop, renamed), renamed)

    changed = []
    for part in parts:
        names = [renames.get(name, name) for name in part.classes]
        unwanted = {*dropped, *(unmatched(list(dict.fromkeys(names)), only) if only else ())}
        classes = [name for name in dict.fromkeys(names) if name not in unwanted]
        changed.append(
            with_classes(part, classes, [-1 if n in unwanted else classes.index(n) for n in names])
        )
    if not any(len(sample.boxes) for part in changed for sample in part.samples):
        raise UserError("That leaves no boxes. Keep some class that has them.")
    return changed


def _known(names: Sequence[str], classes: Sequence[str]) -> list[str]:
    """Each name as the sets spell it."""
    for name in unmatched(names, classes):
        raise UserError(f"There is no class '{name}'. {suggestion(name, classes)}")
    return [classes[index] for index in match_classes(names, classes)]


def _picked(dataset: Dataset, names: Sequence[str]) -> Dataset:
    classes = _known(names, dataset.classes)
    return with_classes(dataset, classes, match_classes(dataset.classes, classes).tolist())


def _with_splits(dataset: Dataset, wanted: set[str]) -> Dataset:
    """The set with each of the wanted splits, so that its classes are in all of them."""
    if wanted == {UNSPLIT}:
        return dataset
    splits = {name: samples for name, samples in dataset.splits.items() if samples}
    if (unlisted := splits.pop(UNSPLIT, [])) and splits:
        log.info(
            f"Taking {count(len(unlisted), 'image')} of {dataset.path} in no split for training."
        )
    train = splits.pop("train", []) + unlisted
    if train and (lacking := [name for name in SPLITS[1:] if name in wanted - splits.keys()]):
        log.info(
            f"{dataset.path} has no {' or '.join(lacking)} split: holding out training images."
        )
        assigned = assign_splits(train, [None] * len(train), lacking, seed=0)
        splits |= {
            name: [s for s, to in zip(train, assigned, strict=True) if to == name]
            for name in {*assigned}
        }
    elif train:
        splits["train"] = train
    return replace(dataset, splits={name: splits[name] for name in SPLITS if name in splits})


def _with_each_file_once(dataset: Dataset) -> Dataset:
    """A file that several sets or splits list gets all its boxes, in the first of those splits."""
    listings = defaultdict(list)
    for split, samples in dataset.splits.items():
        for sample in samples:
            listings[sample.image.resolve()].append((split, sample))
    splits = defaultdict(list)
    for listed in listings.values():
        splits[listed[0][0]].append(_joined([sample for _, sample in listed]))
    if repeated := [listed[0][1].image for listed in listings.values() if listed[1:]]:
        log.warning(
            f"Writing {count(len(repeated), 'image')} once that several sets or splits list, in the"
            f" first of train, val and test: {some(repeated, 3)}"
        )
    return replace(dataset, splits=dict(splits))


def _joined(samples: Sequence[Sample]) -> Sample:
    """With each labelled object once. A person's labels replace a model's."""
    if len(samples := [each for each in samples if not each.model_labelled] or samples) == 1:
        return samples[0]
    boxes, class_ids, difficult, crowd = (
        np.concatenate([getattr(each, name) for each in samples])
        for name in ("boxes", "class_ids", "difficult", "crowd")
    )
    objects = np.column_stack([boxes.round(), class_ids])
    rows = np.sort(np.unique(objects, axis=0, return_index=True)[1])
    return replace(
        samples[0],
        boxes=boxes[rows],
        class_ids=class_ids[rows],
        difficult=difficult[rows],
        crowd=crowd[rows],
        unlabelled=tuple(set.intersection(*(set(each.unlabelled) for each in samples))),
    )


def _with_copies_together(dataset: Dataset, parts: Sequence[Dataset]) -> Dataset:
    """Copies go to the first split that has one, since a model may have been trained on that.

    Within one set only equal files count: its author may have split a video's frames on purpose.
    """
    if len(dataset.splits) < 2:
        return dataset
    samples, own = dataset.samples, [split for split, each in dataset.splits.items() for _ in each]
    keys: list[object] = list(map_ahead(sha256, [sample.image for sample in samples]))
    if parts[1:]:
        source = {each.image: number for number, part in enumerate(parts) for each in part.samples}
        groups, sources = (
            group_alike(fingerprints(samples)[0], _COPY_SIMILARITY).tolist(),
            defaultdict(set),
        )
        for sample, group in zip(samples, groups, strict=True):
            sources[group].add(source[sample.image])
        keys = [g if len(sources[g]) > 1 else key for g, key in zip(groups, keys, strict=True)]
    first, splits, moved = dict[object, str](), defaultdict(list), []
    for sample, split, key in zip(samples, own, keys, strict=True):
        splits[first.setdefault(key, split)].append(sample)
        moved += [sample.image] * (first[key] != split)
    if moved:
        log.warning(f"Moved {count(len(moved), 'image')} to the split of a copy: {some(moved, 3)}")
    return replace(dataset, splits=dict(splits))
