import numpy as np
import pytest

from nets import yolo
from nets.backbones import darknet
from tests.helpers import blotches
from yolov3.models.import_options import ImportOptions
from yolov3.models.load import open_model
from yolov3.models.starts import pretrained_network, untrained_network


@pytest.fixture
def official(shared, monkeypatch):
    monkeypatch.chdir(shared / "darknet")
    return open_model("yolov3-tiny")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "file"), [("yolov3-tiny", "yolov3-tiny"), ("yolo-fastest-xl", "yolo-fastest-1.1-xl")]
)
def test_a_pretrained_preset_is_the_official_model(official, capsys, preset, file):
    official = open_model(f"{file}.weights")  # by its author's cfg
    network, info = pretrained_network(preset, ImportOptions())
    assert (network.name, info) == (preset.replace("-", "_"), official.info)
    images = blotches((64, 64))[None].repeat(2, axis=0) / np.float32(255)
    for ours, theirs in zip(network(images), official.build()(images), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert "random" not in capsys.readouterr().err


@pytest.mark.slow
def test_an_edit_to_the_network_shows_and_keeps_what_fits(official, monkeypatch, capsys):
    def deeper(net):
        stride16, stride32 = darknet.darknet_tiny(net)
        return stride16, net.conv(stride32, 1024, 1)

    monkeypatch.setattr(yolo, "darknet_tiny", deeper)
    network, _ = pretrained_network("yolov3-tiny", ImportOptions())
    assert "fit 13 of 14 convolutions. These start at random: conv_8." in capsys.readouterr().err
    source = official.build()
    for new, old in ("conv_7", "conv_7"), ("conv_9_bn", "conv_8_bn"), ("conv_14", "conv_13"):
        np.testing.assert_equal(
            network.get_layer(new).get_weights(), source.get_layer(old).get_weights()
        )


@pytest.mark.parametrize(("name", "end"), [("yolov3-tiny", "conv_7"), ("yolov3-slim", "conv_20")])
def test_an_untrained_preset_knows_its_backbone(name, end):
    _, info = untrained_network(name, ImportOptions())
    assert (info.backbone_end, info.backbone_only) == (end, True)
