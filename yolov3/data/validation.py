"""Checks records against their images, and makes a `Dataset` of those that can be used."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from utils.boxes import clip
from yolov3.data.annotations import ImageRecord, RawDataset, location
from yolov3.data.box_validation import refuse_misplaced, upright_boxes, wrong_box_formats
from yolov3.data.class_names import match_classes, plain_name
from yolov3.data.dataset import SPLITS, UNSPLIT, Dataset, Sample
from yolov3.data.grouping import grouped
from yolov3.media.images import read_header
from yolov3.support.errors import UserError
from yolov3.support.messages import count, log, progress, some

_TOLERATED_IMAGES, _TOLERATED_SHARE = 2, 0.05

_EMPTY = "Dropped {} with no area, in", "box"
_REPEATED = "Dropped {} labelled twice, in", "box"
_OTHER_CLASS = "Dropped {} of classes that the class list leaves out:", "box"
_CLIPPED = "Clipped boxes that run far past the edge of {}:", "image"
_UNCHECKED = "Nobody has yet edited or verified the model's labels for {}:", "image"
_NOT_SCORED = "Left {} out of validation and test, since a model labelled them:", "image"

_Cases = dict[tuple[str, str], list[object]]
"""For each kind of note, given as its sentence and the noun that it counts, the examples."""


def by_split(raw_dataset: RawDataset) -> dict[str, list[ImageRecord]]:
    """Group the records by split.

    In a set with no split, they are all under `UNSPLIT`. In a set with no training split, the
    records that are in no split become it.
    """
    groups = grouped(raw_dataset.records, lambda record: record.split or UNSPLIT)
    if len(groups) > 1 and UNSPLIT in groups and "train" not in groups:
        groups["train"] = groups.pop(UNSPLIT)
    return {name: groups[name] for name in (*SPLITS, UNSPLIT) if name in groups}


def verify(raw_dataset: RawDataset, classes: Sequence[str], wanted: Collection[str]) -> Dataset:
    """Check the `wanted` splits against their images, and make a `Dataset` with these classes.

    Objects of other classes are dropped. Images are opened, but not decoded.
    """
    own = raw_dataset.classes()
    matches = zip(own, match_classes(own, classes).tolist(), strict=True)
    class_ids = {name: class_id for name, class_id in matches if class_id >= 0}
    groups = by_split(raw_dataset)
    notes, folders = list(raw_dataset.notes), frozenset(raw_dataset.folders)
    dataset = Dataset(raw_dataset.path, tuple(classes), {}, notes=notes, folders=folders)
    cases: _Cases = defaultdict(list)
    for split in (name for name in groups if name in wanted):
        dataset.splits[split] = _samples(groups[split], split, class_ids, cases, dataset.problems)

    if unlabelled := raw_dataset.unlabelled:
        dataset.notes.append(
            f"Skipped {count(len(unlabelled), 'unlabelled image')} (to use one as background,"
            f" give it an empty label): {some(unlabelled, 3)}"
        )
    if UNSPLIT in groups and len(groups) > 1 and UNSPLIT not in wanted:
        dataset.notes.append(
            f"Left out {count(len(groups[UNSPLIT]), 'labelled image')} that no split lists."
            " voc_annotation.py adds new images to the split."
        )
    if raw_dataset.lacks_names:
        dataset.notes.append(
            "The classes have numbers but no names. Name them with --classes FILE."
        )
    dataset.notes.extend(_notes(cases))
    dataset.notes.extend(
        f"These classes differ only in case or spacing, and are kept apart: {str(names)[1:-1]}"
        for names in grouped(classes, plain_name).values()
        if len(names) > 1
    )
    return without_unchecked_held_out(dataset)


def without_unchecked_held_out(dataset: Dataset) -> Dataset:
    """Drop a model's labels from `val` and `test`, or it would be scored on its own answers."""
    splits, cases = dict(dataset.splits), {_UNCHECKED: list[object](), _NOT_SCORED: list[object]()}
    for name, samples in dataset.splits.items():
        case = _NOT_SCORED if name in ("val", "test") else _UNCHECKED
        cases[case] += [sample.image for sample in samples if sample.model_labelled]
        if case == _NOT_SCORED:
            splits[name] = [sample for sample in samples if not sample.model_labelled]
    cases = {case: list(dict.fromkeys(images)) for case, images in cases.items()}
    return replace(dataset, splits=splits, notes=dataset.notes + _notes(cases))


def without_unchecked(dataset: Dataset) -> Dataset:
    """Drop a model's labels from `train` too: learning from them repeats that model's mistakes."""
    train = [sample for sample in dataset.splits["train"] if not sample.model_labelled]
    if not any(sample.counted.any() for sample in train):
        raise UserError(
            f"Only a model has labelled the training images of {dataset.path}. Check its labels"
            " with 'yolov3 label', or add --unchecked to train on them as they are."
        )
    return replace(dataset, splits=dataset.splits | {"train": train})


def _notes(cases: _Cases) -> list[str]:
    return [
        f"{sentence.format(count(len(examples), noun))} {some(dict.fromkeys(examples), 3)}"
        for (sentence, noun), examples in cases.items()
        if examples
    ]


def require_usable(dataset: Dataset) -> Dataset:
    """Log the set's notes and problems, and raise `UserError` if much of it cannot be used."""
    for note in dataset.notes:
        log.warning(note)
    if dataset.problems:
        listing = some(dataset.problems, 20, "\n  ")
        log.warning(f"Left out {count(len(dataset.problems), 'unusable image')}:\n  {listing}")
    if reason := why_unusable(dataset):
        raise UserError(reason)
    return dataset


def why_unusable(dataset: Dataset) -> str | None:
    """A message if too many images are unusable or there are no boxes, and otherwise None."""
    total = len(dataset.problems) + len(dataset.samples)
    if too_many_unusable(len(dataset.problems), total):
        return (
            f"{len(dataset.problems):,} of the {count(total, 'image')} in {dataset.path} cannot be"
            f" used. Fix or remove them; 'yolov3 check' lists them all. The first is:"
            f" {dataset.problems[0]}"
        )
    if not any(sample.counted.any() for sample in dataset.samples):
        return (
            f"{dataset.path} has no boxes in its {count(len(dataset.samples), 'labelled image')}."
            " Label some objects, and check that the labels lie with their images."
        )
    return None


def too_many_unusable(unusable: int, total: int) -> bool:
    """Whether so many images are unusable that a command should stop."""
    return unusable > min(total / 2, max(_TOLERATED_IMAGES, _TOLERATED_SHARE * total))


def _samples(
    records: list[ImageRecord],
    split: str,
    class_ids: dict[str, int],
    cases: _Cases,
    problems: list[str],
) -> list[Sample]:
    """The samples of one split. The reason for each unusable image is added to `problems`."""
    usable, samples, far = [], list[Sample](), []
    for record in progress(records, f"Checking {split}", "image"):
        try:
            sample, overhangs = _sample(record, class_ids, cases)
        except UserError as error:
            problems.append(str(error))
            continue
        if overhangs:
            far.append(len(samples))
        usable.append(record)
        samples.append(sample)
    refused = wrong_box_formats(usable, [sample.size for sample in samples], far)
    problems += refused.values()
    cases[_CLIPPED] += [samples[i].image for i in far if i not in refused]
    return [sample for i, sample in enumerate(samples) if i not in refused]


def _sample(record: ImageRecord, class_ids: dict[str, int], cases: _Cases) -> tuple[Sample, bool]:
    """Make a record's sample, and tell whether one of its boxes ran far past an edge."""
    if record.problem:
        raise UserError(record.problem)
    header = read_header(record.image)
    annotations = list({(each.name, each.box): each for each in record.annotations}.values())
    boxes, sentences = upright_boxes(record, annotations, header)
    overhangs = refuse_misplaced(record, annotations, boxes, header.size)
    for sentence in sentences:
        cases[sentence, "image"].append(record.image)
    inside = clip(boxes, header.size)
    cases[_REPEATED] += [record.source] * (len(record.annotations) - len(annotations))
    kept = []
    for index, (x1, y1, x2, y2) in enumerate(inside.tolist()):
        annotation = annotations[index]
        if x1 >= x2 or y1 >= y2:
            cases[_EMPTY].append(location(record.source, annotation.line))
        elif annotation.name not in class_ids:
            cases[_OTHER_CLASS].append(annotation.name)
        else:
            kept.append(index)
    sample = Sample(
        image=record.image,
        size=header.size,
        boxes=inside[kept],
        class_ids=np.array([class_ids[annotations[i].name] for i in kept], int),
        difficult=np.array([annotations[i].difficult for i in kept], bool),
        crowd=np.array([annotations[i].crowd for i in kept], bool),
        model_labelled=record.model_labelled,
    )
    return sample, overhangs
