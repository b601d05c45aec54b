"""Counting lines and zones, with their running totals, on an image."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from utils.boxes import as_boxes, intersection
from utils.regions import Point
from yolov3.media.captions import Caption, text_extent
from yolov3.media.drawing import write_caption

_LINE_COLOUR, _ZONE_COLOUR = (255, 255, 255), (0, 229, 255)


class Region(NamedTuple):
    """A line or a zone, and its caption."""

    points: Sequence[Point]
    text: str
    forward: Point | None = None
    """For a line, the unit vector of a forward crossing."""


def draw_regions(canvas: Image.Image, regions: Sequence[Region]) -> Image.Image:
    """Draw regions on the image itself, and return it. A line's arrow points forward."""
    pen, font_size = ImageDraw.Draw(canvas), max(12, round(math.sqrt(math.prod(canvas.size)) / 36))
    width = max(2, font_size // 7)
    captions: list[tuple[Caption, tuple[int, int, int]]] = []
    for points, text, forward in regions:
        strokes, colour = [[*points, points[0]]], _LINE_COLOUR if forward else _ZONE_COLOUR
        if forward:
            middle, step = np.mean(points, axis=0), np.multiply(forward, font_size)
            side, tip = step[::-1] * (0.4, -0.4), middle + 1.5 * step
            arrow = middle, tip, tip - 0.6 * step + side, tip, tip - 0.6 * step - side
            strokes.append([(x, y) for x, y in arrow])
        for ink, thickness in ((0, 0, 0), width + 2), (colour, width):  # seen on any ground
            for stroke in strokes:
                pen.line(stroke, ink, thickness)
        extent = np.minimum(text_extent(text, font_size), canvas.size)
        above_top_left = min(points, key=sum) - extent * (0, 1)
        corner = np.clip(above_top_left, 0, canvas.size - extent).astype(int)
        box, taken = np.append(corner, corner + extent), as_boxes([c.corners for c, _ in captions])
        while intersection(box[None], taken).any():  # go under a neighbour's caption
            box[1::2] += extent[1]
        captions.append((Caption(0, text, font_size, tuple(box.tolist())), colour))
    for caption, colour in captions:
        write_caption(canvas, caption, colour)
    return canvas
