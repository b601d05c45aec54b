import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import yolov3
from nets.distillation import distillation_loss
from tests.helpers import blotches, cfg_text, conv, head, write
from utils.anchors import decode
from yolov3.apps.demo import draw_dataset
from yolov3.models.load import open_model
from yolov3.training.teacher import open_teacher

WIDE_CFG = cfg_text(
    conv(16, stride=2),
    conv(32, stride=2),
    conv(96, stride=2),
    conv(96),
    "shortcut from=-2",
    conv(96),
    *head(),
    size=96,
)


@pytest.fixture(scope="module")
def many_shapes(tmp_path_factory):
    """Enough validation images that one box does not decide an export's check."""
    folder = tmp_path_factory.mktemp("many_shapes")
    draw_dataset(folder, 240)
    return folder


@pytest.fixture(scope="module")
def wide(tmp_path_factory, many_shapes):
    """A run of a network that has learned its task, and has channels to spare."""
    cfg = write(tmp_path_factory.mktemp("wide") / "wide.cfg", WIDE_CFG)
    options = {"epochs": 16, "batch_size": 4, "learning_rate": 5e-3, "precision": "fp32"}
    return yolov3.train(
        many_shapes, model=cfg, from_scratch=True, out=cfg.parent / "run", **options
    )


@pytest.mark.slow
def test_a_pruned_model_is_an_ordinary_smaller_one_that_detects_as_well(command, wide, many_shapes):
    options = "--speedup", 1.3, "--epochs", 6, "--int8", "--out", "small"
    result = command("prune", wide.folder, "--data", many_shapes, *options)
    assert result.status == 0, result.err
    assert all(word in result.out for word in ("AP50", "ms in the network", "MB", "best-int8.xml"))
    before, after = (open_model(each).build().count_params() for each in (wide.best, "small"))
    assert after < before
    before, after = (
        yolov3.evaluate(each, many_shapes, split="val") for each in (wide.best, "small")
    )
    assert before.ap50 > 0.85
    assert after.ap50 > before.ap50 - 0.05
    assert yolov3.export("small", format="darknet", out="small.weights").score_difference < 0.01

    original, pruned = open_model(wide.best).info, open_model("small").info
    assert replace(pruned, threshold=original.threshold, box_voting=original.box_voting) == original
    run = yolov3.Run(Path("small"))
    assert run.read_record()["options"]["teacher"] == str(wide.best)
    assert run.read_record()["schedule"]["frozen_steps"] == 0
    assert run.report.is_file()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stopped_in", "resumed_by"),
    [
        ("yolov3.training.trainer.Trainer._end_epoch", "prune"),
        ("yolov3.training.trainer.Trainer._end_epoch", "train"),
        ("yolov3.apps.prune.compare", "prune"),
    ],
)
def test_a_stopped_pruning_resumes_to_its_int8_file_and_comparison(
    command, trained, shapes, monkeypatch, stopped_in, resumed_by
):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    def copy_as_export(model, out, **_):
        return shutil.copy(model, out)

    monkeypatch.setattr("yolov3.training.pruning.narrow.narrowed", lambda plan, _: plan.start)
    monkeypatch.setattr("yolov3.apps.prune.export", copy_as_export)
    with monkeypatch.context() as stopping:
        stopping.setattr(stopped_in, interrupt)
        stopped = command("prune", trained.best, "--data", shapes, "--epochs", 1, "--int8")
    assert stopped.status == 130
    assert "Leave out --speedup" in command("prune", "--resume", "--speedup", 3).err
    monkeypatch.setattr(
        "yolov3.apps.prune.compare", lambda models, *_, **__: f"{len(models)} models"
    )
    resumed = command(resumed_by, "--resume")
    (folder,) = Path("logs").iterdir()
    assert resumed.out.splitlines() == [
        "3 models",
        str(folder / "best-int8.xml"),
        str(folder / "best.keras"),
    ]
    assert "no unfinished pruning" in command("prune", "--resume").err


@pytest.mark.slow
def test_what_cannot_be_pruned_is_refused_before_a_run_begins(command, trained, renamed, shapes):
    assert "lacks classes" in command("prune", renamed("a", "b", "c"), "--data", shapes).err
    assert (
        "times as fast. Give a lower"
        in command("prune", trained.best, "--data", shapes, "--speedup", 50).err
    )
    assert not Path("logs").exists()


def test_a_teacher_gives_the_students_classes_and_the_same_boxes(trained):
    own = open_model(trained.best).info
    heads = tuple(replace(head, scale_x_y=4) for head in own.heads)
    student, images = replace(own, classes=own.classes[::-2], heads=heads), blotches((64, 64))[None]
    (taught,), (original,) = (
        open_teacher(trained.best, student)(images),
        yolov3.load(trained.best).engine(images),
    )
    (_, boxes, scores), (_, expected, all_scores) = (
        decode(taught, heads[0]),
        decode(original, own.heads[0]),
    )
    np.testing.assert_allclose(boxes, expected, atol=0.01)
    np.testing.assert_allclose(scores, all_scores[:, ::-2], atol=1e-6)
    assert np.abs([*distillation_loss([taught], [taught], heads).values()]).max() < 1e-3
    assert np.min([*distillation_loss([taught + 0.5], [taught], heads).values()]) > 0.01
