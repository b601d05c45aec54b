import os
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import yolov3
from tests.helpers import ROOT, blotches, python
from utils.letterbox import resize
from yolov3.inference.engines.choose import make_engine
from yolov3.media.images import read_image
from yolov3.models.formats.keras_file import save_model
from yolov3.models.formats.timm import BACKBONES, _units
from yolov3.models.keras_layers import backbone_layers
from yolov3.models.load import open_model
from yolov3.support.devices import paired

MALAMUTE_AND_HUSKIES = (248, 249, 250)


@pytest.fixture(scope="module")
def resnet18():
    if not (os.environ.get("CI") or os.environ.get("YOLOV3_TEST_DOWNLOADS")):
        pytest.skip("downloads from Hugging Face; set YOLOV3_TEST_DOWNLOADS=1")
    return open_model("yolov3-resnet18")


@pytest.mark.parametrize(
    ("name", "published", "channels"),
    [("yolov3-resnet18", 11_689_512, 512), ("yolov3-resnet50", 25_557_032, 2048)],
)
def test_the_backbones_have_their_published_size(name, published, channels):
    network = BACKBONES[name].layout(1)
    names = backbone_layers(network, BACKBONES[name].describe().backbone_end)
    learned = [w for name in names for w in network.get_layer(name).trainable_weights]
    classifier = 1000 * (channels + 1)
    assert sum(np.prod(each.shape) for each in learned) + classifier == published


def test_a_resnet_detector_saves_and_runs_alike_on_both_engines():
    backbone, path = BACKBONES["yolov3-resnet18"], Path("resnet.keras")
    keras.utils.set_random_seed(0)
    save_model(backbone.layout(1), replace(backbone.describe(), backbone_only=False), path)
    image = blotches((96, 64))[None]
    compiled, plain = (
        make_engine(open_model(path), (96, 64), engine, "fp32")(image)
        for engine in ("openvino", "keras")
    )
    for ours, theirs in zip(compiled, plain, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3 * np.abs(theirs).max())


def test_a_stage_of_more_than_ten_blocks_keeps_its_order():
    weights = {}
    for block in range(12):
        weights[f"layer3.{block}.conv1.weight"] = np.full((1, 1, 1, 1), block)
        for row in "weight", "bias", "running_mean", "running_var":
            weights[f"layer3.{block}.bn1.{row}"] = np.ones(1)
    save_file(weights, "deep.safetensors")
    assert [kernel.item() for kernel, *_ in _units(Path("deep.safetensors"))] == list(range(12))


def test_the_real_weights_still_know_a_dog(resnet18, shared):
    network = resnet18.build()
    features = keras.Model(network.input, network.get_layer("relu_17").output)
    dog = read_image(shared / "reference/inputs/dog-416.png")[140:400, 40:200]
    pooled = features(paired(resize(dog, (224, 224))[None]) / 255).numpy().mean(axis=(0, 1, 2))
    stored = load_file(resnet18.path)
    assert (stored["fc.weight"] @ pooled + stored["fc.bias"]).argmax() in MALAMUTE_AND_HUSKIES


def test_a_backbone_is_no_detector(resnet18):
    with pytest.raises(yolov3.UserError, match="only a backbone"):
        yolov3.load("yolov3-resnet18")


def test_without_the_hub_it_says_how_to_supply_the_weights(shapes):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": "empty"}
    result = python(ROOT / "train.py", shapes, "--model", "yolov3-resnet18", **offline)
    assert (result.status, "Traceback" in result.err) == (1, False)
    assert "Could not download resnet18.a1_in1k.safetensors" in result.err
