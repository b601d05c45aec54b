"""Lists that an earlier release wrote still open, and still notice a change."""

import json

import pytest

from tests.data.label_files import BOX, coco, images
from tests.helpers import objects, voc_xml, write
from yolov3 import UserError, load_dataset

# As release 0.3.0 computes them.
DIGESTS = {
    "voc": "cb2c045ed7795ebb5aa1226d44bece775b8d55599611375300346053febf020f",
    "yolo": "e31ce27f5e3a04395912189cf3faec7c64bf0538f539ae033ed2b6f1453f4063",
    "coco": "335da85c51cf25475435b72ecb23070a1d2091ea2c623515b7f75d9beb52c300",
}


def write_set(label_format, box=BOX):
    images("d/images/a.png", "d/images/b.png")
    write("d/ImageSets/Main/train.txt", "a")
    write("d/ImageSets/Main/val.txt", "b")
    x1, y1, x2, y2 = box
    if label_format == "coco":
        write("d/labels.json", coco("a.png", "b.png", box=box))
    for stem in "ab":
        if label_format == "voc":
            hard = ("tile", [1, 2, 30.5, 40], "<difficult>1</difficult>")
            write(f"d/annotations/{stem}.xml", voc_xml(("tile", box), hard, size=(200, 100)))
        elif label_format == "yolo":
            values = (x1 + x2) / 400, (y1 + y2) / 200, (x2 - x1) / 200, (y2 - y1) / 100
            write(f"d/labels/{stem}.txt", " ".join(map(str, [0, *values])))
            write("d/classes.txt", "tile")


@pytest.mark.parametrize("label_format", DIGESTS)
def test_a_digest_of_format_1_is_accepted_until_the_labels_change(label_format):
    write_set(label_format)
    write("2007_train.txt", "d/images/a.png 120,30,160,70,0")
    write("2007_classes.txt", "tile")
    stored = {"data": "d", "given_classes": None, "digest": DIGESTS[label_format], "unscored": {}}
    write("2007_source.json", json.dumps(stored))
    assert objects(load_dataset("2007_train.txt")) == {"a": [("tile", BOX)]}
    write_set(label_format, [100, 30, 160, 70])
    with pytest.raises(UserError, match="older than the labels"):
        load_dataset("2007_train.txt")
