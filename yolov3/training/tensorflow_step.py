"""The part of training that TensorFlow compiles: gradients, and applying them."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from nets.loss import yolo_loss
from utils.anchors import Head
from utils.boxes import Array
from yolov3.models.layers import weights_by_name
from yolov3.training.loader import Batch
from yolov3.training.schedule import Rates

Group = tuple[list[keras.Variable], keras.Optimizer]


class TensorFlowStep:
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
        self._compiled_gradients: Any = None
        self._compiled_apply = tf.function(self._apply, autograph=False)

    def gradients(self, batch: Batch, loss_scale: float) -> tuple[Array, Any, bool]:
        """The loss's parts for the mean image, its gradients, and whether those are finite."""
        if self._compiled_gradients is None:
            spec = tf.nest.map_structure(lambda each: tf.TensorSpec(each.shape, each.dtype), batch)
            spec = spec._replace(truth=tf.TensorSpec((len(batch.truth), None, 5)))
            signature = [spec, tf.TensorSpec(())]
            self._compiled_gradients = tf.function(self._gradients, signature, autograph=False)
        parts, gradients, norm = self._compiled_gradients(batch, loss_scale)
        return parts.numpy(), gradients, bool(np.isfinite(norm) and np.isfinite(parts).all())

    def apply(self, gradients: Any, rates: Rates) -> None:
        """Update the weights, then their average."""
        self._compiled_apply(gradients, tf.constant(rates, tf.float32))

    def _gradients(self, batch: Batch, loss_scale: tf.Tensor) -> tuple[tf.Tensor, Any, tf.Tensor]:
        variables = [[variable.value for variable in group] for group, _ in self._groups]
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(variables)
            outputs = self._model(tf.cast(batch.images, tf.float32) / 255, training=True)
            losses = yolo_loss(tf.nest.flatten(outputs), batch.targets, batch.truth, self._heads)
            parts = tf.reduce_mean(losses, axis=0)
            scaled = tf.reduce_sum(parts) * loss_scale
        gradients = tf.nest.map_structure(
            lambda each: each / loss_scale, tape.gradient(scaled, variables)
        )
        return parts, gradients, tf.linalg.global_norm(tf.nest.flatten(gradients))

    def _apply(self, gradients: Any, rates: tf.Tensor) -> None:
        for place, (variables, optimizer) in enumerate(self._groups):
            optimizer.learning_rate = rates[place]
            optimizer.apply(gradients[place], variables)
        for mean, weight in self._averaged:
            mean.assign(weight + rates[2] * (mean - weight))
