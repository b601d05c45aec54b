"""Batch norm and SiLU as one compiled function, for a CPU.

A narrow network such as YOLOX-Nano waits for memory, not for arithmetic. TensorFlow's own
operations pass over each map a dozen times, and XLA does the same work in four passes.
"""

from typing import Any

import tensorflow as tf

_PIXELS = (0, 1, 2)


def normalized_silu(
    inputs: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor, epsilon: float
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The outputs, and the mean and the variance of each of the inputs' channels."""

    @tf.custom_gradient
    def differentiable(inputs: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor) -> Any:
        outputs, mean, variance = _forward(inputs, gamma, beta, epsilon)

        def gradients(upstream: tf.Tensor, *_: tf.Tensor) -> Any:
            return _backward(upstream, inputs, gamma, beta, mean, variance, epsilon)

        return (outputs, mean, variance), gradients

    outputs, mean, variance = differentiable(inputs, gamma, beta)
    return outputs, mean, variance


@tf.function(jit_compile=True, autograph=False)
def _forward(inputs: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor, epsilon: float) -> Any:
    maps = tf.cast(inputs, tf.float32)
    mean = tf.reduce_mean(maps, _PIXELS)
    variance = tf.reduce_mean(tf.square(maps - mean), _PIXELS)
    half = _half_normalized(maps, gamma * tf.math.rsqrt(variance + epsilon), beta, mean)
    return tf.cast(half + half * tf.tanh(half), inputs.dtype), mean, variance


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
    maps, scale = tf.cast(inputs, tf.float32), tf.math.rsqrt(variance + epsilon)
    gain, pixels = gamma * scale, tf.cast(tf.size(inputs) // inputs.shape[-1], tf.float32)
    half = _half_normalized(maps, gain, beta, mean)
    tanh = tf.tanh(half)
    errors = tf.cast(upstream, tf.float32) * (0.5 + 0.5 * tanh) * (1 + half * (1 - tanh))
    of_beta = tf.reduce_sum(errors, _PIXELS)
    of_gamma = (tf.reduce_sum(errors * maps, _PIXELS) - mean * of_beta) * scale
    slope = gain * scale * of_gamma / pixels
    of_inputs = errors * gain - maps * slope + (mean * slope - gain * of_beta / pixels)
    return tf.cast(of_inputs, inputs.dtype), of_gamma, of_beta


def _half_normalized(
    maps: tf.Tensor, gain: tf.Tensor, beta: tf.Tensor, mean: tf.Tensor
) -> tf.Tensor:
    """SiLU(2h) is h + h tanh(h), which XLA computes faster than a sigmoid."""
    return maps * (gain / 2) + (beta - mean * gain) / 2
