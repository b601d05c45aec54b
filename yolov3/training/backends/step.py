"""The arithmetic of one training step, which each backend compiles in its own way."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
from keras import ops

from nets.blocks import Tensor
from nets.loss import yolo_loss
from utils.anchors import Head
from utils.boxes import Array
from yolov3.models.keras_layers import weights_by_name
from yolov3.training.data.loader import Batch
from yolov3.training.schedule import Rates

Group = tuple[list[keras.Variable], keras.Optimizer]


class MicroBatch(NamedTuple):
    """The images that one device works on at a time, and their fraction of the whole batch."""

    batch: Batch
    fraction: Array


class Accumulated(NamedTuple):
    """What some shares add to the batch's mean loss, and to each group's gradients."""

    parts: Any
    gradients: Any


class Step(ABC):
    """One phase's step. `groups` are the head's variables and optimizer, then the backbone's."""

    def __init__(
        self,
        model: keras.Model,
        average: keras.Model,
        groups: Sequence[Group],
        heads: Sequence[Head],
    ) -> None:
        self._model, self._groups, self._heads = model, groups, heads
        self._averaged = list(zip(weights_by_name(average), weights_by_name(model), strict=True))
        self._statistics = [
            variable
            for layer in model.layers
            if layer.trainable
            for variable in layer.non_trainable_weights
        ]

    @abstractmethod
    def is_out_of_memory(self, error: Exception) -> bool:
        """Whether `accumulate` failed only because the device is full."""

    @abstractmethod
    def accumulate(
        self, sums: Accumulated | None, shares: Sequence[MicroBatch], loss_scale: float
    ) -> Accumulated:
        """Add a share from each of this worker's devices. It waits for no other worker."""

    @abstractmethod
    def total(self, sums: Accumulated) -> tuple[Array, float]:
        """The loss's parts over all devices, and a number that is finite if the gradients are."""

    @abstractmethod
    def apply(self, sums: Accumulated, rates: Rates) -> None:
        """Update the weights, then their average."""

    def _loss(self, share: MicroBatch) -> Tensor:
        images, targets, truth = share.batch
        outputs = self._model(ops.cast(images, "float32") / 255, training=True)
        losses = yolo_loss(keras.tree.flatten(outputs), targets, truth, self._heads)
        return ops.mean(losses, axis=0) * share.fraction

    def _set_rates(self, rates: Tensor) -> None:
        for place, (_, optimizer) in enumerate(self._groups):
            optimizer.learning_rate = rates[place]

    def _descend(self, gradients: Any) -> None:
        for each, (variables, optimizer) in zip(gradients, self._groups, strict=True):
            optimizer.apply(each, variables)

    def _update_average(self, decay: Tensor) -> None:
        for mean, weight in self._averaged:
            mean.assign(weight + decay * (mean - weight))
