"""The rounds of training, in their real process."""

import time
from pathlib import Path

import psutil
import pytest

import yolov3
from tests.helpers import CHILD_SECONDS
from tests.labelling.clients import box
from yolov3.data.annotations import Annotation
from yolov3.data.editing.base import Label
from yolov3.data.editing.label_set import LabelSet
from yolov3.models.trained_on import image_hashes


def finish_round(session):
    deadline = time.monotonic() + CHILD_SECONDS
    while session.training.progress is not None and time.monotonic() < deadline:
        time.sleep(0.1)
        session.step()


def test_rounds_begin_at_ten_images_and_then_as_the_labels_grow(client, devkit, monkeypatch):
    for label in (devkit / "Annotations").iterdir():
        label.unlink()
    page, begun_at = client(devkit, train=True), []
    monkeypatch.setattr(page.session.training, "begin", lambda _: begun_at.append(index + 1))
    for index in range(40):
        page.label(index, box("circle"))
        page.session.step()
    assert begun_at == [10, 15, 20, 25, 31, 39]


@pytest.mark.slow
def test_a_round_learns_the_checked_labels_and_predict_finds_it(client, devkit, trained, command):
    images = sorted(devkit.absolute().glob("JPEGImages/*"))
    for image in images[12:]:
        image.write_bytes(image.read_bytes() + b"\xff\xd9")  # so that the start does not know it
    editor = LabelSet(devkit.absolute()).editor
    for image in images[30:]:
        editor.write(image, (256, 256), [Label(Annotation("circle", (1, 1, 99, 99)))], True)

    page = client(devkit, model=str(trained.best), steps=3)
    page.ask("POST", "training")
    before = set(psutil.Process().children())
    page.session.step()
    try:
        assert max(each.nice() for each in set(psutil.Process().children()) - before) >= 10
        finish_round(page.session)
    finally:
        page.session.training.stop()

    status, run = page.ask("GET", "status"), page.session.training.run
    assert (status["problem"], status["model"]) == (None, str(run.best))
    (score,) = status["training"]["scores"]
    assert score["images"] == 30 and 0 < score["validation_images"] < 10 and score["ap50"] > 0
    learned, hashes = set(yolov3.load(run.best).info.trained_on), image_hashes(images)
    assert len(set(hashes[:30]) - learned) == score["validation_images"]
    assert learned.isdisjoint(hashes[30:])
    assert run.folder.name in command("predict", images[0]).err

    later = client(devkit)
    later.session.step()
    assert Path(later.ask("GET", "status")["model"]).resolve() == run.best.resolve()


@pytest.mark.slow
def test_a_failed_round_is_told_and_not_tried_again_at_once(client, devkit, stub_model):
    page = client(devkit, model="missing.keras", train=True)
    page.ask("POST", "training")
    (devkit / "other.csv").write_text("filename,class,xmin,ymin,xmax,ymax\n0000.jpg,x,1,1,9,9\n")
    page.session.step()
    finish_round(page.session)
    status = page.ask("GET", "status")
    assert status["problem"].startswith("Training failed") and "other.csv" in status["problem"]
    assert (status["training"]["progress"], Path("logs").exists()) == (None, False)
