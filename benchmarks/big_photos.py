"""How fast training is fed from twelve-megapixel photos, when first read and after that."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

import yolov3
from benchmarks.common import SHARED, report
from yolov3.support.threads import map_ahead
from yolov3.training.data.examples import AugmentedDataset
from yolov3.training.defaults import full_recipe
from yolov3.training.recipe import Recipe

SIZE, PHOTOS = (4032, 3024), 24
# Over twice what YOLOv3-tiny trains on two cores with bfloat16.
WANTED_A_SECOND = 50


def main() -> None:
    rng, samples = np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as folder:
        for sample in yolov3.load_dataset(SHARED / "data/bccd").samples[:PHOTOS]:
            # Grain, so that the file is as large as a camera's.
            grain = rng.integers(0, 12, (*SIZE[::-1], 3), np.uint8)
            pixels = np.array(Image.open(sample.image).resize(SIZE)).clip(max=243) + grain
            Image.fromarray(pixels).save(path := Path(folder, sample.image.name), quality=95)
            boxes = sample.boxes * SIZE[0] / sample.size[0]
            samples.append(replace(sample, image=path, size=SIZE, boxes=boxes))
        megabytes = np.mean([sample.image.stat().st_size for sample in samples]) / 2**20

        recipe = full_recipe(Recipe(), samples, (), (416, 416))
        examples, rates = AugmentedDataset(samples, (416, 416), (416, 320), recipe), []
        for _ in range(2):
            start = time.monotonic()
            list(
                map_ahead(lambda i: examples.augmented(i, np.random.default_rng(i)), range(PHOTOS))
            )
            rates.append(PHOTOS / (time.monotonic() - start))
    report(
        ["MB a photo", "Images a second, first epoch", "Later"],
        [[f"{megabytes:.1f}", *(f"{rate:.0f}" for rate in rates)]],
        rates[1] >= WANTED_A_SECOND,
    )


if __name__ == "__main__":
    main()
