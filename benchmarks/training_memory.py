"""Whether training's memory stays flat over a run, and with ten times the images."""

import tempfile
import threading
from pathlib import Path

import numpy as np
import psutil

import yolov3
from benchmarks.common import in_own_process, report
from yolov3.apps.demo import draw_dataset
from yolov3.support.files import MEGABYTE

EPOCHS = {200: 30, 2000: 3}
MAX_GROWTH = 1.1


def peaks(images: int) -> list[float]:
    """The most megabytes in the run's fifth tenth, and in its ninth."""
    seen, done = [], threading.Event()

    def watch() -> None:
        while not done.wait(0.2):
            seen.append(psutil.Process().memory_info().rss / MEGABYTE)

    with tempfile.TemporaryDirectory() as folder:
        draw_dataset(data := Path(folder, "data"), images)
        threading.Thread(target=watch, daemon=True).start()
        yolov3.train(
            data,
            epochs=EPOCHS[images],
            out=Path(folder, "run"),
            model="yolov3-slim",
            from_scratch=True,
            size=96,
        )
        done.set()
    return [np.array_split(seen, 10)[tenth].max() for tenth in (4, 8)]


def main() -> None:
    results = {images: in_own_process(peaks, images) for images in EPOCHS}
    rows = [[f"{images:,}", *(f"{each:,.0f}" for each in pair)] for images, pair in results.items()]
    figures = np.array(list(results.values()))
    report(
        ["Images", "MB halfway", "MB near the end"],
        rows,
        figures.max() < MAX_GROWTH * figures.min(),
    )


if __name__ == "__main__":
    main()
