"""Times each command and Python entry on a small and a large input, beside its bare work.

The bare work is the slowest of decoding, the network and encoding, each alone, or for a data set
copying or decoding its images. `benchmarks.training_speed` and `.pruning` time training.
"""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, islice
from pathlib import Path

import av
import cv2
from PIL import Image

import yolov3
from benchmarks.common import SHARED, report, seconds_and_megabytes
from utils.boxes import Array
from yolov3.media.images import read_image
from yolov3.media.video import read_video
from yolov3.media.video_writer import VideoWriter

MODEL = SHARED / "darknet/yolov3-tiny.weights"
PHOTO, FULL_HD, FRAMES = (4032, 3024), (1920, 1080), 150
Row = tuple[str, float, float]
"""What was timed, its seconds, and those of the bare work."""


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def command(*arguments: object) -> float:
    return seconds_and_megabytes(sys.executable, "-m", "yolov3", *map(str, arguments))[0]


def network_seconds(detector: yolov3.Detector, images: Iterator[Array]) -> float:
    inputs = [detector.letterbox(image).apply(image)[None] for image in images]
    return seconds(lambda: list(map(detector.engine, inputs)))


def decoding_seconds(paths: list[Path]) -> float:
    return seconds(lambda: [None for _ in map(read_image, paths)])


def image_rows(detector: yolov3.Detector, out: Iterator[Path]) -> Iterator[Row]:
    small = sorted((SHARED / "data/coco206").rglob("*.jpg"))
    (photos := next(out)).mkdir()
    for path in small[:12]:
        Image.open(path).convert("RGB").resize(PHOTO).save(photos / path.name, quality=92)
    large = sorted(photos.iterdir())
    for name, paths in ("1 image", small[:1]), ("206 images", small), ("12 photos of 12 MP", large):
        bare = max(network_seconds(detector, map(read_image, paths)), decoding_seconds(paths))
        yield f"Detector.predict, {name}", seconds(partial(detector.predict, paths)), bare
        yield (
            f"predict, {name}",
            command("predict", *paths, "--model", MODEL, "--out", next(out)),
            bare,
        )


def video_rows(detector: yolov3.Detector, out: Iterator[Path]) -> Iterator[Row]:
    small, large = SHARED / "data/video/car-detection.mp4", next(out).with_suffix(".mp4")
    frames = [
        cv2.resize(each.image, FULL_HD) for each in islice(read_video(small), 50, 50 + FRAMES)
    ]

    def encode() -> None:
        with VideoWriter(large) as video:
            for image in frames:
                video.write(image)

    large_name, large_encoding = f"{FRAMES} frames of 1080p", seconds(encode)
    yield f"VideoWriter, {large_name}", large_encoding, 0
    for name, path, encoding in ("377 small frames", small, 0), (large_name, large, large_encoding):
        decoding = seconds(lambda: sum(1 for _ in av.open(path).decode(video=0)))  # noqa: B023
        bare = max(decoding, network_seconds(detector, (each.image for each in read_video(path))))
        results = detector.stream(path, track=True)
        yield f"Detector.stream, {name}", seconds(partial(sum, map(len, results))), bare
        counting = "predict", path, "--model", MODEL, "--line", "0,200,700,200", "--out"
        yield f"predict --no-video, {name}", command(*counting, next(out), "--no-video"), bare
        yield f"predict --line, {name}", command(*counting, next(out)), max(bare, encoding)


def dataset_rows(detector: yolov3.Detector, out: Iterator[Path]) -> Iterator[Row]:
    for name in ("oranges", "aquarium"):
        data = SHARED / "data" / name
        paths = [sample.image for sample in yolov3.load_dataset(data).samples]
        title, copying = (
            f"{len(paths)} images",
            seconds(partial(shutil.copytree, data, next(out), copy_function=shutil.copyfile)),
        )
        yield f"load_dataset, {title}", seconds(partial(yolov3.load_dataset, data)), copying
        yield (
            f"dataset, {title}",
            command("dataset", data, "--format", "coco", "--out", next(out)),
            copying,
        )
        yield f"check, {title}", command("check", data, "--out", next(out)), decoding_seconds(paths)
        yield f"annotate, {title}", command("annotate", data, "--out", next(out)), copying
        yield f"anchors, {title}", command("anchors", data, "--out", next(out)), copying
    data = SHARED / "data/coco206"
    bare = network_seconds(
        detector, (read_image(s.image) for s in yolov3.load_dataset(data).samples)
    )
    yield "yolov3.evaluate, 206 images", seconds(partial(yolov3.evaluate, detector, data)), bare
    yield (
        "evaluate --out, 206 images",
        command("evaluate", data, "--model", MODEL, "--out", next(out)),
        bare,
    )
    yield "export, onnx", command("export", MODEL, "--format", "onnx", "--out", next(out)), 0


def main() -> None:
    (detector := yolov3.load(MODEL)).predict([SHARED / "reference/inputs/dog-416.png"] * 40)
    with tempfile.TemporaryDirectory() as folder:
        out = (Path(folder, f"out-{number}") for number in count())
        timed = [
            row for rows in (image_rows, video_rows, dataset_rows) for row in rows(detector, out)
        ]
    rows = [
        [name, f"{own:.2f}", *([f"{bare:.2f}", f"{own / bare:.1f}"] if bare else ["", ""])]
        for name, own, bare in timed
    ]
    report(["With tiny", "Seconds", "Bare work", "Ratio"], rows, met=True)


if __name__ == "__main__":
    main()
