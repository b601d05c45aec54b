"""The sections of a Darknet cfg, as plain data. Importing this does not load Keras.

A section reads the one before it; `sources` are other sections' places in the list.
"""

from dataclasses import dataclass
from typing import TypeAlias

from utils.anchors import Head

ACTIVATIONS = ("linear", "leaky", "relu", "logistic", "swish", "mish")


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
    def value_count(self) -> int:
        """How many numbers a weights file holds for this section."""
        per_filter = self.channels // self.groups * self.size**2 + (4 if self.batch_norm else 1)
        return self.filters * per_filter


@dataclass(frozen=True)
class Shortcut:
    sources: tuple[int, ...]
    alpha: float
    beta: float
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
    """A negative stride sums blocks of pixels instead of repeating them."""
    scale: float


@dataclass(frozen=True)
class MaxPool:
    size: int
    stride: int
    padding: int
    """The total; the smaller half goes above and to the left."""

    @property
    def is_same(self) -> bool:
        """Whether the windows are those of "same" pooling, on sides that the stride divides."""
        before = max(self.size - self.stride, 0) // 2
        return self.padding // 2 == before and 0 < self.size - self.padding <= self.stride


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
