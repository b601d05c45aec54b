"""Describes a data set and what is wrong with it, before any time is spent on training."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from utils.boxes import Array, Size
from yolov3.data.checks.anchor_fit import box_sides, coverage
from yolov3.data.checks.class_balance import class_notes
from yolov3.data.checks.duplicates import fingerprints, leak_warning
from yolov3.data.dataset import Dataset
from yolov3.support.messages import count, table

_TOO_SMALL = 4


def describe(dataset: Dataset, size: Size, anchors: dict[str, Array]) -> Iterator[str]:
    """Yield paragraphs on a set's counts, its box sizes, and how well anchors fit its boxes.

    `size` is the network's input. `anchors` maps a name to widths and heights, (A, 2).
    """
    yield dataset.count_table()
    boxes = box_sides(dataset.samples, size)
    if not len(boxes):
        return
    if notes := "\n".join(class_notes(dataset)):
        yield notes
    quantiles = np.percentile(boxes, [0, 10, 50, 90, 100], axis=0).round().astype(int).T
    header = [f"Box sides at {size[0]}x{size[1]}", "least", "10%", "median", "90%", "most"]
    yield table([header, ["  width", *quantiles[0]], ["  height", *quantiles[1]]])
    if small := int((boxes.min(axis=1) < _TOO_SMALL).sum()):
        yield f"Found {count(small, 'box')} under {_TOO_SMALL} pixels across. Try a larger --size."
    lines = (f"Anchors of {name}: {coverage(boxes, each)[1]}." for name, each in anchors.items())
    yield "\n".join(lines)


def with_pixel_checks(dataset: Dataset) -> Dataset:
    """Decode every image. Damaged ones are left out, and near copies across splits get a note."""
    prints, failures = fingerprints(dataset.samples)
    notes = [*dataset.notes, *filter(None, [leak_warning(dataset.splits, prints)])]
    splits = {
        name: [s for s in samples if s.image not in failures]
        for name, samples in dataset.splits.items()
    }
    problems = [*dataset.problems, *failures.values()]
    return replace(dataset, splits=splits, problems=problems, notes=notes)
