"""Seeded scenes of moving boxes, with a detector's faults, for tests and benchmarks."""

from typing import NamedTuple

import numpy as np

from utils.boxes import area, from_centres, intersection

SIZE = (1280, 720)


class Shot(NamedTuple):
    """One frame: what is there, and what a detector reports."""

    seconds: float
    true_ids: np.ndarray
    true_boxes: np.ndarray
    boxes: np.ndarray
    scores: np.ndarray


def scene(seed, objects=12, frames=300, rate=25, gaps=0.0, uneven=False, side=60):
    """Objects on curved paths that cross. A hidden one scores low, or is missed.

    `gaps` is how many times a second an object vanishes, for up to a second. With `uneven`, a
    third of the frames come after one to seven dropped ones.
    """
    rng = np.random.default_rng(seed)
    sizes = side * rng.uniform(0.7, 1.4, (objects, 1)) * (1, 1.8)
    centre, ids = rng.uniform(0, SIZE, (objects, 2)), np.arange(objects)
    speed, back_at, seconds = rng.normal(0, 1.5 * side, (objects, 2)), np.zeros(objects), 0.0
    for _ in range(frames):
        elapsed = (1 + (rng.integers(1, 8) if uneven and rng.random() < 1 / 3 else 0)) / rate
        seconds += elapsed
        speed += rng.normal(0, 0.5 * side * np.sqrt(elapsed), speed.shape)
        centre += speed * elapsed
        for gone in np.flatnonzero(((centre < 0) | (centre > SIZE)).any(axis=1)):
            ids[gone], centre[gone] = ids.max() + 1, rng.uniform(0, SIZE)
            axis, far = rng.integers(2, size=2)
            centre[gone, axis], speed[gone] = far * SIZE[axis], rng.normal(0, side, 2)
            speed[gone, axis] = (1 - 2 * far) * rng.uniform(0.5, 3) * side
        truth = from_centres(centre, sizes)
        hidden = np.triu(intersection(truth, truth), 1).max(axis=1) / area(truth)
        vanishing = rng.random(objects) < gaps * elapsed
        back_at[vanishing] = seconds + rng.uniform(0.1, 1, vanishing.sum())
        scores = rng.uniform(0.7, 1, objects) * (1 - hidden)
        found = (scores > 0.1) & (back_at < seconds) & (rng.random(objects) > 0.05)
        boxes = truth + rng.normal(0, 0.04, truth.shape) * np.tile(sizes, 2)
        strays = rng.poisson(0.3)
        stray_boxes = from_centres(rng.uniform(0, SIZE, (strays, 2)), sizes[:strays])
        yield Shot(
            seconds,
            ids.copy(),
            truth,
            np.vstack([boxes[found], stray_boxes]).astype(np.float32),
            np.append(scores[found], rng.uniform(0.1, 0.6, strays)).astype(np.float32),
        )
