"""A page of labelled images, each as it is and as training will see it."""

import numpy as np
from PIL import Image, ImageDraw

from utils.letterbox import Letterbox, size_of
from yolov3.data.dataset import Sample
from yolov3.media.drawing import draw_boxes
from yolov3.training.data.examples import AugmentedDataset
from yolov3.training.data.transforms import Example, apply_letterbox
from yolov3.training.defaults import full_recipe
from yolov3.training.recipe import Recipe

_ROWS, _AUGMENTED, _TILE, _GAP, _TITLE_HEIGHT = 6, 3, (384, 384), 4, 24
_CROWDED = 2


def contact_sheet(samples: list[Sample], classes: tuple[str, ...]) -> Image.Image:
    """A row for each of a few typical and crowded samples: the labels as read, then augmented."""
    examples = AugmentedDataset(
        samples, _TILE, _TILE, full_recipe(Recipe(), samples, classes, _TILE)
    )
    rng = np.random.default_rng(0)
    chosen = _telling(samples, rng)
    pitch_x, pitch_y = _TILE[0] + _GAP, _TILE[1] + _GAP
    sheet = Image.new(
        "RGB", ((1 + _AUGMENTED) * pitch_x, _TITLE_HEIGHT + len(chosen) * pitch_y), "white"
    )
    for column, title in enumerate(("As labelled", "Augmented")):
        ImageDraw.Draw(sheet).text((column * pitch_x + _GAP, _GAP), title, "black", font_size=16)
    for row, index in enumerate(chosen):
        plain = examples.plain(index)
        tiles = [apply_letterbox(plain, Letterbox.fit(size_of(plain.image), _TILE))]
        tiles += [examples.augmented(index, rng) for _ in range(_AUGMENTED)]
        for column, example in enumerate(tiles):
            sheet.paste(_drawn(example, classes), (column * pitch_x, _TITLE_HEIGHT + row * pitch_y))
    return sheet


def _telling(samples: list[Sample], rng: np.random.Generator) -> list[int]:
    """Images with about the usual number of objects, of as many classes as can be; the fullest."""
    counts = np.array([sample.counted.sum() for sample in samples])
    order = rng.permutation(len(samples))
    crowded = order[np.argsort(-counts[order], kind="stable")][:_CROWDED].tolist()
    usual = np.abs(counts[order] - np.median(counts[counts > 0] if counts.any() else counts))
    rest = [i for i in order[np.argsort(usual, kind="stable")].tolist() if i not in crowded]
    candidates, chosen, shown = rest[: max(len(rest) // 2, _ROWS)], list[int](), set[int]()
    while candidates and len(chosen) < _ROWS - _CROWDED:
        best = max(candidates, key=lambda i: not shown.issuperset(samples[i].class_ids.tolist()))
        candidates.remove(best)
        chosen.append(best)
        shown.update(samples[best].class_ids.tolist())
    return chosen + crowded


def _drawn(example: Example, classes: tuple[str, ...]) -> Image.Image:
    class_ids = example.class_ids[example.counted]
    return draw_boxes(
        example.image, example.boxes[example.counted], class_ids, [classes[i] for i in class_ids]
    )
