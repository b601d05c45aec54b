"""Seeded weights through OpenCV 4's Darknet importer and through both of our engines."""

from functools import partial

import cv2
import numpy as np
import pytest

from nets.yolo import yolov3, yolov3_tiny
from tests.helpers import (
    blotches,
    cfg_text,
    compiled_engine,
    conv,
    head,
    write,
    write_seeded_weights,
)
from utils.anchors import decode
from utils.boxes import centres, sides
from yolov3.inference.engines.keras import keras_engine
from yolov3.models.formats.darknet import open_darknet
from yolov3.models.formats.darknet_cfg import read_cfg
from yolov3.models.import_options import StartOptions
from yolov3.support.files import SHIPPED

SIZE = (128, 96)
HAND_WRITTEN = {
    "yolov3": yolov3,
    "yolov3-spp": partial(yolov3, spp=True),
    "yolov3-tiny": yolov3_tiny,
}


def opencv_rows(cfg_path, weights, image):
    """For each slot: relative centre and size, then the class scores."""
    text = cfg_path.read_text().replace("[yolo]", "[yolo]\nthresh=0")  # or low scores become 0
    net = cv2.dnn.readNetFromDarknet(str(write("opencv.cfg", text)), str(weights))
    net.setInput(cv2.dnn.blobFromImage(image, 1 / 255))
    names = sorted(net.getUnconnectedOutLayersNames(), key=lambda name: int(name.split("_")[1]))
    return np.delete(np.concatenate(net.forward(names)), 4, axis=1)


def our_rows(engine, heads, image):
    decoded = [decode(*pair)[1:] for pair in zip(engine(image[None]), heads, strict=True)]
    boxes, scores = map(np.concatenate, zip(*decoded, strict=True))
    return np.hstack([centres(boxes) / SIZE, sides(boxes) / SIZE, scores])


def assert_agrees(cfg_path, hand_written=None):
    cfg = read_cfg(cfg_path)
    weights = write_seeded_weights(cfg, "seeded.weights")
    stored = open_darknet(weights, StartOptions(), cfg_path)
    networks = [stored.build()]
    if hand_written:
        networks.append(hand_written(80))
        for layer in networks[1].layers:
            if layer.weights:
                layer.set_weights(networks[0].get_layer(layer.name).get_weights())
    image, heads = blotches(SIZE), stored.info.heads
    expected = opencv_rows(cfg_path, weights, image)
    weights.unlink()

    for network in networks:
        compiled = compiled_engine(network)
        for engine in (keras_engine(network), compiled):
            np.testing.assert_allclose(our_rows(engine, heads, image), expected, atol=1e-3, rtol=0)
    # Agreement means something only if another image moves every head far more than that.
    for one, other in zip(compiled(image[None]), compiled(blotches(SIZE, 1)[None]), strict=True):
        assert np.abs(one - other).max() > 0.05


@pytest.mark.slow
@pytest.mark.parametrize("name", HAND_WRITTEN)
def test_presets_by_hand_and_from_their_cfgs(name):
    assert_agrees(SHIPPED / f"{name}.cfg", HAND_WRITTEN[name])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["yolov4-tiny", "yolov4"])
def test_published_cfgs(shared, name):
    assert_agrees(shared / f"darknet/cfg/{name}.cfg")


def test_rarer_layers():
    text = cfg_text(
        conv(8, activation="swish"),
        "maxpool size=3 stride=2",
        conv(16, activation="mish") + " groups=8",
        conv(16, 5, activation="relu") + " groups=4",
        "shortcut from=-2 activation=leaky",
        "route layers=-1 groups=2 group_id=1",
        conv(8, 1, activation="logistic"),
        "shortcut from=-2",
        conv(16, stride=2),
        "upsample stride=2",
        *head(),
    )
    assert_agrees(write("rare.cfg", text))


@pytest.mark.parametrize("name", ["cfg/yolov3", "cfg/yolov3-spp", "yolov3-tiny"])
def test_our_cfgs_describe_the_published_networks(shared, name):
    published = read_cfg(shared / f"darknet/{name}.cfg").sections
    ours = read_cfg(SHIPPED / f"{name.removeprefix('cfg/')}.cfg").sections
    last = -1 if "tiny" in name else None  # our tiny has the mask that its weights need
    assert (ours[:last], len(ours)) == (published[:last], len(published))
