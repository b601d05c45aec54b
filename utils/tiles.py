"""Cutting a large image into overlapping tiles, and merging what is found in them."""

import math
from collections.abc import Sequence
from itertools import chain

import numpy as np

from utils.boxes import Array, Size, intersection, iou, sides

OVERLAP = 0.25
# A box that ends this near a tile's edge, as a share of the tile, was cut off there.
_EDGE = 0.02
_SAME_OBJECT_IOU = 0.5
# A detection that scores under this share of its object's best has no say in the merged box.
_VOTING_SHARE = 0.3


def tile_grid(image: Size, tile: Size) -> Array:
    """Evenly spread tiles that cover an image, as whole-pixel boxes (N, 4)."""

    def spans(length: int, side: int) -> list[tuple[int, int]]:
        side = min(side, length)
        steps = math.ceil((length - side) / (side * (1 - OVERLAP)))
        starts = np.linspace(0, length - side, steps + 1).round().astype(int).tolist()
        return [(start, start + side) for start in starts]

    columns, rows = map(spans, image, tile)
    return np.array([(x1, y1, x2, y2) for y1, y2 in rows for x1, x2 in columns])


def merge_views(
    views: Array,
    view_ids: Array,
    boxes: Array,
    scores: Array,
    class_ids: Array,
    cross_class_iou: float | None = None,
) -> tuple[Array, Array]:
    """Merge the detections of several views into one for each of M objects.

    Returns the index of each object's best-scoring detection (M,), and its merged box (M, 4).

    `views` (V, 4) are the tiles and, last, the whole image. Each box (N, 4) is in the image's
    pixels, and was found in the view that `view_ids` gives. Boxes of two classes are of one object
    only if their IoU exceeds `cross_class_iou`.
    """
    own, image = views[view_ids], views[-1]
    tile = sides(views[0])
    cut = (np.abs(boxes - own) < _EDGE * np.tile(tile, 2)) & (own != image)
    # An object that fits in the overlap is whole in some tile, and sharper than in the whole image.
    fits = sides(boxes) < (OVERLAP - 2 * _EDGE) * tile
    from_whole = view_ids == len(views) - 1
    seen_better = np.where(from_whole, fits.all(1), (fits & (cut[:, :2] | cut[:, 2:])).any(1))
    useful = np.flatnonzero(~seen_better)
    useful = useful[view_ids[useful].argsort(kind="stable")]
    by_view = np.split(useful, np.searchsorted(view_ids[useful], np.arange(1, len(views))))

    links = _links(views, by_view, boxes, class_ids, cross_class_iou)
    one, other = links.T
    links = links[np.lexsort([-scores[one] * scores[other], class_ids[one] != class_ids[other]])]
    groups = _same_objects(by_view, links)
    members = np.fromiter(chain.from_iterable(groups), int)
    objects = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    members = members[np.lexsort([-scores[members], objects])]
    best = members[np.searchsorted(objects, np.arange(len(groups)))]

    voting = scores[members] >= _VOTING_SHARE * scores[best[objects]]
    voters, objects = members[voting], objects[voting]
    starts = np.searchsorted(objects, np.arange(len(groups)))
    low, high = boxes[voters, :2], boxes[voters, 2:]
    hulls = np.hstack([np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)])
    is_cut = cut.any(axis=1)
    clearest = voters[np.lexsort([from_whole[voters], is_cut[voters], objects])][starts]
    return best, np.where(is_cut[clearest, None], hulls, boxes[clearest])


def _links(
    views: Array,
    by_view: Sequence[Array],
    boxes: Array,
    class_ids: Array,
    cross_class_iou: float | None,
) -> Array:
    """Index pairs (N, 2) of the boxes that agree where their two views overlap."""
    links = [np.zeros((0, 2), int)]
    has_boxes = np.array([len(each) > 0 for each in by_view])
    for one in np.flatnonzero(has_boxes).tolist():
        overlapping = has_boxes & (intersection(views[one, None], views)[0] > 0)
        for other in (one + 1 + np.flatnonzero(overlapping[one + 1 :])).tolist():
            both = views[[one, other]]
            shared = np.append(both[:, :2].max(axis=0), both[:, 2:].min(axis=0))
            (first, parts), (second, others) = (
                _parts_within(shared, by_view[view], boxes) for view in (one, other)
            )
            overlap = iou(parts, others)
            alike = class_ids[first, None] == class_ids[second]
            if cross_class_iou is not None:
                alike |= overlap > cross_class_iou
            rows, columns = np.nonzero((overlap > _SAME_OBJECT_IOU) & alike)
            links.append(np.column_stack([first[rows], second[columns]]))
    return np.vstack(links)


def _parts_within(region: Array, indices: Array, boxes: Array) -> tuple[Array, Array]:
    """The indices whose boxes reach into a region, and those boxes clipped to it."""
    parts = boxes[indices].clip(region[[0, 1, 0, 1]], region[[2, 3, 2, 3]])
    inside = (parts[:, 0] < parts[:, 2]) & (parts[:, 1] < parts[:, 3])
    return indices[inside], parts[inside]


def _same_objects(by_view: Sequence[Array], links: Array) -> list[list[int]]:
    """Groups of linked boxes, with at most one from each view. Earlier links come first."""
    # Each box's group, as the group's box in each view.
    groups = {box: {view: box} for view, each in enumerate(by_view) for box in each.tolist()}
    for a, b in links.tolist():
        if groups[a].keys().isdisjoint(groups[b]):
            merged = groups[a] | groups[b]
            groups |= dict.fromkeys(merged.values(), merged)
    return [list(group.values()) for box, group in groups.items() if box == min(group.values())]
