from dataclasses import replace

import numpy as np
import pytest

from tests.helpers import blotches, cfg_text, conv, head, write, write_seeded_weights
from yolov3.inference.engines.openvino import openvino_engine
from yolov3.models.formats.darknet_cfg import read_cfg
from yolov3.models.formats.darknet_graph import from_darknet
from yolov3.models.formats.darknet_weights import read_units
from yolov3.models.formats.onnx_writer import to_onnx
from yolov3.models.graph import Graph
from yolov3.models.zoo import PRESETS
from yolov3.support.runtimes import openvino_core
from yolov3.training.pruning.channels import ChannelGroups, InputStatistics, is_dense, with_channels
from yolov3.training.pruning.selection import LANES, _narrowing, _ranking

IMAGE = blotches((64, 64))[None]
EVERY_KIND = cfg_text(
    conv(40, stride=2),
    conv(24, 1),
    conv(40),
    "shortcut from=-3",
    conv(40, stride=2) + " groups=40",
    conv(36, 1),
    "route layers=-1,-2",
    conv(76) + " groups=76",
    "maxpool size=2 stride=2",
    conv(32),
    "route layers=-1 groups=2 group_id=1",
    conv(48),
    "avgpool",
    conv(48, 1, activation="logistic"),
    "scale_channels from=-3",
    *head(),
)


def seeded(text):
    cfg = read_cfg(write("a.cfg", text))
    return from_darknet(cfg, read_units(write_seeded_weights(cfg, "a.weights"), cfg.convolutions))


def outputs(graph):
    return openvino_engine(openvino_core().read_model(to_onnx(graph).SerializeToString()), "fp32")(
        IMAGE
    )


def with_layers(graph, **changes):
    layers = (replace(layer, **changes.get(layer.name, {})) for layer in graph.layers)
    return Graph(tuple(layers), graph.outputs)


def test_sums_depthwise_layers_and_products_tie_channels_and_a_slice_locks_them():
    groups = ChannelGroups.of(seeded(EVERY_KIND))
    assert groups.of_layer["conv_6"] == ("conv_5", "conv_1")
    assert groups.prunable == ("conv_1", "conv_2", "conv_5", "conv_8")


@pytest.mark.parametrize(
    "model",
    [
        None,
        *(
            pytest.param(m, marks=pytest.mark.slow)
            for m in ("yolov3-tiny", "yolo-fastest-xl", "yolov3-spp")
        ),
    ],
)
def test_removing_channels_is_the_same_as_reading_none_of_them(model):
    graph, rng = (
        seeded(PRESETS[model].cfg.read_text() if model else EVERY_KIND),
        np.random.default_rng(0),
    )
    groups = ChannelGroups.of(graph)
    kept = {g: np.flatnonzero(rng.random(groups.widths[g]) < 0.7) for g in groups.prunable}
    masked = {}
    for layer in filter(is_dense, graph.layers):
        spans = groups.spans(layer.inputs[0])
        mask = np.concatenate(
            [np.isin(span - span[0], kept.get(g, span - span[0])) for g, span in spans]
        )
        masked[layer.name] = {"kernel": layer.kernel * mask[:, None]}
    pruned = with_channels(graph, kept, {})
    assert sum(pruned.channels.values()) < 0.9 * sum(graph.channels.values())
    for found, expected in zip(outputs(pruned), outputs(with_layers(graph, **masked)), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_twins_are_removed_first_and_at_no_loss():
    graph = seeded(cfg_text(conv(2 * LANES, stride=2), conv(LANES, 1), *head()))
    first, twice = graph.layers[1], np.repeat(np.arange(LANES), 2)
    norm = first.norm._make([*(each[twice] for each in first.norm[:4]), first.norm.epsilon])
    graph = with_layers(graph, conv_1={"kernel": first.kernel[..., twice], "norm": norm})
    pixels = outputs(Graph(graph.layers[:2], ("conv_1",)))[0].reshape(-1, 2 * LANES)
    seen = {"conv_2": InputStatistics(pixels.mean(axis=0), np.cov(pixels.T), np.ones(2 * LANES))}
    groups = ChannelGroups.of(graph)
    ranking = _ranking("conv_1", graph, groups, seen)
    assert [each["conv_1"] for each in _narrowing(graph, groups, {"conv_1": ranking})] == [LANES]
    kept = {"conv_1": np.sort(ranking.order[:LANES])}
    (expected,), (made_up,), (bare,) = map(
        outputs, (graph, with_channels(graph, kept, seen), with_channels(graph, kept, {}))
    )
    assert np.abs(made_up - expected).mean() < 0.03 * np.abs(bare - expected).mean()
