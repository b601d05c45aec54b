from dataclasses import replace

import numpy as np
import pytest

import yolov3
from tests.helpers import sample
from tests.training.runs import plan_for
from utils.anchors import Head
from utils.boxes import area
from yolov3.models.info import ModelInfo
from yolov3.training.data.loader import Loader
from yolov3.training.defaults import ending_strength, full_recipe
from yolov3.training.plan import default_epochs, default_images_per_device
from yolov3.training.recipe import Recipe
from yolov3.training.schedule import Schedule


def test_the_rate_warms_up_twice_holds_and_decays():
    schedule = Schedule(
        steps=200, steps_per_epoch=10, frozen_steps=20, peak_rate=1, backbone_share=0.5
    )
    head, backbone, _ = np.transpose([schedule.rates(step) for step in range(200)])
    assert (head.argmax(), backbone.argmax(), backbone[:20].max()) == (9, 29, 0)
    assert head[[0, 100, 150, 199]] == pytest.approx([0.1, 1, 0.51, 0.03], abs=1e-3)
    assert backbone[150] == pytest.approx(0.255)


@pytest.mark.parametrize(
    ("images", "devices", "each"), [(20, 1, 4), (79, 1, 4), (80, 1, 8), (80, 2, 4), (160, 2, 8)]
)
def test_a_small_set_gets_smaller_batches(images, devices, each):
    assert default_images_per_device(images, devices) == each


@pytest.mark.parametrize(
    ("steps", "crops", "epochs"), [(50, 1, 40), (5, 1, 80), (1, 1, 150), (5, 100, 320), (50, 4, 40)]
)
def test_a_small_set_gets_more_epochs(steps, crops, epochs):
    assert default_epochs(steps, crops) == epochs


def square(side, class_id=0, image=400, crowd=False):
    return replace(sample([0, 0, side, side], [class_id], crowd=[crowd]), size=(image, image))


@pytest.mark.parametrize(
    ("samples", "strength"),
    [
        ([square(40), square(60)], 0.5),
        ([square(40), square(120, image=800), square(400, crowd=True)], 0.5),
        ([square(10), square(300)], 1),
        ([square(10), square(300, class_id=2)], 0.25),
        ([square(10, crowd=True)], 0.25),
    ],
)
def test_the_ending_is_as_strong_as_a_class_varies_in_size(samples, strength):
    assert ending_strength(samples) == pytest.approx(strength)


def test_a_run_ends_on_gentler_images_wherever_it_resumes(shapes):
    dataset = yolov3.load_dataset(shapes)
    info = ModelInfo(dataset.classes, (Head(32, ((30, 30), (60, 60))),), (96, 96), True, "conv_1")
    loader = Loader(plan_for(dataset.samples[:1], info, recipe=Recipe(zoom=1.35)))
    batches = list(loader.batches(0, 20))
    plain = area(dataset.samples[0].resized((96, 96)).boxes).max()
    zooms = [np.sqrt(area(each.truth[..., :4].reshape(-1, 4)).max() / plain) for each in batches]
    assert max(zooms[13:]) < 1.09 < 1.25 < max(zooms[:13])
    for unbroken, resumed in zip(batches[15:], loader.batches(15, 20), strict=True):
        np.testing.assert_array_equal(unbroken.images, resumed.images)


@pytest.mark.parametrize(("objects", "frozen_share", "zoom"), [(39, 1, 2), (40, 0.1, 1.35)])
def test_a_few_objects_keep_the_backbone_frozen_and_zoom_further(objects, frozen_share, zoom):
    samples = [sample([0, 0, 9, 9])] * objects
    recipes = Recipe(), Recipe(frozen_share=0, zoom=3)
    default, given = (full_recipe(each, samples, (), (96, 96)) for each in recipes)
    assert (default.frozen_share, default.zoom) == (frozen_share, zoom)
    assert (given.frozen_share, given.zoom) == (0, 3)
