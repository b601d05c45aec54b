"""The YOLOX presets' layouts, their two branches, and putting their batch norm back."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from nets.yolox import yolox
from tests.helpers import MICRO_CFG, blotches, write
from tests.models.yolox_files import seeded, write_yolox
from yolov3.models.batch_norm import folded_convolutions, with_batch_norm
from yolov3.models.formats.darknet_cfg import read_cfg
from yolov3.models.formats.darknet_graph import from_darknet
from yolov3.models.formats.darknet_writer import to_darknet
from yolov3.models.formats.keras_builder import to_keras
from yolov3.models.formats.keras_graph import from_keras
from yolov3.models.import_options import ImportOptions, StartOptions
from yolov3.models.load import open_model
from yolov3.models.starts import pretrained_network, untrained_network
from yolov3.models.yolox import box_inputs, kernel_masks
from yolov3.models.zoo import YOLOX_PRESETS

pytestmark = pytest.mark.slow
IMAGES = np.stack([blotches((96, 96), seed) for seed in range(10, 14)])


@pytest.fixture(scope="module")
def narrow(tmp_path_factory):
    path = tmp_path_factory.mktemp("yolox") / "narrow.onnx"
    return open_model(write_yolox(seeded(partial(yolox, width=1 / 16), 2), path), StartOptions())


@pytest.mark.parametrize(
    ("name", "file_bytes", "gflops", "backbone_length"),
    [
        ("yolox-nano", 3_659_407, 1.08, 47),
        ("yolox-tiny", 20_219_662, 6.45, 35),
        ("yolox-s", 35_858_002, 26.8, 35),
        ("yolox-m", 101_259_744, 73.8, 51),
        ("yolox-darknet53", 254_814_364, 185.3, 58),
    ],
)
def test_a_layout_has_the_published_size_and_cost(name, file_bytes, gflops, backbone_length):
    preset = YOLOX_PRESETS[name]
    model, info = preset.untrained(80, batch_norm=False)
    network = from_keras(model)
    layers, masks = network.convolutions, kernel_masks(network)
    assert preset.is_layout_of(network)
    assert info.backbone_end == f"conv_{backbone_length}"

    sizes = [masks[x.name].sum() if x.name in masks else x.kernel.size for x in layers]
    weights = sum(sizes) + sum(layer.bias.size for layer in layers)
    # The rest of a file is its nodes, at a few hundred bytes for each convolution.
    assert 340 < (file_bytes - 4 * weights) / len(layers) < 410
    cells = [int(preset.side / network.strides[layer.name]) ** 2 for layer in layers]
    # The published figures also count batch norm and upsampling.
    assert 0.96 < 2 * np.dot(sizes, cells) / 1e9 / gflops < 1


def test_the_readable_network_takes_the_published_weights(shared, capsys):
    write("model_data/yolox_nano.onnx", (shared / "yolox/yolox_nano.onnx").read_bytes())
    model, info = pretrained_network("yolox-nano", ImportOptions())
    stored = open_model("yolox-nano")
    assert (info, from_keras(model).inputs) == (stored.info, stored.graph().inputs)
    for ours, theirs in zip(
        from_keras(model).convolutions, stored.graph().convolutions, strict=True
    ):
        np.testing.assert_equal(vars(ours), vars(theirs))
    assert "random" not in capsys.readouterr().err


def test_batch_norm_keeps_the_function_in_prediction_and_in_training(narrow):
    def with_dead_filters(layer):
        if layer.name not in ("conv_1", "conv_9", "conv_20"):
            return layer
        factors = np.ones_like(layer.bias)
        factors[:3] = 0, 1e-12, 1e-4
        return replace(layer, kernel=layer.kernel * factors)

    folded = replace(narrow.graph(), layers=tuple(map(with_dead_filters, narrow.graph().layers)))
    unfolded = with_batch_norm(folded, [IMAGES[:1], IMAGES[1:]], leave=["conv_2"])
    assert folded_convolutions(unfolded) == ["conv_2"]
    (layer,) = (each for each in unfolded.layers if each.name == "conv_9")
    sizes = np.sqrt(np.mean(layer.kernel**2, axis=(0, 1, 2)))
    np.testing.assert_allclose(sizes, [0, 0, *[0.05] * (len(sizes) - 2)], atol=1e-6)

    expected, model = to_keras(folded)(IMAGES / 255), to_keras(unfolded)
    for training in False, True:
        for output, wanted in zip(model(IMAGES / 255, training=training), expected, strict=True):
            np.testing.assert_allclose(output, wanted, atol=2e-3)


def test_a_yolox_is_known_in_every_format(narrow):
    text, weights, *_ = to_darknet(narrow.graph(), narrow.info)
    write("a.cfg", text)
    in_darknet = open_model(write("a.weights", weights), StartOptions())
    assert in_darknet.info == narrow.info
    for network in narrow.graph(), in_darknet.graph(), from_keras(narrow.build()):
        assert box_inputs(network) == dict.fromkeys(network.outputs, 16)
        assert len(folded_convolutions(network)) == len(network.convolutions) - 3
    (mask, *_) = kernel_masks(narrow.graph(), classes=1).values()
    assert mask[[0, -1]].tolist() == [[1, 1, 1, 1, 1, 0], [0, 0, 0, 0, 0, 1]]


def test_a_yolov3_is_left_alone():
    network = from_darknet(read_cfg(write("a.cfg", MICRO_CFG.replace("batch_normalize=1", ""))))
    assert (folded_convolutions(network), kernel_masks(network)) == ([], {})


def test_a_yolox_file_gets_batch_norm_to_train_from_scratch(narrow):
    model, _ = untrained_network(str(narrow.path), ImportOptions())
    assert sum(not layer.norm for layer in from_keras(model).convolutions) == 3
