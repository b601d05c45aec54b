"""The time that joining tiles and NMS take on very large photos, once the network has run."""

import time

import numpy as np

from benchmarks.common import report
from utils.boxes import area, as_boxes, from_centres
from utils.nms import nms
from utils.tiles import merge_views, tile_grid

SIDES, TILE = (5000, 10_000), (416, 416)
OBJECTS_A_MEGAPIXEL, CLASSES = 500, 10
WANTED_SECONDS = 2


def measure(side: int) -> tuple[int, int, float]:
    """The boxes in all the tiles, the boxes that remain, and the seconds that it took."""
    rng, count = np.random.default_rng(0), OBJECTS_A_MEGAPIXEL * side**2 // 10**6
    objects = from_centres(rng.uniform(0, side, (count, 2)), rng.uniform(10, 120, (count, 2)))
    views = np.vstack([tile_grid((side, side), TILE), (0, 0, side, side)])
    parts, class_ids = [], []
    for tile in views[:-1]:
        inside = objects.clip(np.tile(tile[:2], 2), np.tile(tile[2:], 2))
        seen = np.flatnonzero(area(inside) > 100)
        parts.append(inside[seen] + rng.normal(0, 1, (len(seen), 4)))
        class_ids.append(seen % CLASSES)
    boxes, classes = as_boxes(np.vstack(parts)), np.concatenate(class_ids)
    view_ids = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    scores = rng.random(len(boxes), np.float32)

    start = time.process_time()
    best, joined = merge_views(views, view_ids, boxes, scores, classes)
    kept = nms(joined, scores[best], classes[best], 0.45, len(best))
    return len(boxes), len(kept), time.process_time() - start


def main() -> None:
    rows = [(side**2 // 10**6, *measure(side)) for side in SIDES]
    report(
        ["Megapixels", "Boxes in tiles", "Boxes kept", "CPU seconds"],
        [[*counts, f"{seconds:.2f}"] for *counts, seconds in rows],
        rows[-1][-1] <= WANTED_SECONDS,
    )


if __name__ == "__main__":
    main()
