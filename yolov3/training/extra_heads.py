"""Adds classes to a detector as heads of their own, so that nothing that it knows is changed."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from utils.anchors import Head
from utils.boxes import Array
from yolov3.models.backbone import ancestors
from yolov3.models.graph import Convolution, Graph, Layer
from yolov3.models.info import ModelInfo

_NEVER, _RARELY = -15.0, -5.3  # logits


def with_extra_heads(
    network: Graph, info: ModelInfo, classes: Sequence[str], scale_x_y: float
) -> tuple[Graph, ModelInfo, set[str]]:
    """The network with a copy of each head for some new classes, and the copies' layers.

    Every head has rows for all classes, as in Darknet. Those that are not its own never score.
    """
    first_at: dict[
        int, tuple[str, Head]
    ] = {}  # a model that has been extended before has several heads at a stride
    for output, head in zip(network.outputs, info.heads, strict=True):
        first_at.setdefault(head.stride, (output, head))
    feeding = {output: ancestors(network.inputs, output) for output in network.outputs}
    backbone, private = ancestors(network.inputs, info.backbone_end), set[str]()
    for output, _ in first_at.values():
        private |= feeding[output].difference(
            backbone, *(feeding[o] for o in feeding if o != output)
        )

    numbers = [int(m[1]) for name in network.inputs if (m := re.fullmatch(r"conv_(\d+)", name))]
    numbering, names = count(max(numbers, default=0) + 1), dict[str, str]()
    heads, old, new = (
        dict(zip(network.outputs, info.heads, strict=True)),
        len(info.classes),
        len(classes),
    )
    layers, copies = list[Layer](), list[Layer]()
    for layer in network.layers:
        kept = copy = layer
        if layer.name in heads:
            assert isinstance(layer, Convolution)
            head = heads[layer.name]
            same_boxes = [head.scale_x_y / scale_x_y] * 2 + [1] * 2
            kept = _with_rows(layer, head, [1] * (5 + old), [_NEVER] * new)
            # Objectness starts afresh: the old one fires on things that the new images never show.
            priors = [_RARELY] + [_NEVER] * old + [-np.log(new - 0.99)] * new
            copy = _with_rows(layer, head, same_boxes, priors)
        layers.append(kept)
        if layer.name in private:
            is_convolution = isinstance(layer, Convolution)
            names[layer.name] = (
                f"conv_{next(numbering)}" if is_convolution else f"{layer.name}_{len(heads)}"
            )
            inputs = tuple(names.get(name, name) for name in layer.inputs)
            copies.append(replace(copy, name=names[layer.name], inputs=inputs))
    outputs = (*network.outputs, *(names[output] for output, _ in first_at.values()))
    extended = replace(
        info,
        classes=(*info.classes, *classes),
        heads=(*info.heads, *(replace(head, scale_x_y=scale_x_y) for _, head in first_at.values())),
    )
    return Graph((*layers, *copies), outputs), extended, set(names.values())


def _with_rows(
    output: Convolution, head: Head, factors: Sequence[float], biases: Sequence[float]
) -> Convolution:
    """Each anchor's first rows times their factors, then constant ones."""

    def changed(weights: Array, more: Array) -> Array:
        rows = (
            weights.reshape(*weights.shape[:-1], len(head.anchors), -1)[..., : len(factors)]
            * factors
        )
        rows = np.concatenate([rows, np.broadcast_to(more, (*rows.shape[:-1], len(more)))], axis=-1)
        return rows.reshape(*rows.shape[:-2], -1).astype(np.float32)

    kernel, bias = output.folded()
    return replace(
        output,
        kernel=changed(kernel, np.zeros(len(biases))),
        bias=changed(bias, np.array(biases)),
        norm=None,
    )
