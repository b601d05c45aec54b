"""Time and memory of `yolov3 check` at 10,000 and 100,000 labelled images."""

import io
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.common import report, seconds_and_megabytes
from yolov3.data.annotations import Annotation
from yolov3.data.formats.voc import xml_text

COUNTS = (10_000, 100_000)
SIZE, BOXES, CLASSES, DISTINCT_IMAGES = (640, 480), 7, 20, 1000
MAX_SECONDS, MAX_MEGABYTES, MAX_GROWTH = 60, 1024, 12


def write_sets(folder: Path, images: int) -> dict[str, Path]:
    """One set of labels in three formats. Images are hard links, to spare the disk."""
    rng = np.random.default_rng(0)
    for name in ("images", "voc/JPEGImages", "voc/Annotations", "yolo/labels"):
        (folder / name).mkdir(parents=True)
    (folder / "coco").mkdir()
    for name in ("yolo", "coco"):
        (folder / name / "images").symlink_to(folder / "voc/JPEGImages")
    for number in range(DISTINCT_IMAGES):
        noise = Image.fromarray(rng.integers(0, 256, (24, 32, 3), np.uint8)).resize(SIZE)
        noise.save(folder / f"images/{number}.jpg")

    annotations = io.StringIO()
    for number in range(images):
        image = folder / f"voc/JPEGImages/{number}.jpg"
        image.hardlink_to(folder / f"images/{number % DISTINCT_IMAGES}.jpg")
        rows = rng.integers((0, 0, 0, 10, 10), (CLASSES, 400, 300, 200, 150), (BOXES, 5)).tolist()
        objects = [Annotation(f"class {c}", (x, y, x + w, y + h)) for c, x, y, w, h in rows]
        (folder / f"voc/Annotations/{number}.xml").write_text(xml_text(image, SIZE, objects))
        lines = (
            f"{c} {(x + w / 2) / SIZE[0]:f} {(y + h / 2) / SIZE[1]:f}"
            f" {w / SIZE[0]:f} {h / SIZE[1]:f}\n"
            for c, x, y, w, h in rows
        )
        (folder / f"yolo/labels/{number}.txt").write_text("".join(lines))
        for class_id, *box in rows:
            annotations.write(
                json.dumps({"image_id": number, "category_id": class_id, "bbox": box}) + ","
            )
    entries = json.dumps([{"id": n, "file_name": f"{n}.jpg"} for n in range(images)])
    categories = json.dumps([{"id": n, "name": f"class {n}"} for n in range(CLASSES)])
    (folder / "coco/labels.json").write_text(
        f'{{"images": {entries}, "categories": {categories},'
        f' "annotations": [{annotations.getvalue()[:-1]}]}}'
    )
    return {name: folder / name for name in ("voc", "yolo", "coco")}


def measure(*arguments: str | Path) -> tuple[float, float]:
    return seconds_and_megabytes(sys.executable, "-m", "yolov3", "check", *arguments)


def main() -> None:
    results: dict[str, list[tuple[float, float]]] = {}
    for images in COUNTS:
        with tempfile.TemporaryDirectory() as folder:
            sets = write_sets(Path(folder), images)
            for name, path in sets.items():
                results.setdefault(f"{name}, quick", []).append(measure(path, "--quick"))
            results.setdefault("voc, full", []).append(
                measure(sets["voc"], "--out", Path(folder, "report"))
            )
    rows, met = [], True
    for name, (small, large) in results.items():
        rows.append(
            [
                name,
                *(f"{seconds:.1f} s, {megabytes:.0f} MB" for seconds, megabytes in (small, large)),
            ]
        )
        met &= large[0] / small[0] < MAX_GROWTH
        met &= "full" in name or (large[0] < MAX_SECONDS and large[1] < MAX_MEGABYTES)
    report(["Check", *(f"{images:,} images" for images in COUNTS)], rows, met)


if __name__ == "__main__":
    main()
