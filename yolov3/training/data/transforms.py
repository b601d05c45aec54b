"""Random changes to training images and their boxes."""

from typing import NamedTuple

import cv2
import numpy as np

from utils.boxes import Array, Size, area, clip, sides
from utils.letterbox import Letterbox

ZOOM = 1.5
_SQUEEZE = 1.2
_SHIFT = 0.1
_HUE, _SATURATION, _BRIGHTNESS = 0.02, 1.6, 1.4
_MIN_VISIBLE_SHARE, _MIN_SIDE = 0.3, 2


class Example(NamedTuple):
    """An image and its objects, as parallel arrays."""

    image: Array
    boxes: Array
    class_ids: Array
    counted: Array
    """Which objects must be found. The others are neither objects nor background."""
    crowd: Array


def random_letterbox(
    image: Size, canvas: Size, rng: np.random.Generator, strength: float
) -> Letterbox:
    """The letterbox, zoomed and squeezed by up to `strength` of the full range, and shifted."""
    zoom, squeeze = (ZOOM, _SQUEEZE) ** (strength * rng.uniform((-1, -0.5), (1, 0.5)))
    width, height = Letterbox.fit(image, canvas).scaled
    scaled = max(1, round(width * zoom * squeeze)), max(1, round(height * zoom / squeeze))
    slack = np.abs(np.subtract(canvas, scaled)) / 2 + _SHIFT * np.array(canvas)
    x, y = (
        (np.subtract(canvas, scaled) / 2 + rng.uniform(-slack, slack)).round().astype(int).tolist()
    )
    return Letterbox(image, scaled, (x, y), canvas)


def place(example: Example, placement: Letterbox) -> Example:
    """The scene on its canvas. An object that is mostly cut off no longer counts."""
    whole = placement.to_canvas(example.boxes)
    boxes = clip(whole, placement.canvas)
    big_enough = sides(boxes).min(axis=1) >= np.minimum(sides(whole).min(axis=1), _MIN_SIDE)
    visible = big_enough & (area(boxes) >= _MIN_VISIBLE_SHARE * area(whole))
    return example._replace(
        image=placement.apply(example.image), boxes=boxes, counted=example.counted & visible
    )


def mirror(example: Example) -> Example:
    """The scene, left to right."""
    boxes = example.boxes.copy()
    boxes[:, [0, 2]] = example.image.shape[1] - example.boxes[:, [2, 0]]
    return example._replace(image=cv2.flip(example.image, 1), boxes=boxes)


def recolour(example: Example, rng: np.random.Generator, strength: float) -> Example:
    """The scene in another light. Hue moves little, since colour may tell classes apart."""
    hue, saturation, brightness = strength * rng.uniform(-1, 1, 3)
    levels = np.arange(256)
    curves = [
        (levels + round(hue * _HUE * 180)) % 180,
        np.minimum(levels * _SATURATION**saturation, 255),
        np.minimum(levels * _BRIGHTNESS**brightness, 255),
    ]
    hsv = cv2.LUT(
        cv2.cvtColor(example.image, cv2.COLOR_RGB2HSV), np.dstack(curves).astype(np.uint8)
    )
    return example._replace(image=cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB))
