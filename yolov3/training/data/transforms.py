"""Random changes to training images and their boxes."""

import inspect
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np

from utils.boxes import Array, Size, area, as_boxes, clip, sides
from utils.letterbox import Letterbox, size_of
from yolov3.support.errors import UserError
from yolov3.training.recipe import FullRecipe

Transform: TypeAlias = Callable[..., tuple[Array, Array]]
"""A user's `(image, boxes) -> (image, boxes)`. It may also take a seeded generator, as `rng`."""

_MIN_SIDE = 2


class Example(NamedTuple):
    """An RGB image and its objects, as parallel arrays."""

    image: Array
    boxes: Array
    class_ids: Array
    counted: Array
    """Which objects must be found. The others are ignored: neither objects nor background."""
    crowd: Array


def apply_transform(example: Example, transform: Transform, rng: np.random.Generator) -> Example:
    """The example after a user's transform. Boxes that end up empty or out of view are dropped."""
    seeded = {"rng": rng} if "rng" in inspect.signature(transform).parameters else {}
    result = transform(example.image.copy(), example.boxes.copy(), **seeded)
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise UserError("A transform must return two things: the image and its boxes.")
    image, boxes = np.ascontiguousarray(result[0]), np.asarray(result[1], np.float32)
    if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
        raise UserError(
            f"A transform must return a uint8 RGB image, not {image.dtype} {image.shape}."
        )
    if boxes.size != example.boxes.size or not np.isfinite(boxes).all():
        raise UserError(
            f"A transform got {len(example.boxes)} boxes and must return as many finite ones, in"
            " their order. To drop an object, return an empty box for it."
        )
    boxes = clip(as_boxes(boxes), size_of(image))
    kept = area(boxes) > 0
    return Example(image, boxes[kept], *(column[kept] for column in example[2:]))


def random_letterbox(
    example: Example,
    size: Size,
    canvas: Size,
    recipe: FullRecipe,
    rng: np.random.Generator,
    strength: float,
) -> Letterbox:
    """A letterbox with a random zoom, aspect and offset. `strength` scales the first two.

    A canvas that is smaller than `size` is a crop. Some crops are placed so as to hold an object.
    """
    image = size_of(example.image)
    zoom, aspect = (recipe.zoom, recipe.aspect) ** (strength * rng.uniform((-1, -0.5), (1, 0.5)))
    width, height = Letterbox.fit(image, size).scaled
    scaled = max(1, round(width * zoom * aspect)), max(1, round(height * zoom / aspect))
    centred = np.subtract(canvas, scaled) / 2
    reach = np.maximum(np.abs(centred), recipe.translate * np.array(canvas))
    low, high = centred - reach, centred + reach
    if canvas != size and example.counted.any() and rng.random() < recipe.object_crops:
        box = _random_object(example, rng).reshape(2, 2) * np.divide(scaled, image)
        low, high = np.clip(np.sort([-box[0], canvas - box[1]], axis=0), low, high)
    x, y = rng.uniform(low, high).round().astype(int).tolist()
    return Letterbox(image, scaled, (x, y), canvas)


def _random_object(example: Example, rng: np.random.Generator) -> Array:
    """An object's box. Each class is equally likely, so that a rare one gets its turn."""
    boxes, class_ids = example.boxes[example.counted], example.class_ids[example.counted]
    return rng.choice(boxes[class_ids == rng.choice(np.unique(class_ids))])


def apply_letterbox(example: Example, letterbox: Letterbox, min_visibility: float = 0) -> Example:
    """The example on its canvas. An object with too little of its area left is ignored."""
    whole = letterbox.to_canvas(example.boxes)
    boxes = clip(whole, letterbox.canvas)
    big_enough = sides(boxes).min(axis=1) >= np.minimum(sides(whole).min(axis=1), _MIN_SIDE)
    visible = big_enough & (area(boxes) >= min_visibility * area(whole))
    return example._replace(
        image=letterbox.apply(example.image), boxes=boxes, counted=example.counted & visible
    )


def flip(example: Example) -> Example:
    """The example, mirrored left to right."""
    boxes = example.boxes.copy()
    boxes[:, [0, 2]] = example.image.shape[1] - example.boxes[:, [2, 0]]
    return example._replace(image=cv2.flip(example.image, 1), boxes=boxes)


def jitter_colour(
    example: Example, recipe: FullRecipe, rng: np.random.Generator, strength: float
) -> Example:
    """The example with a random hue, saturation and brightness."""
    hue, saturation, brightness = strength * rng.uniform(-1, 1, 3)
    levels = np.arange(256)
    curves = [
        (levels + round(hue * recipe.hue * 180)) % 180,
        np.minimum(levels * recipe.saturation**saturation, 255),
        np.minimum(levels * recipe.brightness**brightness, 255),
    ]
    hsv = cv2.cvtColor(example.image, cv2.COLOR_RGB2HSV)
    hsv = cv2.LUT(hsv, np.dstack(curves).astype(np.uint8))
    return example._replace(image=cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB))
