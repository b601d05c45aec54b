"""Everything that is decided before a run's first step."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from utils.boxes import Array, Size
from yolov3.data.class_names import match_classes
from yolov3.data.dataset import Dataset, Sample
from yolov3.data.merge import with_class_ids
from yolov3.models.info import ModelInfo
from yolov3.support.errors import UserError
from yolov3.support.options import Precision
from yolov3.training.backends.cluster import Cluster
from yolov3.training.backends.precision import training_precision
from yolov3.training.data.examples import AugmentedDataset
from yolov3.training.defaults import StartKind, full_recipe
from yolov3.training.fixed_layers import ready_to_learn
from yolov3.training.options import TrainOptions
from yolov3.training.recipe import FullRecipe
from yolov3.training.schedule import Schedule
from yolov3.training.sizing import training_canvas, whole_size
from yolov3.training.start import Start

_DEFAULT_EPOCHS, _MAX_DEFAULT_EPOCHS, _WANTED_STEPS = 40, 150, 400
_MAX_CROP_FACTOR = 4
_TYPICAL_IMAGES = 24
_STEPS_BETWEEN_VALIDATIONS, _MIN_VALIDATIONS = 400, 4


@dataclass(frozen=True)
class Plan:
    """The loader, the learner and the trainer follow this, and never look at the options."""

    start: Start
    samples: Sequence[Sample]
    """The training images, with the model's class ids."""
    recipe: FullRecipe
    whole: Size
    """The smallest input that holds any whole training image."""
    canvas: Size
    """The size of a batch's images. They are crops if it is smaller than `whole`."""
    batch_size: int
    seed: int
    schedule: Schedule
    save_every: int
    """Epochs between the models that are kept beside the best and the last; 0 for none."""
    cluster: Cluster
    precision: Precision

    @property
    def info(self) -> ModelInfo:
        """The description that the run's models are saved with."""
        return self.start.info


def make_plan(start: Start, dataset: Dataset, options: TrainOptions, cluster: Cluster) -> Plan:
    """Decide all that the options leave open. `pacing.py` then fits the length to `--minutes`."""
    samples = _samples_to_learn(dataset, start)
    whole = whole_size(samples, start.info)
    given = options.given_recipe
    if options.from_scratch:  # a random backbone has nothing to preserve
        given = replace(given, frozen_share=0, fixed_stride=0, backbone_rate=1)
    elif start.kept_classes:
        given = replace(given, frozen_share=1)
    kind: StartKind = "new heads" if start.new_heads else "yolox" if start.branches else "yolov3"
    recipe = full_recipe(given, samples, start.info.classes, whole, kind)
    canvas = training_canvas(whole, recipe.crop, start.info.coarsest_stride)
    batch_size = _batch_size(options.batch_size, len(samples), cluster.replicas)
    steps_per_epoch = math.ceil(len(samples) / batch_size)
    epochs = options.epochs or default_epochs(steps_per_epoch, math.prod(whole) / math.prod(canvas))
    images = _typical_images(AugmentedDataset(samples, whole, canvas, recipe), len(samples))
    return Plan(
        start=ready_to_learn(start, recipe.fixed_stride, images),
        samples=samples,
        recipe=recipe,
        whole=whole,
        canvas=canvas,
        batch_size=batch_size,
        seed=options.seed,
        schedule=make_schedule(epochs * steps_per_epoch, steps_per_epoch, recipe, options),
        save_every=options.save_every or 0,
        cluster=cluster,
        precision=training_precision(options.precision, cluster.on_gpu),
    )


def make_schedule(
    steps: int, steps_per_epoch: int, recipe: FullRecipe, options: TrainOptions
) -> Schedule:
    """The schedule for a run of some length."""
    if options.freeze_epochs is not None:
        frozen_steps = options.freeze_epochs * steps_per_epoch
    elif steps >= 5 * steps_per_epoch and 0 < recipe.frozen_share < 1:  # whole epochs
        frozen_steps = (
            max(1, round(recipe.frozen_share * steps / steps_per_epoch)) * steps_per_epoch
        )
    else:
        frozen_steps = round(recipe.frozen_share * steps)
    # On a few hundred images, validating and saving each epoch would take a fifth of the time.
    steps_between = min(_STEPS_BETWEEN_VALIDATIONS, steps / _MIN_VALIDATIONS)
    counts_epochs = options.epochs or options.patience or options.save_every
    return Schedule(
        steps,
        steps_per_epoch,
        min(frozen_steps, steps),
        recipe.learning_rate,
        recipe.backbone_rate,
        recipe,
        validate_every=1 if counts_epochs else math.ceil(steps_between / steps_per_epoch),
    )


def default_images_per_device(images: int, devices: int) -> int:
    """Eight, or four for a small set. That gains more from extra steps than from steadier ones."""
    return 8 if images * _DEFAULT_EPOCHS >= 8 * devices * _WANTED_STEPS else 4


def default_epochs(steps_per_epoch: int, crops_per_image: float = 1) -> int:
    """More epochs for a small set, whose epochs are only a few steps, and more again on crops."""
    wanted = min(math.ceil(_WANTED_STEPS / steps_per_epoch), _MAX_DEFAULT_EPOCHS)
    return max(_DEFAULT_EPOCHS, round(wanted * min(crops_per_image, _MAX_CROP_FACTOR)))


def _samples_to_learn(dataset: Dataset, start: Start) -> list[Sample]:
    """The training samples with the model's class ids. Kept classes become background."""
    new_ids = match_classes(dataset.classes, start.info.classes)
    new_ids = np.where(new_ids < start.kept_classes, -1, new_ids).tolist()
    return [with_class_ids(sample, new_ids) for sample in dataset.splits["train"]]


def _typical_images(examples: AugmentedDataset, count: int) -> Iterator[Array]:
    rng = np.random.default_rng(0)
    for index in np.resize(rng.permutation(count), _TYPICAL_IMAGES).tolist():
        yield examples.augmented(index, rng).image


def _batch_size(wanted: int | None, images: int, devices: int) -> int:
    if wanted and wanted < devices:
        raise UserError(f"{devices} devices cannot share --batch-size {wanted}. Raise it.")
    return wanted or devices * default_images_per_device(images, devices)
