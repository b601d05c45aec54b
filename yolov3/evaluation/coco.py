"""COCO's average precision, by faster-coco-eval, which gives pycocotools' figures."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from utils.boxes import Array, area, sides
from utils.detections import Detections
from yolov3.data.dataset import Sample

SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}
"""COCO's bands of area, in the picture's pixels."""


def coco_ap(
    samples: Sequence[Sample],
    found: Sequence[Detections],
    class_ids: Sequence[int],
    areas: tuple[float, float] = (0, 1e10),
) -> Array:
    """AP of each class, in rising order of id, at IoU 0.50, 0.55 ... 0.95: (classes, 10).

    Only objects within `areas` count, and a class that has none scores -1.
    """
    from faster_coco_eval import COCO, COCOeval_faster  # slow to load, and predicting needs none

    truth, detections = [], []
    for image_id, (sample, each) in enumerate(zip(samples, found, strict=True)):
        # An area outside every size band is COCO's way to ignore a box that is not a crowd.
        truth += _entries(
            image_id,
            sample.boxes,
            category_id=sample.class_ids,
            area=np.where(sample.difficult, -1, area(sample.boxes)),
            iscrowd=sample.crowd.astype(int),
        )
        detections += _entries(
            image_id,
            each.boxes,
            category_id=each.class_ids,
            area=area(each.boxes),
            score=each.scores,
        )

    def indexed(entries: list[dict[str, Any]]) -> COCO:
        for number, entry in enumerate(entries, 1):
            entry["id"] = number
        images = [{"id": image_id} for image_id in range(len(samples))]
        categories = [{"id": class_id} for class_id in class_ids]
        return COCO({"images": images, "annotations": entries, "categories": categories})

    scorer = COCOeval_faster(
        indexed(truth), indexed(detections), "bbox", print_function=lambda *_: None
    )
    scorer.params.areaRng, scorer.params.areaRngLbl = [list(areas)], ["all"]
    scorer.params.maxDets = [100]
    scorer.evaluate()
    scorer.accumulate()
    return np.asarray(scorer.eval["precision"])[..., 0, 0].mean(axis=1).T


def _entries(image_id: int, boxes: Array, **columns: Array) -> list[dict[str, Any]]:
    columns["bbox"] = np.column_stack([boxes[:, :2], sides(boxes)])
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True), image_id=image_id) for row in rows]
