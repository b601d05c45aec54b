"""Groups the channels that must be removed together, and removes them from a graph."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeGuard

import numpy as np

from utils.boxes import Array
from yolov3.models import graph
from yolov3.models.graph import NO_MARGIN, Convolution, Graph, Layer, Normalization

# Of a channel's variance. It keeps near twins from getting huge weights of opposite signs.
RIDGE = 0.01


class InputStatistics(NamedTuple):
    """What some images show of the channels that a convolution reads."""

    mean: Array
    covariance: Array
    saliency: Array
    """The mean square of the loss's gradient for a factor on each channel."""


@dataclass(frozen=True)
class ChannelGroups:
    """A group is one convolution's filters, and all that a sum or a depthwise layer ties to them.

    It has the name of the first such convolution.
    """

    of_layer: dict[str, tuple[str, ...]]
    """The groups that each layer's channels consist of, in order."""
    widths: dict[str, int]
    prunable: tuple[str, ...]

    @classmethod
    def of(cls, network: Graph) -> Self:
        of_layer: dict[str, tuple[str, ...]] = {}
        widths: dict[str, int] = {}
        whole = set(network.outputs)  # the layers that must keep every channel
        for layer in network.layers:
            given = [of_layer[name] for name in layer.inputs]
            if isinstance(layer, graph.Concatenate):
                of_layer[layer.name] = sum(given, ())
            elif _is_channelwise(layer) and len({(*map(widths.get, each),) for each in given}) == 1:
                of_layer[layer.name] = given[0]
                for index in range(len(given[0]) if given[1:] else 0):
                    of_layer = _united(of_layer, {of_layer[name][index] for name in layer.inputs})
            else:
                of_layer[layer.name], widths[layer.name] = (
                    (layer.name,),
                    network.channels[layer.name],
                )
                if not is_dense(layer):
                    whole |= {layer.name, *layer.inputs}
            if layer.activation and layer.activation.function == "softmax":
                whole.add(layer.name)
        locked = {group for name in whole for group in of_layer[name]}
        used = dict.fromkeys(group for groups in of_layer.values() for group in groups)
        return cls(
            of_layer, {g: widths[g] for g in used}, tuple(g for g in used if g not in locked)
        )

    def spans(self, layer: str) -> list[tuple[str, Array]]:
        """Each of a layer's groups, and the indices that its channels have there."""
        groups = self.of_layer[layer]
        ends = np.cumsum([self.widths[group] for group in groups])
        return [
            (g, np.arange(end - self.widths[g], end)) for g, end in zip(groups, ends, strict=True)
        ]


def is_dense(layer: Layer) -> TypeGuard[Convolution]:
    """Whether a layer is a convolution in which every filter reads every channel."""
    return isinstance(layer, Convolution) and layer.groups == 1


def with_channels(
    network: Graph, kept: Mapping[str, Array], statistics: Mapping[str, InputStatistics]
) -> Graph:
    """The network with only the `kept` channels of some groups.

    Each convolution makes up for the channels that it loses by their best linear estimate from
    those that it keeps, if there are `statistics` for it.
    """
    groups = ChannelGroups.of(network)

    def indices(name: str) -> Array:
        return np.concatenate([span[kept.get(g, slice(None))] for g, span in groups.spans(name)])

    layers = []
    for layer in network.layers:
        if is_dense(layer):
            layer = _reading(layer, indices(layer.inputs[0]), statistics.get(layer.name))
        own = indices(layer.name)
        layers.append(_giving(layer, own) if len(own) < network.channels[layer.name] else layer)
    return Graph(tuple(layers), network.outputs)


def _is_channelwise(layer: Layer) -> bool:
    """Whether each channel of a layer comes from the same channel of its inputs alone."""
    match layer:
        case Convolution(kernel=kernel, groups=groups):
            return 1 < groups == kernel.shape[3] and kernel.shape[2] == 1
        case graph.Pad(margins=margins) | graph.Crop(margins=margins):
            return margins[2] == NO_MARGIN
        case graph.Rescale(scale=scale, offset=offset):
            return np.isscalar(scale) and np.isscalar(offset)
    return not isinstance(layer, graph.Input)


def _united(of_layer: dict[str, tuple[str, ...]], tied: set[str]) -> dict[str, tuple[str, ...]]:
    first = next(name for name in of_layer if name in tied)
    return {name: (*(first if g in tied else g for g in each),) for name, each in of_layer.items()}


def _reading(layer: Convolution, kept: Array, seen: InputStatistics | None) -> Convolution:
    kernel, lost = layer.kernel[:, :, kept], np.delete(np.arange(layer.kernel.shape[2]), kept)
    if seen is None or not len(lost):
        return replace(layer, kernel=kernel)
    among_kept = seen.covariance[np.ix_(kept, kept)]
    among_kept = among_kept + np.diag(RIDGE * among_kept.diagonal() + 1e-8)
    estimate = np.linalg.solve(among_kept, seen.covariance[np.ix_(kept, lost)])
    kernel = kernel + estimate.astype(np.float32) @ layer.kernel[:, :, lost]
    shift = (seen.mean[lost] - seen.mean[kept] @ estimate) @ layer.kernel[:, :, lost].sum((0, 1))
    layer, shift = replace(layer, kernel=kernel), shift.astype(np.float32)
    if layer.norm:
        return replace(layer, norm=layer.norm._replace(mean=layer.norm.mean - shift))
    return replace(layer, bias=shift if layer.bias is None else layer.bias + shift)


def _giving(layer: Layer, kept: Array) -> Layer:
    def cut(norm: Normalization) -> Normalization:
        return Normalization._make([*(each[kept] for each in norm[:4]), norm.epsilon])

    match layer:
        case Convolution(kernel=kernel, bias=bias, norm=norm):
            return replace(
                layer,
                kernel=kernel[..., kept],
                bias=None if bias is None else bias[kept],
                norm=norm and cut(norm),
                groups=1 if layer.groups == 1 else len(kept),
            )
        case graph.BatchNorm(norm=norm):
            return replace(layer, norm=cut(norm))
    return layer
