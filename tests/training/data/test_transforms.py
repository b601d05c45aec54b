import numpy as np
from PIL import Image

from tests.helpers import voc_xml, write
from yolov3 import Recipe, load_dataset
from yolov3.training.data.examples import AugmentedDataset
from yolov3.training.defaults import full_recipe


def test_boxes_stay_on_their_objects():
    image = np.zeros((900, 1500, 3), np.uint8)
    image[150:600, 200:700] = 255, 0, 0
    Image.fromarray(image).save("a.jpg", quality=95)
    write("a.xml", voc_xml(("red", [200, 150, 700, 600]), size=None))
    samples = load_dataset(".").samples
    recipe = full_recipe(Recipe(), samples, (), (160, 160))
    examples = AugmentedDataset(samples, (160, 160), (160, 96), recipe)
    for seed in range(60):
        example = examples.augmented(0, np.random.default_rng(seed))
        red = example.image[..., 0].astype(int) - example.image[..., 1] > 70
        outer, inner = np.zeros_like(red), np.zeros_like(red)
        for x1, y1, x2, y2 in example.boxes.round().astype(int):
            outer[max(y1 - 1, 0) : y2 + 1, max(x1 - 1, 0) : x2 + 1] = True
            inner[y1 + 1 : max(y2 - 1, 0), x1 + 1 : max(x2 - 1, 0)] = True
        assert red[inner].all()
        assert not red[~outer].any()
