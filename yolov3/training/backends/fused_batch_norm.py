"""Batch norm as one TensorFlow operation, for training only. Keras's makes a dozen passes."""

from typing import Any

import keras
import tensorflow as tf


class FusedBatchNorm(keras.layers.BatchNormalization):
    """The same weights, so that the saved model can keep the stock layer."""

    def call(self, inputs: tf.Tensor, training: bool | None = None, mask: Any = None) -> tf.Tensor:
        if not (self.scale and self.center and len(inputs.shape) == 4):
            return super().call(inputs, training, mask)
        learning = bool(training and self.trainable)
        statistics = self.moving_mean, self.moving_variance
        outputs, *seen = tf.compat.v1.nn.fused_batch_norm(
            tf.cast(inputs, self.compute_dtype),
            self.gamma.value,
            self.beta.value,
            *(() if learning else (each.value for each in statistics)),
            epsilon=self.epsilon,
            is_training=learning,
        )
        if learning:
            for moving, batch in zip(statistics, seen, strict=True):
                moving.assign(batch + self.momentum * (moving - batch))
        return outputs
