"""Turns a Keras model's config and weights into a graph, without Keras."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from utils.boxes import Array
from yolov3.models import graph
from yolov3.models.graph import NO_MARGIN, Activation, Graph, UnsupportedLayer, same_padding

if TYPE_CHECKING:
    import keras

Config: TypeAlias = dict[str, Any]

_ACTIVATIONS = {
    **{
        name: Activation(name)
        for name in "relu sigmoid silu mish softmax tanh hard_sigmoid hard_silu".split()
    },
    "linear": None,
    "relu6": Activation("relu", 6.0),
    "leaky_relu": Activation("leaky_relu", 0.2),
}
_ONLY_IN_TRAINING = ("Dropout", "SpatialDropout2D", "GaussianNoise", "GaussianDropout", "Identity")


class _Unsupported(Exception):
    """A layer, or one of its settings, has no place in the graph."""


def from_keras(model: "keras.Model") -> Graph:
    """The graph of a built model."""
    import keras

    config = parse_config(json.dumps(keras.saving.serialize_keras_object(model)))["config"]
    return from_config(config, {layer.name: layer.get_weights() for layer in model.layers})


def parse_config(text: str | bytes) -> Config:
    """A serialized model, with lists in place of Keras's own spelling of tuples."""

    def plain(entry: Config) -> Any:
        is_tuple = entry.get("class_name") == "__tuple__"
        return entry.get("config", entry.get("items")) if is_tuple else entry

    return dict(json.loads(text, object_hook=plain))


def from_config(config: Config, weights: Mapping[str, Sequence[Array]]) -> Graph:
    """The graph of a Functional model's config, and each layer's weights by its name."""
    layers = []
    for entry in config["layers"]:
        name, kind = entry["name"], entry["class_name"]
        try:
            layers.append(
                _layer(kind, name, _inputs(entry), entry["config"], weights.get(name, ()))
            )
        except _Unsupported:
            raise UnsupportedLayer(name, kind) from None
    outputs = config["output_layers"]
    outputs = [outputs] if isinstance(outputs[0], str) else outputs
    return Graph.of(layers, [name for name, *_ in outputs])


def _require(condition: object) -> None:
    if not condition:
        raise _Unsupported


def _inputs(entry: Config) -> tuple[str, ...]:
    """The inputs of a stock layer that is called once, with nothing but tensors."""
    _require(entry.get("module", "keras.layers") == "keras.layers")
    if not (calls := entry["inbound_nodes"]):
        return ()
    _require(len(calls) == len(calls[0]["args"]) == 1)
    options = calls[0]["kwargs"].values()  # such as `mask=[None, None]` and `training=False`
    _require(not any(any(each) if isinstance(each, list) else each for each in options))
    (tensors,) = calls[0]["args"]
    tensors = tensors if isinstance(tensors, list) else [tensors]
    return tuple(tensor["config"]["keras_history"][0] for tensor in tensors)


def _layer(
    kind: str, name: str, inputs: tuple[str, ...], config: Config, weights: Sequence[Array]
) -> graph.Layer:
    common = name, inputs, _activation(kind, config)
    channels_last = config.get("data_format") != "channels_first"
    if kind in ("ZeroPadding2D", "Cropping2D"):
        first, second = map(tuple, config["padding" if kind == "ZeroPadding2D" else "cropping"])
        # "channels_first" on a channels-last tensor makes them act on columns and channels.
        margins = (first, second, NO_MARGIN) if channels_last else (NO_MARGIN, first, second)
        return (graph.Pad if kind == "ZeroPadding2D" else graph.Crop)(*common, margins)
    _require(channels_last and config.get("axis", -1) in (-1, 3))
    match kind:
        case "InputLayer":
            return graph.Input(*common)
        case "Conv2D" | "DepthwiseConv2D":
            kernel, groups = weights[0], config.get("groups", 1)
            if kind == "DepthwiseConv2D":
                kernel, groups = kernel.reshape(*kernel.shape[:2], 1, -1), kernel.shape[2]
            stride, dilation = _square(config["strides"]), _square(config["dilation_rate"])
            window = [(side - 1) * dilation + 1 for side in kernel.shape[:2]]
            bias, padding = weights[1] if config["use_bias"] else None, _padding(config, window)
            return graph.Convolution(*common, kernel, bias, None, stride, padding, groups, dilation)
        case "BatchNormalization" if not config.get("renorm"):
            *learned, mean, variance = weights
            gamma = learned[0] if config["scale"] else np.ones_like(mean)
            beta = learned[-1] if config["center"] else np.zeros_like(mean)
            norm = graph.Normalization(gamma, beta, mean, variance, config["epsilon"])
            return graph.BatchNorm(*common, norm)
        case _ if kind in ("Activation", "ReLU", "LeakyReLU", *_ONLY_IN_TRAINING):
            return graph.Identity(*common)
        case "Add":
            return graph.Add(*common)
        case "Multiply":
            return graph.Multiply(*common)
        case "Concatenate":
            return graph.Concatenate(*common)
        case "Rescaling":
            return graph.Rescale(*common, _numbers(config["scale"]), _numbers(config["offset"]))
        case "MaxPooling2D" | "AveragePooling2D":
            size, stride = _square(config["pool_size"]), _square(config["strides"])
            padding = _padding(config, (size, size))
            is_max = kind == "MaxPooling2D"
            return graph.Pool(*common, "max" if is_max else "average", size, stride, padding)
        case "GlobalAveragePooling2D" if config["keepdims"]:
            return graph.GlobalAveragePool(*common)
        case "UpSampling2D" if config["interpolation"] == "nearest":
            return graph.Upsample(*common, _square(config["size"]))
    raise _Unsupported


def _activation(kind: str, config: Config) -> Activation | None:
    if kind not in ("ReLU", "LeakyReLU"):
        function = str(config.get("activation", "linear"))
        _require(function in _ACTIVATIONS)
        return _ACTIVATIONS[function]
    slope, ceiling = config["negative_slope"], config.get("max_value")
    _require(not config.get("threshold") and not (slope and ceiling is not None))
    return Activation("leaky_relu", slope) if slope else Activation("relu", ceiling)


def _padding(config: Config, window: Sequence[int]) -> graph.Padding:
    if config["padding"] == "same":
        return same_padding(window, _square(config["strides"]))
    return NO_MARGIN, NO_MARGIN


def _square(pair: Sequence[int]) -> int:
    _require(pair[0] == pair[1])
    return pair[0]


def _numbers(value: Any) -> float | list[float]:
    """One number, or one a channel, from a number, a list, or Keras's spelling of an array."""
    values = np.array(value["config"]["value"] if isinstance(value, dict) else value, float)
    _require(values.size == (values.shape or (1,))[-1])
    return values.item() if values.size == 1 else values.ravel().tolist()
