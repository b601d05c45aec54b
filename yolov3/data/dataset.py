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
    """One image and its objects, as parallel arrays. The pixels stay on disk."""

    image: Path
    size: Size
    """Of the upright image."""
    boxes: Array
    """(N, 4) float32, inside the image and not empty."""
    class_ids: Array
    difficult: Array
    """Neither learned nor scored: finding such an object is not right, and not wrong."""
    crowd: Array
    """A region of many objects, in which any number of detections go unscored."""
    model_labelled: bool = False
    """Whether these are a model's labels that nobody has checked. They are never scored."""
    unlabelled: tuple[int, ...] = ()
    """The class ids that its own set never labels: such objects may be in it all the same."""

    @property
    def counted(self) -> Array:
        """Which objects a detector must find."""
        return ~(self.difficult | self.crowd)

    def with_objects(self, rows: Array) -> Self:
        """The sample with only the objects that a mask or an array of indices picks."""
        return replace(self, **{name: getattr(self, name)[rows] for name in OBJECT_FIELDS})

    def resized(self, size: Size) -> Self:
        """The sample, with its boxes where they lie once the image has another size."""
        boxes = Letterbox.fit(self.size, size, letterbox=False).to_canvas(self.boxes)
        return replace(self, size=size, boxes=boxes)


@dataclass(frozen=True)
class Dataset:
    """Samples by split, and what reading them turned up."""

    path: Path
    classes: tuple[str, ...]
    splits: dict[str, list[Sample]]
    problems: list[str] = field(default_factory=list)
    """Why each unusable image was left out."""
    notes: list[str] = field(default_factory=list)
    parts: tuple[Path, ...] = ()
    """The sets that it was merged from, of which `path` is the first."""
    folders: frozenset[Path] = frozenset()
    """The folders that were searched for its files. What is put there may join the set."""

    @property
    def samples(self) -> list[Sample]:
        return [sample for samples in self.splits.values() for sample in samples]

    @property
    def image_folder(self) -> str:
        """The deepest folder that holds every image, however the set was named."""
        folders = {sample.image.parent for sample in self.samples}
        return os.path.commonpath([folder.resolve() for folder in folders])

    @property
    def partly_labelled(self) -> list[str]:
        """The classes that some images have no labels for, since their own set lacks them."""
        ids = {index for sample in self.samples for index in sample.unlabelled}
        return [self.classes[index] for index in sorted(ids)]

    def box_counts(self, split: str) -> Array:
        """How many objects of each class a detector must find in a split."""
        ids = [sample.class_ids[sample.counted] for sample in self.splits[split]]
        return np.bincount(np.concatenate([np.zeros(0, int), *ids]), minlength=len(self.classes))

    def count_table(self) -> str:
        """Images, and boxes of each class, by split."""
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
