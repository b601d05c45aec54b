"""Augmented batches. Each depends only on the seed and its step, so a run can be repeated."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from utils.boxes import Array, area
from yolov3.data.dataset import Sample
from yolov3.models.info import ModelInfo
from yolov3.support.errors import UserError
from yolov3.support.threads import map_ahead
from yolov3.training.backends.cluster import Cluster
from yolov3.training.data.examples import AugmentedDataset
from yolov3.training.data.transforms import Transform
from yolov3.training.options import TrainOptions
from yolov3.training.schedule import default_images_per_device
from yolov3.training.sizing import training_canvas, whole_size
from yolov3.training.teacher import Teacher

_MIN_ENDING_STRENGTH, _FULL_STRENGTH_SPREAD = 0.25, math.log(1.5)


class Batch(NamedTuple):
    """uint8 images, and what `nets.loss.yolo_loss` takes under the same names."""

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
        self,
        samples: Sequence[Sample],
        info: ModelInfo,
        options: TrainOptions,
        cluster: Cluster,
        transform: Transform | None = None,
        teacher: Teacher | None = None,
    ) -> None:
        per_device = default_images_per_device(len(samples), cluster.replicas)
        self.batch_size = options.batch_size or per_device * cluster.replicas
        if self.batch_size < cluster.replicas:
            raise UserError(
                f"{cluster.replicas} devices cannot share --batch-size {self.batch_size}. Raise it."
            )
        self._recipe = options.full_recipe
        self.whole = whole = whole_size(samples, info)
        self.canvas = training_canvas(samples, whole, info.coarsest_stride, self._recipe.crop)
        self.steps_per_epoch = math.ceil(len(samples) / self.batch_size)
        self._own = np.array_split(np.arange(self.batch_size), cluster.workers)[cluster.rank]
        self._samples = samples
        self._seed, self._teacher = options.seed, teacher
        self._columns = len(info.classes) if any(sample.unlabelled for sample in samples) else 0
        self._examples = AugmentedDataset(samples, whole, self.canvas, self._recipe, transform)

    def batches(self, start: int, steps: int) -> Iterator[Batch]:
        """The batches of a run of `steps`, from step `start` on, made ahead on threads."""
        ending, weaker = (1 - self._recipe.ending_share) * steps, self._recipe.ending_strength
        weaker = ending_strength(self._samples) if weaker is None else weaker
        return map_ahead(
            lambda step: self.batch(step, weaker if step > ending else 1), range(start, steps)
        )

    def batch(self, step: int, strength: float = 1.0) -> Batch:
        """One step's batch. An epoch's last batch is filled up from its first."""
        epoch, in_epoch = divmod(step, self.steps_per_epoch)
        seed = self._seed
        order = np.random.default_rng([seed, epoch]).permutation(len(self._samples))
        positions = in_epoch * self.batch_size + self._own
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


def ending_strength(samples: Sequence[Sample]) -> float:
    """How strongly the end of a run augments: in proportion to how much a class varies in size.

    Where objects are all of a size, as under a fixed camera, ending on images like the real ones
    tightens the boxes. Where they vary, it would only let the model learn the images by heart.
    """
    areas = np.concatenate([area(s.boxes[s.counted]) / max(s.size) ** 2 for s in samples])
    class_ids = np.concatenate([s.class_ids[s.counted] for s in samples])
    log_sizes = np.log(areas) / 2
    class_means = np.bincount(class_ids, log_sizes) / np.maximum(np.bincount(class_ids), 1)
    spread = np.linalg.norm(log_sizes - class_means[class_ids]) / math.sqrt(max(len(areas), 1))
    return float(np.clip(spread / _FULL_STRENGTH_SPREAD, _MIN_ENDING_STRENGTH, 1))
