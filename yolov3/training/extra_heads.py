"""Adds classes to a detector as heads of their own, so that nothing that it knows is changed."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from utils.heads import Head, biases, with_classes
from yolov3.models.backbone import ancestors
from yolov3.models.graph import Convolution, Graph, Layer
from yolov3.models.info import ModelInfo

_NEVER, _RARELY = -15.0, -5.3  # logits


def with_extra_heads(
    network: Graph, info: ModelInfo, classes: Sequence[str], scale_x_y: float
) -> tuple[Graph, ModelInfo, set[str]]:
    """Copy each head for some new classes.

    Returns the larger network, its description, and the names of the new layers. As in Darknet,
    every head has a row for every class. The rows of other heads' classes never score.
    """
    # A model that has been extended before has several heads at a stride. The first is copied.
    first_at: dict[int, tuple[str, Head]] = {}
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
    heads = dict(zip(network.outputs, info.heads, strict=True))
    layers, copies = list[Layer](), list[Layer]()
    for layer in network.layers:
        kept = copy = layer
        if layer.name in heads:
            assert isinstance(layer, Convolution)
            kept, copy = _old_and_new(layer, heads[layer.name], info, len(classes), scale_x_y)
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


def _old_and_new(
    output: Convolution, head: Head, info: ModelInfo, new: int, scale_x_y: float
) -> tuple[Convolution, Convolution]:
    """Two versions of an output layer: one scores only the old classes, and one only the new."""
    old, (kernel, bias) = len(info.classes), output.folded()

    def version(classes: list[int], priors: list[float], **changes: Any) -> Convolution:
        return replace(
            output,
            kernel=with_classes(kernel, head, classes, **changes),
            bias=with_classes(bias, head, classes, biases(head, _RARELY, priors), **changes),
            norm=None,
        )

    kept = version([*range(old), *[-1] * new], [_NEVER] * (old + new))
    # Objectness starts afresh: the old one fires on things that the new images never show.
    priors = [_NEVER] * old + [-math.log(new - 0.99)] * new
    scale = head.scale_x_y / scale_x_y
    return kept, version([-1] * (old + new), priors, keep_objectness=False, centre_scale=scale)
