"""Turns a Darknet cfg and its weights into a graph."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from utils.boxes import Array
from yolov3.models import graph
from yolov3.models.formats import darknet_sections as sections
from yolov3.models.formats.darknet_sections import ACTIVATIONS, BATCH_NORM_EPSILON, Layout
from yolov3.models.graph import NO_MARGIN, Graph

GREY_LAYER = "grey"
LUMA = (0.299, 0.587, 0.114)
"""The shares of red, green and blue in the grey that Darknet and OpenCV read."""


def from_darknet(
    cfg: Layout, units: Iterable[Sequence[Array]] = (), epsilon: float = BATCH_NORM_EPSILON
) -> Graph:
    """A graph with one output a [yolo] section, or the last section's where there is none.

    `units` fill the first convolutions. The graph takes RGB even if the cfg takes grey.
    """
    reader = _Reader(units, epsilon)
    x = reader.grey() if cfg.grey else reader.images
    for section in cfg.sections:
        reader.maps.append(x := reader.read(section, x))
    pairs = zip(cfg.sections, reader.maps, strict=True)
    outputs = [name for section, name in pairs if isinstance(section, sections.Yolo)]
    return Graph.of(reader.layers, outputs or [x])


class _Reader:
    """Adds each section's layers, numbering each kind as `nets.blocks` does."""

    images = "images"

    def __init__(self, units: Iterable[Sequence[Array]], epsilon: float) -> None:
        self.layers: list[graph.Layer] = [graph.Input(self.images, (), None)]
        self.maps: list[str] = []
        """The layer that gives each section's output."""
        self._channels = {self.images: 3}
        self._units, self._epsilon = iter(units), epsilon
        self._counts: Counter[str] = Counter()

    def grey(self) -> str:
        # Not a convolution, which training would change.
        parts = tuple(
            self._add("scale", graph.Rescale, [self._slice(self.images, channel, 1)], scale=share)
            for channel, share in enumerate(LUMA)
        )
        self.layers.append(graph.Add(GREY_LAYER, parts, None))
        self._channels[GREY_LAYER] = 1
        return GREY_LAYER

    def read(self, section: sections.Section, x: str) -> str:
        """Add a section that follows the layer `x`, and name its last layer."""
        match section:
            case sections.Convolution():
                return self._convolution(section, x)
            case sections.Shortcut(sources, activation):
                others = [self._slice(self.maps[i], 0, self._channels[x]) for i in sources]
                return self._add("add", graph.Add, [x, *others], activation)
            case sections.ScaleChannels(source, activation):
                return self._add("multiply", graph.Multiply, [x, self.maps[source]], activation)
            case sections.Route(sources, groups, group_id):
                counts = [self._channels[self.maps[i]] // groups for i in sources]
                parts = [
                    self._slice(self.maps[i], group_id * count, count)
                    for i, count in zip(sources, counts, strict=True)
                ]
                if len(parts) == 1:
                    return parts[0]
                return self._add("concatenate", graph.Concatenate, parts, channels=sum(counts))
            case sections.Upsample(stride):
                return self._add("upsample", graph.Upsample, [x], factor=stride)
            case sections.MaxPool(size, stride, padding):
                margin = padding // 2, padding - padding // 2
                window = {"size": size, "stride": stride, "padding": (margin, margin)}
                return self._add("pool", graph.Pool, [x], "linear", 0, kind="max", **window)
            case sections.AveragePool():
                return self._add("average", graph.GlobalAveragePool, [x])
            case sections.Softmax():
                self.layers.append(graph.Identity(f"{x}_out", (x,), graph.Activation("softmax")))
                self._channels[f"{x}_out"] = self._channels[x]
                return f"{x}_out"
            case sections.Dropout() | sections.Yolo():
                return x

    def _convolution(self, section: sections.Convolution, x: str) -> str:
        unit = next(self._units, None)
        kernel, *vectors = unit or [np.zeros(shape, np.float32) for shape in section.unit_shapes]
        return self._add(
            "conv",
            graph.Convolution,
            [x],
            section.activation,
            section.filters,
            kernel=kernel,
            bias=None if section.batch_norm else vectors[0],
            norm=graph.Normalization._make([*vectors, self._epsilon])
            if section.batch_norm
            else None,
            stride=section.stride,
            padding=((section.padding,) * 2,) * 2,
            groups=section.groups,
            dilation=section.dilation,
            trained=unit is not None,
        )

    def _slice(self, x: str, start: int, count: int) -> str:
        """`count` channels from `start` on, with zeros for those that are not there."""
        if (spare := self._channels[x] - start - count) == start == 0:
            return x
        prefix, kind = ("fill", graph.Pad) if spare < 0 else ("slice", graph.Crop)
        margins = NO_MARGIN, NO_MARGIN, (start, abs(spare))
        return self._add(prefix, kind, [x], channels=count, margins=margins)

    def _add(
        self,
        prefix: str,
        record: type[graph.Layer],
        inputs: Sequence[str],
        activation: str = "linear",
        channels: int = 0,
        **fields: Any,
    ) -> str:
        self._counts[prefix] += 1
        name = f"{prefix}_{self._counts[prefix]}"
        self.layers.append(record(name, tuple(inputs), ACTIVATIONS[activation], **fields))
        self._channels[name] = channels or self._channels[inputs[0]]
        return name
