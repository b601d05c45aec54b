"""A network as plain data: typed layers and NumPy weights, with no Keras in it.

Every model format is read into this, and written from it. Maps are (rows, columns, channels).
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np

from utils.boxes import Array
from yolov3.models.backbone import in_order
from yolov3.support.errors import UserError

Margin: TypeAlias = tuple[int, int]
"""Pixels or channels before and after, along one axis."""
Padding: TypeAlias = tuple[Margin, Margin] | Literal["same"]
"""Of rows and columns. "same" is TensorFlow's, where the amounts depend on the map's size."""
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
    """By its name in Keras."""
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
    name: str
    inputs: tuple[str, ...]
    activation: Activation | None
    """Applied last."""


class Input(Layer):
    """RGB, from 0 to 1."""


class Identity(Layer):
    """Only its activation."""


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
    """If not, the arrays give only their shapes."""

    def folded(self) -> tuple[Array, Array]:
        """A kernel and a bias that do the batch norm's work too."""
        bias = np.zeros(self.kernel.shape[-1], np.float32) if self.bias is None else self.bias
        if (norm := self.norm) is None:
            return self.kernel, bias
        return self.kernel * norm.scale, (bias - norm.mean) * norm.scale + norm.beta


@dataclass(frozen=True, eq=False)
class BatchNorm(Layer):
    """One that is not part of a convolution."""

    norm: Normalization


@dataclass(frozen=True, eq=False)
class Rescale(Layer):
    """`x * scale + offset`, with one number for all channels or one for each."""

    scale: float | list[float]
    offset: float | list[float] = 0.0


@dataclass(frozen=True, eq=False)
class Pool(Layer):
    """Windows at the border leave out the padding."""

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
    layers: tuple[Layer, ...]
    """Each after its inputs, and `conv_1`, `conv_2`... in that order, as in Darknet's files."""
    outputs: tuple[str, ...]

    @classmethod
    def of(cls, layers: Iterable[Layer], outputs: Sequence[str]) -> Self:
        """From layers that each follow their inputs. Those that feed no output are dropped."""
        by_name, outputs = _fused(list(layers), outputs)
        inputs = {name: layer.inputs for name, layer in by_name.items()}
        numbered = [name for name in in_order(inputs, outputs) if re.fullmatch(r"conv_\d+", name)]
        numbered.sort(key=lambda name: (len(name), name))
        ordered = in_order(inputs, [*numbered, *outputs])
        return cls(tuple(by_name[name] for name in ordered), tuple(outputs))

    @cached_property
    def inputs(self) -> dict[str, tuple[str, ...]]:
        """Each layer's inputs."""
        return {layer.name: layer.inputs for layer in self.layers}

    @cached_property
    def channels(self) -> dict[str, int]:
        """How many channels each layer gives."""
        counts: dict[str, int] = {}
        for layer in self.layers:
            given = [counts[name] for name in layer.inputs]
            match layer:
                case Convolution(kernel=kernel):
                    counts[layer.name] = kernel.shape[-1]
                case Concatenate():
                    counts[layer.name] = sum(given)
                case Pad(margins=margins):
                    counts[layer.name] = given[0] + sum(margins[2])
                case Crop(margins=margins):
                    counts[layer.name] = given[0] - sum(margins[2])
                case _:
                    counts[layer.name] = max(given, default=3)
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


def same_padding(window: Sequence[int], stride: int) -> Padding:
    """TensorFlow's "same" for a window's rows and columns, as amounts if one fits every map."""
    if any(max(side - stride, 0) // 2 != (side - 1) // 2 for side in window):
        return "same"
    rows, columns = (((side - 1) // 2, side // 2) for side in window)
    return rows, columns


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
    """One layer for the two if there can be, else `layer`.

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
