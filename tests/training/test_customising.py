"""A recipe, callbacks, a transform, and a user's own network."""

import json
import re
from dataclasses import fields, replace
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import layers

import yolov3
from tests.helpers import ROOT, write
from tests.training.runs import changed_layers, history, plan_for, weights
from utils.anchors import Head
from yolov3 import Recipe, UserError
from yolov3.models.info import ModelInfo
from yolov3.training.data.loader import Loader
from yolov3.training.schedule import Schedule

QUICK = {"epochs": 1, "batch_size": 16, "size": 64}


class Spy(yolov3.Callback):
    def __init__(self, at_step=None, act=None):
        self.calls, self.at_step, self.act = [], at_step, act

    def on_start(self, state):
        self.calls.append(("start", state.step))

    def on_step(self, state):
        assert list(state.losses) == ["box", "object", "no_object", "class"]
        self.calls.append(("step", state.step))
        if state.step == self.at_step:
            self.act(state)

    def on_epoch(self, state):
        assert state.run.last.is_file()
        self.calls.append(("epoch", state.epoch))

    def on_end(self, state):
        self.calls.append(("end", state.finished, state.run.report.is_file()))


def interrupt(_):
    raise KeyboardInterrupt


def batch(shapes, transform=None, **settings):
    dataset = yolov3.load_dataset(shapes)
    info = ModelInfo(dataset.classes, (Head(32, ((30, 30), (60, 60))),), (96, 96), True, "conv_1")
    plan = plan_for(dataset.samples[:4], info, recipe=Recipe(**settings))
    return Loader(plan, transform).batch(0)


@pytest.mark.parametrize(
    "text", ["learning_rate: 2e-3\r\nflip: no\r\n", '\ufeff{"learning_rate": 0.002, "flip": false}']
)
def test_a_recipe_is_read_from_yaml_or_json(text):
    recipe = Recipe.read(write("recipe", text))
    assert recipe == Recipe(learning_rate=2e-3, flip=False)
    assert Recipe.read(write("again", recipe.to_yaml())) == recipe


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("learningrate: 1", "Did you mean 'learning_rate'"),
        ("zoom: 0.5", "zoom must be a number from 1 to 8"),
        ("zoom: 1,5", "zoom must be a number"),
        ("flip: 0.5", "true or false"),
        ("- zoom", "is not a recipe"),
        ("zoom: [", "is not YAML"),
    ],
)
def test_a_bad_recipe_names_the_cause(command, shapes, text, cause):
    assert cause in command("train", shapes, "--recipe", write("recipe.yaml", text)).err


def test_the_manual_lists_every_setting_with_its_default():
    rows = re.findall(r"(?m)^\| `(\w+)` \| ([\w.]+) \|", (ROOT / "docs/recipe.md").read_text())
    listed = "".join(f"{name}: {value}\n" for name, value in rows)
    assert {name for name, _ in rows} == {each.name for each in fields(Recipe)}
    assert Recipe.read(write("listed.yaml", listed)) == Recipe()


@pytest.mark.parametrize(
    "setting",
    [{"flip": False}, {"zoom": 1}, {"aspect": 1}, {"translate": 0}, {"hue": 0}, {"brightness": 1}],
)
def test_each_augmentation_follows_the_recipe(shapes, setting):
    assert not np.array_equal(batch(shapes).images, batch(shapes, **setting).images)


def test_a_schedule_may_have_no_warmup_decay_or_average():
    flat = Schedule(10, 5, 0, 1, 1, Recipe(warmup_share=0, decay_share=0, ema_decay=0))
    assert {flat.rates(step) for step in range(10)} == {(1, 1, 0)}


@pytest.mark.slow
def test_a_run_follows_its_recipe_and_stores_it(command, trained, shapes):
    write("mine.yaml", "class_weight: 0\nlearning_rate: 0.5\nfinal_rate: 1")
    options = ["--recipe", "mine.yaml", "--learning-rate", 1e-4, "--no-flip", "--epochs", 1]
    assert command("train", shapes, "--model", trained.best, "--out", "run", *options).status == 0
    rows = history(yolov3.Run(Path("run")))
    assert (rows["class_loss"], rows["learning_rate"]) == (0, 1e-4)
    used = Recipe.read("run/recipe.yaml")
    assert (used.class_weight, used.learning_rate, used.final_rate, used.flip) == (
        0,
        1e-4,
        1,
        False,
    )
    assert (used.backbone_rate, used.zoom, used.frozen_share) == (0.5, 1.35, 0.1)
    assert None not in vars(used).values()


@pytest.mark.slow
def test_a_callback_sees_each_moment_and_may_stop_the_run(trained, shapes):
    spy = Spy(at_step=3, act=lambda state: state.stop())
    run = yolov3.train(shapes, model=trained.best, callbacks=[spy], **QUICK | {"epochs": 5})
    assert spy.calls == [
        *[("start", 0), ("step", 1), ("step", 2), ("epoch", 1), ("step", 3), ("epoch", 2)],
        ("end", True, True),
    ]
    assert history(run)["step"].tolist() == [2, 3]


@pytest.mark.slow
def test_a_run_resumes_with_its_recipe_and_only_with_its_transform(trained, shapes):
    def upside_down(image, boxes):
        boxes[:, [3, 1]] = len(image) - boxes[:, [1, 3]]
        return image[::-1], boxes

    options = QUICK | {"model": trained.best, "epochs": 2, "transform": upside_down}
    options["recipe"] = recipe = Recipe(zoom=2, box_weight=5)
    unbroken, spy = yolov3.train(shapes, **options), Spy(at_step=3, act=interrupt)
    with pytest.raises(KeyboardInterrupt):
        yolov3.train(shapes, out="run", callbacks=[spy], **options)
    assert spy.calls[-1] == ("end", False, False)

    with pytest.raises(UserError, match="began with the transform 'upside_down'"):
        yolov3.train(resume=True, out="run")
    with pytest.raises(UserError, match="Leave out --recipe"):
        yolov3.train(resume=True, out="run", transform=upside_down, recipe=replace(recipe, zoom=3))
    resumed = yolov3.train(resume=True, out="run", transform=upside_down)
    assert not changed_layers(weights(resumed.last), weights(unbroken.last))


def test_a_transform_changes_images_and_drops_objects(shapes):
    def blank(image, boxes, rng):
        boxes[:] = 0
        boxes[0] = 5, 5, 15, 15
        return np.full((20, 30, 3), rng.integers(10), np.uint8), boxes

    first, again = (batch(shapes, blank, zoom=1, translate=0) for _ in range(2))
    np.testing.assert_array_equal(first.images, again.images)
    assert first.images[:, 48, 48].max() < 15
    assert (first.truth[..., 4] >= 0).sum(axis=1).tolist() == [1] * 4


@pytest.mark.parametrize(
    ("transform", "cause"),
    [
        (lambda image, boxes: image, "two things"),
        (lambda image, boxes: (image / 255, boxes), "uint8"),
        (lambda image, boxes: (image, boxes[1:]), "as many"),
    ],
)
def test_a_wrong_transform_is_named(shapes, transform, cause):
    with pytest.raises(UserError, match=cause):
        batch(shapes, transform)


@pytest.mark.slow
def test_a_keras_model_is_copied_and_its_frozen_layers_stay_so(shapes):
    base = keras.Sequential(
        [keras.Input((64, 64, 3)), layers.Conv2D(8, 3, 4, "same", name="stem")], name="base"
    )
    base.trainable = False
    images = keras.Input((64, 64, 3))
    x = layers.Dropout(0.1)(layers.Conv2D(8, 3, 2, "same", activation="relu")(base(images)))
    model = keras.Model(images, layers.Conv2D(1, 1)(x))
    before = model.get_weights()

    detector = yolov3.load(yolov3.train(shapes, model=model, **QUICK).best)
    assert all(map(np.array_equal, before, model.get_weights()))
    assert [head.stride for head in detector.info.heads] == [8]
    kept, _, learned, *_ = detector.keras_model.get_weights()
    assert (np.array_equal(kept, before[0]), np.array_equal(learned, before[2])) == (True, False)


@pytest.mark.slow
def test_a_detectors_own_model_keeps_its_heads(trained, shapes):
    given = trained.best, yolov3.load(trained.best).keras_model
    by_path, in_memory = (yolov3.train(shapes, model=model, **QUICK) for model in given)
    assert not changed_layers(weights(by_path.last), weights(in_memory.last))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda images: layers.Conv2D(4, 3, 8, "same")(images), "strides 8, 16 and 32, not"),
        (lambda images: layers.Conv2D(4, 3)(images), "divides the image"),
        (lambda x: [layers.MaxPooling2D(s)(layers.Lambda(abs)(x)) for s in (8, 16, 32)], "Lambda"),
    ],
)
def test_a_network_that_cannot_be_a_detector_is_refused_at_once(shapes, model, cause):
    with pytest.raises(UserError, match=cause):
        yolov3.train(shapes, model=model, out="run", **QUICK)
    assert not Path("run").exists()


def test_a_wrong_keyword_is_a_plain_error():
    with pytest.raises(UserError, match=r"no option 'epoch'\. Did you mean 'epochs'"):
        yolov3.train("data", epoch=3)


@pytest.mark.slow
def test_the_manuals_examples_run(trained, shapes, monkeypatch):
    runs, train = [], yolov3.train

    def briefly(_, **options):
        model = options["model"] if callable(options["model"]) else trained.best
        runs.append(train(shapes, **options | QUICK | {"model": model, "minutes": None}))
        return runs[-1]

    def without_download(**options):
        return mobilenet(**options | {"weights": None, "alpha": 0.35})

    mobilenet = keras.applications.MobileNetV2
    monkeypatch.setattr(yolov3, "train", briefly)
    monkeypatch.setattr(keras.applications, "MobileNetV2", without_download)
    page = (ROOT / "docs/python-training.md").read_text()
    exec("\n".join(re.findall(r"(?s)```python\n(.*?)```", page)), {})

    assert json.loads(Path("metrics.jsonl").read_text())["epoch"] == 1
    image = shapes / "JPEGImages/0000.jpg"
    compiled, plain = (
        yolov3.load(runs[-1].best, engine=engine, precision="fp32").predict(image, confidence=0)
        for engine in ("openvino", "keras")
    )
    assert compiled.scores[:5] == pytest.approx(plain.scores[:5], rel=1e-3)
