import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import yolov3
from tests.evaluation.stubs import score
from tests.evaluation.test_error_analysis import noisy_set
from tests.helpers import detections, sample
from yolov3.evaluation.bootstrap import resampled_ap
from yolov3.evaluation.coco import Matcher
from yolov3.evaluation.compare import Comparison, Contender, Difference
from yolov3.evaluation.label_mistakes import likely_mistakes


def test_a_resample_scores_as_the_repeated_images_would():
    samples, found = noisy_set(0, 12)
    resampled = resampled_ap(Matcher(samples, found))
    for aps, times in zip(
        resampled[:5], np.random.default_rng(0).multinomial(12, [1 / 12] * 12, 5), strict=True
    ):
        drawn = np.repeat(np.arange(12), times)
        scores = score([samples[i] for i in drawn], [found[i] for i in drawn], "abc")
        assert (aps.mean(), aps[0]) == pytest.approx((scores.ap, scores.ap50), abs=0.005)


@pytest.mark.slow
def test_a_real_difference_is_told_from_none(command, trained, renamed, shapes):
    wrong = renamed("<b>", "triangle", "square")
    models = ["--model", trained.best, "--model", trained.folder, "--model", wrong]
    result = command("evaluate", shapes, *models, "--out", "out", "--json", "scores.json")
    first, same, worse = json.loads(Path("scores.json").read_text())["models"]
    assert (
        list(first["scores"]["classes"])
        == list(worse["scores"]["classes"])
        == ["square", "triangle"]
    )
    assert same["ap_difference"] == [0, 0, 0]
    assert worse["ap_difference"][1] < worse["ap_difference"][0] < worse["ap_difference"][2] < 0
    assert first["megabytes"] == trained.best.stat().st_size / 1e6
    assert first["milliseconds"] > first["network_milliseconds"] > 0
    assert "between run and best.keras may well be chance" in result.out
    assert "renamed.keras is worse than best.keras, by more than chance" in result.out
    assert Path("out/report.html").read_text().count('class="pair differing"') == 8
    with pytest.raises(yolov3.UserError, match="is in every model"):
        yolov3.compare([trained.best, renamed("x", "y", "z")], shapes)


@pytest.mark.parametrize("images", [4, 19, 20])
def test_few_images_get_no_interval_and_no_verdict(images):
    scores = replace(score(*noisy_set(0, 12), "abc"), images=images, ap=0.5, ap50=0.8)
    worse = replace(scores, ap=0.3, ap50=0.7)
    gaps = Difference(-0.2, -0.3, -0.1), Difference(-0.1, -0.15, -0.05)
    text = str(Comparison((Contender("a", scores, 1, 1, 1), Contender("b", worse, 1, 1, 1, *gaps))))
    enough = images == 20
    assert ("(-0.300 to -0.100)" in text) == ("interval" in text) == ("is worse" in text) == enough
    assert (f"by -0.200 in AP and -0.100 in AP50, on only {images} images" in text) != enough


def test_each_kind_of_label_mistake_is_found_and_sound_labels_are_not():
    def at(x, width=100):
        return [x, 0, x + width, 100]

    labels = sample([at(0), at(200), at(400, 250), at(800)], [0, 1, 0, 0], crowd=[0, 0, 0, 1])
    boxes = [at(0), at(200), at(400), at(680), at(810, 30), at(0), at(680)]
    found = detections(boxes, [0.9, 0.8, 0.9, 0.7, 0.9, 0.5, 0.3], [0, 0, 0, 2, 0, 1, 1])
    mistakes = likely_mistakes([labels], [found])
    assert {(each.kind, each.label, each.class_id) for each in mistakes} == {
        ("wrong class", 1, 0),
        ("loose", 2, 0),
        ("missing", None, 2),
    }
    assert len(mistakes) == 3
    assert likely_mistakes([sample([])], [detections([], [])]) == []


@pytest.mark.slow
def test_check_ranks_a_removed_label(command, trained, devkit):
    for path in sorted(devkit.glob("Annotations/*.xml"))[:10]:
        path.write_text("<annotation></annotation>")
    assert (
        "missing"
        in command("check", devkit, "--model", trained.best, "--quick", "--out", "out").out
    )
    with Path("out/label-mistakes.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    suspicions = [float(row["suspicion"]) for row in rows]
    assert suspicions == sorted(suspicions, reverse=True)
    assert all(
        int(Path(row["image"]).stem) < 10 for row in [r for r in rows if r["kind"] == "missing"][:3]
    )
    assert "may be missing" in Path("out/label-mistakes.html").read_text()
