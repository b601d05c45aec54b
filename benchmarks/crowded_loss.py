"""Whether the loss's memory stays flat as images get crowded."""

import resource
import time
from functools import partial

import numpy as np

from benchmarks.common import in_own_process, report
from utils.anchors import Head
from utils.boxes import from_centres

BOXES, SIDE, BATCH, MAX_GROWTH = (8, 4096), 416, 8, 1.1
HEADS = [Head(stride, ((8, 8), (16, 16), (32, 32))) for stride in (32, 16, 8)]


def cost(count: int) -> tuple[float, float]:
    """The process's peak megabytes, and the seconds for one batch's gradients."""
    import tensorflow as tf

    from nets.loss import yolo_loss

    centres = np.random.default_rng(0).uniform(8, SIDE - 8, (BATCH, count, 2))
    boxes = from_centres(centres, np.full(2, 8)).astype(np.float32)
    truth = ignored = np.pad(boxes, [(0, 0), (0, 0), (0, 1)])
    outputs = [tf.zeros((BATCH, SIDE // head.stride, SIDE // head.stride, 18)) for head in HEADS]
    loss = partial(yolo_loss, heads=HEADS, top_k=10, iou_power=6, ignore_iou=0.6)
    gradients = tf.function(lambda x, y, z: tf.gradients([*loss(x, y, z).values()], x))
    gradients(outputs, truth, ignored)
    start = time.monotonic()
    gradients(outputs, truth, ignored)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, time.monotonic() - start


def main() -> None:
    few, many = results = [in_own_process(cost, count) for count in BOXES]
    rows = [[f"{n:,}", f"{mb:,.0f}", f"{s:.2f}"] for n, (mb, s) in zip(BOXES, results, strict=True)]
    report(["Boxes an image", "MB", "Seconds"], rows, many[0] < MAX_GROWTH * few[0])


if __name__ == "__main__":
    main()
