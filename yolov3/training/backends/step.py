"""The arithmetic of one training step, which each backend compiles in its own way."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from nets.blocks import Tensor
from nets.distillation import distillation_loss
from nets.loss import Losses, yolo_loss
from utils.boxes import Array
from utils.heads import Head
from yolov3.models.keras_layers import weights_by_name
from yolov3.training.data.loader import Batch
from yolov3.training.optimizer import ScaledAdamW
from yolov3.training.recipe import FullRecipe
from yolov3.training.schedule import Rates

Group = tuple[list[keras.Variable], ScaledAdamW]


class MicroBatch(NamedTuple):
    """The images that one device works on at a time, and their fraction of the whole batch."""

    batch: Batch
    fraction: Array


class Accumulated(NamedTuple):
    """What some micro-batches add to the batch's mean loss, and to each group's gradients."""

    losses: Losses
    gradients: Any


class Step(ABC):
    """A training step, with the backbone either frozen or learning.

    Each of `groups` holds some variables and their optimizer. The head's group comes first.
    """

    def __init__(
        self,
        model: keras.Model,
        average: keras.Model,
        groups: Sequence[Group],
        heads: Sequence[Head],
        recipe: FullRecipe,
    ) -> None:
        self._model, self._groups, self._heads, self._recipe = model, groups, heads, recipe
        pairs = zip(weights_by_name(average), weights_by_name(model), strict=True)
        self._averaged = [pair for pair in pairs if pair[0].dtype == "float32"]
        self._statistics = [
            variable
            for layer in model.layers
            if layer.trainable
            for variable in layer.non_trainable_weights
            if variable.dtype == "float32"
        ]

    @abstractmethod
    def is_out_of_memory(self, error: Exception) -> bool:
        """Whether `accumulate` failed only because the device is full."""

    @abstractmethod
    def accumulate(
        self,
        accumulated: Accumulated | None,
        micro_batches: Sequence[MicroBatch],
        loss_scale: Tensor,
    ) -> Accumulated:
        """Add a micro-batch from each of this worker's devices. It waits for no other worker."""

    @abstractmethod
    def total(self, accumulated: Accumulated) -> tuple[Losses, Tensor]:
        """The losses over all devices, and whether the gradients are finite."""

    def gradients(self, accumulated: Accumulated) -> list[list[Array]]:
        """Each group's gradients, over all devices."""
        return list(keras.tree.map_structure(np.asarray, accumulated.gradients))

    @abstractmethod
    def apply(self, accumulated: Accumulated, rates: Rates, finite: Tensor) -> None:
        """Update the weights, unless the gradients are not `finite`, then their average."""

    def _loss(self, micro_batch: MicroBatch) -> Losses:
        images, truth, ignored, labelled, teacher = micro_batch.batch
        outputs = keras.tree.flatten(self._model(ops.cast(images, "float32") / 255, training=True))
        recipe, heads = self._recipe, self._heads
        # The heads that learn come last. A run that keeps a model's classes leaves the others be.
        outputs = outputs[-len(heads) :]
        losses = yolo_loss(
            outputs,
            truth,
            ignored,
            heads,
            top_k=recipe.top_k,
            iou_power=recipe.iou_power,
            ignore_iou=recipe.ignore_iou,
            labelled=labelled if labelled.shape[-1] else None,
        )
        if teacher:
            for name, loss in distillation_loss(outputs, teacher, heads).items():
                losses[name] += recipe.teacher_weight * loss
        weights = {
            "box": recipe.box_weight,
            "object": recipe.objectness_weight,
            "no_object": recipe.objectness_weight,
            "class": recipe.class_weight,
        }
        return {
            name: ops.mean(loss) * weights[name] * micro_batch.fraction
            for name, loss in losses.items()
        }

    def _set_rates(self, rates: Tensor, finite: Tensor) -> None:
        for index, (_, optimizer) in enumerate(self._groups):
            optimizer.learning_rate = ops.where(finite, rates[index], 0.0)

    def _usable(self, gradients: Any, finite: Tensor) -> Any:
        """The gradients, or zeros if they overflowed. The host does not wait to learn which."""
        return keras.tree.map_structure(lambda each: ops.where(finite, each, 0.0), gradients)

    def _descend(self, gradients: Any) -> None:
        for each, (variables, optimizer) in zip(gradients, self._groups, strict=True):
            optimizer.apply(each, variables)

    def _update_average(self, decay: Tensor) -> None:
        for mean, weight in self._averaged:
            mean.assign(weight.value + decay * (mean.value - weight.value))
