"""Turns a Darknet cfg and its weights into a graph."""

from collections.abc import Iterable, Sequence

import numpy as np

from utils.boxes import Array
from yolov3.models import graph
from yolov3.models.formats import darknet_sections as sections
from yolov3.models.formats.darknet_sections import ACTIVATIONS, BATCH_NORM_EPSILON, Layout
from yolov3.models.graph import NO_MARGIN, Builder, Graph

GREY_LAYER = "grey"
LUMA = (0.299, 0.587, 0.114)
"""The shares of red, green and blue in the grey that Darknet and OpenCV read."""


def from_darknet(
    cfg: Layout, units: Iterable[Sequence[Array]] = (), epsilon: float = BATCH_NORM_EPSILON
) -> Graph:
    """A graph with an output for each [yolo] section. With none, the last section is the output.

    `units` are the weights of the first convolutions, as `darknet_weights.read_units` gives them.
    The other convolutions are untrained. The graph takes RGB even if the cfg takes grey.
    """
    reader = _Reader(units, epsilon)
    x = reader.grey() if cfg.grey else reader.images
    for section in cfg.sections:
        x = reader.read(section, x)
        reader.maps.append(x)
    pairs = zip(cfg.sections, reader.maps, strict=True)
    outputs = [name for section, name in pairs if isinstance(section, sections.Yolo)]
    return Graph.of(reader.layers, outputs or [x])


class _Reader(Builder):
    """Adds each section's layers."""

    def __init__(self, units: Iterable[Sequence[Array]], epsilon: float) -> None:
        super().__init__()
        self.maps: list[str] = []
        """The layer that gives each section's output."""
        self._units, self._epsilon = iter(units), epsilon

    def grey(self) -> str:
        """Add layers that make the image grey. Training would change a convolution's shares."""
        parts = tuple(
            self.add("scale", graph.Rescale, [self._slice(self.images, channel, 1)], scale=share)
            for channel, share in enumerate(LUMA)
        )
        return self.append(graph.Add(GREY_LAYER, parts, None))

    def read(self, section: sections.Section, x: str) -> str:
        """Add a section that follows the layer `x`, and return its last layer's name."""
        match section:
            case sections.Convolution():
                return self._convolution(section, x)
            case sections.Shortcut(sources, activation):
                others = [self._slice(self.maps[i], 0, self.channels[x]) for i in sources]
                return self.add("add", graph.Add, [x, *others], ACTIVATIONS[activation])
            case sections.ScaleChannels(source, activation):
                inputs = [x, self.maps[source]]
                return self.add("multiply", graph.Multiply, inputs, ACTIVATIONS[activation])
            case sections.Route(sources, groups, group_id):
                counts = [self.channels[self.maps[i]] // groups for i in sources]
                parts = [
                    self._slice(self.maps[i], group_id * count, count)
                    for i, count in zip(sources, counts, strict=True)
                ]
                if len(parts) == 1:
                    return parts[0]
                return self.add("concatenate", graph.Concatenate, parts)
            case sections.Upsample(stride):
                return self.add("upsample", graph.Upsample, [x], factor=stride)
            case sections.MaxPool(size, stride, padding):
                margin = padding // 2, padding - padding // 2
                window = {"size": size, "stride": stride, "padding": (margin, margin)}
                return self.add("pool", graph.Pool, [x], None, kind="max", **window)
            case sections.AveragePool():
                return self.add("average", graph.GlobalAveragePool, [x])
            case sections.Softmax():
                return self.add("softmax", graph.Identity, [x], graph.Activation("softmax"))
            case sections.Dropout() | sections.Yolo():
                return x

    def _convolution(self, section: sections.Convolution, x: str) -> str:
        unit = next(self._units, None)
        kernel, *vectors = unit or [np.zeros(shape, np.float32) for shape in section.unit_shapes]
        norm = graph.Normalization._make([*vectors, self._epsilon]) if section.batch_norm else None
        return self.add(
            "conv",
            graph.Convolution,
            [x],
            ACTIVATIONS[section.activation],
            kernel=kernel,
            bias=None if norm else vectors[0],
            norm=norm,
            stride=section.stride,
            padding=((section.padding,) * 2,) * 2,
            groups=section.groups,
            dilation=section.dilation,
            trained=unit is not None,
        )

    def _slice(self, x: str, start: int, count: int) -> str:
        """`count` channels from `start` on, with zeros for those that are not there."""
        spare = self.channels[x] - start - count
        if spare == start == 0:
            return x
        prefix, kind = ("fill", graph.Pad) if spare < 0 else ("slice", graph.Crop)
        return self.add(prefix, kind, [x], margins=(NO_MARGIN, NO_MARGIN, (start, abs(spare))))
