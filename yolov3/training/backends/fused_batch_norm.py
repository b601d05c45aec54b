"""Batch norm as one TensorFlow operation, for training only. Keras's makes a dozen passes."""

from typing import Any

import keras
import tensorflow as tf


class FusedBatchNorm(keras.layers.BatchNormalization):
    """The same weights, so that the saved model can keep the stock layer."""

    def call(self, inputs: tf.Tensor, training: bool | None = None, mask: Any = None) -> tf.Tensor:
        if not (
            training and self.trainable and self.scale and self.center and len(inputs.shape) == 4
        ):
            return super().call(inputs, training, mask)
        outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            tf.cast(inputs, self.compute_dtype),
            self.gamma.value,
            self.beta.value,
            epsilon=self.epsilon,
        )
        for moving, seen in ((self.moving_mean, mean), (self.moving_variance, variance)):
            moving.assign(seen + self.momentum * (moving - seen))
        return outputs
