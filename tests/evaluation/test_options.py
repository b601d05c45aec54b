"""`evaluate` follows each option, or refuses it."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import yolov3
from tests.evaluation.stubs import BLANK, answering, crowd
from tests.helpers import sample, write
from utils.boxes import centres, sides
from yolov3.evaluation.results import evaluate_samples


@pytest.mark.parametrize("objects", [90, 240, 1000])
def test_a_crowd_that_is_all_found_scores_as_voc_says(objects):
    boxes, scores = crowd(objects + 20), np.zeros((objects + 20, 2))
    scores[:, 0] = [0.9] * 20 + [0.8] * objects  # false boxes first
    found = evaluate_samples(
        answering(boxes, scores), [sample(boxes[20:])], ["king"], lambda _: BLANK
    ).scores
    precision = objects / (objects + 20)
    assert [found.ap, found.voc12, found.precision] == pytest.approx([precision] * 3)
    assert found.recall == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"size": 128},
        {"tile": True},
        {"tile_size": 96},
        {"iou": 0.9},
        {"max_detections": 1},
        {"agnostic_nms": True},
        {"confidence": 0.07},
    ],
    ids=str,
)
def test_a_detector_and_a_dataset_score_as_their_files_do(trained, shapes, options):
    detector, dataset = yolov3.load(trained.best), yolov3.load_dataset(shapes)
    scores = yolov3.evaluate(detector, dataset, split="val", **options)
    assert scores == yolov3.evaluate(trained.best, shapes, split="val", **options)
    assert scores != yolov3.evaluate(detector, dataset, split="val")


@pytest.mark.parametrize(
    "options",
    [
        {"precision": "fp32"},
        {"engine": "keras"},
        {"anchors": "anchors.txt"},
        {"batch_norm_epsilon": 1e-3},
        {"size": 128},
        {"full_padding": False},
    ],
    ids=str,
)
def test_what_a_loaded_detector_cannot_change_is_refused(shapes, options):
    with pytest.raises(yolov3.UserError, match=f"{next(iter(options))} cannot change"):
        yolov3.evaluate(answering(full_padding=True), shapes, **options)


def test_an_export_keeps_its_own_nms_and_refuses_what_it_cannot_do(trained):
    yolov3.export(trained.best, format="onnx", out="m.onnx", nms=True, iou=0.6, max_detections=50)
    assert yolov3.load("m.onnx").iou == 0.6
    for options in ({"iou": 0.7}, {"max_detections": 51}, {"precision": "bf16"}):
        with pytest.raises(yolov3.UserError, match=r"loosen|Leave out --precision"):
            yolov3.load("m.onnx", **options)


@pytest.fixture
def numbered(shapes):
    """Eight of the shapes as YOLO text with no class list, numbered backwards by `names.txt`."""
    dataset = yolov3.load_dataset(shapes)
    write("names.txt", "\n".join(reversed(dataset.classes)))
    for each in dataset.samples[:8]:
        corners = each.boxes / np.tile(each.size, 2)
        rows = np.column_stack([2 - each.class_ids, centres(corners), sides(corners)])
        label = write(f"set/{each.image.stem}.txt", "")
        np.savetxt(label, rows, "%g")
        shutil.copy(each.image, "set")
    return Path("set")


def test_classes_names_the_data_if_the_model_has_names(trained, numbered):
    scores = yolov3.evaluate(trained.best, numbered, classes="names.txt")
    assert scores.classes.keys() == {"circle", "square", "triangle"}
    loaded = yolov3.load(trained.best), yolov3.load_dataset(numbered)
    assert yolov3.evaluate(*loaded, classes="names.txt") == scores
    names = Path("names.txt").read_text().split()
    assert yolov3.evaluate(model=trained.best, data=numbered, classes=names) == scores

    yolov3.export(trained.best, format="darknet", out="darknet/m")
    weights = yolov3.evaluate("darknet/m.weights", numbered, classes="names.txt")
    assert weights.ap50 == pytest.approx(scores.ap50, abs=0.05)
    Path("darknet/m.names").unlink()  # now the list names both, and is backwards for the model
    assert yolov3.evaluate("darknet/m.weights", numbered, classes=names).ap50 < scores.ap50 - 0.1
    with pytest.raises(yolov3.UserError, match="names 4 classes, but"):
        yolov3.evaluate("darknet/m.weights", numbered, classes=[*names, "star"])


def test_a_misspelt_keyword_is_named(shapes):
    with pytest.raises(yolov3.UserError, match="Did you mean 'split'"):
        yolov3.evaluate(answering(), shapes, splits="val")


def test_a_detector_of_some_classes_is_scored_on_those(trained, shapes):
    every = yolov3.evaluate(trained.best, shapes, split="val").classes
    some = yolov3.evaluate(yolov3.load(trained.best, only=["square"]), shapes, split="val").classes
    assert some.keys() == {"square"}
    assert some["square"].ap50 == pytest.approx(every["square"].ap50, abs=0.02)


def test_classes_that_name_nothing_are_refused(trained, shapes):
    for model in (trained.best, yolov3.load(trained.best)):
        with pytest.raises(yolov3.UserError, match="Leave out --classes"):
            yolov3.evaluate(model, shapes, classes=write("names.txt", "cat\ndog\nhen"))


def test_a_threshold_for_one_class_does_not_change_ap():
    detector, labels = answering(crowd(1), [[0.3, 0]]), [sample(crowd(1))]
    for each in detector, detector.with_confidence({"king": 0.9}):
        assert evaluate_samples(each, labels, each.classes, lambda _: BLANK).scores.ap == 1
