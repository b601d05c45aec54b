import itertools
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import supervision
from pycocotools.coco import COCO

import yolov3
from tests.helpers import objects, python, random_boxes, save_image, voc_xml, write
from tests.helpers import sample as sample_of
from yolov3.data.annotations import Annotation
from yolov3.data.formats import voc, writing
from yolov3.data.load import load_dataset
from yolov3.data.merge import merge
from yolov3.data.splits.assign import with_validation
from yolov3.support.work_folder import work_folder

FORMATS = ("voc", "coco", "yolo")
CLASSES = ("no", "1", "a: b, <c>", "Ünï 猫", "unused")
STEMS = ["a b", "classes", "train", "ä.1", "[x]", *map(str, range(7))]


def random_set(seed):
    rng, splits = np.random.default_rng(seed), {}
    write("source/ImageSets/classes.txt", "\n".join(CLASSES))
    for number, stem in enumerate(STEMS):
        width, height = rng.integers(40, 300, 2).tolist()
        turned = number == 1
        image = save_image(
            f"source/JPEGImages/{stem}.jpg",
            (width, height),
            100 * seed + number,
            6 if turned else None,
        )
        size = (height, width) if turned else (width, height)
        boxes = random_boxes(rng, number % 4, size).round().tolist()
        labels = [
            Annotation(CLASSES[rng.integers(4)], tuple(b), None, i == 2)
            for i, b in enumerate(boxes)
        ]
        write(
            f"source/Annotations/{stem}.xml",
            voc.xml_text(image, size, labels, with_checksum=number in (3, 6)),
        )
        splits.setdefault(("train", "val", "test")[number % 3], []).append(stem)
    for name, stems in splits.items():
        write(f"source/ImageSets/Main/{name}.txt", "\n".join(stems))
    return load_dataset("source")


def by_content(dataset):
    return {
        s.image.read_bytes(): (split, s)
        for split, samples in dataset.splits.items()
        for s in samples
    }


def splits_by_content(dataset):
    return {content: split for content, (split, _) in by_content(dataset).items()}


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*.*") if path.is_file()}


def small_set(name, label, images=20, first_seed=0):
    for number in range(images):
        save_image(f"{name}/{number}.jpg", seed=first_seed + number)
        write(f"{name}/{number}.xml", voc_xml((label, (number, 5, 40, 40))))
    return name


@pytest.mark.parametrize(("seed", "pair"), list(enumerate(itertools.product(FORMATS, repeat=2))))
def test_a_set_survives_every_pair_of_formats(command, seed, pair):
    source, untouched = random_set(seed), files("source")
    first = command("dataset", "source", "--format", pair[0], "--out", "first")
    assert command("dataset", "first", "--format", pair[1], "--out", "second").status == 0
    assert ("has no difficult" in first.err) == (pair[0] != "voc")
    result = load_dataset("second")
    assert (result.classes, result.problems, files("source")) == (CLASSES, [], untouched)
    found, expected = by_content(result), by_content(source)
    assert found.keys() == expected.keys()
    for content, (split, sample) in expected.items():
        own_split, own = found[content]
        kept = sample.counted if "yolo" in pair else slice(None)
        assert (own_split, own.size, own.model_labelled) == (
            split,
            sample.size,
            sample.model_labelled,
        )
        assert own.class_ids.tolist() == sample.class_ids[kept].tolist()
        assert own.counted.tolist() == sample.counted[kept].tolist()
        np.testing.assert_allclose(own.boxes, sample.boxes[kept], atol=0.002)


def test_other_libraries_open_what_is_written(command, shapes):
    for name in FORMATS:
        command("dataset", shapes, "--format", name, "--out", name)
    total, reader = load_dataset(shapes).box_counts("all").sum(), supervision.DetectionDataset
    assert len(COCO("coco/annotations/instances_default.json").anns) == total
    for sets in (
        [reader.from_coco("coco/images/default", "coco/annotations/instances_default.json")],
        [reader.from_pascal_voc("voc/JPEGImages", "voc/Annotations")],
        [
            reader.from_yolo(f"yolo/images/{s}", f"yolo/labels/{s}", "yolo/data.yaml")
            for s in ("train", "val")
        ],
    ):
        assert sum(len(found) for each in sets for found in each.annotations.values()) == total


def test_a_merge_keeps_namesakes_apart_copies_together_and_validates_on_each_class(command):
    small_set("cats", "cat"), small_set("dogs", "dog", first_seed=50)
    for name, numbers in ("train", range(12)), ("val", range(12, 16)), ("test", range(16, 20)):
        write(f"cats/ImageSets/Main/{name}.txt", "\n".join(map(str, numbers)))
    shutil.copy("cats/0.jpg", "cats/19.jpg")
    result = command("dataset", "cats", "dogs", "--format", "coco", "--out", "pets")
    merged = load_dataset("pets")
    assert len(objects(merged)) == 40
    assert all(merged.box_counts(split).all() for split in ("train", "val"))
    assert "The test split has no boxes of: dog" in result.err
    assert {"0.jpg", "19.jpg"} <= {each.image.name for each in merged.splits["train"]}
    assert "Moved 1 image" in result.err
    assert "Not every set labels cat, dog" in result.err


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--rename", "circle=round"], {"round": [0], "square": [1], "triangle": [2]}),
        (["--rename", "square=edgy", "--rename", "triangle=edgy"], {"circle": [0], "edgy": [1, 2]}),
        (
            ["--rename", "circle=square", "--rename", "square=circle", "--drop", "triangle"],
            {"square": [0], "circle": [1]},
        ),
        (["--rename", "circle=o", "--only", "triangle,o"], {"triangle": [2], "o": [0]}),
    ],
)
def test_classes_are_renamed_merged_picked_and_dropped(command, shapes, options, expected):
    assert command("dataset", shapes, "--format", "voc", "--out", "new", *options).status == 0
    before, after = load_dataset(shapes).box_counts("all"), load_dataset("new")
    assert (after.classes, len(after.samples)) == (tuple(expected), 40)
    counts = sum(map(after.box_counts, after.splits))
    assert counts.tolist() == [before[ids].sum() for ids in expected.values()]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "cats/new"], "lies inside cats"),
        (["--out", "taken"], "exists"),
        (["--out", "new", "--only", "kat"], "Did you mean 'cat'?"),
        (["--out", "new", "--rename", "cat"], "OLD=NEW"),
        (["--out", "new", "--rename", "cat=a", "--rename", "cat=b"], "two names"),
        (["--out", "new", "--drop", "cat"], "leave no boxes"),
    ],
)
def test_a_mistake_writes_nothing(command, options, message):
    small_set("cats", "cat", 3), write("taken/mine.txt", "mine")
    before = files(".")
    assert message in command("dataset", "cats", "--format", "voc", *options).err
    assert files(".") == before


def test_a_failed_copy_leaves_no_folder(command, monkeypatch):
    small_set("cats", "cat", 3)
    monkeypatch.setattr(json, "dumps", lambda *_, **__: Path("/no/such/file").read_text())
    assert command("dataset", "cats", "--format", "coco", "--out", "new").status == 1
    assert [path.name for path in Path().iterdir()] == ["cats"]


@pytest.mark.slow
def test_what_a_killed_command_left_is_in_sight_and_goes_with_the_next(command):
    small_set("cats", "cat", 3)
    dies = "import os, shutil; from yolov3 import cli; shutil.copyfile = lambda *_: os._exit(9)"
    python("-c", f"{dies}; cli.run('dataset cats --format voc --out new'.split())")
    (left,) = (path for path in Path().iterdir() if path.name != "cats")
    assert left.name.startswith("unfinished-")
    with work_folder(Path(), "unfinished-yolov3-dataset-") as running:
        assert not left.exists()
        assert command("dataset", "cats", "--format", "voc", "--out", "other").status == 0
        assert running.is_dir()
    assert sorted(path.name for path in Path().iterdir()) == ["cats", "other"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--drop person", {"cat": 3}),
        ("--drop Person,person", {"cat": 3}),
        ("--only PERSON", {"person": 6}),
        ("--rename person=human", {"human": 6, "cat": 3}),
        ("--rename Person=human", {"human": 6, "cat": 3}),
        ("--rename person=a --rename Person=b", {"a": 3, "b": 3, "cat": 3}),
        ("--rename cat=PERSON", {"person": 9}),
        ("--classes list.txt", {"person": 6, "cat": 3}),
    ],
)
def test_a_class_is_meant_however_each_set_spells_it(command, options, expected):
    sets = [small_set(f"{i}", name, 3, 9 * i) for i, name in enumerate(("person", "Person", "cat"))]
    write("list.txt", "person\ncat")
    command("dataset", *sets, "--format", "coco", "--out", "new", *options.split())
    new = load_dataset("new")
    assert dict(zip(new.classes, sum(map(new.box_counts, new.splits)), strict=True)) == expected


@pytest.mark.parametrize(
    ("source", "out"),
    [
        ("yolo/data.yaml", "yolo/images/train/x"),
        ("yolo/data.yaml", "yolo/labels/val/x/y"),
        ("yolo/data.yaml", "link/x"),
        ("coco/annotations/instances_default.json", "coco/images/x"),
        ("2007_train.txt", "cats/x"),
    ],
)
def test_the_new_set_may_not_lie_where_its_source_is_read(command, source, out):
    small_set("cats/photos", "cat", 6)
    for name in ("yolo", "coco"):
        command("dataset", "cats", "--format", name, "--out", name)
    command("annotate", "cats")
    Path("link").symlink_to("yolo/images/train")
    assert "lies inside" in command("dataset", source, "--format", "voc", "--out", out).err
    assert not Path(out).exists()
    assert command("dataset", source, "--format", "voc", "--out", "beside").status == 0


def test_namesakes_are_numbered_without_starting_over(monkeypatch):
    tried = []
    monkeypatch.setattr(writing, "folded", lambda name: tried.append(name) or name)
    samples = [replace(sample_of([]), image=Path(f"{n}/a.jpg")) for n in range(500)]
    assert len(set(writing.file_names(samples).values())) == 500
    assert len(tried) <= 2 * 500


@pytest.mark.parametrize(
    ("sets", "options"),
    [
        (["cats", "dogs"], "--format voc"),
        (["cats", "dogs"], "--format coco --rename dog=cat"),
        (["dogs", "tested"], "--format yolo"),
        (["tested"], "--format voc"),
        (["mixed"], "--format yolo"),
        (["mixed"], "--format voc"),
        (["mixed"], "--format coco --drop bird"),
    ],
)
def test_the_new_set_is_trained_and_validated_on_as_its_sources_are(command, sets, options):
    small_set("cats", "cat"), small_set("dogs", "dog", first_seed=50)
    small_set("tested/train", "cat", 12, 100), small_set("tested/test", "cat", 4, 120)
    small_set("mixed/a", "cat", 12, 150), small_set("mixed/b", "bird", 5, 170)
    assert command("dataset", *sets, "--out", "new", *options.split()).status == 0
    trained = merge([with_validation(load_dataset(each)) for each in sets])
    assert splits_by_content(with_validation(load_dataset("new"))) == splits_by_content(trained)


@pytest.mark.parametrize(("val", "expected"), [(range(8, 12), [8, 4]), (range(10), [8, 2])])
def test_an_image_that_train_and_val_both_list_is_written_once(command, val, expected):
    small_set("cats", "cat", max(val) + 1)
    for name, numbers in ("train", range(10)), ("val", val):
        write(f"cats/ImageSets/Main/{name}.txt", "\n".join(map(str, numbers)))
    command("dataset", "cats", "--format", "yolo", "--out", "new")
    assert list(map(len, load_dataset("new").splits.values())) == expected


def test_annotate_validates_on_the_images_that_training_would(command):
    small_set("cats", "cat", 30)
    expected = with_validation(load_dataset("cats")).splits["val"]
    command("annotate", "cats")
    assert {s.image for s in load_dataset("cats").splits["val"]} == {s.image for s in expected}


def test_voc_has_whole_pixels_and_keeps_the_smallest_box(command):
    save_image("d/a.jpg")
    write("d/a.xml", voc_xml(("cat", (2.75, 3.2, 30.4, 47.9)), ("cat", (63.6, 5.1, 64, 5.4))))
    assert "rounded 2." in command("dataset", "d", "--format", "voc", "--out", "new").err
    numbers = re.findall(r"m(?:in|ax)>([^<\s]+)<", Path("new/Annotations/a.xml").read_text())
    assert list(map(int, numbers)) == [3, 3, 30, 48, 63, 5, 64, 6]


def test_coco_has_what_cvat_asks_for(command):
    command("dataset", small_set("cats", "cat", 3), "--format", "coco", "--out", "new")
    document = json.loads(Path("new/annotations/instances_default.json").read_text())
    assert [each["segmentation"] for each in document["annotations"]] == [[]] * 3
    assert {"info", "licenses"} <= document.keys()
    assert all(Path("new/images/default", e["file_name"]).is_file() for e in document["images"])


def test_a_new_class_reaches_splits_that_are_full_already(command):
    small_set("data", "cat", 30)
    for number, name in enumerate(("train", "val", "test")):
        write(f"data/ImageSets/Main/{name}.txt", "\n".join(map(str, range(number, 30, 3))))
    small_set("data/more", "dog", 12, first_seed=50)
    assert command("annotate", "data").status == 0
    dataset = yolov3.load_dataset("data")
    assert [dataset.box_counts(split).tolist() for split in dataset.splits] == [
        [10, 9],
        [10, 2],
        [10, 1],
    ]


def test_check_names_rare_and_mistyped_classes(command):
    small_set("data", "raccoon", 12)
    for name, label in enumerate(("racoon", "baboon")):
        small_set(f"data/{label}", label, 1, first_seed=50 + name)
    out = command("check", "data", "--quick").out
    assert "Too few boxes to learn (under 10): baboon (1), racoon (1)" in out
    assert "Is 'racoon' (1 box) meant to be 'raccoon' (12)?" in out
    assert "Is 'baboon'" not in out
