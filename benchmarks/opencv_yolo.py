"""The usual OpenCV script, as a peer to be timed against. It imports nothing of ours.

python opencv_yolo.py CFG WEIGHTS IMAGE OUT
"""

import sys
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

SIDE, CONFIDENCE, IOU = 416, 0.25, 0.45

Network = Callable[[Any], tuple[Any, Any]]
"""From a square RGB image to boxes (x, y, width, height) and class scores."""


def darknet_network(cfg: str, weights: str) -> Network:
    net = cv2.dnn.readNetFromDarknet(cfg, weights)

    def run(square: Any) -> tuple[Any, Any]:
        net.setInput(cv2.dnn.blobFromImage(square, 1 / 255))
        rows = np.concatenate(net.forward(net.getUnconnectedOutLayersNames()))
        return np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, 2:4]]) * SIDE, rows[:, 5:]

    return run


def detect(network: Network, path: str) -> tuple[Any, Any]:
    """The image and its boxes: decode, square letterbox, network, NMS."""
    image: Any = cv2.imread(path)
    scale = SIDE / max(image.shape)
    small = cv2.cvtColor(cv2.resize(image, None, fx=scale, fy=scale), cv2.COLOR_BGR2RGB)
    top, left = (SIDE - small.shape[0]) // 2, (SIDE - small.shape[1]) // 2
    square = np.full((SIDE, SIDE, 3), 128, np.uint8)
    square[top : top + small.shape[0], left : left + small.shape[1]] = small
    boxes, scores = network(square)
    slots, class_ids = np.nonzero(scores > CONFIDENCE)
    candidates: list[Any] = [boxes[slots], scores[slots, class_ids], class_ids, CONFIDENCE, IOU]
    kept = cv2.dnn.NMSBoxesBatched(*candidates)
    return image, (boxes[slots[list(kept)]] - (left, top, 0, 0)) / scale


if __name__ == "__main__":
    image, found = detect(darknet_network(*sys.argv[1:3]), sys.argv[3])
    for box in found.astype(int).tolist():
        cv2.rectangle(image, box, (0, 255, 0), 2)
    cv2.imwrite(sys.argv[4], image)
