"""Each preset, cut down and with seeded weights, through all that a user can do with it.

That takes minutes a preset, so only yolox-nano runs unless YOLOV3_TEST_PRESETS names others.
"""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import yolov3
from nets.blocks import Blocks
from nets.presets import NETWORKS
from tests.helpers import blotches
from tests.models.yolox_files import seeded, write_yolox
from yolov3.apps.demo import draw_dataset
from yolov3.models.formats.keras_builder import to_keras
from yolov3.models.formats.keras_file import save_model
from yolov3.models.import_options import StartOptions
from yolov3.models.keras_layers import output_names
from yolov3.models.load import open_model
from yolov3.models.yolox import box_inputs
from yolov3.models.zoo import PRESETS, YOLOX_PRESETS
from yolov3.training.pruning import narrow, selection

CHOSEN = os.environ.get("YOLOV3_TEST_PRESETS", "yolox-nano").split(",")
BRIEFLY = {"batch_size": 2, "precision": "fp32"}
TILE, WIDTH = (160, 160), 24


def test_every_preset_has_a_network():
    assert list(NETWORKS) == list(PRESETS)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("presets")
    draw_dataset(folder, 6)
    return folder


def narrow_start(name, monkeypatch):
    """A model file that looks at tiles. A YOLOX goes through ONNX, as its real weights do."""
    unit, convolution = Blocks.conv, Blocks.convolution

    def narrower(net, x, filters, *arguments, **settings):
        if filters and settings.get("batch_norm"):
            filters = WIDTH
        return convolution(net, x, filters, *arguments, **settings)

    def fewer(net, x, filters, size, stride=1):
        """Time goes by the number of layers, so 1x1 units that keep the width are left out."""
        return x if (size, x.shape[-1]) == (1, WIDTH) else unit(net, x, filters, size, stride)

    monkeypatch.setattr(Blocks, "convolution", narrower)
    monkeypatch.setattr(Blocks, "conv", fewer)
    model, info = PRESETS[name].untrained(2)
    for output in map(model.get_layer, output_names(model)):
        output.kernel.assign(output.kernel * 0.1)  # a deep random network magnifies int8's rounding
    network = seeded(lambda _: model, 2)
    if name in YOLOX_PRESETS:
        network = open_model(write_yolox(network, "start.onnx"), StartOptions()).graph()
    # A model that has been trained keeps its own size and tiles.
    info = replace(info, size=(64, 64), tile=TILE, backbone_only=False, trained_on=("0" * 12,))
    save_model(to_keras(network), info, Path("start.keras"))
    return open_model("start.keras")


class StopAtSecondEpoch(yolov3.Callback):
    def on_step(self, state):
        if state.epoch == 2:
            raise KeyboardInterrupt


def weight_count(network):
    return sum(layer.kernel.size for layer in network.convolutions)


@pytest.mark.slow
@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_trains_resumes_prunes_exports_and_learns_more_classes(name, data, monkeypatch):
    if CHOSEN != ["all"] and name not in CHOSEN:
        pytest.skip("set YOLOV3_TEST_PRESETS to all, or to a list with commas")
    start, two = narrow_start(name, monkeypatch), {"classes": ["circle", "square"]}

    with pytest.raises(KeyboardInterrupt):
        options = {"epochs": 2, "callbacks": [StopAtSecondEpoch()], **two, **BRIEFLY}
        yolov3.train(data, model=start.path, out="run", **options)
    trained = open_model(yolov3.train(resume=True, out="run").last)
    assert (trained.info.classes, trained.info.tile) == (("circle", "square"), TILE)
    assert box_inputs(trained.graph()) == box_inputs(start.graph())
    assert any(layer.norm for layer in trained.graph().convolutions)

    # Pruning learns from the original as its teacher. Here it counts weights in place of time.
    monkeypatch.setattr(narrow, "_WEIGHED_BATCHES", 1)
    monkeypatch.setattr(selection, "_runner", lambda network, _: weight_count(network))
    monkeypatch.setattr(selection, "_times_faster", lambda own, other: other / own)
    pruned = yolov3.prune(trained.path, data, speedup=1.2, epochs=1, int8=True, out="small", **two)
    small = open_model(pruned.run.best)
    assert weight_count(small.graph()) <= weight_count(trained.graph()) / 1.2
    assert box_inputs(small.graph()).keys() == box_inputs(start.graph()).keys()
    assert not pruned.int8_failed
    assert len(yolov3.load(pruned.int8).predict(blotches((320, 240)), 0))

    options = {"keep_classes": True, "epochs": 1, "classes": ["triangle"], **BRIEFLY}
    wider = yolov3.train(data, model=small.path, out="wider", **options).best
    before, after = (
        yolov3.load(each, only=two["classes"], precision="fp32").predict(blotches((320, 240)), 1e-4)
        for each in (small.path, wider)
    )
    assert len(before)
    np.testing.assert_allclose(after.scores.max(), before.scores.max(), rtol=1e-3)

    for kind in "onnx", "openvino", "litert", "savedmodel", "darknet":
        if kind == "darknet" and "resnet" in name:
            with pytest.raises(yolov3.UserError, match="Darknet has no layer like"):
                yolov3.export(small.path, format=kind, out=kind)
            continue
        exported = yolov3.export(small.path, format=kind, out=kind)
        assert exported.score_difference < 0.01 and exported.box_difference < 0.002
