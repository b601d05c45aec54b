import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO

import yolov3
from tests.helpers import objects, save_image, voc_xml, write
from yolov3.data.annotations import Annotation
from yolov3.data.editing.base import Label
from yolov3.data.editing.label_set import LabelSet, root_of
from yolov3.data.splits.assign import with_validation
from yolov3.training.options import Job, TrainOptions
from yolov3.training.train import checked_data


def snapshot(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def model_labelled(path):
    return sorted(s.image.stem for s in yolov3.load_dataset(path).samples if s.model_labelled)


@pytest.fixture
def half_labelled(devkit):
    for number in range(20, 40):
        (devkit / f"Annotations/{number:04}.xml").unlink()
    return devkit


@pytest.mark.parametrize("name", ["voc", "yolo", "coco"])
def test_labels_read_back_as_the_detections(predict, trained, photos, name):
    (photos / "more/a.jpg").rename(photos / "more/c.jpg")
    assert predict(photos, "--labels", name).status == 0
    labelled, detector = objects(yolov3.load_dataset(photos)), yolov3.load(trained.best)
    assert model_labelled(photos) == sorted(labelled) == ["a", "b [1]", "c"]
    for image in filter(lambda path: path.suffix.lower() == ".jpg", photos.rglob("*")):
        found = detector.predict(image)
        assert labelled[image.stem][0][0] == found.labels[0]
        for _, box in labelled[image.stem]:
            assert np.abs(found.boxes - box).max(axis=1).min() < 0.51
    if name == "coco":
        assert len(COCO(photos / "model-labels.json").getImgIds()) == 3


@pytest.mark.parametrize("name", ["voc", "yolo", "coco"])
def test_unchecked_labels_are_replaced_and_ranked_again(predict, photos, name):
    def labels_at(confidence):
        result = predict(photos, "--labels", name, "--confidence", confidence, "--out", "out")
        assert result.status == 0
        return objects(yolov3.load_dataset(photos)), result.err

    (photos / "more/a.jpg").rename(photos / "more/c.jpg")
    first, _ = labels_at(0.2)
    own = [(name, [0, 0, 64, 128]) for name in ("circle", "square", "triangle")]
    labels = [Label(Annotation(name, tuple(box))) for name, box in own]
    LabelSet(photos.absolute()).editor.write(photos / "a.jpg", (256, 256), labels, by_model=False)

    second, messages = labels_at(0.02)
    assert "Leaving alone 1 image" in messages and "unchecked labels for 2 images" in messages
    assert second["a"] == own
    assert len(second["c"]) > len(first["c"])
    assert model_labelled(photos) == ["b [1]", "c"]
    assert len(Path("out/least-sure.csv").read_text().splitlines()) == 3
    assert labels_at(1)[0] == {"a": second["a"]}  # a guess that the model has dropped goes too


@pytest.mark.parametrize(
    ("name", "file", "old", "new", "still"),
    [
        ("voc", "a.xml", "<annotation>", '<annotation verified="yes">', False),
        ("voc", "a.xml", "<difficult>0", "<difficult>1", False),
        ("voc", "a.xml", "</xmax>", ".5</xmax>", False),
        ("voc", "a.xml", "\n", "\r\n", True),
        ("yolo", "a.txt", "\n", "\n0 0.5 0.5 0.1 0.1\n", False),
        ("yolo", "a.txt", "\n", " \r\n\r\n", True),
        ("coco", "model-labels.json", '"iscrowd": 0', '"iscrowd": 1', False),
        ("coco", "model-labels.json", "\n", "", True),
    ],
)
def test_an_edit_makes_a_label_a_persons_but_a_resave_does_not(
    predict, photos, name, file, old, new, still
):
    write(photos / "more/a.jpg", b"").unlink()
    predict(photos, "--labels", name)
    write(photos / file, (photos / file).read_text().replace(old, new, -1 if still else 1))
    assert model_labelled(photos) == ["a", "b [1]"][not still :]


def test_model_labels_are_never_held_out(predict, command, trained, half_labelled):
    before = snapshot()
    result = predict(half_labelled / "JPEGImages", "--labels", "voc", "--out", "out")
    assert "Leaving alone 20 images" in result.err
    assert before.items() <= snapshot().items()
    added = model_labelled("VOCdevkit")
    assert len(added) > 15 and min(added) >= "0020"

    assert not any(
        s.model_labelled for s in with_validation(yolov3.load_dataset("VOCdevkit")).splits["val"]
    )
    assert yolov3.evaluate(trained.best, "VOCdevkit").images == 20
    assert f"model-labelled {len(added)} 0 0" in " ".join(command("annotate").out.split())
    assert model_labelled("2007_train.txt") == added

    # Even where the split was made before the labels.
    main = half_labelled / "ImageSets/Main"
    write(main / "test.txt", (main / "test.txt").read_text() + f"{added[0]}\n")
    assert yolov3.evaluate(trained.best, "VOCdevkit").images == 2
    command("annotate")
    assert added[0] not in Path("2007_test.txt").read_text() + Path("2007_train.txt").read_text()

    label = half_labelled / f"Annotations/{added[0]}.xml"
    write(label, label.read_text().replace("<annotation>", '<annotation verified="yes">'))
    assert "Run voc_annotation.py again" in command("check", "2007_train.txt").err
    assert yolov3.evaluate(trained.best, "VOCdevkit").images == 3


def test_training_takes_a_models_labels_only_when_asked(half_labelled):
    def guesses_among_training_images(**options):
        dataset = checked_data(half_labelled, Job(TrainOptions(**options)))
        return sum(sample.model_labelled for sample in dataset.splits["train"])

    editor, guess = LabelSet(half_labelled.absolute()).editor, Annotation("circle", (1, 1, 99, 99))
    for number in range(20, 40):
        image = half_labelled / f"JPEGImages/{number:04}.jpg"
        editor.write(image, (256, 256), [Label(guess)], by_model=True)
    assert guesses_among_training_images() == 0
    assert guesses_among_training_images(unchecked=True) == 20


def test_the_least_sure_come_first_and_empty_images_get_no_label(predict, trained, photos):
    save_image(photos / "blank.png", (1, 300))
    predict(photos, "--labels", "voc", "--out", "out", "--confidence", 0.3)
    with Path("out/least-sure.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    detector = yolov3.load(trained.best)
    for row in rows:
        scores = detector.predict(row["image"], 0.01).scores
        nearest = np.minimum(scores / 0.3, (1 - scores) / 0.7).max(initial=0)
        assert float(row["uncertainty"]) == pytest.approx(nearest, abs=1e-3)
        assert Path(row["image"]).with_suffix(".xml").exists() == (row["boxes"] != "0")
    assert [row["uncertainty"] for row in rows] == sorted(
        (row["uncertainty"] for row in rows), reverse=True
    )
    assert (len(rows), (photos / "blank.xml").exists()) == (4, False)


def test_yolo_ids_are_those_of_the_sets_own_list(predict, trained, shapes):
    write("set/data.yaml", "train: train/images\nnames: [Triangle, circle]\n")
    shutil.copytree(shapes / "JPEGImages", "set/train/images")
    write("set/train/labels/0000.txt", "")
    result = predict("set/train/images", "--labels", "yolo")
    assert "no such class: square" in result.err
    assert Path("set/train/labels/0000.txt").read_text() == ""
    assert Path("set/train/labels/classes.txt").read_text() == "Triangle\ncircle\n"
    detector = yolov3.load(trained.best)
    for stem, found in objects(yolov3.load_dataset("set")).items():
        wanted = set(detector.predict(f"set/train/images/{stem}.jpg").labels) - {"square"}
        assert {name.lower() for name, _ in found} <= wanted
        assert bool(found) == (stem != "0000")


def test_a_coco_set_keeps_its_file_and_its_labels_win(predict, photos):
    def own_labels(*names):
        images = [{"id": n, "file_name": name} for n, name in enumerate(names)]
        boxes = [
            {"image_id": n, "category_id": 7, "bbox": [1, 2, 30, 40]} for n in range(len(names))
        ]
        categories = [
            {"id": 7 + n, "name": c} for n, c in enumerate(["square", "circle", "triangle"])
        ]
        document = {"images": images, "annotations": boxes, "categories": categories}
        return write(photos / "own.json", json.dumps(document)).read_text()

    text = own_labels("a.jpg")
    predict(photos, "--labels", "coco")
    assert (model_labelled(photos), (photos / "own.json").read_text()) == (["a", "b [1]"], text)
    own_labels("a.jpg", "b [1].JPG")
    assert (model_labelled(photos), len(yolov3.load_dataset(photos).samples)) == (["a"], 3)


def test_names_stay_text_in_xml(command, renamed, shapes):
    photos = shutil.copytree(shapes / "JPEGImages", Path("photos"))  # enough to find each class
    names = "<b>&amp;", "../x", "猫 ]]>"
    write(photos / "notes.json", "{}")
    command("predict", photos, "--labels", "voc", "--confidence", 0.05, "--model", renamed(*names))
    assert set(yolov3.load_dataset(photos).classes) == set(names)


@pytest.mark.parametrize(
    ("label", "content", "name", "message"),
    [
        ("a.xml", voc_xml(("circle", [1, 1, 9, 9])), "yolo", "holds voc labels"),
        ("a.xml", voc_xml(("dog", [1, 1, 9, 9])), "voc", "None of the classes"),
        ("a.xml", voc_xml(("dog", [1, 1, 9, 9]), ("circle", [1, 1, 9, 9])), "voc", "label: dog."),
        ("classes.txt", "circle\ndog", "yolo", "would not label: dog."),
        ("a.txt", "3 0.5 0.5 0.1 0.1", "yolo", "nothing names them"),
    ],
)
def test_labels_that_would_not_fit_the_set_are_refused(
    predict, photos, label, content, name, message
):
    write(photos / label, content)
    before = snapshot()
    assert message in predict(photos, "--labels", name).err
    assert snapshot() == before


def test_two_images_of_one_name_get_no_label(predict, photos):
    shutil.copy(photos / "a.jpg", photos / "a.png")
    assert "another image has that name" in predict(photos, "--labels", "voc").err
    assert not (photos / "a.xml").exists()


@pytest.mark.parametrize("images", ["images", "photos"])
@pytest.mark.parametrize("labels", ["xmls", "."])
def test_labels_in_a_folder_next_door_are_respected(predict, shapes, images, labels):
    for name in ("0000", "0001"):
        write(f"set/{images}/{name}.jpg", (shapes / f"JPEGImages/{name}.jpg").read_bytes())
    own = [(name, [1, 1, 9, 9 + n]) for n, name in enumerate(["circle", "square", "triangle"])]
    write(f"set/{labels}/0000.xml", voc_xml(*own, size=None))
    predict(f"set/{images}", "--labels", "voc")
    assert Path(f"set/{labels}/0001.xml").is_file()
    assert (model_labelled("set"), objects(yolov3.load_dataset("set"))["0000"]) == (["0001"], own)


@pytest.mark.parametrize(
    ("name", "text", "is_label"),
    [
        ("a.txt", "\ufeff0 .5 0.5 1e-1 0.2", True),
        ("a.txt", "3 cats on the sofa", False),
        ("a.xml", voc_xml(), True),
        ("a.xml", "<xmpmeta/>", False),
        ("a.json", '{"shapes": []}', True),
        ("a.json", '{"taken": 2020}', False),
    ],
)
def test_only_labels_make_the_folder_above_a_data_set(name, text, is_label):
    photos = save_image("home/photos/a.jpg").parent.absolute()
    write(f"home/documents/{name}", text)
    assert root_of(photos) == (photos.parent if is_label else photos)


def test_a_coco_file_next_door_is_respected(predict, shapes):
    shutil.copytree(shapes / "JPEGImages", "set/train2017")
    images, categories = [{"id": 1, "file_name": "0000.jpg"}], [{"id": 1, "name": "circle"}]
    document = {"images": images, "annotations": [], "categories": categories}
    write("set/annotations/instances_train2017.json", json.dumps(document))
    assert "holds coco labels" in predict("set/train2017", "--labels", "voc").err


def test_only_may_not_leave_out_a_class_of_the_set(predict, half_labelled):
    before = snapshot()
    result = predict(half_labelled / "JPEGImages", "--labels", "voc", "--only", "circle")
    assert (result.status, snapshot()) == (1, before)
    assert "would not label: square, triangle" in result.err


def test_a_yaml_sets_images_with_no_label_file_are_filled_in(predict, shapes):
    write("set/data.yaml", "train: images\nnames: [circle, square, triangle]\n")
    for name in ("0000", "0001", "0002"):
        write(f"set/images/{name}.jpg", (shapes / f"JPEGImages/{name}.jpg").read_bytes())
    for name in ("0000", "0001"):
        write(f"set/labels/{name}.txt", "0 .5 .5 .2 .2")
    predict("set/images", "--labels", "yolo")
    save_image("set/images/not yet seen.jpg")
    assert (model_labelled("set"), len(yolov3.load_dataset("set").samples)) == (["0002"], 3)


def test_yolo_ids_are_those_of_each_folders_own_list(predict, trained, shapes):
    for folder, order in (("a", "circle square triangle"), ("b", "triangle circle square")):
        write(f"set/{folder}/classes.txt", order.replace(" ", "\n"))
        write(f"set/{folder}/own {folder}.txt", "0 .5 .5 .2 .2")
        for name in (folder, f"own {folder}"):
            write(f"set/{folder}/{name}.jpg", (shapes / "JPEGImages/0000.jpg").read_bytes())
    predict("set", "--labels", "yolo")
    found = objects(yolov3.load_dataset("set"))
    best = yolov3.load(trained.best).predict("set/b/b.jpg").labels[0]
    assert found["a"][0][0] == found["b"][0][0] == best


LABELME = {
    "imagePath": "0000.jpg",
    "shapes": [{"label": "circle", "points": [[1, 1], [9, 5], [4, 9]]}],
}
CVAT = (
    '<annotations><image name="0000.jpg">'
    '<box label="circle" xtl="1" ytl="1" xbr="9" ybr="9"/></image></annotations>'
)
CSV = "filename,class,xmin,ymin,xmax,ymax\n0000.jpg,circle,1,1,9,9\n"


@pytest.mark.parametrize("name", ["voc", "coco"])
@pytest.mark.parametrize(
    ("images", "file", "content", "message"),
    [
        ("photos", "photos/0000.json", json.dumps(LABELME), "holds LabelMe labels"),
        ("photos", "json/0000.json", json.dumps(LABELME), "holds LabelMe labels"),
        ("photos", "photos/annotations.xml", CVAT, "holds CVAT labels"),
        ("images/default", "annotations.xml", CVAT, "holds CVAT labels"),
        ("photos", "data/labels.csv", CSV, "holds CSV labels"),
    ],
    ids=range(5),
)
def test_formats_that_we_only_read_are_refused(
    predict, shapes, name, images, file, content, message
):
    for stem in ("0000", "0001"):
        write(f"set/{images}/{stem}.jpg", (shapes / f"JPEGImages/{stem}.jpg").read_bytes())
    write(f"set/{file}", content)
    before = snapshot()
    assert message in predict(f"set/{images}", "--labels", name).err
    assert snapshot() == before
