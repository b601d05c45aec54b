"""What --tile gains on large photos: mosaics of coco206, with tiny's real weights."""

import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import yolov3
from benchmarks.common import SHARED, report
from yolov3.data.dataset import Sample
from yolov3.evaluation.results import evaluate_samples
from yolov3.media.images import read_image

ACROSS, CELL = 4, 640
WAYS = {"Whole mosaic": {}, "--tile": {"tile": True}, "--tile-size 640": {"tile_size": "640"}}


def mosaic(parts: list[Sample], path: Path) -> Sample:
    """Each image at its own size, in the corner of a cell."""
    sheet, boxes = Image.new("RGB", (ACROSS * CELL,) * 2, "gray"), []
    for place, part in enumerate(parts):
        corner = place % ACROSS * CELL, place // ACROSS * CELL
        sheet.paste(Image.fromarray(read_image(part.image)), corner)
        boxes.append(part.boxes + np.array(corner * 2, np.float32))
    sheet.save(path, quality=95)
    class_ids, difficult, crowd = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("class_ids", "difficult", "crowd")
    )
    return Sample(path, sheet.size, np.concatenate(boxes), class_ids, difficult, crowd)


def main() -> None:
    dataset, weights = (
        yolov3.load_dataset(SHARED / "data/coco206"),
        SHARED / "darknet/yolov3-tiny.weights",
    )
    count = len(dataset.samples) // ACROSS**2
    parts = dataset.samples[: count * ACROSS**2]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        mosaics = [mosaic(parts[n::count], Path(folder, f"{n}.jpg")) for n in range(count)]
        cases = [(name, options, mosaics) for name, options in WAYS.items()]
        for name, options, samples in [*cases, ("The images one by one", {}, parts)]:
            detector, start = yolov3.load(weights, **options), time.monotonic()  # type: ignore[arg-type]
            scores = evaluate_samples(detector, samples, dataset.classes).scores
            seconds = (time.monotonic() - start) / count
            rows.append([name, f"{scores.ap:.3f}", f"{scores.ap50:.3f}", f"{seconds:.2f}"])
    report(["", "AP", "AP50", "Seconds a mosaic"], rows, float(rows[1][2]) > float(rows[0][2]))


if __name__ == "__main__":
    main()
