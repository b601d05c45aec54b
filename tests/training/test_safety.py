"""A run survives other runs, other programs and other hardware."""

import shutil
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import yolov3
from nets.loss import LOSS_NAMES
from tests.helpers import python, sample, write
from tests.training.runs import changed_layers, history, plan_for, weights
from yolov3.data.splits import assign
from yolov3.models.load import open_model
from yolov3.models.runs import newest_finished_run
from yolov3.support.locks import locked
from yolov3.support.runtimes import cpu_has
from yolov3.training import learner, trainer
from yolov3.training.backends.tensorflow_step import TensorFlowStep
from yolov3.training.data.loader import Loader
from yolov3.training.schedule import Rates
from yolov3.training.start import has_shared_boxes


@pytest.fixture
def arguments(micro_cfg):
    return ["--model", micro_cfg, "--from-scratch", "--epochs", 1, "--out", "run"]


def interrupt(*_):
    raise KeyboardInterrupt


@pytest.mark.slow
def test_a_live_run_is_not_taken_over(command, shapes, arguments, monkeypatch):
    fit, others = trainer.Trainer.fit, []

    def fit_beside_a_rival(self, *rest):
        others.append(command("train", "--resume", "--out", "run"))
        fit(self, *rest)

    monkeypatch.setattr(trainer.Trainer, "fit", fit_beside_a_rival)
    result = command("train", shapes, *arguments)
    assert (result.status, others[0].status) == (0, 1)
    assert "Another training is still writing to run" in others[0].err


@pytest.mark.slow
def test_of_two_runs_that_start_together_one_is_refused(command, shapes, arguments):
    Path("run").mkdir()
    with locked(Path("run"), "The test"):
        result = command("train", shapes, *arguments)
    assert (result.status, "still writing" in result.err) == (1, True)
    assert not list(Path("run").glob("[!.]*"))


@pytest.mark.slow
def test_a_run_resumes_with_the_images_that_it_held_out(command, shapes, arguments, monkeypatch):
    assign_splits = assign.assign_splits
    with monkeypatch.context() as another_release:
        another_release.setattr(
            assign, "assign_splits", lambda *given: assign_splits(*given[:-1], seed=1)
        )
        another_release.setattr(trainer.Trainer, "fit", interrupt)
        assert command("train", shapes, *arguments).status == 130
    assert command("train", "--resume", "--out", "run").status == 0


@pytest.mark.slow
def test_copies_in_validation_are_named_and_an_open_history_ends_nothing(
    command, devkit, arguments, monkeypatch
):
    command("annotate", "--annotation-mode", 1)
    train, val = (Path(devkit, f"ImageSets/Main/{n}.txt").read_text()[:4] for n in ("train", "val"))
    for pattern in ("JPEGImages/{}.jpg", "Annotations/{}.xml"):
        shutil.copy(devkit / pattern.format(train), devkit / pattern.format(val))
    rename = Path.replace

    def as_on_windows(self, target):
        if Path(target).name == "history.csv" and Path(target).exists():
            raise PermissionError(13, "Access is denied")
        return rename(self, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    result = command("train", devkit, *arguments[:3], "--epochs", 2, "--out", "run")
    assert result.status == 0
    assert "Training on the CPU (" in result.err
    for text in (result.err, Path("run/report.html").read_text()):
        assert f"{train}.jpg (train) ~ {val}.jpg (val)" in text
    assert len(history(yolov3.Run(Path("run")))) == 1
    assert len(Path("run/history-2.csv").read_text().splitlines()) == 3


@pytest.mark.slow
def test_minutes_that_leave_no_time_to_learn_are_refused(command, trained, shapes):
    result = command("train", shapes, "--model", trained.best, "--minutes", 0.01)
    assert (result.status, "too few to learn" in result.err) == (1, True)
    assert not Path("logs").exists()


@pytest.mark.slow
def test_a_run_that_learned_nothing_does_not_become_the_default(
    command, trained, shapes, micro_cfg
):
    earlier = shutil.copytree(trained.folder, Path("logs/earlier"))
    result = command(
        "train",
        shapes,
        "--model",
        micro_cfg,
        "--from-scratch",
        "--epochs",
        1,
        "--learning-rate",
        1e-8,
    )
    assert "finds almost nothing" in result.err
    assert newest_finished_run().folder == earlier


def test_a_trained_model_says_whether_its_objects_had_several_classes(trained):
    assert not open_model(trained.best).info.multi_label
    one, two = sample([0, 0, 50, 50]), sample([0, 0, 50, 50, 0, 0, 50, 51], [0, 1])
    overlapping = sample([0, 0, 50, 50, 0, 0, 50, 70], [0, 1])
    assert has_shared_boxes([one] * 20 + [two] * 5)
    assert not has_shared_boxes([one] * 20 + [two] + [overlapping] * 20)


def test_the_float16_loss_scale_rises_again(trained, monkeypatch):
    class Overflowing:
        """A step whose gradients overflow when it is told that they do."""

        finite = True

        def total(self, _):
            return dict.fromkeys(LOSS_NAMES, 1), self.finite

        def apply(self, *_):
            pass

    stored, step = open_model(trained.best), Overflowing()
    plan = plan_for([sample([0, 0, 9, 9])], stored.info, stored.build())
    subject = learner.Learner(replace(plan, precision="fp16"))
    monkeypatch.setattr(subject, "_step", lambda _: step)
    monkeypatch.setattr(subject, "_accumulate", lambda *_: None)
    first = subject.state()[0]
    for number in range(1500):
        step.finite = number % 100 != 0
        subject.step(None, Rates(0, 0, 1), False)()
    assert subject.state()[0] == first

    step.finite = False
    with pytest.raises(FloatingPointError):
        for _ in range(100):
            subject.step(None, Rates(0, 0, 1), False)()


@pytest.mark.slow
def test_a_step_whose_gradients_overflow_leaves_the_weights(trained, shapes):
    stored, samples = open_model(trained.best), yolov3.load_dataset(shapes).samples
    plan = plan_for(samples, stored.info, stored.build(), batch_size=2, precision="fp32")
    batch, subject = Loader(plan).batch(0), learner.Learner(plan)

    def kernels():
        return np.concatenate([np.ravel(each) for each in subject.average.trainable_weights])

    subject.step(batch, Rates(0.01, 0.01, 0), False)()  # which leaves momentum behind
    before, state = kernels(), subject.state()
    subject.restore([np.array(np.inf), *state[1:]])
    with pytest.raises(FloatingPointError):
        subject.step(batch, Rates(0.01, 0.01, 0), False)()
    np.testing.assert_array_equal(kernels(), before)
    assert all(np.isfinite(each).all() for each in subject.state()[1:])


@pytest.mark.slow
def test_running_ahead_of_a_gpu_changes_nothing(shapes, micro_cfg, monkeypatch):
    options = {"model": micro_cfg, "from_scratch": True, "epochs": 2, "precision": "fp32"}
    waiting = yolov3.train(shapes, out="waiting", **options)
    init = trainer.Trainer.__init__

    def as_on_a_gpu(self, *arguments):
        init(self, *arguments)
        self._cluster = copy(self._cluster)
        self._cluster.on_gpu = True

    monkeypatch.setattr(trainer.Trainer, "__init__", as_on_a_gpu)
    ahead = yolov3.train(shapes, out="ahead", **options)
    assert ahead.history.read_text() == waiting.history.read_text()
    assert not changed_layers(weights(ahead.last), weights(waiting.last))


@pytest.mark.parametrize(
    ("error", "is_full"),
    [
        (tf.errors.NotFoundError(None, None, "No algorithm worked!"), True),
        (tf.errors.UnknownError(None, None, "Failed to get convolution algorithm."), True),
        (tf.errors.NotFoundError(None, None, "No such kernel"), False),
    ],
)
def test_cudnn_has_its_own_words_for_a_full_gpu(error, is_full):
    assert TensorFlowStep.is_out_of_memory(None, error) == is_full


@pytest.mark.slow
@pytest.mark.skipif(
    not cpu_has("bf16"), reason="on other processors TensorFlow emulates bfloat16, and never fails"
)
def test_a_processor_that_only_predicts_in_bfloat16_trains_in_float32():
    code = """
from yolov3.training.backends import precision
precision.cpu_has = lambda _: True
print(precision.training_precision("auto", on_gpu=False))
precision.training_precision("bf16", on_gpu=False)
"""
    result = python("-c", code, ONEDNN_MAX_CPU_ISA="AVX2", TF_ENABLE_ONEDNN_OPTS="1")
    assert result.out == "fp32\n"
    assert "UserError: This processor cannot train in bf16" in result.err


@pytest.mark.parametrize("name", ["last.keras", "history.csv", "report.html", "epoch-001.keras"])
def test_a_users_file_in_the_folder_is_not_replaced(command, shapes, arguments, name):
    mine = write(f"run/{name}", "mine")
    assert f"run holds {name}" in command("train", shapes, *arguments).err
    assert mine.read_text() == "mine"
