"""Builds a graph from stock Keras layers, so that plain Keras opens the saved model."""

from dataclasses import replace

import keras
from keras import layers

from nets.blocks import BATCH_NORM_MOMENTUM, Tensor
from yolov3.models import graph
from yolov3.models.graph import NO_MARGIN, Graph, Margin, same_padding

_MERGES: dict[type[graph.Layer], type[keras.Layer]] = {
    graph.Add: layers.Add,
    graph.Multiply: layers.Multiply,
    graph.Concatenate: layers.Concatenate,
}


def to_keras(network: Graph) -> keras.Model:
    """Build the network. Convolutions that are not `trained` get Keras's own random weights."""
    tensors: dict[str, Tensor] = {}
    for layer in network.layers:
        x = _build(layer, [tensors[name] for name in layer.inputs])
        tensors[layer.name] = _activate(x, layer)
    images = tensors[network.layers[0].name]
    return keras.Model(images, [tensors[name] for name in network.outputs], name="darknet")


def _build(layer: graph.Layer, inputs: list[Tensor]) -> Tensor:
    name = layer.name
    match layer:
        case graph.Input():
            return keras.Input((None, None, 3), name=name)
        case graph.Convolution():
            return _convolution(layer, *inputs)
        case graph.BatchNorm(norm=norm):
            return _batch_norm(inputs[0], norm, name)
        case graph.Add() | graph.Multiply() | graph.Concatenate():
            return _MERGES[type(layer)](name=name)(inputs)
        case graph.Rescale(scale=scale, offset=offset):
            return layers.Rescaling(scale, offset, name=name)(*inputs)
        case graph.Pool():
            return _pool(layer, *inputs)
        case graph.GlobalAveragePool():
            return layers.GlobalAveragePooling2D(keepdims=True, name=name)(*inputs)
        case graph.Upsample(factor=factor):
            return layers.UpSampling2D(factor, name=name)(*inputs)
        case graph.Pad(margins=margins):
            return layers.ZeroPadding2D(*_two_axes(*margins), name=name)(*inputs)
        case graph.Crop(margins=margins):
            return layers.Cropping2D(*_two_axes(*margins), name=name)(*inputs)
    return inputs[0]


def _activate(x: Tensor, layer: graph.Layer) -> Tensor:
    if not layer.activation:
        return x
    function, parameter = layer.activation
    name = f"{layer.name}_{function}"
    if parameter is None:
        return layers.Activation(function, name=name)(x)
    return (layers.ReLU if function == "relu" else layers.LeakyReLU)(parameter, name=name)(x)


def _convolution(layer: graph.Convolution, x: Tensor) -> Tensor:
    if layer.stride > 1 and layer.dilation > 1:  # Keras takes only one of the two at a time
        x = _convolution(replace(layer, stride=1), x)
        return layers.MaxPooling2D(1, layer.stride, name=f"{layer.name}_stride")(x)
    *size, _, filters = layer.kernel.shape
    window = [(side - 1) * layer.dilation + 1 for side in size]
    same = layer.padding == same_padding(window, layer.stride)
    if not same and layer.padding != (NO_MARGIN, NO_MARGIN):
        x = layers.ZeroPadding2D(layer.padding, name=f"{layer.name}_pad")(x)
    settings = {
        "kernel_size": size,
        "strides": layer.stride,
        "padding": "same" if same else "valid",
        "dilation_rate": layer.dilation,
        "use_bias": layer.bias is not None,
        "name": layer.name,
    }
    if 1 < layer.groups == x.shape[-1]:
        built = layers.DepthwiseConv2D(depth_multiplier=filters // layer.groups, **settings)
    else:
        built = layers.Conv2D(filters, groups=layer.groups, **settings)
    x = built(x)
    if layer.trained:
        kernel = layer.kernel.reshape(built.kernel.shape)
        built.set_weights([kernel] if layer.bias is None else [kernel, layer.bias])
    return _batch_norm(x, layer.norm, f"{layer.name}_bn", layer.trained) if layer.norm else x


def _batch_norm(x: Tensor, norm: graph.Normalization, name: str, trained: bool = True) -> Tensor:
    built = layers.BatchNormalization(momentum=BATCH_NORM_MOMENTUM, epsilon=norm.epsilon, name=name)
    x = built(x)
    if trained:
        built.set_weights(norm[:4])
    return x


def _pool(layer: graph.Pool, x: Tensor) -> Tensor:
    pool = layers.MaxPooling2D if layer.kind == "max" else layers.AveragePooling2D
    size, stride, name = layer.size, layer.stride, layer.name
    if layer.padding == "same" or layer.padding == same_padding((size, size), stride):
        return pool(size, stride, "same", name=name)(x)
    if layer.padding == (NO_MARGIN, NO_MARGIN):
        return pool(size, stride, "valid", name=name)(x)
    before, after = layer.padding[0]
    # On sides that the stride divides, these are the windows of "same" too.
    if before == max(size - stride, 0) // 2 and size - before - after <= stride:
        return pool(size, stride, "same", name=name)(x)
    # Darknet's windows are every stride-th of those at stride 1.
    x = pool(size, 1, "same", name=f"{name}_every")(x)
    margin = (size - 1) // 2 - before, size // 2 - after
    if any(margin):
        x = layers.Cropping2D((margin, margin), name=f"{name}_crop")(x)
    return pool(1, stride, "same", name=name)(x)


def _two_axes(rows: Margin, columns: Margin, channels: Margin) -> tuple[tuple[Margin, ...], str]:
    # Told "channels_first", these layers act on the last two axes; a Python slice would not reload.
    if channels == NO_MARGIN:
        return (rows, columns), "channels_last"
    return (columns, channels), "channels_first"
