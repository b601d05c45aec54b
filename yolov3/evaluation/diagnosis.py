"""Says, when a model scores next to nothing, what the likely cause is."""

from dataclasses import replace

import numpy as np

from yolov3.data.checks.anchor_fit import box_sides
from yolov3.evaluation.results import Results
from yolov3.evaluation.voc import rank

NEAR_ZERO = 0.1
_CLEARLY_BETTER = 0.3
_TINY_SIDE = 8
_LOW_SCORE = 0.1


def likely_cause(results: Results) -> str | None:
    """A few plain sentences, or None for a model that works."""
    if results.scores.ap50 >= NEAR_ZERO:
        return None
    if _class_agnostic_ap(results, iou_threshold=0.5) > _CLEARLY_BETTER:
        return (
            "The model finds the objects but gives them the wrong names. The class list is probably"
            " in another order than in training; the confusion matrix shows which name goes to"
            " which. If the list is right, train for longer."
        )
    side = np.median(box_sides(list(results.samples), results.detector.size).min(axis=1))
    if side < _TINY_SIDE and not results.detector.tile:
        return (
            f"The objects are too small: about {side:.0f} pixels across, once an image is shrunk"
            " to the network's size. Raise --size, or cut the images into smaller ones to train on"
            " and predict with --tile."
        )
    best = max(each.scores.max(initial=0) for each in results.found)
    if best < _LOW_SCORE:
        return (
            f"The model has no confident detection: its best score is {best:.2f}. It has probably"
            " trained too little, or on images unlike these. Train for longer, from pretrained"
            " weights."
        )
    if _class_agnostic_ap(results, iou_threshold=0.1) > _CLEARLY_BETTER:
        return (
            "The boxes are in about the right places but do not fit the labels. Either training"
            " stopped early, or the anchors are not those that the model was trained with, or these"
            " labels are drawn to another convention."
        )
    return (
        "The model's boxes are nowhere near the labels. Look at the worst images: if the labels"
        " miss their objects, the images were rotated or resized after labelling. If not, the model"
        " has trained too little, or on images unlike these."
    )


def _class_agnostic_ap(results: Results, iou_threshold: float) -> float:
    samples = [replace(each, class_ids=each.class_ids * 0) for each in results.samples]
    found = [replace(each, class_ids=each.class_ids * 0) for each in results.found]
    return rank(samples, found, iou_threshold)[0].all_point_ap()
