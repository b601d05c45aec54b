"""Cutting a large picture into overlapping tiles, and joining what is found in them."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from utils.boxes import Array, Size, as_boxes, intersection, iou, sides

OVERLAP = 0.25
# A box that ends this near a tile's edge, as a share of the tile, was cut off there.
_EDGE = 0.02
_SAME_OBJECT_IOU = 0.5
# A much weaker sighting of an object has no say in its box.
_VOTING_SHARE = 0.3


def tile_grid(image: Size, tile: Size) -> Array:
    """Evenly spread tiles that cover a picture, as whole-pixel boxes (N, 4)."""

    def spans(length: int, side: int) -> list[tuple[int, int]]:
        side = min(side, length)
        steps = math.ceil((length - side) / (side * (1 - OVERLAP)))
        starts = np.linspace(0, length - side, steps + 1).round().astype(int).tolist()
        return [(start, start + side) for start in starts]

    columns, rows = map(spans, image, tile)
    return np.array([(x1, y1, x2, y2) for y1, y2 in rows for x1, x2 in columns])


def join_views(
    views: Array, view_ids: Array, boxes: Array, scores: Array, class_ids: Array
) -> tuple[Array, Array]:
    """One box an object: the index of each one's best sighting, and its box.

    `views` (V, 4) are the tiles and, last, the whole picture. Each box (N, 4) is in the picture's
    pixels, and was found in the view that `view_ids` gives.
    """
    own, picture = views[view_ids], views[-1]
    tile = sides(views[0])
    cut = (np.abs(boxes - own) < _EDGE * np.tile(tile, 2)) & (own != picture)
    # What fits in the overlap, some tile sees whole, and more sharply than the whole picture does.
    fits = sides(boxes) < (OVERLAP - 2 * _EDGE) * tile
    from_whole = view_ids == len(views) - 1
    seen_better = np.where(from_whole, fits.all(1), (fits & (cut[:, :2] | cut[:, 2:])).any(1))
    sightings = [np.flatnonzero((view_ids == view) & ~seen_better) for view in range(len(views))]

    best, joined = [], []
    for group in _same_objects(views, sightings, boxes, scores, class_ids):
        members = np.array(group)[np.argsort(-scores[group], kind="stable")]
        voters = members[scores[members] >= _VOTING_SHARE * scores[members[0]]]
        uncut = voters[~cut[voters].any(axis=1)]
        hull = [*boxes[voters, :2].min(axis=0), *boxes[voters, 2:].max(axis=0)]
        best.append(members[0])
        joined.append(boxes[uncut[from_whole[uncut].argmin()]] if len(uncut) else hull)
    return np.array(best, int), as_boxes(joined)


def _same_objects(
    views: Array, sightings: Sequence[Array], boxes: Array, scores: Array, class_ids: Array
) -> list[list[int]]:
    """Groups of boxes that agree where their views overlap, with at most one from each view."""
    links: list[tuple[int, int]] = []
    overlapping = intersection(views, views) > 0
    for one, other in combinations([v for v, each in enumerate(sightings) if len(each)], 2):
        if overlapping[one, other]:
            first, second, both = sightings[one], sightings[other], views[[one, other]]
            low, high = np.tile(both[:, :2].max(axis=0), 2), np.tile(both[:, 2:].min(axis=0), 2)
            overlap = iou(boxes[first].clip(low, high), boxes[second].clip(low, high))
            same = (overlap > _SAME_OBJECT_IOU) & (class_ids[first, None] == class_ids[second])
            rows, columns = np.nonzero(same)
            links += zip(first[rows].tolist(), second[columns].tolist(), strict=True)

    # Each box's group, as the group's box in each view.
    groups = {box: {view: box} for view, each in enumerate(sightings) for box in each.tolist()}
    for a, b in sorted(links, key=lambda link: -scores[link[0]] * scores[link[1]]):
        if groups[a].keys().isdisjoint(groups[b]):
            merged = groups[a] | groups[b]
            groups |= dict.fromkeys(merged.values(), merged)
    return [list(group.values()) for box, group in groups.items() if box == min(group.values())]
