"""A Darknet export in the programs that it is for."""

from pathlib import Path

import cv2
import numpy as np
import pytest

import yolov3
from tests.helpers import blotches, cfg_text, conv, head, write, write_seeded_weights
from yolov3.inference.postprocess import candidates
from yolov3.models.formats.darknet_cfg import read_cfg
from yolov3.models.formats.darknet_weights import pack_units, read_units


def seeded(*sections, scale_x_y=1):
    write("a.names", "one\ntwo\n")
    text = cfg_text(conv(8, stride=4), *sections, *head()) + f"scale_x_y={scale_x_y}\n"
    return write_seeded_weights(read_cfg(write("a.cfg", text)), "a.weights")


@pytest.mark.parametrize("scale_x_y", [1, 3, 16])
def test_opencv_decodes_every_box_and_keeps_low_scores(scale_x_y):
    weights, image = seeded(conv(8), scale_x_y=scale_x_y), blotches((64, 64))
    units = list(read_units(weights, read_cfg(Path("a.cfg")).convolutions))
    kernel, bias = units[-1]
    weights.write_bytes(pack_units([*units[:-1], [3 * kernel, bias - 1]]))
    yolov3.export(weights, format="darknet", out="b")
    net = cv2.dnn.readNetFromDarknet("b.cfg", "b.weights")
    net.setInput(cv2.dnn.blobFromImage(image, 1 / 255))
    rows = net.forward()

    detector = yolov3.load(weights, precision="fp32")
    outputs = [output[0] for output in detector.engine(image[None])]
    boxes, scores, _ = candidates(outputs, detector.engine.output, detector.info, 0)
    assert (scores < 0.2).any()
    np.testing.assert_allclose(rows[:, 5:].ravel(), scores, atol=1e-4)
    np.testing.assert_allclose(rows[:, :2] * 64, (boxes[::2, :2] + boxes[::2, 2:]) / 2, atol=0.01)


@pytest.mark.parametrize(
    ("sections", "scale_x_y", "sentence"),
    [
        ([], 1, "is for the original Darknet (pjreddie's), for AlexeyAB's fork and for OpenCV 4."),
        ([], 3, "would give wrong boxes, because it does not know scale_x_y."),
        ([conv(8, activation="swish")], 3, "does not know scale_x_y, swish."),
        ([conv(8), "route layers=-1 groups=2 group_id=0"], 1, "does not know group_id."),
        ([conv(8) + " dilation=2"], 1, "is for AlexeyAB's fork of Darknet. The original"),
    ],
)
def test_the_cfg_and_the_message_name_the_darknet(command, sections, scale_x_y, sentence):
    weights = seeded(*sections, scale_x_y=scale_x_y)
    assert sentence in command("export", weights, "--format", "darknet", "--out", "b").err
    heading = Path("b.cfg").read_text().partition("[net]")[0]
    assert sentence in heading.replace("\n# ", " ")
