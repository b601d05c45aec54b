"""Darknet's layers, spelled with stock Keras layers so that plain Keras opens a saved model."""

from collections import Counter
from functools import partial
from typing import TypeAlias

import keras
from keras import layers

from utils.boxes import Array

Tensor: TypeAlias = keras.KerasTensor

LEAKY_SLOPE = 0.1
BATCH_NORM_EPSILON = 1e-5
# Keras's 0.99 needs hundreds of steps to settle, which is all that a small data set gets.
BATCH_NORM_MOMENTUM = 0.9


class Blocks:
    """Adds layers to one network, numbering each kind as Darknet's weight files order them.

    The k-th convolution is named `conv_k`, and its batch norm `conv_k_bn`.
    """

    def __init__(
        self,
        width: float = 1.0,
        *,
        activation: str = "leaky",
        depthwise: bool = False,
        batch_norm: bool = True,
    ) -> None:
        """The arguments shape the unit that `conv` adds.

        `width` scales its filters. With `depthwise`, a 3×3 unit is split in two: one for each
        channel alone, then a 1×1. Without `batch_norm`, it has a bias.
        """
        self.images = keras.Input((None, None, 3), name="images")
        self._width, self._activation = width, activation
        self._depthwise, self._batch_norm = depthwise, batch_norm
        self._counts: Counter[str] = Counter()

    def name(self, kind: str) -> str:
        """The name of the next layer of a kind."""
        self._counts[kind] += 1
        return f"{kind}_{self._counts[kind]}"

    def conv(self, x: Tensor, filters: int, size: int, stride: int = 1) -> Tensor:
        """The network's unit. YOLOv3's is a convolution, batch norm and leaky ReLU."""
        if self._depthwise and size == 3:
            x = self.convolution(x, None, size, stride, batch_norm=self._batch_norm)
            return self.conv(self.activate(x, self._activation), filters, 1)
        filters = round(filters * self._width)
        x = self.convolution(x, filters, size, stride, batch_norm=self._batch_norm)
        return self.activate(x, self._activation)

    def separable(self, x: Tensor, filters: int, size: int, stride: int = 1) -> Tensor:
        """A depthwise unit, then a 1×1 convolution and batch norm with no activation."""
        x = self.activate(self.convolution(x, None, size, stride, batch_norm=True), "leaky")
        return self.convolution(x, filters, 1, batch_norm=True)

    def convolution(
        self,
        x: Tensor,
        filters: int | None,
        size: int,
        stride: int = 1,
        *,
        batch_norm: bool = False,
        kernel_mask: Array | None = None,
    ) -> Tensor:
        """A convolution, depthwise with no `filters`, then batch norm or a bias.

        It pads all four sides alike. Its kernel starts at zero wherever `kernel_mask` is false.
        """
        name = self.name("conv")
        # At stride 2 TensorFlow's "same" pads only below and right, which is not Darknet's way.
        if stride > 1 and size > 1:
            x = layers.ZeroPadding2D((size - 1) // 2, name=f"{name}_pad")(x)
        padding = "same" if stride == 1 else "valid"
        layer = partial(layers.Conv2D, filters) if filters else layers.DepthwiseConv2D
        built = layer(size, stride, padding, use_bias=not batch_norm, name=name)
        x = built(x)
        if kernel_mask is not None:
            built.kernel.assign(built.kernel * kernel_mask.astype("float32"))
        if not batch_norm:
            return x
        return layers.BatchNormalization(
            momentum=BATCH_NORM_MOMENTUM, epsilon=BATCH_NORM_EPSILON, name=f"{name}_bn"
        )(x)

    def activate(self, x: Tensor, activation: str) -> Tensor:
        """Apply `leaky`, or an activation by its name in Keras."""
        name = self.name(activation)
        if activation == "leaky":
            return layers.LeakyReLU(LEAKY_SLOPE, name=name)(x)
        return layers.Activation(activation, name=name)(x)

    def max_pool(self, x: Tensor, size: int, stride: int) -> Tensor:
        """The maximum over windows; windows at the border leave out what lies beyond it."""
        return layers.MaxPooling2D(size, stride, padding="same", name=self.name("pool"))(x)

    def upsample(self, x: Tensor, factor: int = 2) -> Tensor:
        """Repeat each pixel."""
        return layers.UpSampling2D(factor, name=self.name("upsample"))(x)

    def add(self, *inputs: Tensor) -> Tensor:
        """A residual connection."""
        return layers.Add(name=self.name("add"))(list(inputs))

    def concatenate(self, *inputs: Tensor) -> Tensor:
        """Join channels."""
        return layers.Concatenate(name=self.name("concatenate"))(list(inputs))
