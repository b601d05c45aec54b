"""Joins data sets, and renames, merges, picks and drops their classes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from yolov3.data.class_names import match_classes, unmatched
from yolov3.data.dataset import SPLITS, UNSPLIT, Dataset, Sample


def with_class_ids(sample: Sample, new_ids: Sequence[int]) -> Sample:
    """Renumber a sample's classes: class `i` becomes `new_ids[i]`, and -1 drops its objects."""
    class_ids = np.array(new_ids, int)[sample.class_ids]
    unlabelled = tuple(new_ids[each] for each in sample.unlabelled if new_ids[each] >= 0)
    return replace(sample, class_ids=class_ids, unlabelled=unlabelled).with_objects(class_ids >= 0)


def with_classes(dataset: Dataset, classes: Sequence[str], new_ids: Sequence[int]) -> Dataset:
    """Give a set a new class list. Class `i` becomes `new_ids[i]`, and -1 drops its objects."""
    splits = {
        name: [with_class_ids(sample, new_ids) for sample in samples]
        for name, samples in dataset.splits.items()
    }
    return replace(dataset, classes=tuple(classes), splits=splits)


def merge(datasets: Sequence[Dataset]) -> Dataset:
    """Join several sets split by split, matching their classes by name.

    A class is spelled as in the first set that has it. Each sample's `unlabelled` lists the classes
    that only other sets have boxes for.
    """
    if len(datasets) == 1:
        return datasets[0]
    classes: list[str] = []
    for dataset in datasets:
        classes += unmatched(dataset.classes, classes)
    parts = [with_classes(d, classes, match_classes(d.classes, classes).tolist()) for d in datasets]
    boxed = [{i for sample in part.samples for i in sample.class_ids.tolist()} for part in parts]
    splits: dict[str, list[Sample]] = {name: [] for name in (*SPLITS, UNSPLIT)}
    for part, own in zip(parts, boxed, strict=True):
        unlabelled = tuple(sorted(set.union(*boxed) - own))
        for name, samples in part.splits.items():
            splits[name] += [replace(sample, unlabelled=unlabelled) for sample in samples]
    splits = {name: samples for name, samples in splits.items() if samples}
    return Dataset(parts[0].path, tuple(classes), splits, parts=tuple(each.path for each in parts))
