"""The first `predict.py` with YOLOv3-tiny, on an empty cache, beside the second."""

import os
import sys
import tempfile

import numpy as np

from benchmarks.common import ROOT, SHARED, report, seconds_and_megabytes

ROUNDS, MAX_RATIO = 5, 3


def first_and_second() -> list[float]:
    image, model = SHARED / "reference/inputs/dog-416.png", SHARED / "darknet/yolov3-tiny.weights"
    with tempfile.TemporaryDirectory() as folder:
        os.environ["YOLOV3_CACHE"] = f"{folder}/cache"
        options = "--model", model, "--out", f"{folder}/out"
        return [
            seconds_and_megabytes(sys.executable, ROOT / "predict.py", image, *options)[0]
            for _ in range(2)
        ]


def main() -> None:
    first, second = np.median([first_and_second() for _ in range(ROUNDS)], axis=0)
    row = [f"{first:.2f} s", f"{second:.2f} s", f"{first / second:.2f}", MAX_RATIO]
    report(["First", "Second", "Ratio", "At most"], [row], first <= MAX_RATIO * second)


if __name__ == "__main__":
    main()
