from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.helpers import save_image
from utils.anchors import Head
from yolov3.inference.detector import Detector
from yolov3.inference.engines.engine import Engine, Output
from yolov3.models.info import ModelInfo
from yolov3.training.data.cache import ImageCache


def test_a_big_photo_is_decoded_once_and_comes_back_the_same():
    images, first = ImageCache((64, 64), exact=False), {}
    for seed, path in enumerate(map(Path, ("a.jpg", "b.jpg"))):
        noise = np.random.default_rng(seed).integers(0, 256, (600, 800, 3), np.uint8)
        Image.fromarray(noise).save(path)
        first[path] = images.read(path)
        path.unlink()
    for path, image in first.items():
        assert image.shape == (48, 64, 3)
        np.testing.assert_array_equal(images.read(path), image)


def test_a_small_image_is_not_enlarged():
    save_image("a.png", (40, 30))
    assert ImageCache((64, 64), exact=True).read(Path("a.png")).shape == (30, 40, 3)


@pytest.mark.parametrize("letterbox", [True, False])
@pytest.mark.parametrize("size", [(800, 600), (801, 600), (256, 256), (100, 400), (40, 30)])
def test_validation_sees_the_pixels_that_prediction_does(size, letterbox):
    noise = np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8)
    Image.fromarray(noise).save(path := Path("a.jpg"))
    seen = []

    def run(images):
        seen.append(images)
        return np.zeros((1, 0, 4)), np.zeros((1, 0, 1))

    info = ModelInfo(("a",), (Head(32, ((9, 9),)),), (64, 64), backbone_end="", letterbox=letterbox)
    detector = Detector(info, Engine(run, Output.BOXES), info.size)
    detector.predict(path)
    detector.predict(ImageCache(info.size, exact=True, letterbox=letterbox).read(path))
    np.testing.assert_array_equal(*seen)
