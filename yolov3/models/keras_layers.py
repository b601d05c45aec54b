"""Reading and reshaping a built network, by the layer names that `nets.blocks` gives."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import keras

from yolov3.models.backbone import ancestors

Substitutes: TypeAlias = dict[type[keras.Layer], type[keras.Layer]]


def inputs_of(layer: keras.Layer) -> list[keras.Layer]:
    """The layers whose outputs a layer takes."""
    return [producer(tensor) for tensor in keras.tree.flatten(layer.input)]


def input_names(model: keras.Model) -> dict[str, list[str]]:
    """For each layer's name, those of its inputs."""
    return {layer.name: [each.name for each in inputs_of(layer)] for layer in model.layers}


def output_names(model: keras.Model) -> list[str]:
    """The names of the layers that give a model's outputs."""
    return [producer(tensor).name for tensor in model.outputs]


def producer(tensor: keras.KerasTensor) -> keras.Layer:
    """The layer that a tensor comes from."""
    return tensor._keras_history.operation


def backbone_layers(model: keras.Model, end: str) -> set[str]:
    """The names of the convolution `end`, its batch norm, and every layer that feeds it."""
    return {f"{end}_bn", *ancestors(input_names(model), end)}


def copy_network(
    model: keras.Model,
    policy: str = "float32",
    output_filters: Sequence[int] = (),
    substitutes: Substitutes | None = None,
) -> keras.Model:
    """A copy of a network that computes in a Keras dtype policy, such as `mixed_bfloat16`.

    The output layers stay in float32, since half precision is too coarse for box logits.
    `output_filters` gives them new widths, and random weights. All other weights are copied.
    `substitutes` maps a class of layer to the class that takes its place.
    """
    outputs = output_names(model)
    filters = dict(zip(outputs, output_filters, strict=False))

    def copy_layer(layer: keras.Layer) -> keras.Layer:
        config: dict[str, Any] = layer.get_config()
        config |= {"dtype": "float32" if layer.name in outputs else policy, "trainable": True}
        if layer.name in filters:
            config["filters"] = filters[layer.name]
        return (substitutes or {}).get(type(layer), type(layer)).from_config(config)

    copy = keras.models.clone_model(model, clone_function=copy_layer)
    for layer in copy.layers:
        if layer.weights and layer.name not in filters:
            layer.set_weights(model.get_layer(layer.name).get_weights())
    return copy


def weights_by_name(model: keras.Model) -> list[keras.Variable]:
    """Every weight, in an order that freezing, copying and reloading leave alone."""
    layers = sorted(model.layers, key=lambda layer: layer.name)
    return [each for layer in layers for each in sorted(layer.weights, key=lambda w: w.name)]
