from pathlib import Path

import numpy as np
from PIL import Image

from tests.helpers import save_image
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
