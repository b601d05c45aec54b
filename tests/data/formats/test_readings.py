"""Labels that could be read in more than one way: the right reading, or the cause."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from pycocotools import mask

from tests.data.label_files import BOX, FORMATS, SIZE, TILE, coco, counts, csv, images, label_in
from tests.helpers import objects, save_image, voc_xml, write
from yolov3 import UserError, load_dataset
from yolov3.data.load import read_dataset

TRIANGLE = [120, 30, 160, 30, 160, 70]


def filled():
    pixels = np.zeros(SIZE[::-1], np.uint8, order="F")
    pixels[30:70, 120:160] = 1
    return mask.encode(pixels)["counts"].decode()


@pytest.mark.parametrize(
    "annotation",
    [
        {"bbox": [], "segmentation": [TRIANGLE]},
        {"bbox": None, "segmentation": [[120, 30, 125, 30, 125, 35], [150, 60, 160, 60, 160, 70]]},
        {"bbox": [0, 0, 0, 0], "segmentation": TRIANGLE},
        {"bbox": None, "segmentation": {"size": [100, 200], "counts": filled()}},
        {
            "bbox": [],
            "segmentation": {"size": [100, 200], "counts": [12030, *[40, 60] * 39, 40, 4030]},
        },
        {"segmentation": [TRIANGLE], "attributes": {"rotation": 45}},
    ],
    ids=itertools.count(),
)
def test_a_coco_outline_gives_the_box_around_it(annotation):
    images("d/a.png")
    write("d/labels.json", coco("a.png", **annotation))
    assert objects(load_dataset("d")) == {"a": [TILE]}


def test_cvats_rotation_in_coco_is_applied():
    images("d/a.png")
    turned = {"segmentation": [], "attributes": {"occluded": False, "rotation": 90.0}}
    write("d/labels.json", coco("a.png", box=[60, 45, 140, 55], **turned))
    assert objects(load_dataset("d")) == {"a": [("tile", [95, 10, 105, 90])]}


def test_splits_beside_the_export_they_were_cut_from():
    names = [f"{number}.png" for number in range(7)]
    images(*(f"d/images/{name}" for name in names))
    for file, members in (("instances_default", names), ("train", names[:4]), ("val", names[4:6])):
        write(f"d/annotations/{file}.json", coco(*members))
    dataset = load_dataset("d")
    assert counts(dataset) == {"train": 4, "val": 2}
    assert dataset.notes[0].startswith("Left out 1 labelled image that no split lists")
    write("d/annotations/val.json", coco(*names[4:6], box=[10, 10, 50, 50]))
    with pytest.raises(UserError, match=r"val.json and .*instances_default.json label 4.png diff"):
        load_dataset("d")


def test_an_export_in_each_splits_folder():
    for split in ("train", "val"):
        images(f"d/{split}/images/a.png")
        write(f"d/{split}/annotations/instances_default.json", coco("a.png"))
    assert counts(load_dataset("d")) == {"train": 1, "val": 1}


@pytest.mark.parametrize("folder", ["..\\..\\media\\upload\\4\\", "/data/upload/4/", "upload/4/"])
@pytest.mark.parametrize("path", ["d", "d/result.json"])
def test_upload_paths_are_matched_by_a_unique_name(folder, path):
    images("d/images/a.png")
    write("d/result.json", coco(f"{folder}a.png"))
    assert objects(load_dataset(path)) == {"a": [TILE]}


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        (["gone/a.png"], "which fits d/left/a.png, d/right/a.png"),
        (["right/b.png"], "no such image"),
        (
            ["one/b.png", "two/b.png"],
            "lists one/b.png and two/b.png, but both lead to d/left/b.png",
        ),
    ],
)
def test_a_namesake_is_not_taken_for_a_missing_image(listed, message):
    images("d/left/a.png", "d/right/a.png", "d/left/b.png")
    write("d/labels.json", coco(*listed))
    dataset = read_dataset("d")
    assert not dataset.samples
    assert message in dataset.problems[0]


def test_roboflows_keras_export():
    for split, classes, number in (("train", "tile\nroof", 0), ("valid", "roof\ntile", 1)):
        images(f"d/{split}/{split}.png")
        write(f"d/{split}/_annotations.txt", f"{split}.png 120,30,160,70,{number}")
        write(f"d/{split}/_classes.txt", classes)
    dataset = load_dataset("d")
    assert counts(dataset) == {"train": 1, "val": 1}
    assert objects(dataset) == {"train": [TILE], "valid": [TILE]}


def test_classes_pick_from_a_lists_own_names_and_else_name_its_numbers():
    images("d/a.png")
    listing, chosen = write("d/train.txt", "a.png 120,30,160,70,0"), write("c.txt", "dog\ncat")
    assert objects(load_dataset(listing, chosen)) == {"a": [("dog", BOX)]}
    write("d/classes.txt", "cat\ndog")
    dataset = load_dataset(listing, chosen)
    assert (dataset.classes, objects(dataset)) == (("dog", "cat"), {"a": [("cat", BOX)]})


@pytest.mark.parametrize("label_format", FORMATS)
def test_boxes_follow_a_resized_image_only_if_its_shape_is_unchanged(label_format):
    label_in(label_format)
    for size, box in (((400, 200), [240, 60, 320, 140]), ((100, 50), [60, 15, 80, 35])):
        images("d/a.png", size=size)
        dataset = load_dataset("d")
        assert objects(dataset) == {"a": [("tile", box)]}
        assert dataset.notes[0].startswith("Scaled the boxes of 1 image")
    for size in ((416, 416), (100, 200)):
        images("d/a.png", size=size)
        assert "is for an image of 200x100, but a.png is" in read_dataset("d").problems[0]


def test_a_turned_image_that_was_resized_too():
    save_image("d/a.png", (400, 200), orientation=6)
    label_in("voc")
    assert objects(load_dataset("d")) == {"a": [("tile", [60, 240, 140, 320])]}


def test_a_declared_size_that_the_boxes_disprove_is_ignored_aloud():
    images("d/a.png")
    write("d/a.xml", voc_xml(TILE, size=(100, 50)))
    dataset = load_dataset("d")
    assert objects(dataset) == {"a": [TILE]}
    assert dataset.notes[0].startswith("Ignored the declared size")


def coco_of(boxes):
    names = [f"{number}.png" for number in range(len(boxes))]
    images(*(f"d/{name}" for name in names))
    document = json.loads(coco(*names))
    for annotation, box in zip(document["annotations"], boxes, strict=True):
        annotation["bbox"] = box
    write("d/labels.json", json.dumps(document))
    return read_dataset("d")


def test_corners_in_place_of_sides_spoil_even_the_boxes_that_fit():
    dataset = coco_of([BOX, *[[10, 10, 30, 30]] * 5])
    assert not dataset.samples
    assert "corners in place of a width and height" in dataset.problems[0]


def test_one_images_mix_up_is_named_and_an_honest_overhang_is_clipped_aloud():
    dataset = coco_of([BOX, [120, 30, 40, 40], [180, 30, 60, 40]])
    assert objects(dataset) == {"1": [TILE], "2": [("tile", [180, 30, 200, 70])]}
    assert "corners in place of a width and height, for 0.png" in dataset.problems[0]
    assert dataset.notes == ["Clipped boxes that run far past the edge of 1 image: d/2.png"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 .7 .6 .9 .95", "corners in place of a width and height"),
        ("0 .3 .05 .2 .4", "a corner in place of the centre"),
    ],
)
def test_mix_ups_in_yolo_text_are_named(line, cause):
    for number in range(5):
        images(f"d/{number}.png")
        write(f"d/{number}.txt", line)
    assert cause in read_dataset("d").problems[0]


def test_sides_in_voc_are_told_from_corners_that_were_dragged_backwards():
    images("d/a.png", "d/b.png")
    for stem in "ab":
        label_in("voc", stem, [160, 70, 120, 30])
    assert objects(load_dataset("d")) == {"a": [TILE], "b": [TILE]}
    for stem in "ab":
        label_in("voc", stem, [120, 30, 40, 40])
    assert "a width and height in place of the far corner" in read_dataset("d").problems[0]


def test_centres_in_place_of_corners_are_named():
    assert "the centre in place of a corner" in coco_of([[170, 50, 50, 40]] * 5).problems[0]


@pytest.mark.parametrize("name", ["check", "annotate", "anchors", "train"])
def test_the_labels_folder_in_place_of_its_parent_gets_one_sentence(name, command):
    images("d/JPEGImages/a.png")
    write("d/Annotations/a.xml", voc_xml(TILE))
    result = command(name, "d/Annotations")
    assert result.status == 1
    assert result.err.splitlines()[-1].endswith("no images: name the folder that holds both.")


def test_check_explains_labels_that_fit_no_image(command):
    images("d/a.png")
    write("d/b.xml", voc_xml(TILE))
    result = command("check", "d")
    assert (result.status, "Skipped 1 label file" in result.err) == (1, True)


@pytest.mark.parametrize(("first", "second"), list(itertools.combinations(FORMATS, 2)))
def test_two_formats_are_joined_unless_they_disagree(first, second):
    images("d/a.png", "d/b.png")
    label_in(first)
    label_in(second, box=[121, 31, 160.4, 70])
    dataset = load_dataset("d")
    assert objects(dataset) == {"a": [TILE]}
    assert dataset.notes[0].endswith("with the same boxes.")
    label_in(second, "b")
    assert objects(load_dataset("d")) == {"a": [TILE], "b": [TILE]}
    label_in(second, box=[20, 30, 60, 70])
    with pytest.raises(UserError, match=r"label a\.png differently"):
        load_dataset("d")


def test_yolo_text_beside_xml_is_compared_too():
    images("d/a.png")
    label_in("voc")
    write("d/a.txt", "0 .7 .5 .2 .4")
    assert objects(load_dataset("d")) == {"a": [TILE]}
    write("d/classes.txt", "roof\ntile")
    with pytest.raises(UserError, match="differently"):
        load_dataset("d")


def test_tables_made_from_the_xml_give_it_their_split():
    images("d/a.png", "d/b.png")
    for stem, split in (("a", "train"), ("b", "test")):
        label_in("voc", stem)
        write(f"d/data/{split}_labels.csv", csv(f"{stem}.png", "deleted.png"))
    write("d/data/all_labels.csv", csv("a.png", "b.png"))
    dataset = load_dataset("d")
    assert (counts(dataset), dataset.problems) == ({"train": 1, "test": 1}, [])


def test_a_converters_copies_and_a_detectors_results_add_nothing():
    images("d/a.png", "d/export/JPEGImages/a.jpg")
    label_in("labelme")
    write("d/export/annotations.json", coco("JPEGImages/a.jpg"))
    write("d/results.json", '[{"image_id": 1, "category_id": 1, "bbox": [1, 1, 5, 5]}]')
    write("d/results.csv", "image,label,score,x1,y1,x2,y2\na.png,tile,0.9,1,1,6,6")
    assert [each.image for each in load_dataset("d").samples] == [Path("d/a.png")]


def test_lists_outlive_a_conflicting_format_that_appears_beside_their_labels(devkit, command):
    assert command("annotate", devkit, "--out", devkit).status == 0
    before = objects(load_dataset(devkit / "2007_train.txt"))
    assert (objects(load_dataset(devkit)), load_dataset(devkit).notes) == (before, [])
    image = next(devkit.glob("JPEGImages/*"))
    write(devkit / "old.csv", f"filename,class,xmin,ymin,xmax,ymax\n{image.name},tile,1,1,9,9")
    assert objects(load_dataset(devkit / "2007_train.txt")) == before


def test_a_file_that_may_hold_a_splits_labels_is_named():
    images("d/a.png", "d/b.png")
    write("d/train.json", coco("a.png"))
    write("d/val.json", "")
    assert "These files are in no known label format: d/val.json" in load_dataset("d").notes


def test_a_folders_own_lists_do_not_stand_in_for_its_lost_labels(devkit, command):
    assert command("annotate", devkit, "--out", devkit).status == 0
    for file in devkit.glob("Annotations/*"):
        file.unlink()
    with pytest.raises(UserError, match="no labels for them"):
        load_dataset(devkit)
