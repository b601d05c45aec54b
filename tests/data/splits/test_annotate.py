import os
import shutil
import sys
from pathlib import Path

import pytest
from PIL import Image

import yolov3
from tests.helpers import ROOT, objects, python, save_image, voc_xml, write
from yolov3 import UserError, load_dataset
from yolov3.data.dataset import SPLITS
from yolov3.data.splits.annotate import AnnotateOptions, split_and_list
from yolov3.data.splits.assign import with_validation

MAIN = Path("VOCdevkit/VOC2007/ImageSets/Main")


def add(folder, names, label="circle", start=100):
    for seed, name in enumerate(names, start):
        save_image(f"{folder}/JPEGImages/{name}.jpg", seed=seed)
        write(f"{folder}/Annotations/{name}.xml", voc_xml((label, [5, 5, 30, 30])))


def listed(folder="."):
    splits = load_dataset(f"{folder}/2007_train.txt").splits
    return {each.image.stem: split for split, samples in splits.items() for each in samples}


def sizes(splits):
    return [list(splits.values()).count(name) for name in ("train", "val", "test")]


def test_the_script_writes_lists_that_hold_the_labels(devkit):
    result = python(ROOT / "voc_annotation.py")
    assert result.out.split()[:7] == ["train", "val", "test", "Images", "28", "8", "4"]
    assert Path("2007_classes.txt").read_text() == "circle\nsquare\ntriangle\n"
    path, first_box, *_ = Path("2007_train.txt").read_text().split()
    assert path.startswith("VOCdevkit/VOC2007/JPEGImages/")
    assert [value.isdigit() for value in first_box.split(",")] == [True] * 5
    assert objects(load_dataset("2007_train.txt")) == objects(load_dataset(devkit))
    assert len((MAIN / "trainval.txt").read_text().split()) == 36


@pytest.mark.parametrize(
    ("images", "expected"), [(2, [1, 1, 0]), (20, [14, 4, 2]), (300, [240, 30, 30])]
)
def test_even_a_small_set_gets_a_validation_split(command, images, expected):
    add("d", map(str, range(images)))
    command("annotate", "d")
    assert sizes(listed()) == expected


def test_the_split_follows_the_seed(command, shapes):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        command("annotate", shutil.copytree(shapes, f"{name}/d"), "--out", name, "--seed", seed)
    assert listed("a") == listed("b") != listed("c")


def test_a_week_later_no_image_has_changed_split(command, devkit):
    command("annotate")
    before = listed()
    gone = [name for name, split in before.items() if split == "test"]
    for name in gone:
        (devkit / f"JPEGImages/{name}.jpg").rename(f"{name}.jpg")
    add(devkit, [f"new {n}" for n in range(30)], label="arrow")

    assert command("annotate", "--seed", 5).status == 0
    after = listed()
    assert {name: after.get(name) for name in before} == before | dict.fromkeys(gone)
    assert sizes(after) == [47, 13, 6]
    assert Path("2007_classes.txt").read_text() == "circle\nsquare\ntriangle\narrow\n"
    assert set(gone).isdisjoint((MAIN / "test.txt").read_text().splitlines())

    for name in gone:
        Path(f"{name}.jpg").rename(devkit / f"JPEGImages/{name}.jpg")
    command("annotate")
    assert listed() == after | before


def test_modes(command, devkit):
    command("annotate", "--annotation-mode", 1)
    assert ((MAIN / "val.txt").exists(), Path("2007_train.txt").exists()) == (True, False)
    add(devkit, ["new"])
    split = {path: path.read_bytes() for path in MAIN.iterdir()}
    assert "Left out 1 image" in command("annotate", "--annotation-mode", 2).err
    assert (len(listed()), {path: path.read_bytes() for path in MAIN.iterdir()}) == (40, split)


def test_read_only_data_keeps_its_split_beside_the_lists(command, devkit):
    devkit.chmod(0o555)
    command("annotate", "--out", "lists")
    before = listed("lists")
    devkit.chmod(0o755)
    add(devkit, ["new"])
    command("annotate", "--out", "lists", "--seed", 9)
    assert not MAIN.exists()
    assert before.items() < listed("lists").items()


def test_a_missing_validation_split_comes_from_training_images_only(command, devkit):
    write(MAIN / "train.txt", "".join(f"{n:04}\n" for n in range(30)))
    write(MAIN / "test.txt", "".join(f"{n:04}\n" for n in range(30, 40)))
    command("annotate")
    assert sizes(listed()) == [24, 6, 10]
    assert {name for name, split in listed().items() if split == "test"} == {
        f"{n:04}" for n in range(30, 40)
    }


def test_another_data_sets_lists_are_not_replaced_unasked(command, devkit):
    command("annotate")
    before = Path("2007_train.txt").read_bytes()
    add("other", map(str, range(5)), label="dog")
    assert "another data set" in command("annotate", "other").err
    assert (Path("2007_train.txt").read_bytes(), Path("other/ImageSets").exists()) == (
        before,
        False,
    )
    command("annotate", "other", "--force")
    assert Path("2007_classes.txt").read_text() == "dog\n"


@pytest.mark.parametrize(
    "change",
    [
        lambda d: write(d / "Annotations/0003.xml", voc_xml(("circle", [1, 1, 9, 9]))),
        lambda d: (d / "Annotations/0003.xml").unlink(),
        lambda d: (d / "JPEGImages/0003.jpg").unlink(),
        lambda d: add(d, ["new"]),
        lambda d: write(MAIN / "test.txt", "0003\n"),
    ],
)
def test_training_refuses_lists_older_than_their_labels(command, devkit, change):
    command("annotate")
    change(devkit)
    result = command("train")
    assert result.status == 1
    assert "2007_train.txt is older than the labels" in result.err


def test_lists_survive_a_move_of_the_whole_project(command, devkit):
    Path("project").mkdir()
    Path("VOCdevkit").rename("project/VOCdevkit")
    command("annotate", "project/VOCdevkit", "--out", "project/my lists")
    shutil.copytree("project", "moved", copy_function=shutil.copyfile)
    shutil.rmtree("project")
    assert len(listed("moved/my lists")) == 40


def test_difficult_objects_stay_out_of_the_lists_but_are_not_background(command, devkit):
    hard = ("circle", [1, 1, 9, 9], "<difficult>1</difficult>")
    write(devkit / "Annotations/0003.xml", voc_xml(hard, size=(256, 256)))
    command("annotate")
    assert "0003.jpg\n" in "".join(path.read_text() for path in Path().glob("2007_*.txt"))
    (sample,) = (
        each for each in load_dataset("2007_train.txt").samples if each.image.stem == "0003"
    )
    assert (sample.boxes.tolist(), sample.difficult.tolist()) == ([[1, 1, 9, 9]], [True])


def test_no_boxes_at_all_is_an_error(command):
    save_image("d/a.jpg")
    write("d/a.xml", voc_xml())
    result = command("annotate", "d")
    assert (result.status, list(Path().glob("2007_*"))) == (1, [])
    assert "has no boxes" in result.err


def test_near_duplicates_stay_together_and_rare_classes_stay_in_training(command, devkit):
    for path in list(devkit.glob("JPEGImages/*")):
        with Image.open(path) as image:
            image.point(lambda level: level * 0.9).save(
                path.with_stem(f"{path.stem}-copy"), quality=60
            )
        shutil.copy(
            devkit / f"Annotations/{path.stem}.xml", devkit / f"Annotations/{path.stem}-copy.xml"
        )
    for number in range(10):
        add(devkit, [f"rare {number}"], label=f"class {number}", start=number)
    command("annotate")
    splits = listed()
    assert all(splits[f"{n:04}"] == splits[f"{n:04}-copy"] for n in range(40))
    assert {splits[f"rare {n}"] for n in range(10)} == {"train"}
    assert sizes(splits) == [64, 18, 8]


def test_frames_that_are_all_alike_still_get_a_validation_split(command):
    for number in range(10):
        add("d", [number], start=0)
    assert "will be too high" in command("annotate", "d").err
    assert sizes(listed()) == [7, 2, 1]


@pytest.mark.slow
def test_other_formats_are_listed_without_writing_into_them(command, shared):
    assert command("annotate", shared / "data/coco206").status == 0
    assert sum(sizes(listed())) == 206
    assert command("annotate", shared / "data/oranges", "--out", "oranges").status == 0
    assert sizes(listed("oranges")) == [59, 8, 12]


def test_training_holds_out_the_same_images_each_time_and_writes_nothing(shapes):
    first, second = (with_validation(load_dataset(shapes)).splits for _ in range(2))
    assert [each.image for each in first["val"]] == [each.image for each in second["val"]]
    assert (len(first["train"]), len(first["val"])) == (32, 8)
    assert not (shapes / "ImageSets").exists()


def test_one_image_is_too_few():
    add("d", ["only"])
    with pytest.raises(UserError, match="too few"):
        with_validation(load_dataset("d"))


def own_split(line="{}", names=("train", "val", "test")):
    """Splits 20 images in `d` as a user would, and returns each one's split."""
    add("d", [f"{n:03}" for n in range(20)])
    parts = {"train": range(10), "val": range(10, 15), "test": range(15, 20)}
    for name, numbers in zip(names, parts.values(), strict=True):
        text = "".join(line.format(f"{n:03}") + "\n" for n in numbers)
        write(f"d/{name}.txt" if "/" in name else f"d/ImageSets/Main/{name}.txt", text)
    return {f"{n:03}": split for split, numbers in parts.items() for n in numbers}


def texts(folder="d"):
    return {path: path.read_bytes() for path in Path(folder).rglob("*.txt")}


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("{}.JPG", ("Train", "Validation", "Test")),
        ("JPEGImages/{}.jpg", ("train", "val", "test")),
        ("C:\\my set\\JPEGImages\\{}.jpg", ("train", "valid", "test")),
        ("./JPEGImages/{0}.jpg ./Annotations/{0}.xml", ("train", "val", "test")),
        ("{}.xml", ("train", "val", "test")),
        ("{}", ("ImageSets/train", "ImageSets/val", "ImageSets/test")),
        ("data/JPEGImages/{}.jpg", ("./train", "./valid", "./test")),
    ],
)
def test_a_users_split_is_kept_however_it_is_written(command, line, names):
    split = own_split(line, names)
    before = texts()
    assert [len(each) for each in load_dataset("d").splits.values()] == [10, 5, 5]
    add("d", ["new"], start=0)
    assert command("annotate", "d").status == 0
    assert listed() == split | {"new": "train"}
    assert all(path.read_bytes().startswith(text) for path, text in before.items())


@pytest.mark.parametrize(("data", "out"), [("d", "d"), ("d", "."), ("d/VOC", "d"), ("d/VOC", ".")])
def test_a_users_training_lists_are_their_split(command, data, out):
    split = own_split("VOC\\JPEGImages\\{}.jpg 5,5,30,30,0", [f"./2007_{s}" for s in SPLITS])
    Path("d/VOC").mkdir()
    for folder in ("JPEGImages", "Annotations"):
        Path("d", folder).rename(f"d/VOC/{folder}")
    for seed in (1, 2):
        assert command("annotate", data, "--out", out, "--seed", seed).status == 0
        assert listed(out) == split


@pytest.mark.parametrize("line", ["d/JPEGImages/000.jpg", "d/JPEGImages/015.jpg\nlost/a.jpg"])
def test_a_users_lists_that_say_something_else_are_not_replaced_unasked(command, line):
    own_split()
    write("2007_test.txt", line)
    assert "--force" in command("annotate", "d").err
    assert Path("2007_test.txt").read_text() == line


def test_a_line_that_fits_no_image_stays(command):
    split = own_split()
    test = Path("d/ImageSets/Main/test.txt")
    text = write(test, "# by night\non another disk\n" + test.read_text()).read_text()
    add("d", ["new"], start=0)
    assert "Kept 2 lines" in command("annotate", "d").err
    assert (listed(), test.read_text()) == (split | {"new": "train"}, text)


@pytest.mark.parametrize(
    ("name", "text"),
    [("test", "15\n16\n"), ("test", "015\n016  1\n"), ("test", "a\nb\n"), ("holdout", "015\n")],
)
def test_images_that_a_list_may_mean_are_not_dealt_out(command, name, text):
    own_split()
    Path("d/ImageSets/Main/test.txt").unlink()
    write(f"d/ImageSets/Main/{name}.txt", text)
    before = texts(".")
    result = command("annotate", "d")
    assert (result.status, texts(".")) == (1, before)
    assert f"{name}.txt lists" in result.err


def test_images_for_both_validation_and_test_stay_in_both(command):
    own_split()
    shutil.copy("d/ImageSets/Main/val.txt", "d/ImageSets/Main/test.txt")
    before = texts()
    command("annotate", "d")
    splits = load_dataset("2007_train.txt").splits
    assert [len(each) for each in splits.values()] == [15, 5, 5]
    assert all(path.read_bytes().startswith(text) for path, text in before.items())


def test_a_split_that_the_set_gives_later_goes_before_ours(command):
    for number in range(20):
        save_image(f"d/images/{number}.jpg", seed=number)
        write(f"d/labels/{number}.txt", "0 .5 .5 .2 .2")
    write("d/data.yaml", "train: images\nnames: [cat]")
    command("annotate", "d")
    write("d/data.yaml", "train: a.txt\nval: b.txt\nnames: [cat]")
    write("d/a.txt", "".join(f"images/{n}.jpg\n" for n in range(2, 20)))
    write("d/b.txt", "images/0.jpg\nimages/1.jpg")
    command("annotate", "d")
    assert listed() == {str(n): "val" if n < 2 else "train" for n in range(20)}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems have only Unicode names")
def test_names_that_are_not_utf8_work(micro_cfg):
    names = [os.fsdecode(b"caf\xe9 %d" % number) for number in range(10)]
    add(folder := names[0], names)
    hard = ("circle", [1, 1, 9, 9], "<difficult>1</difficult>")
    write(f"{folder}/Annotations/{names[0]}.xml", voc_xml(hard))
    split_and_list(Path(folder), AnnotateOptions())
    before = listed()
    assert (sorted(before), sizes(before)) == (names, [7, 2, 1])
    split_and_list(Path(folder), AnnotateOptions(seed=3))
    assert listed() == before
    run = yolov3.train("2007_train.txt", model=micro_cfg, from_scratch=True, epochs=1, batch_size=2)
    assert yolov3.evaluate(run.best, "2007_val.txt").images == 2


def test_nothing_is_written_unless_all_can_be(command, devkit):
    write("a file", "")
    assert command("annotate", "--out", "a file/lists").status == 1
    assert not list(devkit.rglob("*.txt"))
