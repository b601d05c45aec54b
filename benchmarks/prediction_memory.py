"""The peak memory of `predict` on large photos, with this machine's threads and with the most."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.common import SHARED, report, seconds_and_megabytes
from yolov3.support.threads import THREADS

PHOTOS, MAX_MEGABYTES, MOST_THREADS = 12, 2000, 8
SIZES = (4000, 3000), (6000, 4000), (7700, 5200), (10_900, 8100), (11_600, 8700)
MODEL = SHARED / "darknet/yolov3-tiny.weights"
_COMMAND = "import yolov3.support.threads as p, yolov3.cli as c; p.THREADS = {}; c.main('predict')"


def save_photos(folder: Path, size: tuple[int, int]) -> None:
    """Half of them turned, as a phone stores them."""
    coarse = np.random.default_rng(0).integers(0, 256, (90, 120, 3), np.uint8)
    image, exif = Image.fromarray(coarse).resize(size), Image.Exif()
    for number in range(PHOTOS):
        exif[0x0112] = 6 if number < PHOTOS / 2 else 1
        image.save(folder / f"{number:02}.jpg", exif=exif)


def main() -> None:
    rows = []
    peaks: list[float] = []
    for width, height in SIZES:
        with tempfile.TemporaryDirectory() as photos, tempfile.TemporaryDirectory() as out:
            save_photos(Path(photos), (width, height))
            for threads in sorted({THREADS, MOST_THREADS}):
                command = sys.executable, "-c", _COMMAND.format(threads), "--model", MODEL
                if not peaks:  # the first run of all compiles the model
                    seconds_and_megabytes(*command, Path(photos, "00.jpg"), "--json", "-")
                seconds, megabytes = seconds_and_megabytes(*command, photos, "--out", out)
                peaks.append(megabytes)
                rows.append([width * height // 10**6, threads, f"{seconds:.1f}", round(megabytes)])
    report(["Megapixels", "Threads", "Seconds", "Peak MB"], rows, max(peaks) <= MAX_MEGABYTES)


if __name__ == "__main__":
    main()
