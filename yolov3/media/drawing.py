"""Boxes and their captions on an image."""

import functools
from collections.abc import Sequence
from typing import TypeAlias

import cv2
import numpy as np
from PIL import Image, ImageColor, ImageDraw

from utils.boxes import Array, clip
from utils.regions import Point
from yolov3.media.captions import Caption, lay_out, line_widths
from yolov3.media.fonts import font_for

Colour: TypeAlias = tuple[int, ...]

_FIRST_COLOURS = ("#3ee06b", "#ff4fd8", "#ffd60a", "#22d3ff", "#ff5a36", "#7a6bff")
_PALETTE_SIZE = 128
_BLACK, _WHITE, _LEGEND_GROUND = (0, 0, 0), (255, 255, 255), (32, 32, 32)


def draw_boxes(
    image: Array,
    boxes: Array,
    colour_ids: Array,
    names: Sequence[str] | None,
    texts: Sequence[str] | None = None,
    line_width: int | None = None,
    trails: Sequence[Sequence[Point]] = (),
) -> Image.Image:
    """Draw boxes on a copy of an image, with the first box on top.

    Args:
        image: (height, width, 3) uint8 RGB.
        boxes: (N, 4) corners in pixels.
        colour_ids: (N,) numbers that choose the colours, such as class ids or track ids.
        names: What each box's colour stands for, or None for no captions. Where a caption has no
            room, a legend shows the name.
        texts: Each box's caption. Default: its name.
        line_width: In pixels. Default: to suit the box and the image.
        trails: For each box, points to join with a line in its colour.
    """
    canvas = Image.fromarray(image)
    pen, boxes = ImageDraw.Draw(canvas), clip(boxes, canvas.size).round()
    colours = [class_colour(colour_id) for colour_id in colour_ids.tolist()]
    widths = [line_width or width for width in line_widths(boxes, canvas.size).tolist()]
    for trail, colour, width in zip(trails, colours, widths, strict=False):
        pen.line(trail, colour, width)
    outlines = list(zip(boxes.tolist(), colours, widths, strict=True))
    for (x1, y1, x2, y2), colour, width in reversed(outlines):
        pen.rectangle((x1, y1, max(x1, x2 - 1), max(y1, y2 - 1)), None, colour, width)
    if names is None:
        return canvas

    layout = lay_out(boxes, texts or names, names, canvas.size)
    for caption in layout.captions:
        write_caption(canvas, caption, colours[caption.box_index])
    for row in layout.legend:
        x1, y1, _, y2 = row.corners
        side = y2 - y1
        write_caption(canvas, row, _LEGEND_GROUND, indent=side)
        swatch = x1 + side // 4, y1 + side // 6, x1 + side - side // 12, y2 - side // 6
        canvas.paste(colours[row.box_index], swatch)
    return canvas


def class_colour(class_id: int) -> Colour:
    """A class's RGB, the same in every image."""
    return _palette()[class_id % _PALETTE_SIZE]


@functools.cache
def _palette() -> list[Colour]:
    """Bright colours, each as far in CIELAB as can be from those before it (Glasbey's method)."""
    first = [ImageColor.getrgb(code) for code in _FIRST_COLOURS]
    rgb = np.vstack([first, np.indices((11, 11, 11)).reshape(3, -1).T * 25.5]).astype(np.uint8)
    lab = cv2.cvtColor(rgb[None].astype(np.float32) / 255, cv2.COLOR_RGB2Lab)[0]
    vivid = (rgb.max(axis=1) > 200) & (lab[:, 0] > 45) & (np.ptp(rgb, axis=1) > 100)
    distances, colours = np.where(vivid, np.inf, 0), []
    for number in range(_PALETTE_SIZE):
        index = number if number < len(first) else distances.argmax()
        colours.append(tuple(rgb[index].tolist()))
        distances = np.minimum(distances, np.linalg.norm(lab - lab[index], axis=1))
    return colours


def write_caption(canvas: Image.Image, caption: Caption, ground: Colour, indent: int = 0) -> None:
    """Text on a coloured ground, in black or white."""
    x1, y1, x2, y2 = caption.corners
    canvas.paste(ground, caption.corners)
    mask = _text_mask(caption.text, caption.font_size, max(0, x2 - x1 - indent), y2 - y1)
    light = 0.299 * ground[0] + 0.587 * ground[1] + 0.114 * ground[2] > 120
    canvas.paste(_BLACK if light else _WHITE, (x1 + indent, y1), mask)


@functools.lru_cache(1024)  # rendering text is the slow part, and video repeats it
def _text_mask(text: str, font_size: int, width: int, height: int) -> Image.Image:
    mask = Image.new("L", (width, height))
    font = font_for(text, font_size)
    ImageDraw.Draw(mask).text((font_size / 4, height / 2), text, 255, font, anchor="lm")
    return mask
