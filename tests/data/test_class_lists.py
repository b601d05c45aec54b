"""A Python list serves wherever a class file does."""

from pathlib import Path

import pytest

from tests.data.label_files import images
from tests.helpers import objects, write
from yolov3 import UserError, load_dataset
from yolov3.data.splits.annotate import AnnotateOptions, split_and_list


@pytest.fixture
def numbered():
    for number in range(4):
        images(f"d/{number}.png")
        write(f"d/{number}.txt", f"{number % 2} .7 .5 .2 .4")


@pytest.mark.parametrize("kind", [list, tuple])
def test_a_list_names_and_picks_as_a_file_does(numbered, kind):
    from_file = load_dataset("d", write("names.txt", "dog\ncat"))
    assert objects(load_dataset("d", classes=kind(["dog", "cat"]))) == objects(from_file)
    write("d/classes.txt", "cat\ndog")
    picked = load_dataset("d", classes=kind(["dog"]))
    assert (picked.classes, [len(each.boxes) for each in picked.samples]) == (("dog",), [0, 1] * 2)
    split_and_list(Path("d"), AnnotateOptions(classes=kind(["dog", "cat"])))
    assert load_dataset("2007_train.txt").classes == ("dog", "cat")


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        ([], "The class list names 0 classes"),
        (["cat", "cat"], "The class list names the class 'cat' 2 times"),
        (["cat", " "], "class 1 has no name"),
        (["chat", "chien"], r"the class list \(chat, chien\) picks none"),
        ({0: "cat", 1: "dog"}, "The classes are a dict"),
        ({"cat", "dog"}, "The classes are a set"),
    ],
)
def test_a_bad_list_is_refused_with_its_cause(numbered, classes, message):
    write("d/classes.txt", "cat\ndog")
    with pytest.raises(UserError, match=message):
        load_dataset("d", classes)
