"""What an edit in the page does to a set's files."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from pycocotools.coco import COCO

import yolov3
from tests.helpers import objects, save_image, voc_xml, write
from tests.labelling.clients import box
from yolov3.data.annotations import Annotation
from yolov3.data.editing.base import Label
from yolov3.data.editing.label_set import LabelSet

FILES = {
    "voc": {"a.xml": voc_xml(("fox", [8, 6, 24, 18]))},
    "yolo": {"a.txt": "0 0.25 0.25 0.25 0.25\n", "classes.txt": "fox\n"},
    "coco": {
        "own.json": json.dumps(
            {
                "images": [{"id": 5, "file_name": "a.jpg", "camera": "north"}],
                "annotations": [
                    {"id": 9, "image_id": 5, "category_id": 3, "bbox": [8, 6, 16, 12], "by": "me"}
                ],
                "categories": [{"id": 3, "name": "fox"}],
                "licenses": ["kept"],
            }
        )
    },
}


def make_set(files):
    for name in "ab":
        save_image(f"set/{name}.jpg")
    for name, text in files.items():
        write(f"set/{name}", text)


@pytest.mark.parametrize("name", FILES)
def test_random_edits_read_back_in_the_sets_own_format(client, name):
    make_set(FILES[name])
    page, rng, expected = client("set"), np.random.default_rng(0), {}
    for _ in range(25):
        stem = str(rng.choice(["a", "b"]))
        opened = page.open(f"{stem}.jpg")
        boxes = [each for each in opened["boxes"] if rng.random() < 0.8]
        boxes += [{"name": "fox", "box": [1, 1, 9, 9]}] * int(rng.integers(2))
        for each in boxes:
            if rng.random() < 0.5 or "original" not in each:
                each["box"] = [*rng.integers(0, 20, 2).tolist(), *rng.integers(21, 48, 2).tolist()]
            if rng.random() < 0.3:
                each["name"] = str(rng.choice(["fox", "<b>&amp; ../猫", "007"]))
        page.save(opened, boxes)
        expected[stem] = [(each["name"], pytest.approx(each["box"], abs=1e-3)) for each in boxes]
    assert objects(yolov3.load_dataset("set")) == expected
    suffixes = {path.suffix for path in Path("set").iterdir()}
    assert suffixes == {".jpg", Path(next(iter(FILES[name]))).suffix}


@pytest.mark.parametrize("name", FILES)
def test_a_label_that_changed_on_disk_is_not_overwritten(client, name):
    make_set(FILES[name])
    page, other = client("set"), client("set")
    for image in ("a.jpg", "b.jpg"):
        opened = page.open(image)
        other.save(other.open(image), [box("fox", 0, 0, 32, 24)])
        assert "has changed" in page.save(opened, [], status=409)["problem"]
    assert objects(yolov3.load_dataset("set")) == {n: [("fox", [0, 0, 32, 24])] for n in "ab"}


@pytest.mark.parametrize("name", FILES)
def test_a_models_label_is_a_suggestion_until_accepted_and_undo_makes_it_one_again(client, name):
    def is_guess():
        return {s.image.stem: s.model_labelled for s in yolov3.load_dataset("set").samples}["b"]

    make_set(FILES[name])
    editor = LabelSet(Path("set").absolute()).editor
    editor.write(Path("set/b.jpg"), (64, 48), [Label(Annotation("fox", (4, 4, 9, 9)))], True)
    editor.finish()
    page = client("set")
    opened = page.open("b.jpg")
    assert (opened["checked"], len(opened["boxes"])) == (False, 1)
    version = page.save(opened, opened["boxes"])["version"]
    assert not is_guess()
    page.ask("POST", f"pictures/{opened['id']}/revert", version=version)
    assert is_guess()


def test_a_new_voc_file_is_one_that_other_readers_take(client, command):
    for name in "abc":
        save_image(f"VOCdevkit/VOC2007/JPEGImages/{name}.jpg", seed=ord(name))
    page = client("VOCdevkit/VOC2007/JPEGImages")
    page.label(0, box("fox", 3, 4, 30, 40, difficult=True), box("fox"))
    page.label(1, box("fox"))
    root = ElementTree.parse("VOCdevkit/VOC2007/Annotations/a.xml").getroot()
    assert [int(each.text) for each in root.find("object/bndbox")] == [3, 4, 30, 40]
    assert (root.findtext("filename"), root.findtext("object/difficult")) == ("a.jpg", "1")
    assert command("annotate").status == 0


def test_voc_keeps_what_we_do_not_know(client):
    turned = (
        "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>"
    )
    text = voc_xml(
        ("fox", [1.5, 2, 9, 9], "<pose>Left</pose><part><name>ear</name></part>"),
        ("fox", [20, 20, 30, 24], turned),
        extra="<owner>Zoë</owner>",
    )
    make_set({"a.xml": text.replace("<annotation>", '<annotation tool="x">')})
    Path("set/a.xml").chmod(0o640)
    page = client("set")
    first, second = page.open("a.jpg")["boxes"]
    page.save(page.open("a.jpg"), [second])
    assert "<value>90</value>" in Path("set/a.xml").read_text()
    page.save(page.open("a.jpg"), [first | {"name": "owl"}, second | {"box": [20, 20, 40, 24]}])

    root = ElementTree.parse("set/a.xml").getroot()
    found = [root.findtext(f"object/{path}") for path in ("pose", "part/name", "bndbox/xmin")]
    assert (root.get("tool"), root.findtext("owner"), found) == ("x", "Zoë", ["Left", "ear", "1.5"])
    assert objects(yolov3.load_dataset("set"))["a"][1] == ("fox", [20, 20, 40, 24])
    assert Path("set/a.xml").stat().st_mode & 0o777 == 0o640


def test_coco_keeps_its_ids_and_other_keys(client):
    make_set(FILES["coco"])
    page = client("set")
    opened = page.open("a.jpg")
    page.save(opened, [opened["boxes"][0] | {"box": [0, 0, 5, 5]}, box("owl", difficult=True)])
    coco = COCO("set/own.json")
    assert (coco.imgs[5]["camera"], coco.dataset["licenses"]) == ("north", ["kept"])
    assert (coco.anns[9]["by"], coco.anns[9]["bbox"]) == ("me", [0, 0, 5, 5])
    assert (coco.cats[coco.anns[10]["category_id"]]["name"], coco.anns[10]["iscrowd"]) == ("owl", 1)


def test_a_yolo_polygon_follows_its_box_and_keypoints_stay(client):
    polygon, pose = "0 .25 .25 .5 .25 .5 .5 .25 .375", "0 .5 .5 .25 .25 .5 .5 2"
    make_set({"a.txt": polygon, "b.txt": pose, "classes.txt": "fox"})
    page = client("set")
    for name in ("a.jpg", "b.jpg"):
        opened = page.open(name)
        page.save(opened, [opened["boxes"][0] | {"box": [0, 0, 64, 48]}])
    assert np.loadtxt("set/a.txt").tolist() == [0, 0, 0, 1, 0, 1, 1, 0, 0.5]
    assert np.loadtxt("set/b.txt").tolist() == [0, 0.5, 0.5, 1, 1, 0.5, 0.5, 2]
    assert (
        "cannot mark" in page.save(page.open("a.jpg"), [box("x", difficult=True)], 422)["problem"]
    )


@pytest.mark.parametrize(
    "names",
    ["['fox', no]", "\n  - fox\n  - no  # a note", "\r\n- fox\r\n- no", "\n 0: fox\n 1: no"],
)
def test_a_new_class_joins_the_yaml_and_its_comments_stay(client, names):
    save_image("set/images/a.jpg")
    write("set/data.yaml", f"# Zoë's\ntrain: images\nnames: {names}\nnc: 2\n")
    client("set/data.yaml").label(0, box('a: "b"'))
    dataset, text = yolov3.load_dataset("set"), Path("set/data.yaml").read_text()
    assert (dataset.classes, list(dataset.samples[0].class_ids)) == (("fox", "no", 'a: "b"'), [2])
    assert text.startswith("# Zoë's") and yaml.safe_load(text)["nc"] == 3


def test_a_format_that_we_only_read_says_how_to_convert(command):
    make_set({"labels.csv": "filename,class,xmin,ymin,xmax,ymax\na.jpg,fox,1,1,9,9\n"})
    assert "yolov3 dataset" in command("label", "set").err


def test_boxes_for_the_stored_pixels_of_a_turned_photo_are_saved_upright(client):
    save_image("set/a.jpg", orientation=6)
    write("set/a.xml", voc_xml(("fox", [0, 0, 10, 20])))  # as labelImg 1.8.3 saw it
    page = client("set")
    opened = page.open("a.jpg")
    assert (opened["size"], opened["boxes"][0]["box"]) == ([48, 64], [28, 0, 48, 10])
    page.save(opened, [*opened["boxes"], box("owl")])
    expected = [("fox", [28, 0, 48, 10]), ("owl", [4, 4, 20, 20])]
    assert objects(yolov3.load_dataset("set"))["a"] == expected
