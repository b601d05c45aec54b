"""What a detector found in one image."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from utils.boxes import Array


@dataclass(frozen=True, eq=False)
class Detections:
    """Parallel arrays, best score first. Index them together: `found[found.scores > 0.8]`."""

    boxes: Array
    """(N, 4) float32: x1, y1, x2, y2 in pixels of the upright image."""
    scores: Array
    """(N,) float32, from 0 to 1."""
    class_ids: Array
    """(N,) places in `classes`."""
    classes: tuple[str, ...]
    """Every class name that the model knows."""
    truncated: bool = field(default=False, kw_only=True)
    """Whether a limit on the number of boxes may have cut off some that pass the threshold."""

    def __post_init__(self) -> None:
        count = len(self.scores)
        shapes = self.boxes.shape, self.scores.shape, self.class_ids.shape
        if shapes != ((count, 4), (count,), (count,)):
            raise ValueError(f"boxes, scores and class_ids must be (N, 4), (N,), (N,): {shapes}")

    @property
    def labels(self) -> Array:
        """(N,) class names, an array so that `found[found.labels == "dog"]` filters."""
        return np.array(self.classes, dtype=object)[self.class_ids]

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: Any) -> Self:
        rows = np.atleast_1d(np.arange(len(self))[index])
        return replace(
            self, boxes=self.boxes[rows], scores=self.scores[rows], class_ids=self.class_ids[rows]
        )

    def __repr__(self) -> str:
        found = (
            f"{name} {score:.2f}" for name, score in zip(self.labels, self.scores, strict=True)
        )
        return f"Detections({', '.join(found)})"
