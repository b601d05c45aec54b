"""Several data sets in one run, and classes added to a model."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import yolov3
from nets.loss import yolo_loss
from tests.helpers import sample
from utils.anchors import Head
from yolov3.data.merge import merge
from yolov3.models.formats.keras_file import save_model
from yolov3.models.load import open_model
from yolov3.training.train import training_splits


class Interrupt(yolov3.Callback):
    def on_epoch(self, state):
        raise KeyboardInterrupt


@pytest.fixture
def wedges(shapes):
    """`shapes`, with another name for the triangles."""
    shutil.copytree(shapes, "all")
    for path in Path("all").rglob("*.xml"):
        path.write_text(path.read_text().replace("triangle", "wedge"))
    return Path("all")


@pytest.mark.slow
def test_kept_classes_are_detected_exactly_as_before(trained, shapes, wedges):
    options = {
        "model": trained.best,
        "keep_classes": True,
        "epochs": 5,
        "batch_size": 2,
        "out": "run",
    }
    with pytest.raises(KeyboardInterrupt):
        yolov3.train(wedges, learning_rate=5e-3, callbacks=[Interrupt()], **options)
    run = yolov3.train(resume=True, out="run")
    before, after = (yolov3.load(each, precision="fp32") for each in (trained.best, run.best))
    assert after.classes == (*before.classes, "wedge")
    assert (after.confidence, after.size) == (before.confidence, before.size)
    images = np.random.default_rng(0).integers(0, 256, (2, 64, 64, 3), np.uint8)
    (old,), (kept, new) = (
        [x.reshape(2, 8, 8, 3, -1) for x in each.engine(images)] for each in (before, after)
    )
    np.testing.assert_allclose(kept[..., :-1], old, atol=1e-4)
    assert max(kept[..., -1].max(), new[..., 5:-1].max()) < -10
    assert yolov3.evaluate(run.best, wedges).classes["wedge"].ap50 > 0.2
    for kind in ("darknet", "onnx"):
        assert yolov3.export(run.best, format=kind, out="copy").score_difference < 0.01
    with pytest.raises(yolov3.UserError, match="already has every class"):
        yolov3.train(shapes, model=trained.best, keep_classes=True)


@pytest.mark.slow
def test_new_classes_are_found_at_the_old_threshold_after_a_short_run(trained, wedges):
    stored = open_model(trained.best)
    save_model(stored.build(), replace(stored.info, threshold=0.6), Path("strict.keras"))
    options = {"epochs": 3, "batch_size": 2, "learning_rate": 5e-3}
    run = yolov3.train(wedges, model="strict.keras", keep_classes=True, **options)
    as_trained, calibrated = (
        yolov3.evaluate(each, wedges, split="val") for each in (run.last, run.best)
    )
    assert as_trained.classes["wedge"].recall == 0
    assert calibrated.classes["wedge"].recall > 0.3
    assert (calibrated.confidence, calibrated.classes["circle"]) == (
        0.6,
        as_trained.classes["circle"],
    )


@pytest.mark.slow
def test_several_sets_train_as_one_and_resume(command, trained, shapes, wedges):
    with pytest.raises(KeyboardInterrupt):
        yolov3.train(
            [shapes, wedges], model=trained.best, epochs=2, callbacks=[Interrupt()], out="run"
        )
    assert command("train", "--resume", "--out", "run").status == 0
    assert yolov3.load("run").classes == ("circle", "square", "triangle", "wedge")
    merged = training_splits([shapes, wedges])
    assert {each.unlabelled for each in merged.samples} == {(2,), (3,)}
    assert merged.box_counts("val").all()


def test_classes_are_matched_by_name_and_one_with_no_boxes_is_not_labelled():
    first = yolov3.Dataset(Path("a"), ("Cat", "dog"), {"train": [sample([0, 0, 9, 9], [0])]})
    second = yolov3.Dataset(
        Path("b"), ("dog", "cat"), {"train": [sample([0, 0, 9, 9] * 2, [0, 1])]}
    )
    merged = merge([first, second])
    assert merged.classes == ("Cat", "dog")
    assert [(s.class_ids.tolist(), s.unlabelled) for s in merged.samples] == [
        ([0], (1,)),
        ([1, 0], ()),
    ]


@pytest.mark.parametrize(
    ("labelled", "is_free"), [([True, True], False), ([False, True], False), ([True, False], True)]
)
def test_a_sure_box_of_an_unlabelled_class_costs_nothing(labelled, is_free):
    output = np.float32([0, 0, 0, 0, 9, -9, 9]).reshape(1, 1, 1, 7)
    truth, ignored = np.full((1, 1, 5), -1, np.float32), np.zeros((1, 1, 5), np.float32)
    settings = {"top_k": 1, "iou_power": 1, "ignore_iou": 0.5, "labelled": np.array([labelled])}
    losses = yolo_loss([output], truth, ignored, [Head(32, ((9, 9),))], **settings)
    loss = float(sum(losses.values())[0])
    assert loss < 0.001 if is_free else loss > 8
