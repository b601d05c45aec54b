"""Augmented batches. Each depends only on the seed and its step, so a run can be repeated."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from utils.boxes import Array, area
from yolov3.support.threads import map_ahead
from yolov3.training.data.examples import AugmentedDataset
from yolov3.training.data.transforms import Transform
from yolov3.training.plan import Plan
from yolov3.training.teacher import Teacher


class Batch(NamedTuple):
    """uint8 images, and their labels in the forms that `nets.loss.yolo_loss` describes."""

    images: Array
    truth: Array
    ignored: Array
    labelled: Array
    """It has no columns if every image of the run has labels for every class."""
    teacher: tuple[Array, ...] = ()
    """A teacher's logits for each head."""


class Loader:
    """Makes this worker's part of any step's batch."""

    def __init__(
        self, plan: Plan, transform: Transform | None = None, teacher: Teacher | None = None
    ) -> None:
        cluster, samples = plan.cluster, plan.samples
        self._plan, self._samples, self._teacher = plan, samples, teacher
        self._own = np.array_split(np.arange(plan.batch_size), cluster.workers)[cluster.rank]
        self._columns = len(plan.info.classes) if any(each.unlabelled for each in samples) else 0
        self._examples = AugmentedDataset(samples, plan.whole, plan.canvas, plan.recipe, transform)

    def batches(self, start: int, steps: int) -> Iterator[Batch]:
        """The batches of a run of `steps`, from step `start` on, made ahead on threads."""
        recipe = self._plan.recipe
        ending, weaker = (1 - recipe.ending_share) * steps, recipe.ending_strength
        return map_ahead(
            lambda step: self.batch(step, weaker if step > ending else 1), range(start, steps)
        )

    def batch(self, step: int, strength: float = 1.0) -> Batch:
        """One step's batch. An epoch's last batch is filled up from its first."""
        epoch, in_epoch = divmod(step, self._plan.schedule.steps_per_epoch)
        seed = self._plan.seed
        order = np.random.default_rng([seed, epoch]).permutation(len(self._samples))
        positions = in_epoch * self._plan.batch_size + self._own
        indices = order[positions % len(order)].tolist()
        examples = [
            self._examples.augmented(index, np.random.default_rng([seed, epoch, at + 1]), strength)
            for index, at in zip(indices, positions.tolist(), strict=True)
        ]
        labelled = [~np.isin(range(self._columns), self._samples[i].unlabelled) for i in indices]
        truth = [np.column_stack([e.boxes, e.class_ids])[e.counted] for e in examples]
        ignored = [
            np.column_stack([e.boxes, e.crowd])[~e.counted & (area(e.boxes) > 0)] for e in examples
        ]
        images = np.stack([example.image for example in examples])
        return Batch(
            images,
            _padded(truth, (0, 0, 0, 0, -1)),
            _padded(ignored, (0, 0, 0, 0, 0)),
            np.array(labelled),
            self._teacher(images) if self._teacher else (),
        )


def _padded(rows: Sequence[Array], filler: tuple[int, ...]) -> Array:
    """Each image's rows, filled up to a power of eight, since JAX compiles anew for each shape."""
    room = 8 ** math.ceil(math.log2(max(8, *map(len, rows))) / 3)
    padded = np.full((len(rows), room, len(filler)), filler, np.float32)
    for block, each in zip(padded, rows, strict=True):
        block[: len(each)] = each
    return padded
