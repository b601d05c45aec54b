from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import yolov3
from nets.distillation import distillation_loss
from tests.helpers import blotches
from utils.anchors import decode
from yolov3.models.load import open_model
from yolov3.training.pruning import selection
from yolov3.training.teacher import open_teacher


@pytest.fixture(autouse=True)
def _time_is_the_count_of_weights(monkeypatch):
    def weights(graph, _):
        return sum(layer.kernel.size for layer in graph.layers if hasattr(layer, "kernel"))

    monkeypatch.setattr(selection, "_runner", weights)
    monkeypatch.setattr(selection, "_times_faster", lambda one, other: other / one)


@pytest.mark.slow
def test_a_pruned_model_is_an_ordinary_smaller_one_that_still_detects(
    command, trained, shapes, monkeypatch
):
    # On eight validation images, one box moves AP50 by as much as an export may lose.
    monkeypatch.setattr("yolov3.exporting.export._MAX_AP50_LOSS", 0.2)
    result = command(
        "prune",
        trained.folder,
        "--data",
        shapes,
        "--speedup",
        1.5,
        "--epochs",
        4,
        "--int8",
        "--out",
        "small",
    )
    assert result.status == 0, result.err
    assert all(word in result.out for word in ("AP50", "ms in the network", "MB", "best-int8.xml"))
    before, after = (open_model(each).build().count_params() for each in (trained.best, "small"))
    assert 1.5 < before / after < 2.5
    assert yolov3.evaluate("small", shapes).ap50 > 0.6 * yolov3.evaluate(trained.best, shapes).ap50
    assert yolov3.export("small", format="darknet", out="small.weights").score_difference < 0.01

    original, pruned = open_model(trained.best).info, open_model("small").info
    assert replace(pruned, threshold=original.threshold, box_voting=original.box_voting) == original
    record = (run := yolov3.Run(Path("small"))).read_record()
    assert (record["options"]["teacher"], record["schedule"]["frozen_steps"]) == (
        str(trained.best),
        0,
    )
    assert run.report.is_file()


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
