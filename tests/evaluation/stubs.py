"""Detectors that answer from a table, in place of a network."""

import numpy as np

from utils.boxes import as_boxes
from utils.heads import Head
from yolov3.evaluation import scores
from yolov3.evaluation.coco import Matcher
from yolov3.inference.detector import Detector
from yolov3.inference.engines.engine import Engine, Output
from yolov3.models.info import ModelInfo

SIDE = 640
BLANK = np.zeros((SIDE, SIDE, 3), np.uint8)


def answering(*outputs, multi_label=True, **settings):
    """Its engine gives boxes and scores (slots, 2), or what an export with NMS inside does."""
    heads = (Head(32, ((1, 1),)),)
    info = ModelInfo(("king", "queen"), heads, (SIDE, SIDE), True, "", multi_label=multi_label)

    def run(images):
        return [np.stack([np.array(each, np.float32)] * len(images)) for each in outputs]

    output = Output.NMS if len(outputs) == 3 else Output.BOXES
    return Detector(info, Engine(run, output), info.size, **settings)


def crowd(count):
    """Up to 1,600 boxes that do not touch."""
    corners = 16 * np.column_stack(np.divmod(np.arange(count), 40))
    return as_boxes(np.hstack([corners, corners + 12]))


def score(samples, found, *settings):
    return scores.score(Matcher(samples, found), *settings)
