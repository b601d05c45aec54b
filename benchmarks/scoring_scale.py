"""The memory and time that scoring takes, with very many classes and with crowded images."""

import resource
import time
from pathlib import Path

import numpy as np

from benchmarks.common import in_own_process, report
from utils.boxes import as_boxes, from_centres
from yolov3.data.dataset import Sample
from yolov3.detections import Detections
from yolov3.evaluation.coco import Matcher
from yolov3.evaluation.scores import score

# Classes, images, and the objects and detections in each.
SETS = [(1200, 8000, 12, 300), (1, 100, 1000, 3000)]
WANTED_MEGABYTES = 1500


def measure(classes: int, images: int, objects: int, detections: int) -> tuple[float, float]:
    rng, names = np.random.default_rng(0), tuple(map(str, range(classes)))
    samples, found, plain = [], [], np.zeros(objects, bool)
    for _ in range(images):
        places, sides = rng.uniform(50, 1950, (detections, 2)), rng.uniform(20, 60, (detections, 2))
        boxes, class_ids = from_centres(places, sides), rng.integers(classes, size=detections)
        truth = as_boxes(boxes[:objects] + rng.normal(0, 2, (objects, 4)))
        samples.append(Sample(Path(), (2000, 2000), truth, class_ids[:objects], plain, plain))
        scores = rng.random(detections, np.float32)
        found.append(Detections(as_boxes(boxes), scores, class_ids, names))
    start = time.process_time()
    score(Matcher(samples, found), names)
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    figures = [in_own_process(measure, *each) for each in SETS]
    report(
        ["Classes", "Images", "Objects each", "Detections each", "CPU seconds", "Peak MB"],
        [[*each, f"{s:.1f}", f"{mb:.0f}"] for each, (s, mb) in zip(SETS, figures, strict=True)],
        all(megabytes <= WANTED_MEGABYTES for _, megabytes in figures),
    )


if __name__ == "__main__":
    main()
