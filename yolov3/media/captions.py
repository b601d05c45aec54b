"""Where the captions of boxes go, so that they hide neither objects nor one another."""

import functools
import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np

from utils.boxes import Array, Size, area, clip
from yolov3.media.fonts import font_for

Corners: TypeAlias = tuple[int, int, int, int]

_SMALLEST_FONT, _LINE_HEIGHT = 11, 1.3
_MAX_HIDDEN = 0.3  # of an object, by one caption; shares of several objects add up
_MAX_CAPTIONS_SHARE, _MAX_LEGEND_SHARE = 0.08, 0.2  # of the image
# A group is crowded when more of its boxes than both of these have no room for a caption.
_CROWDED_COUNT, _CROWDED_SHARE = 3, 0.2
_STEP_COST = 0.02  # of each later position, so that a caption moves only for a real gain
_GRID_SIDE = 320


class Caption(NamedTuple):
    """A line of text, in the colour of the box at `box_index`."""

    box_index: int
    text: str
    font_size: int
    corners: Corners


class Layout(NamedTuple):
    """The text to draw on an image. No two pieces overlap, and none leaves the image."""

    captions: list[Caption]
    legend: list[Caption]
    """A row for each group that has a box with no caption. It starts with a square for a swatch."""


def font_sizes(boxes: Array, size: Size, smallest: int = _SMALLEST_FONT) -> Array:
    """The font size for each box (N, 4): by its own size, within what suits the image."""
    scale = math.sqrt(size[0] * size[1])
    wanted = np.clip(np.sqrt(area(boxes)) / 5, scale / 100, scale / 38)
    # In a few steps, so that similar boxes get the same size and video does not shimmer.
    steps = np.log(np.maximum(wanted / smallest, 1)) // math.log(1.2)
    return np.round(smallest * 1.2**steps).astype(int)


def line_widths(boxes: Array, size: Size) -> Array:
    """The outline's width for each box (N, 4): to go with its caption, but thin on a tiny box."""
    widths = np.minimum(font_sizes(boxes, size) / 7, np.sqrt(area(boxes)) / 14)
    return np.maximum(widths.round().astype(int), 1)


def lay_out(
    boxes: Array,
    texts: Sequence[str],
    groups: Sequence[str],
    size: Size,
    smallest: int = _SMALLEST_FONT,
) -> Layout:
    """Captions for as many boxes as there is room for, and a legend for the others.

    Boxes of rare groups get the first choice of place. If many boxes of a group have no room,
    that group gets no captions at all, only a row in the legend.

    Args:
        boxes: (N, 4) corners in pixels, the most important first.
        texts: Each box's caption.
        groups: What each box's colour stands for, such as its class.
        size: The image's width and height.
        smallest: The least font size, in pixels.
    """
    boxes = clip(boxes, size).round().astype(int)
    fonts, grid = font_sizes(boxes, size, smallest).tolist(), _Grid(boxes, size)
    extents = np.reshape(list(map(text_extent, texts, fonts)), (-1, 2)).astype(int)
    positions = _positions(boxes, np.minimum(extents, size), size)
    costs = grid.hidden(positions)
    costs[costs > _MAX_HIDDEN] = np.inf
    costs += _STEP_COST * np.arange(positions.shape[1])

    counts = Counter(groups)
    fitting = np.flatnonzero(np.isfinite(costs).any(axis=1)).tolist()
    order = sorted(fitting, key=lambda index: counts[groups[index]])
    legend: list[Caption] = []
    listed: set[str] = set()
    while True:  # a legend takes room, which may cost further groups their captions
        chosen = _choose(order, positions, costs, grid, legend)
        left_out = counts - Counter(groups[index] for index in chosen)
        if left_out.keys() <= listed:
            break
        listed |= left_out.keys()
        legend = _legend(groups, listed, grid, smallest)
    captions = [
        Caption(index, texts[index], fonts[index], corners)
        for index, corners in chosen.items()
        if left_out[groups[index]] <= max(_CROWDED_COUNT, _CROWDED_SHARE * counts[groups[index]])
    ]
    return Layout(captions, legend)


class _Grid:
    """The image in coarse cells, so that the work grows with the boxes and not with their pairs."""

    def __init__(self, boxes: Array, size: Size) -> None:
        self.size, self._cell = size, math.ceil(max(size) / _GRID_SIDE)
        self.shape = size[1] // self._cell + 1, size[0] // self._cell + 1
        shares = np.zeros(self.shape)
        for x1, y1, x2, y2 in self.cells(boxes).tolist():
            shares[y1:y2, x1:x2] += 1 / max(1, (x2 - x1) * (y2 - y1))
        self._sums = cv2.integral(shares)

    def cells(self, corners: Array) -> Array:
        """The range of cells that each rectangle (..., 4) touches."""
        return (corners + np.array([0, 0, 1, 1]) * (self._cell - 1)) // self._cell

    def hidden(self, corners: Array) -> Array:
        """How many objects each rectangle (..., 4) covers, counting a part of one as a fraction."""
        x1, y1, x2, y2 = np.moveaxis(self.cells(corners), -1, 0)
        return self._sums[y2, x2] - self._sums[y1, x2] - self._sums[y2, x1] + self._sums[y1, x1]


@functools.lru_cache(4096)
def text_extent(text: str, font_size: int) -> Size:
    """The width and height of a caption."""
    width = font_for(text, font_size).getlength(text) + font_size / 2
    return math.ceil(width), round(font_size * _LINE_HEIGHT)


def _positions(boxes: Array, extents: Array, size: Size) -> Array:
    """Rectangles (N, 8, 4) of the given sides at each box's corners, in order of preference."""
    (x1, y1, x2, y2), (width, height) = boxes.T, extents.T
    above = [(x1, y1 - height), (x2 - width, y1 - height)]
    inside = [(x1, y1), (x1, y2 - height)]
    below = [(x1, y2), (x2 - width, y2)]
    beside = [(x2, y1), (x1 - width, y1)]
    starts = np.transpose([*above, *inside, *below, *beside], (2, 0, 1))
    starts = starts.clip(0, size - extents[:, None])
    return np.concatenate([starts, starts + extents[:, None]], axis=-1)


def _choose(
    order: list[int], positions: Array, costs: Array, grid: _Grid, legend: list[Caption]
) -> dict[int, Corners]:
    """By box index, the cheapest position that no earlier caption has taken."""
    taken = np.zeros(grid.shape, bool)
    for row in legend:
        x1, y1, x2, y2 = grid.cells(np.array(row.corners))
        taken[y1:y2, x1:x2] = True
    chosen: dict[int, Corners] = {}
    cells, room = grid.cells(positions), _MAX_CAPTIONS_SHARE * taken.size
    for index in order:
        for option in costs[index].argsort()[: np.isfinite(costs[index]).sum()]:
            x1, y1, x2, y2 = cells[index, option].tolist()
            if not taken[y1:y2, x1:x2].any():
                taken[y1:y2, x1:x2] = True
                chosen[index] = tuple(positions[index, option].tolist())
                room -= (x2 - x1) * (y2 - y1)
                break
        if room < 0:
            break
    return chosen


def _legend(groups: Sequence[str], listed: set[str], grid: _Grid, smallest: int) -> list[Caption]:
    """The commonest groups that fit, with their counts, in the corner that hides least."""
    width, height = grid.size
    font_size = max(smallest, round(math.sqrt(width * height) / 70))
    counts = Counter(group for group in groups if group in listed).most_common()
    texts = [f"{group} ({count:,})" for group, count in counts]
    text_width, pitch = max(text_extent(text, font_size) for text in texts)
    across = min(pitch + text_width, width)
    rows = min(
        len(texts), height // pitch, int(_MAX_LEGEND_SHARE * width * height / across / pitch)
    )
    down = rows * pitch
    corners = [
        (x, y, x + across, y + down) for y in (0, height - down) for x in (0, width - across)
    ]
    x1, y1, x2, _ = corners[grid.hidden(np.array(corners)).round(1).argmin()]
    return [
        Caption(groups.index(group), text, font_size, (x1, y, x2, y + pitch))
        for (group, _), text, y in zip(counts, texts, range(y1, y1 + down, pitch), strict=False)
    ]
