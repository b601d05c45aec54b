"""The sections of a Darknet cfg, as plain data.

A section reads the one before it; `sources` are other sections' indices in the list.
"""

import math
from dataclasses import dataclass
from typing import TypeAlias

from utils.heads import Head
from yolov3.models.graph import Activation

BATCH_NORM_EPSILON = 1e-5
ACTIVATIONS = {
    "linear": None,
    "leaky": Activation("leaky_relu", 0.1),
    "relu": Activation("relu"),
    "logistic": Activation("sigmoid"),
    "swish": Activation("silu"),
    "mish": Activation("mish"),
}


@dataclass(frozen=True)
class Convolution:
    channels: int
    filters: int
    size: int
    stride: int
    padding: int
    groups: int
    dilation: int
    batch_norm: bool
    activation: str

    @property
    def kernel_shape(self) -> tuple[int, int, int, int]:
        """The kernel's shape in a weights file."""
        return self.filters, self.channels // self.groups, self.size, self.size

    @property
    def unit_shapes(self) -> list[tuple[int, ...]]:
        """In Keras's layout: kernel and bias, or kernel, gamma, beta, mean and variance."""
        kernel = self.size, self.size, self.channels // self.groups, self.filters
        return [kernel, *[(self.filters,)] * (4 if self.batch_norm else 1)]

    @property
    def value_count(self) -> int:
        """How many numbers a weights file holds for this section."""
        return sum(map(math.prod, self.unit_shapes))


@dataclass(frozen=True)
class Shortcut:
    sources: tuple[int, ...]
    activation: str


@dataclass(frozen=True)
class ScaleChannels:
    """Multiplies each channel of `source` by one number, as squeeze-and-excitation does."""

    source: int
    activation: str


@dataclass(frozen=True)
class Route:
    sources: tuple[int, ...]
    groups: int
    group_id: int


@dataclass(frozen=True)
class Upsample:
    stride: int


@dataclass(frozen=True)
class MaxPool:
    size: int
    stride: int
    padding: int
    """The total; the smaller half goes above and to the left."""


@dataclass(frozen=True)
class AveragePool:
    pass


@dataclass(frozen=True)
class Softmax:
    pass


@dataclass(frozen=True)
class Dropout:
    pass


@dataclass(frozen=True)
class Yolo:
    head: Head
    classes: int


Section: TypeAlias = (
    Convolution
    | Shortcut
    | ScaleChannels
    | Route
    | Upsample
    | MaxPool
    | AveragePool
    | Softmax
    | Dropout
    | Yolo
)


@dataclass(frozen=True)
class Layout:
    """The sections of one network, in order."""

    sections: tuple[Section, ...]
    grey: bool
    """Whether the first section reads one grey channel in place of RGB."""
