"""Lists of images split a set, whatever its label format."""

import base64
from pathlib import Path

import pytest

from tests.data.label_files import FORMATS, csv, images, label_in, labelme, shape
from tests.helpers import write
from yolov3 import load_dataset

SPLIT = {"a": "train", "b": "train", "c": "val", "e": "test"}


def splits(path):
    dataset = load_dataset(path)
    return {each.image.stem: name for name, samples in dataset.splits.items() for each in samples}


def write_lists(folder, line="{}"):
    for split in set(SPLIT.values()):
        lines = [line.format(stem) for stem in SPLIT if SPLIT[stem] == split]
        write(f"{folder}/{split}.txt", "\n".join(lines))


@pytest.mark.parametrize("label_format", FORMATS)
@pytest.mark.parametrize(("folder", "line"), [("d/ImageSets/Main", "{}"), ("d", "./{}.png")])
def test_listed_splits_are_read_and_kept(command, label_format, folder, line):
    images(*(f"d/{stem}.png" for stem in SPLIT))
    for stem in SPLIT:
        label_in(label_format, stem)
    write_lists(folder, line)
    assert splits("d") == SPLIT
    assert command("annotate", "d").status == 0
    assert splits("2007_train.txt") == SPLIT


@pytest.mark.parametrize("folder", ["d/ImageSets/Main", "d"])
def test_lists_of_labelme_files_whose_images_are_embedded(folder):
    images(*(f"{stem}.png" for stem in SPLIT))
    for stem in SPLIT:
        embedded = base64.b64encode(Path(f"{stem}.png").read_bytes()).decode()
        write(f"d/{stem}.json", labelme(shape(), name=f"{stem}.png", imageData=embedded))
    write_lists(folder, "{}.json")
    assert splits("d") == SPLIT


def test_a_split_that_the_label_files_give_comes_before_lists():
    images("d/a.png", "d/c.png")
    write("d/train.csv", csv("c.png"))
    write("d/val.csv", csv("a.png"))
    write_lists("d")
    assert splits("d") == {"a": "val", "c": "train"}
