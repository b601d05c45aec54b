"""The one interface that every runtime is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Self

import numpy as np

from utils.boxes import Array
from yolov3.models.formats.exported import ExportInfo

GPU_SIDE_STEP = 128


class Output(Enum):
    """What an engine returns. Boxes are x1, y1, x2, y2 in pixels of its input."""

    LOGITS = auto()
    """One array for each head, (batch, rows, columns, channels), as `utils.heads` lays it out."""
    BOXES = auto()
    """Decoded: boxes (batch, N, 4) and scores (batch, N, classes)."""
    NMS = auto()
    """After NMS: boxes (batch, N, 4), scores (batch, N) and class ids (batch, N). N is fixed, and
    unused rows score 0."""

    @classmethod
    def of(cls, export: ExportInfo) -> "Output":
        """What an exported file returns."""
        return cls.BOXES if export.nms_iou is None else cls.NMS


@dataclass(frozen=True)
class Engine:
    """Runs a network on uint8 RGB images, (batch, height, width, 3). Threads may share it."""

    run: Callable[[Array], Sequence[Array]]
    output: Output
    concurrent: Callable[[int], "Engine | None"] = lambda images: None
    """Given the number of images to come, this may return an engine to call from many threads."""
    side_step: int = 1
    """Sides are padded to multiples of this. It leaves few shapes, if each needs compiling."""

    def __call__(self, images: Array) -> Sequence[Array]:
        return self.run(images)

    @classmethod
    def unbatched(cls, run_one: Callable[[Array], Sequence[Array]], output: Output) -> Self:
        """An engine that runs a batch image by image, which on a CPU is just as fast."""

        def run(images: Array) -> list[Array]:
            if len(images) == 1:
                return list(run_one(images))
            results = [run_one(image[None]) for image in images]
            return [np.concatenate(arrays) for arrays in zip(*results, strict=True)]

        return cls(run, output)
