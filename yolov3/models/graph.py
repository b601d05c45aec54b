"""A network as plain data: typed layers and NumPy weights, with no Keras in it.

Every model format is read into this, and written from it. Maps are (rows, columns, channels).
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from utils.boxes import Array
from yolov3.models.backbone import in_order
from yolov3.support.errors import UserError

Margin: TypeAlias = tuple[int, int]
"""Pixels or channels before and after, along one axis."""
Padding: TypeAlias = tuple[Margin, Margin] | Literal["same"]
"""The margins of rows and columns, or TensorFlow's "same", which depends on the map's size."""
NO_MARGIN: Margin = (0, 0)


class UnsupportedLayer(UserError):
    """A Keras model has a layer that the graph cannot hold."""

    def __init__(self, name: str, kind: str) -> None:
        self.layer = f"'{name}' ({kind})"
        super().__init__(
            f"The layer {self.layer} runs only in Keras. Predict with --engine keras, or export"
            " as savedmodel or litert."
        )


class Activation(NamedTuple):
    function: str
    """The function's name in Keras, such as `silu`."""
    parameter: float | None = None
    """The slope of `leaky_relu`, or the ceiling of `relu`."""


class Normalization(NamedTuple):
    """A batch norm's values, one a channel, and its epsilon."""

    gamma: Array
    beta: Array
    mean: Array
    variance: Array
    epsilon: float

    @property
    def scale(self) -> Array:
        return self.gamma / np.sqrt(self.variance + self.epsilon)


@dataclass(frozen=True, eq=False)
class Layer:
    """One step of a network. Each subclass is a kind of step."""

    name: str
    inputs: tuple[str, ...]
    """The names of the layers whose results it takes."""
    activation: Activation | None
    """It is applied last, to the layer's result."""


class Input(Layer):
    """The image, as RGB from 0 to 1."""


class Identity(Layer):
    """Applies its activation and nothing else."""


class Add(Layer):
    """The sum of its inputs."""


class Multiply(Layer):
    """The product of its inputs. A 1x1 map scales each channel of a larger one."""


class Concatenate(Layer):
    """Joins channels."""


class GlobalAveragePool(Layer):
    """Gives a 1x1 map."""


@dataclass(frozen=True, eq=False)
class Convolution(Layer):
    kernel: Array
    """(rows, columns, input channels / groups, filters)."""
    bias: Array | None
    norm: Normalization | None
    stride: int
    padding: Padding
    groups: int
    dilation: int
    trained: bool = True
    """If false, only the shapes of the arrays count, and Keras draws random weights."""

    def folded(self) -> tuple[Array, Array]:
        """A kernel and a bias that do the batch norm's work too."""
        bias = np.zeros(self.kernel.shape[-1], np.float32) if self.bias is None else self.bias
        if (norm := self.norm) is None:
            return self.kernel, bias
        return self.kernel * norm.scale, (bias - norm.mean) * norm.scale + norm.beta


@dataclass(frozen=True, eq=False)
class BatchNorm(Layer):
    """A batch norm that stands alone. One after a convolution is that convolution's `norm`."""

    norm: Normalization


@dataclass(frozen=True, eq=False)
class Rescale(Layer):
    """`x * scale + offset`, with one number for all channels or one for each."""

    scale: float | list[float]
    offset: float | list[float] = 0.0


@dataclass(frozen=True, eq=False)
class Pool(Layer):
    """The maximum or the mean over windows. A window at the border leaves out the padding."""

    kind: Literal["max", "average"]
    size: int
    stride: int
    padding: Padding


@dataclass(frozen=True, eq=False)
class Upsample(Layer):
    """Repeats each pixel."""

    factor: int


@dataclass(frozen=True, eq=False)
class Pad(Layer):
    """Adds zeros to rows, columns and channels."""

    margins: tuple[Margin, Margin, Margin]


@dataclass(frozen=True, eq=False)
class Crop(Layer):
    """Removes rows, columns and channels."""

    margins: tuple[Margin, Margin, Margin]


@dataclass(frozen=True)
class Graph:
    """A whole network."""

    layers: tuple[Layer, ...]
    """Each comes after its inputs. Those named `conv_k` come in the order of k, as in Darknet."""
    outputs: tuple[str, ...]
    """The name of each head's last layer."""

    @classmethod
    def of(cls, layers: Iterable[Layer], outputs: Sequence[str]) -> Self:
        """A graph of some layers, each of which must come after its inputs.

        Padding, batch norm and activations become part of the layer beside them where they can.
        Layers that feed no output are dropped.
        """
        by_name, outputs = _fused(list(layers), outputs)
        inputs = {name: layer.inputs for name, layer in by_name.items()}
        numbered = [name for name in in_order(inputs, outputs) if re.fullmatch(r"conv_\d+", name)]
        numbered.sort(key=lambda name: (len(name), name))
        ordered = in_order(inputs, [*numbered, *outputs])
        return cls(tuple(by_name[name] for name in ordered), tuple(outputs))

    @cached_property
    def convolutions(self) -> list[Convolution]:
        """The convolutions, in order."""
        return [layer for layer in self.layers if isinstance(layer, Convolution)]

    @cached_property
    def inputs(self) -> dict[str, tuple[str, ...]]:
        """Each layer's inputs."""
        return {layer.name: layer.inputs for layer in self.layers}

    @cached_property
    def channels(self) -> dict[str, int]:
        """How many channels each layer gives."""
        counts: dict[str, int] = {}
        for layer in self.layers:
            counts[layer.name] = _channels_of(layer, counts)
        return counts

    @cached_property
    def strides(self) -> dict[str, Fraction]:
        """How many input pixels lie between neighbouring cells of each layer's map."""
        strides: dict[str, Fraction] = {}
        for layer in self.layers:
            stride = strides[layer.inputs[0]] if layer.inputs else Fraction(1)
            if isinstance(layer, Convolution | Pool):
                stride *= layer.stride
            strides[layer.name] = stride / layer.factor if isinstance(layer, Upsample) else stride
        return strides


class Builder:
    """Collects the layers of a graph, and numbers each kind as `nets.blocks` does."""

    images = "images"

    def __init__(self) -> None:
        self.layers: list[Layer] = []
        self.channels: dict[str, int] = {}
        self._counts = Counter[str]()
        self.append(Input(self.images, (), None))

    def add(
        self,
        prefix: str,
        kind: type[Layer],
        inputs: Sequence[str],
        activation: Activation | None = None,
        /,
        **fields: Any,
    ) -> str:
        """Add a layer under the next name with this prefix, such as `conv_7`, and return that."""
        self._counts[prefix] += 1
        name = f"{prefix}_{self._counts[prefix]}"
        return self.append(kind(name, tuple(inputs), activation, **fields))

    def append(self, layer: Layer) -> str:
        """Add a layer that has its name already, and return that."""
        self.layers.append(layer)
        self.channels[layer.name] = _channels_of(layer, self.channels)
        return layer.name


def same_padding(window: Sequence[int], stride: int) -> Padding:
    """TensorFlow's "same" padding for a window. It is margins if they suit maps of every size."""
    if any(max(side - stride, 0) // 2 != (side - 1) // 2 for side in window):
        return "same"
    rows, columns = (((side - 1) // 2, side // 2) for side in window)
    return rows, columns


def _channels_of(layer: Layer, earlier: Mapping[str, int]) -> int:
    given = [earlier[name] for name in layer.inputs]
    match layer:
        case Convolution(kernel=kernel):
            return kernel.shape[-1]
        case Concatenate():
            return sum(given)
        case Pad(margins=margins):
            return given[0] + sum(margins[2])
        case Crop(margins=margins):
            return given[0] - sum(margins[2])
    return max(given, default=3)


def _fused(layers: list[Layer], outputs: Sequence[str]) -> tuple[dict[str, Layer], list[str]]:
    """Padding and batch norm go into their convolution, and an activation into its input."""
    uses = Counter([*outputs, *(name for layer in layers for name in layer.inputs)])
    fused: dict[str, Layer] = {}
    names: dict[str, str] = {}
    for layer in layers:
        layer = replace(layer, inputs=tuple(names[name] for name in layer.inputs))
        source = fused[layer.inputs[0]] if layer.inputs else layer
        kept = _fuse(layer, source, uses[source.name] == 1 and not source.activation)
        if kept.name != layer.name:
            uses[kept.name] += uses[layer.name] - 1
        fused[kept.name], names[layer.name] = kept, kept.name
    return fused, [names[name] for name in outputs]


def _fuse(layer: Layer, source: Layer, is_private: bool) -> Layer:
    """Join a layer and its input `source` into one if that is possible. Else return `layer`.

    `is_private` says that nothing else takes the source's output, and that it has no activation.
    """
    match layer, source:
        case Identity(activation=None), _:
            return source
        case Identity(), _ if is_private and source.inputs:
            return replace(source, activation=layer.activation)
        case BatchNorm(norm=norm), Convolution(norm=None) as convolution if is_private:
            return replace(convolution, norm=norm)
        case (
            Convolution(padding=((0, 0), (0, 0))) as convolution,
            Pad(margins=(rows, columns, (0, 0))),
        ) if is_private:
            return replace(convolution, inputs=source.inputs, padding=(rows, columns))
    return layer
