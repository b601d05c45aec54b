"""Chooses the channels to keep: those that carry the most, until the network is fast enough."""

import time
import timeit
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from utils.boxes import Array
from yolov3.inference.engines.cache import openvino_graph
from yolov3.inference.engines.openvino import openvino_engine
from yolov3.models.graph import Convolution, Graph
from yolov3.support.errors import UserError
from yolov3.training.pruning.channels import (
    RIDGE,
    ChannelGroups,
    InputStatistics,
    is_dense,
    with_channels,
)

LANES = 16
"""Widths are multiples of this: the floats in an AVX-512 register."""

# Writing a value and reading it again takes about as long as this many multiplications.
_COST_OF_A_VALUE = 60
# Squares would add up if channels were lost one by one. Many small ones do more harm together.
_SALIENCY_POWER = 0.75
_TIMED_SECONDS, _MIN_ROUNDS = 0.4, 3
_TIMING_MARGIN = 1.04


class Ranking(NamedTuple):
    """A group's channels, the most useful first."""

    order: Array
    gains: Array
    """The loss that each prevents, once those before it are kept."""


def slimmed(
    network: Graph, statistics: Mapping[str, InputStatistics], image: Array, speedup: float
) -> Graph:
    """The widest pruned network that is `speedup` times as fast here, timed on an image."""
    groups = ChannelGroups.of(network)
    rankings = {group: _ranking(group, network, groups, statistics) for group in groups.prunable}
    plans, original = list(_narrowing(network, groups, rankings)), _runner(network, image)

    def kept(widths: Mapping[str, int]) -> dict[str, Array]:
        return {group: np.sort(each.order[: widths[group]]) for group, each in rankings.items()}

    def measured(widths: Mapping[str, int]) -> float:
        return _times_faster(_runner(with_channels(network, kept(widths), {}), image), original)

    index = bisect_left(plans, speedup * _TIMING_MARGIN, key=measured)
    if index == len(plans):
        most = measured(plans[-1]) / _TIMING_MARGIN if plans else 1
        raise UserError(
            f"Even with the fewest channels, this network is only {most:.1f} times as fast. Give a"
            " lower --speedup, or train at a smaller --size."
        )
    return with_channels(network, kept(plans[index]), statistics)


def _ranking(
    group: str, network: Graph, groups: ChannelGroups, statistics: Mapping[str, InputStatistics]
) -> Ranking:
    """Rank a group's channels greedily.

    The next channel is the one that explains the most of what the earlier ones leave unexplained.
    So of two twins only one ranks high, however salient both are.
    """
    width, blocks, saliencies = groups.widths[group], [], []
    for layer in filter(is_dense, network.layers):
        for span in (span for each, span in groups.spans(layer.inputs[0]) if each == group):
            covariance = statistics[layer.name].covariance[np.ix_(span, span)]
            spread = np.sqrt(covariance.diagonal().clip(0)) + 1e-6
            blocks.append(covariance / np.outer(spread, spread))
            saliencies.append(statistics[layer.name].saliency[span] ** _SALIENCY_POWER)
    residuals, weights = np.array(blocks, np.float32), np.array(saliencies, np.float32)[:, None]
    order, gains = list[int](), []
    for _ in range(width):
        own = residuals.diagonal(axis1=1, axis2=2).clip(0) + RIDGE
        explained = ((weights @ residuals**2)[:, 0] / own).sum(axis=0)
        explained[order] = -1
        best = int(explained.argmax())
        order.append(best)
        gains.append(explained[best])
        column = residuals[:, best] / np.sqrt(own[:, best, None])
        residuals -= column[:, :, None] * column[:, None]
    return Ranking(np.array(order), np.array(gains))


def _narrowing(
    network: Graph, groups: ChannelGroups, rankings: Mapping[str, Ranking]
) -> Iterator[dict[str, int]]:
    """Ever narrower widths. Each drops the channels that give least for what they cost."""
    names = list(groups.widths)
    pairs, singles = _costs(network, groups)
    widths = dict(groups.widths)
    while spare := [group for group in rankings if widths[group] > LANES]:
        prices = dict(zip(names, (pairs + pairs.T) @ [*widths.values()] + singles, strict=True))
        narrower = {group: (widths[group] - 1) // LANES * LANES for group in spare}
        worth = {g: rankings[g].gains[narrower[g] : widths[g]].mean() / prices[g] for g in spare}
        cheapest = min(spare, key=worth.__getitem__)
        widths = widths | {cheapest: narrower[cheapest]}
        yield widths


def _costs(network: Graph, groups: ChannelGroups) -> tuple[Array, Array]:
    """The work per input pixel, for each pair of joined groups and for each group alone."""
    index = {group: number for number, group in enumerate(groups.widths)}
    pairs, singles = np.zeros((len(index),) * 2), np.zeros(len(index))
    for layer in network.layers:
        cells = float(network.strides[layer.name]) ** -2
        taps = layer.kernel[:, :, 0, 0].size if isinstance(layer, Convolution) else 0
        for written in groups.of_layer[layer.name]:
            singles[index[written]] += cells * (_COST_OF_A_VALUE + taps)
            for read in groups.of_layer[layer.inputs[0]] if is_dense(layer) else ():
                pairs[index[read], index[written]] += cells * taps
    return pairs, singles


def _runner(network: Graph, image: Array) -> Callable[[], object]:
    run = partial(openvino_engine(openvino_graph(network), "auto"), image[None])
    run()  # the first call is slower
    return run


def _times_faster(one: Callable[[], object], other: Callable[[], object]) -> float:
    """Time two functions in turns, and compare their best times, which noise affects least."""
    times, end = list[list[float]](), time.perf_counter() + _TIMED_SECONDS
    while len(times) < _MIN_ROUNDS or time.perf_counter() < end:
        times.append([timeit.timeit(each, number=1) for each in (one, other)])
    own, others = np.min(times, axis=0)
    return float(others / own)
