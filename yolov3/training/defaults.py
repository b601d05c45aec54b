"""Fills in the settings of a recipe that depend on the start and on the data."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Literal, TypeAlias

import numpy as np

from utils.boxes import Size, area
from yolov3.data.dataset import Sample
from yolov3.training.data.mirroring import handed_classes
from yolov3.training.recipe import FullRecipe, Recipe
from yolov3.training.sizing import crop_side

StartKind: TypeAlias = Literal["yolov3", "yolox", "new heads"]

_TRAINED_HEADS = {
    "learning_rate": 3e-4,
    "backbone_rate": 0.5,
    "frozen_share": 0.1,
    "fixed_stride": 0,
    "zoom": 1.35,
    "objectness_weight": 3,
    "class_weight": 3,
    "iou_power": 6,
}
_BY_START: dict[StartKind, dict[str, float]] = {
    "yolov3": _TRAINED_HEADS,
    # Its first layers are good as they are, and training them would slow each step. It learns to
    # tell classes apart more slowly at a higher rate, and with fewer slots to learn from.
    "yolox": _TRAINED_HEADS
    | {"learning_rate": 1.5e-4, "backbone_rate": 1, "iou_power": 3}
    | {"frozen_share": 0, "fixed_stride": 8},
    # New heads bear a higher rate, and would learn slowly from only their best few slots.
    "new heads": _TRAINED_HEADS
    | {"learning_rate": 1e-3, "backbone_rate": 0.25}
    | {"objectness_weight": 1, "class_weight": 6, "iou_power": 3},
}
# A backbone would only learn so few objects by heart.
_FOR_FEW_OBJECTS = {"frozen_share": 1, "zoom": 2}
_FEW_OBJECTS = 40
_MIN_ENDING_STRENGTH, _FULL_STRENGTH_SPREAD = 0.25, math.log(1.5)


def full_recipe(
    given: Recipe,
    samples: Sequence[Sample],
    classes: Sequence[str],
    size: Size,
    start: StartKind = "yolov3",
) -> FullRecipe:
    """The recipe with a value for each setting that was left at None.

    `samples` are the training images, and `size` is the input that they are fitted into.
    """
    few = sum(int(sample.counted.sum()) for sample in samples) < _FEW_OBJECTS
    defaults = {
        **_BY_START[start],
        **(_FOR_FEW_OBJECTS if few else {}),
        "flip": not handed_classes(classes),
        "crop": crop_side(samples, size),
        "ending_strength": ending_strength(samples),
    }
    return FullRecipe(**asdict(given.with_defaults(defaults)))


def ending_strength(samples: Sequence[Sample]) -> float:
    """How strongly the end of a run augments: in proportion to how much a class varies in size.

    Where objects are all of a size, as under a fixed camera, ending on images like the real ones
    tightens the boxes. Where they vary, it would only let the model learn the images by heart.
    """
    areas = np.concatenate([area(s.boxes[s.counted]) / max(s.size) ** 2 for s in samples])
    class_ids = np.concatenate([s.class_ids[s.counted] for s in samples])
    log_sizes = np.log(areas) / 2
    class_means = np.bincount(class_ids, log_sizes) / np.maximum(np.bincount(class_ids), 1)
    spread = np.linalg.norm(log_sizes - class_means[class_ids]) / math.sqrt(max(len(areas), 1))
    return float(np.clip(spread / _FULL_STRENGTH_SPREAD, _MIN_ENDING_STRENGTH, 1))
