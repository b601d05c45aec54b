import pytest

from tests.helpers import sample
from yolov3 import Recipe
from yolov3.training.data.mirroring import handed_classes
from yolov3.training.defaults import full_recipe


@pytest.mark.parametrize(
    "handed",
    [
        ["turn_left", "turn_right"],
        ["Left Hand", "Right Hand"],
        ["keepRight"],
        ["turnleft", "turnright"],
        ["LEFT-1"],
        ["kidney_L", "kidney_R"],
        ["L eye", "R eye"],
        ["thread LH", "thread RH"],
        ["links abbiegen"],
        ["左转", "右转"],
        ["arrow_east", "arrow_west"],
        ["b", "d", "p", "q"],
        ["<", ">"],
        ["clockwise"],
    ],
)
def test_names_that_say_left_or_right_are_found(handed):
    assert handed_classes(["stop", *handed, "car"]) == handed


def test_other_names_are_not():
    names = ["copyright", "upright piano", "leftovers", "size_L", "size_M", "yeast", "bog", "dog"]
    assert handed_classes(names) == []


@pytest.mark.parametrize(
    ("classes", "given", "flip"),
    [(["cat"], None, True), (["turn_left"], None, False), (["right whale"], True, True)],
)
def test_handed_classes_are_mirrored_only_on_request(classes, given, flip):
    assert full_recipe(Recipe(flip=given), [sample([0, 0, 9, 9])], classes, (96, 96)).flip == flip
