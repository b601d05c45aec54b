"""YOLO text sets as other tools leave them: read rightly, or refused with the cause."""

from pathlib import Path

import numpy as np
import pytest

from tests.helpers import objects, save_image, voc_xml, write
from yolov3 import UserError, load_dataset
from yolov3.data.load import read_dataset

BOX = "0.7 0.5 0.2 0.4"
PIXELS = pytest.approx([120, 30, 160, 70], abs=1e-3)
FOLDERS = "train: images/train\nval: images/val\n"


def add(image, text=f"0 {BOX}"):
    save_image(image, (200, 100))
    if text is not None:
        write(Path(image.replace("images/", "labels/")).with_suffix(".txt"), text)


def yaml_set(settings=FOLDERS, text=f"0 {BOX}", folders=("images/train", "images/val")):
    for index, folder in enumerate(folders):
        for number in range(2):
            add(f"d/{folder}/{index}{number}.png", text)
    return write("d/data.yaml", f"{settings}names: [cat, dog]\n")


def sizes(dataset):
    return {split: len(samples) for split, samples in dataset.splits.items()}


def names(dataset):
    return {stem: [name for name, _ in found] for stem, found in objects(dataset).items()}


def test_each_folder_goes_by_its_own_class_list():
    for name in ("cat", "dog"):
        add(f"d/{name}s/{name}.png")
        add(f"d/{name}s/more/{name} 2.png")
        write(f"d/{name}s/classes.txt", name)
    expected = {"cat": ["cat"], "cat 2": ["cat"], "dog": ["dog"], "dog 2": ["dog"]}
    assert names(load_dataset("d")) == expected
    assert names(load_dataset(write("d/all.txt", "cats/cat.png\ndogs/dog.png"))) == {
        "cat": ["cat"],
        "dog": ["dog"],
    }
    add("d/others/a.png")
    with pytest.raises(UserError, match="others has no class list"):
        load_dataset("d")


def test_a_folder_with_no_class_list_goes_by_those_that_agree():
    for folder, listed in (("a", "cat"), ("b", "cat\ndog")):
        add(f"d/{folder}/{folder}.png")
        write(f"d/{folder}/classes.txt", listed)
    add("d/c/c.png", f"1 {BOX}")
    assert names(load_dataset("d")) == {"a": ["cat"], "b": ["cat"], "c": ["dog"]}


@pytest.mark.parametrize("chosen", ["chosen.txt", "d/my_classes.txt"])
@pytest.mark.parametrize(
    ("path", "files"),
    [
        ("d", {"classes.txt": "cat\ndog\nowl"}),
        ("d", {"labels/classes.txt": "cat\ndog\nowl"}),
        ("d", {"data.yaml": "train: images\nnames: [cat, dog, owl]"}),
        ("d/x.yaml", {"x.yaml": "train: images", "labels/classes.txt": "cat\ndog\nowl"}),
        (
            "d/x.data",
            {"x.data": "train=x.txt\nnames=x", "x": "cat\ndog\nowl", "x.txt": "images/a.png"},
        ),
        ("d/x.txt", {"x.txt": "images/a.png", "labels/classes.txt": "cat\ndog\nowl"}),
        ("d/x.txt", {"x.txt": "images/a.png 120,30,160,70,0", "x.names": "cat\ndog\nowl"}),
    ],
)
def test_given_classes_pick_by_name_from_a_sets_own(path, files, chosen):
    add("d/images/a.png")
    for name, text in files.items():
        write(f"d/{name}", text)
    dataset = load_dataset(path, write(chosen, "dog\ncat"))
    assert (dataset.classes, objects(dataset)) == (("dog", "cat"), {"a": [("cat", PIXELS)]})


def test_class_lists_that_disagree_are_named():
    add("d/a.png")
    write("d/classes.txt", "cat\ndog")
    with pytest.raises(UserError, match="picks none of them"):
        load_dataset("d", write("other.txt", "chat\nchien"))
    for given in (write("d/obj.names", "dog\ncat"), None):
        with pytest.raises(UserError, match="number the classes differently"):
            load_dataset("d", given)
    yaml_set()
    write("d/labels/val/classes.txt", "dog\ncat")
    assert "classes.txt has other class names" in load_dataset("d").notes[0]


def test_our_own_class_file_does_not_conflict_with_the_sets(command):
    for number in range(4):
        add(f"d/{number}.png", f"{number % 2} {BOX}")
    write("d/classes.txt", "cat\ndog")
    chosen = write("chosen.txt", "dog\ncat")
    assert command("annotate", "d", "--out", "d", "--classes", chosen).status == 0
    expected = {"0": ["cat"], "1": ["dog"], "2": ["cat"], "3": ["dog"]}
    assert names(load_dataset("d")) == names(load_dataset("d/2007_train.txt")) == expected


@pytest.mark.parametrize(
    ("shape", "keypoints"),
    [
        ("kpt_shape: [2, 2]\n", ".65 .4 .75 .6"),
        ("kpt_shape: [2, 3]\n", ".65 .4 2 .75 .6 1"),
        ("kpt_shape: [1, 2]\n", ".1 .1"),
        ("", ".65 .4 2 0 0 0"),
        ("", ".65 .4 1"),
    ],
)
def test_a_pose_line_is_its_box(shape, keypoints):
    dataset = load_dataset(yaml_set(FOLDERS + shape, f"0 {BOX} {keypoints}"))
    assert list(objects(dataset).values()) == [[("cat", PIXELS)]] * 4


@pytest.mark.parametrize(
    ("settings", "line", "message"),
    [
        ("", f"{BOX} 0.83", "extra columns"),
        ("", f"{BOX} 7", "extra columns"),
        ("", f"0.83 {BOX}", "extra columns"),
        ("", f"{BOX} 0.83 1", "extra columns"),
        ("", f"{BOX} 1 0.83", "extra columns"),
        ("", f"{BOX} 0.83 12", "extra columns"),
        ("", ".6 .3 .8 .3 .8 .7 .6 .7 0.83", "extra columns"),
        ("", ".6 .3 .8 .3 .8 .7 .6 .7 0.83 1", "extra columns"),
        ("", f"{BOX} .65 .4 .75 .6", "kpt_shape"),
        ("", f"{BOX} .65 .4 .9 .75 .6 .8", "kpt_shape"),
        ("", ".5 .5 .6 .6 .3 .3 .7 .3 0 0 .5 .7", "kpt_shape"),
        ("kpt_shape: [3, 2]\n", f"{BOX} .65 .4 .75 .6", "a line has 11 values, not 9"),
    ],
)
def test_more_numbers_than_a_box_are_not_taken_for_a_polygon(settings, line, message):
    dataset = read_dataset(yaml_set(FOLDERS + settings, f"0 {line}"))
    assert (dataset.samples, len(dataset.problems)) == ([], 4)
    assert "00.txt, line 1: " in dataset.problems[0] and message in dataset.problems[0]


@pytest.mark.parametrize("corners", [3, 4, 12, None])
def test_turned_boxes_and_polygons_among_boxes_are_the_boxes_around_them(corners):
    rng, expected = np.random.default_rng(0), {}
    for number in range(20):
        turns = np.linspace(0, 2 * np.pi, corners or rng.integers(3, 9), endpoint=False)
        turns += rng.uniform(0, 7)
        offsets = rng.uniform(0.05, 0.3, 2) * np.transpose([np.cos(turns), np.sin(turns)])
        points = (rng.uniform(0.1, 0.9, 2) + offsets).clip(0, 1)
        add(f"d/{number}.png", f"0 {BOX}\n0 {' '.join(map(str, points.ravel()))}")
        around = np.append(points.min(axis=0), points.max(axis=0)) * [200, 100, 200, 100]
        expected[str(number)] = [("0", PIXELS), ("0", pytest.approx(around, abs=1e-3))]
    assert objects(load_dataset("d")) == expected


@pytest.mark.parametrize("keys", ["Train Validation Test", "training VALID testing"])
def test_split_keys_in_any_spelling(keys):
    folders = ["images/a", "images/b", "images/c"]
    lines = "".join(f"{key}: {each}\n" for key, each in zip(keys.split(), folders, strict=True))
    dataset = load_dataset(yaml_set(lines, folders=folders))
    assert (sizes(dataset), dataset.notes) == ({"train": 2, "val": 2, "test": 2}, [])


def test_a_key_that_is_not_understood_or_comes_twice_is_named():
    dataset = load_dataset(yaml_set("train: images/train\nholdout: images/val\nepochs: 3\n"))
    assert (sizes(dataset), len(dataset.notes)) == ({"train": 2}, 1)
    assert "'holdout' is not" in dataset.notes[0]
    with pytest.raises(UserError, match="'all' is not"):
        load_dataset(yaml_set("all: images\n"))
    with pytest.raises(UserError, match="'train' is given twice"):
        load_dataset(yaml_set("train: images/train\ntrain: images/val\n"))


def test_image_sets_in_any_spelling_and_those_not_understood():
    lists = {"Train": "0\n1", "Validation": "2", "Test": "3", "holdout": "4", "cat_Train": "0  1"}
    for number, (name, text) in enumerate(lists.items()):
        save_image(f"d/JPEGImages/{number}.jpg")
        write(f"d/Annotations/{number}.xml", voc_xml(("cat", [1, 1, 9, 9])))
        write(f"d/ImageSets/Main/{name}.txt", text)
    dataset = load_dataset("d")
    assert sizes(dataset) == {"train": 2, "val": 1, "test": 1}
    assert dataset.notes[0].endswith(f"or test: {Path('d/ImageSets/Main/holdout.txt')}")


def test_a_training_list_brings_its_siblings_in_any_spelling():
    for name in ("Train", "Validation", "Test"):
        save_image(f"{name}.png")
        write(f"{name}.txt", f"{name}.png 1,1,9,9,0")
    assert sizes(load_dataset("Train.txt")) == {"train": 1, "val": 1, "test": 1}


@pytest.mark.parametrize(
    "paths",
    [
        "train: /content/set/train/images\nval: /content/set/valid/images\n",
        "train: C:\\set\\day\\images\nval: C:\\set\\night\\images\n",
        "train: ../train/images\n",
    ],
)
def test_a_stale_path_is_not_cut_down_to_the_folder_of_all_images(paths):
    with pytest.raises(UserError, match=r"'train' names .*images, which is not there"):
        load_dataset(yaml_set(paths))


@pytest.mark.parametrize("test", ["../test/images", "test/images", "/content/held out/images"])
def test_a_missing_test_folder_does_not_become_the_training_set(test):
    dataset = load_dataset(yaml_set(f"train: images\ntest: {test}\n", folders=["images"]))
    assert sizes(dataset) == {"train": 2}
    assert f"'test' names {test}, which is not there" in dataset.notes[0]


def test_a_stale_path_that_keeps_its_split_is_followed():
    paths = "train: /content/test/images/train\nval: D:\\my set\\images\\val\n"
    assert sizes(load_dataset(yaml_set(paths))) == {"train": 2, "val": 2}


def test_stale_lists_do_not_meet_in_one_image():
    save_image("d/images/a.png")
    write("d/val.txt", "/old/valid/images/a.png 1,1,9,9,0")
    with pytest.raises(UserError, match="could be either"):
        load_dataset(write("d/train.txt", "/old/train/images/a.png 1,1,9,9,0"))


def test_a_deleted_image_is_not_replaced_by_a_namesake():
    save_image("d/a.png")
    save_image("d/night/b.png")
    dataset = read_dataset(write("d/list.txt", "/old/night/a.png 1,1,9,9,0"))
    assert "there is no image /old/night/a.png" in dataset.problems[0]


def test_in_a_yaml_set_no_label_file_means_background_unless_most_have_none(command):
    yaml_set(FOLDERS + "test: images/test\n")
    for name in ("train/a", "train/b", "val/c", "test/d"):
        add(f"d/images/{name}.png", None)
    dataset = load_dataset("d")
    assert (sizes(dataset), names(dataset)["c"]) == ({"train": 4, "val": 3}, [])
    assert "Took 3 images with no label file as background" in dataset.notes[0]
    assert "Skipped 1 unlabelled" in dataset.notes[1]
    command("annotate", "d")
    assert names(load_dataset("2007_train.txt")) == names(dataset)
    add("d/images/train/e.png", None)
    assert sizes(load_dataset("d")) == {"train": 2, "val": 2}


def test_a_label_file_with_no_image_is_named():
    yaml_set()
    write("d/labels/val/renamed.txt", f"0 {BOX}")
    assert "1 label file with no image" in load_dataset("d").notes[0]


def test_a_box_and_two_fractions_on_every_line_is_not_taken_for_a_triangle():
    dataset = read_dataset(yaml_set(text=f"0 {BOX} 0.83 0.91"))
    assert (dataset.samples, len(dataset.problems)) == ([], 4)
    assert "a box and two extra columns" in dataset.problems[0]


@pytest.mark.parametrize(
    ("line", "box"),
    [
        (".8 .7 .8 .3 .6 .3", [120, 30, 160, 70]),  # as a box, this would be outside the image
        (".2 .2 .3 .2 .3 .6 .3 .6", [40, 20, 60, 60]),  # the last point repeated
    ],
)
def test_triangles_that_can_be_nothing_else_are_read(line, box):
    found = objects(load_dataset(yaml_set(text=f"0 {line}")))
    assert list(found.values()) == [[("cat", pytest.approx(box, abs=1e-3))]] * 4
