"""Boxes and their labels on an image."""

import colorsys
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from utils.boxes import Array, area

if TYPE_CHECKING:
    from yolov3.media.detections import Detections

_GOLDEN_TURN = 0.618034


def draw_detections(
    image: Array,
    found: "Detections",
    *,
    line_width: int | None = None,
    captions: bool = True,
    scores: bool = True,
) -> Image.Image:
    """A copy of an RGB image with what was found in it."""
    texts = [
        f"{name} {score:.2f}" if scores else name
        for name, score in zip(found.labels, found.scores, strict=True)
    ]
    return draw_boxes(image, found.boxes, found.class_ids, texts if captions else (), line_width)


def draw_boxes(
    image: Array,
    boxes: Array,
    class_ids: Array,
    captions: Sequence[str],
    line_width: int | None = None,
) -> Image.Image:
    """A copy of an RGB image with boxes in their classes' colours, the first on top."""
    picture = Image.fromarray(image)
    pen = ImageDraw.Draw(picture)
    scale = np.sqrt(picture.width * picture.height)
    if len(boxes):  # captions to suit a large photo would bury its small objects
        scale = np.clip(12 * np.median(np.sqrt(area(boxes))), scale / 3, scale)
    line, text_size = line_width or max(1, round(scale / 300)), max(10, round(scale / 42))
    objects = list(
        zip(
            boxes.tolist(),
            map(_colour, class_ids.tolist()),
            captions or [""] * len(boxes),
            strict=True,
        )
    )[::-1]
    for box, colour, _ in objects:
        pen.rectangle(box, outline=colour, width=line)
    for (x, y, _, _), colour, caption in objects if captions else ():
        font = _font(frozenset(letter for letter in caption if not letter.isascii()), text_size)
        width, height = pen.textlength(caption, font) + 2 * line, text_size + 2 * line
        x, y = max(0, min(x, picture.width - width)), y - height if y >= height else y
        pen.rectangle((x, y, x + width, y + height), fill=colour)
        pen.text((x + line, y + height / 2), caption, "black", font, anchor="lm")
    return picture


def _colour(class_id: int) -> tuple[int, int, int]:
    red, green, blue = colorsys.hls_to_rgb((0.33 + class_id * _GOLDEN_TURN) % 1, 0.65, 1)
    return round(red * 255), round(green * 255), round(blue * 255)


@functools.lru_cache(256)
def _font(letters: frozenset[str], size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    path = font_file_with(letters) if letters else None
    return ImageFont.truetype(path, size) if path else ImageFont.load_default(size)


@functools.cache
def font_file_with(letters: frozenset[str]) -> str | None:
    """A font on this system that has all the letters, preferring a plain one."""
    from matplotlib import font_manager, ft2font

    def fanciness(path: str) -> tuple[bool, bool, str]:
        name = path.lower()
        return (
            any(word in name for word in ("bold", "italic", "oblique", "mono")),
            "sans" not in name,
            name,
        )

    for path in sorted(
        [font_manager.findfont("DejaVu Sans"), *font_manager.findSystemFonts()], key=fanciness
    ):
        try:
            face = ft2font.FT2Font(path)
        except (OSError, RuntimeError):
            continue
        if face.scalable and all(face.get_char_index(ord(letter)) for letter in letters | {"0"}):
            return str(path)
    return None
