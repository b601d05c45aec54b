"""The whole workflow on images that it draws itself, with nothing to download."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from utils.boxes import Array, as_boxes, intersection
from yolov3.apps.predict import predict_sources
from yolov3.apps.predict_options import PredictOptions
from yolov3.data.annotations import Annotation
from yolov3.data.formats.list_record import LIST_FILES
from yolov3.data.formats.voc import xml_text
from yolov3.data.splits.annotate import AnnotateOptions, split_and_list
from yolov3.evaluation.evaluate import evaluate
from yolov3.evaluation.scores import Scores
from yolov3.support.errors import UserError
from yolov3.support.messages import log
from yolov3.support.outputs import output_folder
from yolov3.support.runtimes import require_keras
from yolov3.training.train import train

IMAGES, EPOCHS = 400, 14

_SIDE = 256
_ANGLES = np.linspace(0, 2 * np.pi, 48, endpoint=False)
_OUTLINES = {
    "circle": (np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]) + 1) / 2,
    "square": np.array([[0, 0], [1, 0], [1, 1], [0, 1]]),
    "triangle": np.array([[0.5, 0], [1, 1], [0, 1]]),
}


class DemoResult(NamedTuple):
    """The scores of the demo's model on held-out images, and the folder where those are drawn."""

    scores: Scores
    model: Path
    predictions: Path


def run_demo(out: Path | None = None, images: int = IMAGES, epochs: int = EPOCHS) -> DemoResult:
    """Draw a data set, then annotate, train, evaluate and predict."""
    require_keras()
    if out and out.exists() and any(out.iterdir()):
        raise UserError(f"{out} is not empty. Give --out a new folder.")
    folder = output_folder(out, Path("yolov3-demo"))

    log.info(f"1/5 Drawing {images} labelled images in {folder / 'VOCdevkit'}")
    draw_dataset(folder / "VOCdevkit/VOC2007", images)

    log.info("2/5 Splitting them, as voc_annotation.py does")
    dataset = split_and_list(folder / "VOCdevkit", AnnotateOptions(out=folder))

    log.info("3/5 Training a slim YOLOv3 from scratch, as train.py does")
    run = train(
        folder / LIST_FILES["train"],
        model="yolov3-slim",
        from_scratch=True,
        size=96,
        epochs=epochs,
        learning_rate=3e-3,
        out=folder / "run",
    )

    log.info("4/5 Scoring it on images that it has not seen, as 'yolov3 evaluate' does")
    scores = evaluate(run.best, folder / "VOCdevkit", split="test")

    log.info("5/5 Drawing what it finds in them, as predict.py does")
    test_images = [str(sample.image) for sample in dataset.splits["test"]]
    options = PredictOptions(model=str(run.best), out=folder / "predictions")
    predict_sources(test_images, options)
    return DemoResult(scores, run.best, folder / "predictions")


def draw_dataset(folder: Path, images: int, seed: int = 0) -> None:
    """Write a VOC folder of coloured shapes on mottled backgrounds."""
    for name in ("JPEGImages", "Annotations"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for number in range(images):
        pixels, annotations = _draw_image(np.random.default_rng([seed, number]))
        image = folder / f"JPEGImages/{number:04}.jpg"
        Image.fromarray(pixels).save(image, quality=90)
        (folder / f"Annotations/{number:04}.xml").write_text(
            xml_text(image, (_SIDE, _SIDE), annotations)
        )


def _draw_image(rng: np.random.Generator) -> tuple[Array, list[Annotation]]:
    background = rng.integers(0, 110, (6, 6, 3), np.uint8)
    pixels = cv2.resize(background, (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC)
    annotations: list[Annotation] = []
    for name in rng.choice(list(_OUTLINES), 8).tolist():
        side = int(rng.integers(44, 110))
        x, y = rng.integers(0, _SIDE - side, 2).tolist()
        box = x, y, x + side, y + side
        if intersection(as_boxes(box), as_boxes([each.box for each in annotations])).any():
            continue
        colour = rng.permutation([rng.integers(200, 256), *rng.integers(60, 256, 2)]).tolist()
        corners = (_OUTLINES[name] * (side - 1) + (x, y)).round().astype(np.int32)
        cv2.fillPoly(pixels, [corners], colour, cv2.LINE_AA)
        annotations.append(Annotation(name, box))
    return pixels, annotations
