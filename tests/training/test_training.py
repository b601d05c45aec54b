import shutil
import signal
import subprocess
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import keras
import numpy as np
import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

import yolov3
from tests.helpers import (
    CHILD_SECONDS,
    ROOT,
    child_environment,
    python_command,
    voc_xml,
    write,
    write_seeded_weights,
)
from tests.training.runs import changed_layers, history, weights
from yolov3.data.splits.assign import with_validation
from yolov3.evaluation.voc import rank
from yolov3.inference import postprocess
from yolov3.models.formats.darknet_cfg import read_cfg
from yolov3.models.load import open_model
from yolov3.training import checkpoint, options, pacing, trainer
from yolov3.training.learner import Learner
from yolov3.training.options import TrainOptions
from yolov3.training.start import open_start
from yolov3.training.validation import Validator


def test_a_run_learns_and_leaves_its_files(trained):
    rows = history(trained)
    names = {
        "best.keras",
        "last.keras",
        "epoch-006.keras",
        "epoch-012.keras",
        "history.csv",
        "curves.png",
        "report.html",
        "recipe.yaml",
        "run.json",
        "tensorboard",
    }
    assert {path.name for path in trained.folder.glob("[!.]*")} == names
    assert {"box_loss", "object_loss", "no_object_loss", "class_loss"} < set(rows.dtype.names)
    assert rows["val_ap50"].max() > 0.3
    assert keras.models.load_model(trained.best).input_shape == (None, None, None, 3)


def test_tensorboard_reads_the_history(trained):
    events = EventAccumulator(str(trained.folder / "tensorboard")).Reload().Tensors("val_ap")
    logged = [make_ndarray(event.tensor_proto) for event in events]
    assert logged == pytest.approx(history(trained)["val_ap"], abs=1e-5)


def test_scoring_says_how_many_images_were_trained_on(command, trained, shapes):
    renamed = shutil.copytree(shapes, Path("renamed"))
    for path in list(renamed.glob("*/*.*")):
        path.rename(path.with_stem(f"{path.stem}b"))
    scored = command("evaluate", renamed, "--model", trained.best)
    assert "trained on 32 of these 40 images" in scored.err
    held_out = command("evaluate", shapes, "--model", trained.best, "--split", "val")
    assert (held_out.status, "trained on" in held_out.err) == (0, False)


def test_the_stored_threshold_finds_the_objects(trained, shapes):
    detector, samples = yolov3.load(trained.best), yolov3.load_dataset(shapes).samples
    scores = yolov3.evaluate(trained.best, shapes, split="val")
    assert (
        detector.info.threshold == detector.confidence == pytest.approx(scores.threshold, abs=0.05)
    )
    rankings = rank(samples, [detector.predict(sample.image) for sample in samples]).values()
    assert np.mean([each.at_thresholds(np.zeros(1))[2] for each in rankings]) > 0.25


@pytest.mark.slow
def test_patience_ends_a_run_that_gains_nothing(trained, shapes, monkeypatch):
    validate, aps = Validator.score, iter([0.5, 0.1, 0.1, 0.1, 0.6, 0.1, 0.1, 0.9])
    monkeypatch.setattr(Validator, "score", lambda *given: replace(validate(*given), ap=next(aps)))
    settings = {"epochs": 9, "freeze_epochs": 3, "patience": 2, "batch_size": 16}
    run = yolov3.train(shapes, model=trained.best, **settings)
    assert history(run)["val_ap"].tolist() == [0.5, 0.1, 0.1, 0.1, 0.6, 0.1, 0.1]
    assert run.read_record()["finished"]


def test_a_new_run_never_overwrites_an_old_one(command, trained, shapes):
    result = command("train", shapes, "--model", trained.best, "--out", trained.folder)
    assert result.status == 1
    assert "already holds a run" in result.err


@pytest.mark.slow
def test_the_default_workflow_freezes_the_backbone_then_unfreezes_it(command, trained, devkit):
    command("convert", trained.best, "model_data/yolo_weights.h5")
    command("annotate")
    result = command(
        "train", "--epochs", 2, "--freeze-epochs", 1, "--save-every", 1, "--precision", "bf16"
    )
    (folder,) = Path("logs").iterdir()
    assert result.out == f"{folder / 'best.keras'}\n"
    start, frozen, unfrozen = map(
        weights, (trained.best, folder / "epoch-001.keras", folder / "epoch-002.keras")
    )
    assert changed_layers(start, frozen) == {"conv_5", "conv_5_bn", "conv_6"}
    assert changed_layers(frozen, unfrozen) == set(start)
    assert {layer.dtype_policy.name for layer in open_model(folder).build().layers} == {"float32"}
    assert f"Using {folder}" in command("evaluate", "VOCdevkit").err


@pytest.mark.slow
def test_validation_turns_off_box_voting_that_does_harm(trained, shapes, monkeypatch):
    assert open_model(trained.best).info.box_voting
    monkeypatch.setattr(postprocess, "vote", lambda boxes, _, __, kept: boxes[kept] + 3)
    run = yolov3.train(shapes, model=trained.best, epochs=1)
    assert not open_model(run.best).info.box_voting
    assert not changed_layers(weights(run.best), weights(run.last))


def test_box_objectness_and_known_class_rows_are_kept(trained, devkit):
    for path in devkit.glob("Annotations/*"):
        path.write_text(path.read_text().replace("circle", "zero").replace("square", "zero"))
    dataset = with_validation(yolov3.load_dataset(devkit))
    start = open_start(dataset, TrainOptions(model=trained.best), on_gpu=False)
    network, info = start.network, start.info
    assert info.classes == ("triangle", "zero")
    old = weights(trained.best)
    assert changed_layers(old, {name: network.get_layer(name).get_weights() for name in old}) == {
        "conv_6"
    }
    for before, after in zip(old["conv_6"], network.get_layer("conv_6").get_weights(), strict=True):
        np.testing.assert_array_equal(
            after.reshape(-1, 3, 7)[..., :6], before.reshape(-1, 3, 8)[..., [0, 1, 2, 3, 4, 7]]
        )


@pytest.mark.slow
def test_a_backbone_file_and_own_anchors_are_a_start(command, micro_cfg, shapes):
    cfg = read_cfg(write("micro.cfg", micro_cfg.read_text()))
    start = write_seeded_weights(cfg, "micro.conv.5", convolutions=4)
    anchors = write("anchors.txt", "30,30, 10,12, 20,20")
    run = yolov3.train(
        shapes, model=start, epochs=1, freeze_epochs=1, anchors=anchors, size="96x64"
    )
    info = open_model(run.best).info
    assert changed_layers(weights(start), weights(run.best)) == {"conv_5", "conv_5_bn", "conv_6"}
    assert (info.heads[0].anchors, info.size, info.letterbox) == (
        ((10, 12), (20, 20), (30, 30)),
        (96, 64),
        True,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("minutes", "slowdown", "from_second"),
    [(2, 1, 0), (3, 0.7, 0), (3, 1.3, 0), (4, 1.5, 130), (4, 0.6, 130)],
)
def test_minutes_become_a_step_count_that_takes_that_long(
    trained, shapes, monkeypatch, minutes, slowdown, from_second
):
    clock = [0]

    def step_seconds(_, batch, rates, frozen):
        is_slowed = rates.head and clock[0] >= from_second  # the rehearsal's rate is 0
        return (1 if frozen else 2) * (slowdown if is_slowed else 1)

    def taking(work, seconds):
        def timed(*arguments):
            clock[0] += seconds(*arguments)
            return work(*arguments)

        return timed

    monkeypatch.setattr(Learner, "step", taking(Learner.step, step_seconds))
    monkeypatch.setattr(Validator, "score", taking(Validator.score, lambda *given: len(given[-1])))
    for module in (options, pacing, trainer):
        monkeypatch.setattr(
            module, "time", SimpleNamespace(monotonic=lambda: clock[0], time=time.time)
        )
    run = yolov3.train(shapes, model=trained.best, minutes=minutes, batch_size=4)
    assert history(run)["step"][-1] == run.read_record()["schedule"]["steps"]
    # The report is planned as one more validation, and takes no time on this clock.
    assert 60 * minutes - 10 <= clock[0] + 8 <= 60 * minutes


@pytest.fixture(scope="module")
def arguments(trained, shapes):
    return [shapes, "--model", trained.best, "--epochs", 6, "--batch-size", 2, "--freeze-epochs", 1]


@pytest.fixture(scope="module")
def unbroken(trained, shapes, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    return yolov3.train(
        shapes, model=trained.best, epochs=6, batch_size=2, freeze_epochs=1, out=out
    )


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_resumes_and_ends_where_an_unbroken_one_does(
    command, arguments, unbroken, number
):
    run = yolov3.Run(Path("logs/stopped"))
    line = python_command(ROOT / "train.py", *arguments, "--out", run.folder)
    with subprocess.Popen(
        line, env=child_environment(), stderr=subprocess.PIPE, text=True
    ) as process:
        while not run.history.exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
        _, said = process.communicate(timeout=CHILD_SECONDS)
        assert ("Saved at step" in said) == (number != signal.SIGKILL)

    assert "Leave out --epochs" in command("train", "--resume", "--epochs", 9).err
    assert command("train", "--resume").status == 0
    assert run.history.read_text() == unbroken.history.read_text()
    assert not changed_layers(weights(run.last), weights(unbroken.last))
    assert not changed_layers(weights(run.best), weights(unbroken.best))


@pytest.mark.slow
def test_a_loss_that_is_not_finite_stops_the_run_and_changed_labels_stop_its_resuming(
    command, trained, devkit, monkeypatch
):
    step = Learner.step

    def poisoned(self, batch, *rest):
        kernel = self._model.weights[0]
        kernel.assign(kernel * np.nan)
        return step(self, batch, *rest)

    monkeypatch.setattr(Learner, "step", poisoned)
    assert (
        "stopped being finite"
        in command("train", devkit, "--model", trained.best, "--out", "run").err
    )
    assert all(
        np.isfinite(each).all()
        for each in checkpoint.load_checkpoint(Path("run/checkpoint.npz"))[1]
    )
    write(devkit / "Annotations/0001.xml", voc_xml())
    assert "are not those that run began with" in command("train", "--resume", "--out", "run").err


@pytest.mark.slow
@pytest.mark.parametrize("when", ["keras.models.load_model", "keras.Model.save"])
def test_a_full_disk_is_named_as_the_cause(command, trained, shapes, monkeypatch, when):
    def disk_full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(when, disk_full)
    result = command("train", shapes, "--model", trained.best)
    assert (result.status, "Error: No space left on device" in result.err) == (1, True)


def test_a_save_that_fails_leaves_the_old_checkpoint(monkeypatch):
    def disk_full(path, *_):
        write(path, "half")
        raise OSError(28, "No space left on device")

    path = Path("checkpoint.npz")
    checkpoint.save_checkpoint(path, checkpoint.Position(step=3), [np.ones(2)])
    monkeypatch.setattr(np, "savez", disk_full)
    with pytest.raises(OSError, match="No space"):
        checkpoint.save_checkpoint(path, checkpoint.Position(step=4), [np.ones(2)])
    assert (checkpoint.load_checkpoint(path)[0].step, list(Path().iterdir())) == (3, [path])
