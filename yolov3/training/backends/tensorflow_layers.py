"""Layers that train faster on TensorFlow than the stock ones, and hold the same weights."""

from collections import Counter
from typing import Any

import keras
import tensorflow as tf

from yolov3.models.keras_layers import Substitutes, copy_network, inputs_of
from yolov3.training.backends.tensorflow_silu import normalized_silu

# With fewer channels on either side, copying the shifted maps costs more than the products save.
_MIN_CHANNELS = 128


def training_copy(network: keras.Model, policy: str, on_gpu: bool) -> keras.Model:
    """A copy of a network, of the layers that train fastest on a device."""
    copy = copy_network(network, policy, substitutes=substitutes(on_gpu))
    readers = Counter(source.name for layer in copy.layers for source in inputs_of(layer))
    for layer in copy.layers:
        if type(layer) is keras.layers.Activation and layer.activation is keras.activations.silu:
            (norm,) = inputs_of(layer)
            if isinstance(norm, CpuBatchNorm) and norm.is_plain and readers[norm.name] == 1:
                norm.with_silu, layer.activation = True, keras.activations.linear
    return copy


def substitutes(on_gpu: bool) -> Substitutes:
    """What to train in place of each stock layer."""
    if on_gpu:
        return {keras.layers.BatchNormalization: FusedBatchNorm}
    return {
        keras.layers.BatchNormalization: CpuBatchNorm,
        keras.layers.Conv2D: CpuConv,
        keras.layers.DepthwiseConv2D: StridedDepthwise,
    }


class FusedBatchNorm(keras.layers.BatchNormalization):
    """Batch norm as one operation. Keras's own makes a dozen passes over the map."""

    min_channels = 0

    @property
    def is_plain(self) -> bool:
        """Whether it scales and shifts the channels of a batch of maps."""
        return bool(self.scale and self.center and self.input_spec.ndim == 4)

    def call(self, inputs: tf.Tensor, training: bool | None = None, mask: Any = None) -> tf.Tensor:
        if not self.is_plain:
            return super().call(inputs, training, mask)
        learning, channels = bool(training and self.trainable), inputs.shape[-1]

        def padded(x: tf.Tensor) -> tf.Tensor:
            missing = max(0, self.min_channels - channels)
            return tf.pad(x, [(0, 0)] * (len(x.shape) - 1) + [(0, missing)]) if missing else x

        statistics = self.moving_mean, self.moving_variance
        weights = self.gamma, self.beta, *(() if learning else statistics)
        results = tf.compat.v1.nn.fused_batch_norm(
            padded(tf.cast(inputs, self.compute_dtype)),
            *(padded(each.value) for each in weights),
            epsilon=self.epsilon,
            is_training=learning,
        )
        outputs, *seen = results
        if outputs.shape[-1] > channels:
            outputs = tf.slice(outputs, [0] * 4, [-1, -1, -1, channels])
        if learning:
            self._remember(*(each[:channels] for each in seen))
        return outputs

    def _remember(self, mean: tf.Tensor, variance: tf.Tensor) -> None:
        for moving, seen in (self.moving_mean, mean), (self.moving_variance, variance):
            moving.assign(self.momentum * moving.value + (1 - self.momentum) * seen)


class CpuBatchNorm(FusedBatchNorm):
    """It pads a narrow input, on which oneDNN is several times slower, and may end in a SiLU."""

    min_channels, with_silu = 16, False

    def call(self, inputs: tf.Tensor, training: bool | None = None, mask: Any = None) -> tf.Tensor:
        if self.with_silu and training and self.trainable:
            gamma, beta = (tf.identity(each.value) for each in (self.gamma, self.beta))
            outputs, *seen = normalized_silu(inputs, gamma, beta, self.epsilon)
            self._remember(*seen)
            return outputs
        outputs = super().call(inputs, training, mask)
        return tf.nn.silu(outputs) if self.with_silu else outputs


class CpuConv(keras.layers.Conv2D):
    """Gets the gradient of a 1x1 or a wide 3x3 kernel from matrix products, twice as fast."""

    def convolution_op(self, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        layout = self.strides, self.dilation_rate, self.data_format, self.groups
        if self.trainable and layout == ((1, 1), (1, 1), "channels_last", 1):
            kernel, (channels, filters) = tf.convert_to_tensor(kernel), kernel.shape[2:]
            if self.kernel_size == (1, 1):
                pixels = tf.reshape(inputs, (-1, channels)) @ tf.reshape(kernel, (channels, -1))
                return tf.reshape(pixels, (-1, *inputs.shape[1:3], filters))
            is_wide = min(channels, filters) >= _MIN_CHANNELS
            if is_wide and (self.kernel_size, self.padding) == ((3, 3), "same"):
                return _convolve(inputs, kernel)
        return super().convolution_op(inputs, kernel)


class StridedDepthwise(keras.layers.DepthwiseConv2D):
    """Convolves at stride 1 and keeps every n-th output: a strided gradient is 20 times slower."""

    strides: tuple[int, int]

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self._kept = (1, 1)
        if self.padding == "valid" and self.data_format == "channels_last":
            self._kept, self.strides = self.strides, (1, 1)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        outputs = super().call(inputs)
        return (
            outputs if self._kept == (1, 1) else tf.nn.max_pool2d(outputs, 1, self._kept, "VALID")
        )


@tf.custom_gradient
def _convolve(inputs: tf.Tensor, kernel: tf.Tensor) -> Any:
    def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        # With a margin of zeros and the pixels in one row, each shift of the map is a slice.
        margin, pitch = [(0, 0), (0, 1), (0, 1), (0, 0)], tf.shape(inputs)[2] + 1
        pixels, errors = (
            tf.reshape(tf.pad(each, margin), (-1, each.shape[-1])) for each in (inputs, upstream)
        )
        pixels, count = tf.pad(pixels, [(pitch + 1, pitch + 1), (0, 0)]), tf.shape(errors)[0]
        starts = [row * pitch + column for row in range(3) for column in range(3)]
        taps = [tf.matmul(pixels[at : at + count], errors, transpose_a=True) for at in starts]
        turned = tf.stack(tf.unstack(tf.reshape(kernel, (9, *kernel.shape[2:])))[::-1])
        turned = tf.transpose(tf.reshape(turned, kernel.shape), (0, 1, 3, 2))
        return tf.nn.conv2d(upstream, turned, 1, "SAME"), tf.reshape(taps, kernel.shape)

    return tf.nn.conv2d(inputs, kernel, 1, "SAME"), gradients
