"""The input size, crops and tiles follow the objects."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import yolov3
from tests.helpers import sample, save_image, voc_xml, write
from tests.training.runs import history, plan_for
from utils.anchors import Head
from yolov3.models.formats.keras_file import save_model
from yolov3.models.info import ModelInfo
from yolov3.models.load import open_model
from yolov3.training.data.loader import Loader
from yolov3.training.sizing import with_fitting_size

HEADS = Head(32, ((90, 90), (200, 200))), Head(16, ((30, 30), (50, 50)))
INFO = ModelInfo(("a", "b"), HEADS, (416, 416), True, "")


def squares(side, image=(640, 480), count=1, class_id=0):
    return [replace(sample([0, 0, side, side], [class_id]), size=image)] * count


@pytest.mark.parametrize(
    ("samples", "size", "tile"),
    [
        (squares(150), 416, None),
        (squares(480), 352, None),
        (squares(40), 640, None),
        (squares(40) + squares(150, count=50, class_id=1), 640, None),
        (squares(40) + squares(150, count=50), 416, None),
        (squares(8), 960, None),
        (squares(4, image=(96, 96)), 416, None),
        (squares(80, image=(4000, 3000)), 1280, None),
        (squares(40, image=(4000, 3000)), 640, (640, 640)),
    ],
)
def test_small_objects_get_more_pixels_and_large_ones_fewer(samples, size, tile):
    info = with_fitting_size(INFO, samples)
    assert (info.size, info.tile) == ((size, size), tile)


def test_a_finer_head_needs_fewer_pixels_but_still_32():
    finer = replace(INFO, heads=(*HEADS, Head(8, ((10, 10), (20, 20)))))
    assert with_fitting_size(finer, squares(40)).size == (512, 512)


@pytest.mark.parametrize(
    ("side", "crop", "canvas"),
    [(20, None, (320, 320)), (300, None, (544, 480)), (20, 0, (640, 480)), (20, 100, (128, 128))],
)
def test_a_crop_holds_the_large_objects(side, crop, canvas):
    assert (
        plan_for(
            squares(side), replace(INFO, size=(640, 640)), recipe=yolov3.Recipe(crop=crop)
        ).canvas
        == canvas
    )


def one_speck(folder, size):
    for number in range(6):
        save_image(f"{folder}/{number}.jpg", size, seed=number)
        write(f"{folder}/{number}.xml", voc_xml(("speck", [30, 40, 50, 60]), size=size))
    return yolov3.load_dataset(folder)


@pytest.mark.parametrize(("share", "least", "most"), [(1, 40, 40), (0, 0, 8)])
def test_crops_find_a_lone_object(share, least, most):
    samples = one_speck("data", (1280, 960)).samples
    recipe = yolov3.Recipe(object_crops=share)
    batches = Loader(plan_for(samples, replace(INFO, size=(1280, 1280)), recipe=recipe)).batches(
        0, 10
    )
    assert least <= sum((batch.truth[..., 4] >= 0).sum() for batch in batches) <= most


@pytest.mark.slow
def test_a_model_remembers_its_tiles(trained, command):
    stored = open_model(trained.best)
    save_model(stored.build(), replace(stored.info, trained_on=()), Path("start.keras"))
    data = one_speck("data", (2880, 96))
    run = yolov3.train(data, model="start.keras", epochs=1)
    assert (tile := yolov3.load(run.best).tile) == (427, 427)  # enlarged by the most, 1.5 times
    assert yolov3.load(run.best, tile=False).tile is None
    assert command("predict", "data/0.jpg", "--model", run.best, "--no-tile").status == 0
    for kind, name in ("onnx", "a.onnx"), ("darknet", "a.weights"):
        yolov3.export(run.best, format=kind, out=name)
        assert yolov3.load(name).tile == tile


@pytest.mark.slow
def test_a_run_of_no_given_length_validates_a_few_times(trained, shapes):
    rows = history(yolov3.train(shapes, model=trained.best, batch_size=3))
    assert rows["epoch"].tolist() == [10, 20, 30, 40]
    assert np.ptp(np.log(rows["loss"])) < 1
