"""Labelled images, checked and ready for use, whatever format they came in."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from utils.boxes import Array, Size
from utils.letterbox import Letterbox
from yolov3.support.messages import table

SPLITS = ("train", "val", "test")
UNSPLIT = "all"
"""The name of the only split of a set that has none."""
OBJECT_FIELDS = ("boxes", "class_ids", "difficult", "crowd")
"""The arrays of a `Sample` that have one row for each object."""


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """One image and its N objects, as arrays with a row for each. The pixels stay on disk."""

    image: Path
    size: Size
    """The width and height of the upright image."""
    boxes: Array
    """(N, 4) float32 `x1, y1, x2, y2` in pixels. Each box is inside the image and has an area."""
    class_ids: Array
    """(N,) indices into the data set's `classes`."""
    difficult: Array
    """(N,) bool. Such an object is not learned, and finding it counts neither for nor against."""
    crowd: Array
    """(N,) bool. Such a box holds many objects, and the detections inside it are not scored."""
    model_labelled: bool = False
    """Whether these are a model's labels that nobody has checked. They are never scored."""
    unlabelled: tuple[int, ...] = ()
    """The ids of classes that only other merged sets label. They may be in the image unmarked."""

    @property
    def counted(self) -> Array:
        """(N,) bool: the objects that a detector must find, which are not difficult or crowds."""
        return ~(self.difficult | self.crowd)

    def with_objects(self, rows: Array) -> Self:
        """The sample with only the objects that a mask or an array of indices picks."""
        return replace(self, **{name: getattr(self, name)[rows] for name in OBJECT_FIELDS})

    def resized(self, size: Size) -> Self:
        """The sample as it would be if its image were stretched to `size`, a width and height."""
        boxes = Letterbox.fit(self.size, size, letterbox=False).to_canvas(self.boxes)
        return replace(self, size=size, boxes=boxes)


@dataclass(frozen=True)
class Dataset:
    """A data set's samples by split, with the warnings from reading it."""

    path: Path
    classes: tuple[str, ...]
    splits: dict[str, list[Sample]]
    """The samples of `train`, `val` and `test`. A set with no split has only `all`."""
    problems: list[str] = field(default_factory=list)
    """Why each unusable image was left out."""
    notes: list[str] = field(default_factory=list)
    """Warnings for the user."""
    parts: tuple[Path, ...] = ()
    """The paths of the sets that it was merged from, if it was. `path` is then the first."""
    folders: frozenset[Path] = frozenset()
    """The folders that were searched for its files. Files that are put there may join the set."""

    @property
    def samples(self) -> list[Sample]:
        """The samples of every split, in one list."""
        return [sample for samples in self.splits.values() for sample in samples]

    @property
    def image_folder(self) -> str:
        """The deepest folder that holds every image, with links resolved."""
        folders = {sample.image.parent for sample in self.samples}
        return os.path.commonpath([folder.resolve() for folder in folders])

    @property
    def partly_labelled(self) -> list[str]:
        """The names of the classes that some of the merged sets do not label."""
        ids = {index for sample in self.samples for index in sample.unlabelled}
        return [self.classes[index] for index in sorted(ids)]

    def box_counts(self, split: str) -> Array:
        """For each class, the number of objects that a detector must find in a split."""
        ids = [sample.class_ids[sample.counted] for sample in self.splits[split]]
        return np.bincount(np.concatenate([np.zeros(0, int), *ids]), minlength=len(self.classes))

    def count_table(self) -> str:
        """A table for printing: the images, and the boxes of each class, in each split."""
        counts = np.transpose([self.box_counts(split) for split in self.splits])
        groups = self.splits.values()
        model_labelled = [sum(sample.model_labelled for sample in group) for group in groups]
        return table(
            [
                ["", *self.splits],
                ["Images", *map(len, groups)],
                ["  background", *(sum(not len(s.boxes) for s in group) for group in groups)],
                *([["  model-labelled", *model_labelled]] if any(model_labelled) else []),
                ["Boxes", *counts.sum(axis=0)],
                *([f"  {name}", *row] for name, row in zip(self.classes, counts, strict=True)),
            ]
        )
