"""Squeeze-and-excitation, a grey input, and sides that only a network's own strides divide."""

from pathlib import Path

import cv2
import numpy as np
import pytest

import yolov3
from tests.helpers import blotches, cfg_text, conv, head, write, write_seeded_weights
from yolov3.inference.engines.choose import make_engine
from yolov3.models.formats.darknet_cfg import read_cfg
from yolov3.models.load import open_model

HALVE = conv(6, stride=2)
EXCITE = "avgpool", "convolutional filters=6 size=1 activation=logistic", "scale_channels from=-3"
GREY = cfg_text("maxpool size=2 stride=2", HALVE, HALVE, *head())
CFGS = {
    "se": cfg_text(HALVE, HALVE, HALVE, *EXCITE, *head()),
    "grey": GREY.replace("channels=3", "channels=1"),
    "side56": cfg_text(
        HALVE, HALVE, HALVE, "upsample stride=2", "route layers=-1,1", *head(), size=56
    ),
}


def weights_for(text):
    write("a.names", "one\ntwo\n")
    return write_seeded_weights(read_cfg(write("a.cfg", text)), "a.weights")


def assert_runs_as_in_opencv(weights, *models):
    cfg = read_cfg(weights.with_suffix(".cfg"))
    image = blotches(cfg.size)
    net = cv2.dnn.readNetFromDarknet(str(cfg.path), str(weights))
    pixels = cv2.cvtColor(image.astype(np.float32), cv2.COLOR_RGB2GRAY) if cfg.grey else image
    net.setInput(cv2.dnn.blobFromImage(pixels, 1 / 255))
    expected = net.forward(f"conv_{len(cfg.sections) - 2}").transpose(0, 2, 3, 1)
    for model in weights, *models:
        for engine in "openvino", "keras":
            (logits,) = make_engine(open_model(model), None, engine, "fp32")(image[None])
            np.testing.assert_allclose(logits, expected, atol=1e-5)


@pytest.mark.parametrize("name", ["se", "grey", "side56", "plain"])
def test_the_collected_cases_run_as_in_opencv(shared, name):
    assert_runs_as_in_opencv(shared / f"cases/darknet-cfgs/{name}.weights")


@pytest.mark.slow
@pytest.mark.parametrize("name", CFGS)
def test_it_converts_and_comes_back(command, name):
    weights = weights_for(CFGS[name])
    assert [command("convert", weights, out).status for out in ("b.keras", "b.h5")] == [0, 0]
    assert_runs_as_in_opencv(weights, "b.keras", "b.h5")
    assert "OpenCV 4" in yolov3.export("b.h5", format="darknet", out="c").runtime
    assert open_model("c.weights").info == open_model(weights).info
    assert Path("c.weights").read_bytes() == weights.read_bytes()
    for kind in "onnx", "litert":
        assert yolov3.export("b.keras", format=kind, out="c").score_difference < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize(("name", "side"), [("se", 64), ("grey", 64), ("side56", 72)])
def test_it_trains(shapes, name, side):
    weights = weights_for(CFGS[name])
    start = {"model": "a.cfg", "from_scratch": True} if name == "grey" else {"model": weights}
    run = yolov3.train(shapes, epochs=1, freeze_epochs=0, size=side, out="run", **start)
    detector = yolov3.load(run.last)
    assert detector.size == (side, side)
    assert len(detector.predict(blotches((90, 50)), confidence=0))


def test_images_are_padded_to_what_every_inner_stride_divides():
    text = cfg_text(*[HALVE] * 6, "upsample stride=2", "route layers=-1,4", *head(), size=128)
    detector = yolov3.load(weights_for(text.replace("channels=3", "channels=3\nletter_box=1")))
    wide = blotches((128, 80))
    assert detector.letterbox(wide).canvas == (128, 128)
    assert len(detector.predict(wide, confidence=0))
    with pytest.raises(yolov3.UserError, match=r"multiples of 64 .* such as 384 or 640x448"):
        yolov3.load("a.weights", size=96)
