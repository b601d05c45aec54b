"""Puts batch norm back into a YOLOX. Its files have that folded in, and training needs it."""

from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np

from utils.boxes import Array
from yolov3.models.formats.darknet_sections import BATCH_NORM_EPSILON
from yolov3.models.formats.onnx_session import cpu_session
from yolov3.models.graph import Convolution, Graph, Layer, Normalization
from yolov3.models.yolox import box_inputs

# The root mean square of every filter's weights. Folding leaves filters that differ a thousandfold,
# and no one learning rate suits those.
_FILTER_SIZE = 0.05
_DEAD_FILTER_SIZE = 1e-6


def folded_convolutions(network: Graph) -> list[str]:
    """The convolutions of a YOLOX that lack their batch norm. Any other network has none."""
    if not box_inputs(network):
        return []
    return [x.name for x in network.convolutions if not x.norm and x.name not in network.outputs]


def with_batch_norm(network: Graph, batches: Iterable[Array], leave: Collection[str] = ()) -> Graph:
    """The same function, with a batch norm after each of `folded_convolutions`.

    The norms' statistics are those of `batches`, which are uint8 RGB (images, rows, columns, 3).
    So the first training steps, which use each batch's own, see about the same function too.
    The convolutions named in `leave` stay folded, which suits those that will not be trained.
    """
    names = [name for name in folded_convolutions(network) if name not in leave]
    moments = _moments(network, names, batches) if names else {}
    layers = (_unfolded(x, *moments[x.name]) if x.name in moments else x for x in network.layers)
    return replace(network, layers=tuple(layers))


def with_untrained_batch_norm(network: Graph) -> Graph:
    """The layout that `with_batch_norm` gives, with no trained weights in it."""
    folded = folded_convolutions(network)
    layers = []
    for layer in network.layers:
        if layer.name in folded:
            layer = _unfolded(layer, *np.ones((2, network.channels[layer.name])))
        layers.append(replace(layer, trained=False) if isinstance(layer, Convolution) else layer)
    return replace(network, layers=tuple(layers))


def _unfolded(layer: Layer, mean: Array, variance: Array) -> Convolution:
    """From the mean and the variance of each of its channels, before the activation."""
    assert isinstance(layer, Convolution)
    kernel, bias = layer.folded()
    sizes = np.sqrt(np.mean(np.square(kernel, dtype=float), axis=(0, 1, 2)))
    gain = np.maximum(sizes, _DEAD_FILTER_SIZE) / _FILTER_SIZE
    inner_mean, inner_variance = (mean - bias) / gain, variance / gain**2
    gamma = gain * np.sqrt(inner_variance + BATCH_NORM_EPSILON)
    values = (each.astype(np.float32) for each in (gamma, mean, inner_mean, inner_variance))
    norm = Normalization._make([*values, BATCH_NORM_EPSILON])
    return replace(layer, kernel=(kernel / gain).astype(np.float32), bias=None, norm=norm)


def _moments(
    network: Graph, names: list[str], batches: Iterable[Array]
) -> dict[str, tuple[Array, Array]]:
    """The mean and the variance of each channel of some convolutions, before their activations."""
    from onnx import helper

    from yolov3.models.formats.onnx_writer import Nodes, to_onnx

    model, nodes = to_onnx(network), Nodes("moments_")
    convolutions = (layer.name for layer in network.convolutions)
    written = (node.output[0] for node in model.graph.node if node.op_type == "Conv")
    tensors = dict(zip(convolutions, written, strict=True))
    results = []
    for name in names:
        mean = nodes.add("GlobalAveragePool", tensors[name])
        # Centred first, since a nearly dead channel's spread is lost beside its mean.
        centred = nodes.add("Sub", tensors[name], mean)
        results += [mean, nodes.add("GlobalAveragePool", nodes.add("Mul", centred, centred))]
    model.graph.node.extend(nodes.nodes)
    del model.graph.output[:]
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, results))

    session = cpu_session(model.SerializeToString())
    by_image = [session.run(None, {"images": image[None]}) for batch in batches for image in batch]
    by_result = [np.array(each, float)[:, 0, :, 0, 0] for each in zip(*by_image, strict=True)]
    return {
        name: (means.mean(axis=0), variances.mean(axis=0) + means.var(axis=0))
        for name, means, variances in zip(names, by_result[::2], by_result[1::2], strict=True)
    }
