"""A user's own Keras model or backbone, as a start for training."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np

from nets.blocks import Tensor
from nets.yolo import ANCHORS_PER_HEAD, yolov3
from utils.heads import Head
from yolov3.models.backbone import deepest, last_shared_layer
from yolov3.models.formats.keras_file import split_name
from yolov3.models.formats.keras_safety import is_stock, require_stock_layers
from yolov3.models.info import ModelInfo
from yolov3.models.keras_layers import input_names, output_names
from yolov3.support.errors import UserError

_SIZE = (416, 416)
_BACKBONE_STRIDES = [8, 16, 32]
_DARKNET_CHANNELS, _NARROWEST_NECK = 256, 0.25  # of Darknet53's finest features


def custom_start(given: Callable[..., Any]) -> tuple[keras.Model, ModelInfo]:
    """A copy of a user's model, or their backbone under our neck, with a description of it.

    Unless it is a model of ours, its anchors are zeros until they are fitted to the data.
    """
    network = _flattened(given) if isinstance(given, keras.Model) else _with_neck(given)
    require_stock_layers(network)
    network.name, description = split_name(network.name)
    if description:
        return network, ModelInfo.from_json(description, Path(network.name))
    heads = tuple(Head(stride, ((0, 0),) * ANCHORS_PER_HEAD) for stride in _strides(network))
    inputs = input_names(network)
    if isinstance(given, keras.Model):
        end = last_shared_layer(inputs, output_names(network))
    else:
        end = deepest(inputs, [name for name in inputs if name.startswith("backbone_")])
    return network, ModelInfo(("object",), heads, _SIZE, True, end, backbone_only=True)


def _with_neck(backbone: Callable[[Tensor], Any]) -> keras.Model:
    images = keras.Input((None, None, 3))
    features = keras.tree.flatten(backbone(images))
    if not all(map(keras.backend.is_keras_tensor, features)):
        raise UserError("A backbone function must return Keras tensors, made from its argument.")
    extractor = keras.Model(images, features)
    strides = _strides(extractor)
    if strides != _BACKBONE_STRIDES:
        raise UserError(
            f"A backbone must return three feature maps, at strides 8, 16 and 32, not {strides}."
        )
    width = float(np.clip(features[0].shape[-1] / _DARKNET_CHANNELS, _NARROWEST_NECK, 1))
    return yolov3(1, backbone=lambda net: _inline(extractor, net.images, "backbone_"), width=width)


def _flattened(model: keras.Model) -> keras.Model:
    shapes = [tensor.shape for tensor in getattr(model, "inputs", None) or ()]
    if [shape[3:] for shape in shapes] != [(3,)]:
        raise UserError(
            "A keras.Model must be functional or sequential, with one input for RGB images, such as"
            " keras.Input((None, None, 3))."
        )
    images = keras.Input((None, None, 3), name="images")
    return keras.Model(images, keras.tree.flatten(_inline(model, images, "")), name=model.name)


def _inline(model: keras.Model, inputs: Any, prefix: str) -> Any:
    """Call copies of a model's layers, and of those of the models inside it, on some inputs."""

    def copy_of(layer: Any) -> Callable[..., Any]:
        if isinstance(layer, keras.Model):
            return lambda x, **_: _inline(layer, x, f"{prefix}{layer.name}_")
        if not is_stock(layer):
            return layer  # it may not be copyable, and the whole network is refused for it

        def call(*arguments: Any, **keywords: Any) -> Any:
            if layer.name not in copies:
                config = layer.get_config() | {"name": prefix + layer.name, "dtype": "float32"}
                copies[layer.name] = type(layer).from_config(config)
            outputs = copies[layer.name](*arguments, **keywords)
            for copy, weight in zip(copies[layer.name].weights, layer.weights, strict=True):
                copy.assign(weight)
            return outputs

        return call

    copies: dict[str, keras.Layer] = {}
    graph = getattr(model, "_functional", model)  # Keras has no public way to walk one
    return graph._run_through_graph(keras.tree.flatten(inputs), copy_of)


def _strides(model: keras.Model) -> list[int]:
    """Each output's stride. An output whose grid does not divide the input is refused."""
    side, strides = 512, []
    outputs = keras.tree.flatten(model(keras.KerasTensor((1, side, side, 3))))
    for shape in (tuple(output.shape) for output in outputs):
        if len(shape) != 4 or shape[1] != shape[2] or not shape[1] or side % shape[1]:
            raise UserError(
                f"For a {side}x{side} image, an output has the shape {shape}. It must be (1, rows,"
                ' columns, channels), on a grid that divides the image: use padding="same".'
            )
        strides.append(side // shape[1])
    return strides
