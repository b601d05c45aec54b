"""Reading and reshaping a built network, by the layer names that `nets.blocks` gives."""

from collections.abc import Iterable, Sequence
from typing import Any

import keras
import numpy as np

from utils.boxes import Array

Unit = Sequence[Array]
"""One convolution's weights: kernel and bias, or kernel, gamma, beta, mean and variance."""


def inputs_of(layer: keras.Layer) -> list[keras.Layer]:
    """The layers whose outputs a layer takes."""
    return [producer(tensor) for tensor in keras.tree.flatten(layer.input)]


def producer(tensor: keras.KerasTensor) -> keras.Layer:
    """The layer that a tensor comes from."""
    return tensor._keras_history.operation


def set_units(model: keras.Model, units: Iterable[Unit]) -> None:
    """Fill the first convolutions, in Darknet's order. Kernels are (size, size, in, out)."""
    by_name = {layer.name: layer for layer in model.layers}
    for number, (kernel, *rest) in enumerate(units, 1):
        # A convolution that leads to no output is in a cfg's weights but not in its model.
        if (convolution := by_name.get(f"conv_{number}")) is None:
            continue
        convolution.kernel.assign(kernel.reshape(convolution.kernel.shape))
        if convolution.use_bias:
            convolution.bias.assign(*rest)
        else:
            by_name[f"conv_{number}_bn"].set_weights(rest)


def kernel_and_groups(convolution: keras.Layer) -> tuple[Array, int]:
    """A kernel as (size, size, in / groups, out), a depthwise one included."""
    kernel = convolution.kernel.numpy()
    if isinstance(convolution, keras.layers.DepthwiseConv2D):
        return kernel.reshape(*kernel.shape[:2], 1, -1), kernel.shape[2]
    return kernel, convolution.groups


def backbone_layers(model: keras.Model, end: str) -> set[str]:
    """The names of the convolution `end`, its batch norm, and every layer that feeds it."""
    names, waiting = {f"{end}_bn"}, [model.get_layer(end)]
    while waiting:
        if (layer := waiting.pop()).name not in names:
            names.add(layer.name)
            waiting += inputs_of(layer)
    return names


def copy_network(
    model: keras.Model,
    policy: str = "float32",
    output_filters: Sequence[int] = (),
    batch_norm: type[keras.Layer] = keras.layers.BatchNormalization,
) -> keras.Model:
    """A copy that computes in a Keras dtype policy, with every weight that still fits.

    The output layers stay in float32: half precision is too coarse for box logits.
    """
    outputs = [producer(tensor).name for tensor in model.outputs]
    filters = dict(zip(outputs, output_filters, strict=False))

    def copy_layer(layer: keras.Layer) -> keras.Layer:
        config: dict[str, Any] = layer.get_config()
        config |= {"dtype": "float32" if layer.name in outputs else policy, "trainable": True}
        if layer.name in filters:
            config["filters"] = filters[layer.name]
        is_norm = isinstance(layer, keras.layers.BatchNormalization)
        return (batch_norm if is_norm else type(layer)).from_config(config)

    copy = keras.models.clone_model(model, clone_function=copy_layer)
    for layer in copy.layers:
        if layer.weights and layer.name not in filters:
            layer.set_weights(model.get_layer(layer.name).get_weights())
    return copy


def weights_by_name(model: keras.Model) -> list[keras.Variable]:
    """Every weight, in an order that freezing, copying and reloading leave alone."""
    layers = sorted(model.layers, key=lambda layer: layer.name)
    return [each for layer in layers for each in sorted(layer.weights, key=lambda w: w.name)]


def are_alike(one: keras.Model, other: keras.Model) -> bool:
    """Whether two networks have the same layers, batch-norm epsilons and weights."""
    ours, theirs = (
        {layer.name: getattr(layer, "epsilon", None) for layer in model.layers}
        for model in (one, other)
    )
    pairs = zip(weights_by_name(one), weights_by_name(other), strict=False)
    return ours == theirs and all(np.array_equal(a.numpy(), b.numpy()) for a, b in pairs)
