"""Batch norm and SiLU as one compiled function, for a CPU.

A narrow network such as YOLOX-Nano waits for memory, not for arithmetic. TensorFlow's own
operations pass over each map a dozen times, and XLA does the same work in four passes.
"""

from typing import Any

import tensorflow as tf

_PIXELS = (0, 1, 2)


def normalized_silu(
    inputs: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor, usual_mean: tf.Tensor, epsilon: float
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The outputs, and the mean and the variance of each of the inputs' channels.

    `usual_mean` only keeps rounding from spoiling a variance that is small beside its mean.
    """

    @tf.custom_gradient
    def differentiable(inputs: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor) -> Any:
        outputs, mean, variance = _forward(inputs, gamma, beta, usual_mean, epsilon)

        def gradients(upstream: tf.Tensor, *_: tf.Tensor) -> Any:
            return _backward(upstream, inputs, gamma, beta, mean, variance, epsilon)

        return (outputs, mean, variance), gradients

    outputs, mean, variance = differentiable(inputs, gamma, beta)
    return outputs, mean, variance


@tf.function(jit_compile=True, autograph=False)
def _forward(
    inputs: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor, usual_mean: tf.Tensor, epsilon: float
) -> Any:
    shifted = tf.cast(inputs, tf.float32) - usual_mean
    shift = tf.reduce_mean(shifted, _PIXELS)
    variance = tf.nn.relu(tf.reduce_mean(shifted * shifted, _PIXELS) - shift * shift)
    normalized = (shifted - shift) * (tf.math.rsqrt(variance + epsilon) * gamma) + beta
    return tf.cast(normalized * tf.sigmoid(normalized), inputs.dtype), usual_mean + shift, variance


@tf.function(jit_compile=True, autograph=False)
def _backward(
    upstream: tf.Tensor,
    inputs: tf.Tensor,
    gamma: tf.Tensor,
    beta: tf.Tensor,
    mean: tf.Tensor,
    variance: tf.Tensor,
    epsilon: float,
) -> Any:
    scale = tf.math.rsqrt(variance + epsilon)
    standard = (tf.cast(inputs, tf.float32) - mean) * scale
    normalized = standard * gamma + beta
    gate = tf.sigmoid(normalized)
    errors = tf.cast(upstream, tf.float32) * gate * (1 + normalized * (1 - gate))
    of_gamma, of_beta = tf.reduce_sum(errors * standard, _PIXELS), tf.reduce_sum(errors, _PIXELS)
    pixels = tf.cast(tf.size(inputs) // inputs.shape[-1], tf.float32)
    of_inputs = gamma * scale * (errors - of_beta / pixels - standard * (of_gamma / pixels))
    return tf.cast(of_inputs, inputs.dtype), of_gamma, of_beta
