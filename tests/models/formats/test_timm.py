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
from yolov3.models.downloads import find_weights
from yolov3.models.formats.keras_file import save_model
from yolov3.models.formats.timm import read_units
from yolov3.models.import_options import ImportOptions
from yolov3.models.keras_layers import backbone_layers
from yolov3.models.load import open_model
from yolov3.models.starts import pretrained_network
from yolov3.models.zoo import PRESETS
from yolov3.support.devices import paired

MALAMUTE_AND_HUSKIES = (248, 249, 250)


@pytest.fixture(scope="module")
def resnet18():
    if not (os.environ.get("CI") or os.environ.get("YOLOV3_TEST_DOWNLOADS")):
        pytest.skip("downloads from Hugging Face; set YOLOV3_TEST_DOWNLOADS=1")
    return pretrained_network("yolov3-resnet18", ImportOptions())[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "published", "channels"),
    [("yolov3-resnet18", 11_689_512, 512), ("yolov3-resnet50", 25_557_032, 2048)],
)
def test_the_backbones_have_their_published_size(name, published, channels):
    network, info = PRESETS[name].untrained()
    names = backbone_layers(network, info.backbone_end)
    learned = [w for name in names for w in network.get_layer(name).trainable_weights]
    classifier = 1000 * (channels + 1)
    assert sum(np.prod(each.shape) for each in learned) + classifier == published


@pytest.mark.slow
def test_a_resnet_detector_saves_and_runs_alike_on_both_engines():
    keras.utils.set_random_seed(0)
    (network, info), path = PRESETS["yolov3-resnet18"].untrained(), Path("resnet.keras")
    save_model(network, replace(info, backbone_only=False), path)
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
    assert [kernel.item() for kernel, *_ in read_units(Path("deep.safetensors"))] == list(range(12))


def test_the_real_weights_still_know_a_dog(resnet18, shared):
    features = keras.Model(resnet18.input, resnet18.get_layer("relu_17").output)
    dog = read_image(shared / "reference/inputs/dog-416.png")[140:400, 40:200]
    pooled = features(paired(resize(dog, (224, 224))[None]) / 255).numpy().mean(axis=(0, 1, 2))
    stored = load_file(find_weights(PRESETS["yolov3-resnet18"].weights))
    assert (stored["fc.weight"] @ pooled + stored["fc.bias"]).argmax() in MALAMUTE_AND_HUSKIES


def test_a_backbone_is_no_detector():
    with pytest.raises(yolov3.UserError, match="only a backbone"):
        yolov3.load("yolov3-resnet18")


@pytest.mark.slow
def test_without_the_hub_it_says_how_to_supply_the_weights(shapes):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": "empty"}
    result = python(ROOT / "train.py", shapes, "--model", "yolov3-resnet18", **offline)
    assert (result.status, "Traceback" in result.err) == (1, False)
    assert "Could not download resnet18.a1_in1k.safetensors" in result.err
