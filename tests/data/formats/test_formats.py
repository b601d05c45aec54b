"""One data set, written in every format and layout, gives the same boxes."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import objects, random_boxes, save_image, voc_xml, write
from yolov3 import load_dataset

CLASSES = ["zebra", "traffic light", "猫", "no"]


def make_truth(seed):
    """By split and name: the image's size and its (class, box) pairs."""
    rng = np.random.default_rng(seed)
    truth = {}
    for number, split in enumerate(["train"] * 4 + ["val"] * 2 + ["test"] * 2):
        size = tuple(rng.integers(40, 200, 2).tolist())
        boxes = random_boxes(rng, 0 if number == 1 else rng.integers(1, 6), size).round(2)
        annotations = [(CLASSES[rng.integers(4)], box) for box in boxes.tolist()]
        truth[split, f"phöto {number}.v2"] = size, annotations
    return truth


def yolo_lines(size, annotations):
    w, h = size
    return "".join(
        f"{CLASSES.index(name)} {(x1 + x2) / 2 / w:.6f} {(y1 + y2) / 2 / h:.6f}"
        f" {(x2 - x1) / w:.6f} {(y2 - y1) / h:.6f}\n"
        for name, (x1, y1, x2, y2) in annotations
    )


def per_image(truth, image, label):
    for number, ((split, name), (size, annotations)) in enumerate(truth.items()):
        words = {
            "split": split,
            "folder": split.replace("val", "valid"),
            "name": name,
            "year": 2007 + number % 2 * 5,
        }
        save_image(image.format(**words), size)
        text = (
            voc_xml(*annotations, size=size)
            if label.endswith("xml")
            else yolo_lines(size, annotations)
        )
        write(label.format(**words), text)
        yield words


def append(path, line):
    path = Path(path)
    write(path, (path.read_bytes() if path.exists() else b"") + f"{line}\r\n".encode())


def devkit(truth):
    for each in per_image(
        truth, "d/VOC{year}/JPEGImages/{name}.jpg", "d/VOC{year}/Annotations/{name}.xml"
    ):
        append("d/VOC{year}/ImageSets/Main/{split}.txt".format(**each), each["name"])
        save_image("d/VOC{year}/SegmentationClass/{name}.png".format(**each))
    return "d"


def folders(image, label):
    def build(truth):
        list(per_image(truth, image, label))
        write("d/classes.txt", "\ufeff" + "\r\n".join(CLASSES) + "\r\n\r\n")
        return "d"

    return build


def yaml(text, argument):
    def build(truth):
        list(per_image(truth, "d/{folder}/images/{name}.JPG", "d/{folder}/labels/{name}.txt"))
        write("d/data.yaml", text)
        return argument

    return build


def darknet(truth):
    for each in per_image(truth, "d/data/obj/{name}.jpg", "d/data/obj/{name}.txt"):
        append("d/data/{split}.txt".format(**each), "data/obj/{name}.jpg".format(**each))
    write("d/data/obj.names", "\n".join(CLASSES))
    lists = "train = data/train.txt\nvalid = data/val.txt\ntest = data/test.txt"
    return write(
        "d/data/obj.data", f"classes= 4\n{lists}\n# names\nnames = data/obj.names\nbackup = backup/"
    )


def lists(prefix):
    def build(truth):
        for (split, name), (size, annotations) in truth.items():
            save_image(f"d/VOC2007/JPEGImages/{name}.png", size)
            boxes = "".join(
                f" {','.join(map(str, box))},{CLASSES.index(each)}" for each, box in annotations
            )
            append(f"d/2007_{split}.txt", f"{prefix}{name}.PNG{boxes}\r\n")
        write("d/my_classes.txt", "\n".join(CLASSES))
        return "d/2007_train.txt"

    return build


def coco(image_path, label, argument="d", placeholder=False):
    def build(truth):
        ids = [3, 17, 90, 1000]
        categories = [
            {"id": i, "name": n, "supercategory": "things"}
            for i, n in zip(ids, CLASSES, strict=True)
        ]
        if placeholder:
            categories.insert(0, {"id": 0, "name": "things", "supercategory": "none"})
        files = {}
        for number, ((split, name), (size, annotations)) in enumerate(truth.items()):
            words = {"split": split, "folder": split.replace("val", "valid"), "name": name}
            image = save_image(image_path.format(**words), size)
            file = files.setdefault(
                label.format(**words), {"images": [], "annotations": [], "categories": categories}
            )
            file["images"].append(
                {"id": number, "file_name": image.name, "width": size[0], "height": size[1]}
            )
            file["annotations"] += [
                {
                    "image_id": number,
                    "category_id": ids[CLASSES.index(each)],
                    "bbox": [x1, y1, x2 - x1, y2 - y1],
                }
                for each, (x1, y1, x2, y2) in annotations
            ]
        for path, file in files.items():
            write(path, "\ufeff" + json.dumps(file))
        if "instances" in label:
            write("d/annotations/captions_val2017.json", '{"images": [], "annotations": []}')
        return argument

    return build


SPLIT_LINES = "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"
WITH_SPLITS = {
    "devkit of two years": devkit,
    "voc in split folders": folders("d/{folder}/{name}.jpg", "d/{folder}/{name}.xml"),
    "yolo in split folders": folders("d/images/{split}/{name}.jpg", "d/labels/{split}/{name}.txt"),
    "roboflow yaml": yaml(f"{SPLIT_LINES}nc: 4\nnames: [{', '.join(CLASSES)}]", "d"),
    "yaml with a stale path and a map": yaml(
        "path: /content/gone\ntrain: [train/images]\nval: valid\\images\ntest: test\nnames:\n"
        + "".join(f"  {i}: {name}\n" for i, name in enumerate(CLASSES)),
        "d/data.yaml",
    ),
    "darknet data": darknet,
    "windows lists": lists("VOC2007\\JPEGImages\\"),
    "lists from another machine": lists("C:\\Users\\Zoë Li\\yolo/VOC2007/JPEGImages/"),
    "official coco": coco("d/{split}2017/{name}.jpg", "d/annotations/instances_{split}2017.json"),
    "roboflow coco": coco(
        "d/{folder}/{name}.jpg", "d/{folder}/_annotations.coco.json", placeholder=True
    ),
}
WITHOUT_SPLITS = {
    "one voc folder": folders("d/JPEGImages/{name}.jpg", "d/Annotations/{name}.xml"),
    "images and annotations": folders("d/images/{name}.png", "d/annotations/{name}.xml"),
    "folders of any name": folders("d/my photos/{name}.jpeg", "d/xml/{name}.xml"),
    "xml beside": folders("d/{name}.JPG", "d/{name}.xml"),
    "text beside": folders("d/{name}.bmp", "d/{name}.txt"),
    "one json": coco("d/images/{name}.jpg", "d/labels.json"),
    "one json, named": coco("d/images/{name}.jpg", "d/labels.json", "d/labels.json"),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("form", [*WITH_SPLITS, *WITHOUT_SPLITS])
def test_every_form_gives_the_same_boxes(form, seed):
    truth = make_truth(seed)
    path = (WITH_SPLITS | WITHOUT_SPLITS)[form](truth)
    for file in list(Path("d").rglob("*.*")):
        write(file.with_name(f"._{file.name}"), b"\0\5\26\7 resource fork")
        write(file.with_name("Thumbs.db"), b"\xd0\xcf")
    before = sorted(Path("d").rglob("*"))

    dataset = load_dataset(path)

    assert (dataset.problems, dataset.notes) == ([], [])
    assert set(dataset.classes) <= set(CLASSES)
    splits = {
        each.image.stem: split for split, samples in dataset.splits.items() for each in samples
    }
    assert splits == {name: split if form in WITH_SPLITS else "all" for split, name in truth}
    found = objects(dataset)
    for (_, name), (_, annotations) in truth.items():
        assert found[name] == [(each, pytest.approx(box, abs=1e-3)) for each, box in annotations]
    assert sorted(Path("d").rglob("*")) == before


@pytest.mark.parametrize(
    ("path", "images", "classes"),
    [
        ("bccd", {"train": 205, "val": 87, "test": 72}, 3),
        ("tomatoes", {"train": 56, "val": 56, "test": 59}, 1),
        ("tomatoes/2007_train.txt", {"train": 56, "val": 56, "test": 59}, 1),
        ("raccoon", {"train": 160, "test": 40}, 1),
        ("oranges", {"train": 59, "val": 8, "test": 12}, 1),
        ("coco206", {"all": 206}, 80),
    ],
)
def test_real_data_sets_as_they_stand(shared, path, images, classes):
    dataset = load_dataset(shared / "data" / path)
    assert {split: len(samples) for split, samples in dataset.splits.items()} == images
    assert (len(dataset.classes), dataset.problems) == (classes, [])


def test_another_tools_lists_agree_with_the_xml_they_came_from(shared):
    from_lists = load_dataset(shared / "data/tomatoes/2007_train.txt")
    assert objects(from_lists) == objects(load_dataset(shared / "data/tomatoes/VOC2007"))
