"""The threshold for suggestions follows what the user keeps."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.helpers import save_image
from tests.labelling.clients import StubDetector, box
from yolov3.labelling.threshold import Verdicts, trusted_threshold
from yolov3.models.trained_on import image_hashes

SURE, FAINT = (8, 8, 40, 30), (42, 4, 60, 20)


@pytest.fixture
def page(client, stub_model):
    stub_model.objects = [("cat", SURE, 0.9), ("cat", FAINT, 0.4), ("kite", (1, 1, 5, 5), 0.95)]
    for number in range(4):
        save_image(f"set/{number}.jpg", seed=number)
    return client("set", model="m", classes=["Cat", "dog"])


def suggested_after(page, *boxes):
    page.label(0, *boxes)
    page.walk()
    return [tuple(each["box"]) for each in page.open("3.jpg")["boxes"]]


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ([box("Cat", *FAINT)], [SURE, FAINT]),
        ([box("Cat", *FAINT, difficult=True)], [SURE, FAINT]),
        ([box("dog", *FAINT)], [SURE]),
        ([], [SURE]),
    ],
)
def test_faint_boxes_are_suggested_only_while_the_user_keeps_them(page, second, expected):
    assert suggested_after(page, box("Cat", *SURE), *second) == expected


def test_an_image_that_the_model_has_learned_says_nothing(page, monkeypatch):
    learned = image_hashes([page.session.store.pictures[0].image])
    monkeypatch.setattr(StubDetector, "info", SimpleNamespace(trained_on=learned))
    assert suggested_after(page, box("Cat", *SURE)) == [SURE, FAINT]


def test_an_unfinished_image_says_nothing(page):
    page.ask("PUT", "pictures/0", boxes=[box("Cat", *SURE)], version=page.open("0.jpg")["version"])
    page.walk()
    assert len(page.open("3.jpg")["boxes"]) == 2


@pytest.mark.parametrize("seed", range(5))
def test_one_box_in_five_is_false_where_scores_are_chances(seed):
    rng = np.random.default_rng(seed)
    scores = rng.random((50, 200))
    verdicts = [Verdicts(each, rng.random(200) < each) for each in scores]
    assert trusted_threshold(verdicts, 0.25) == pytest.approx(0.6, abs=0.04)


def test_a_model_that_is_often_wrong_still_suggests_what_it_is_sure_of():
    verdicts = [Verdicts(np.array([0.95, 0.9]), np.array([False, True]))]
    assert trusted_threshold(verdicts, 0.25) == 0.7
