"""What CVAT, VoTT, CreateML and makesense.ai export, and the formats that are only named."""

import itertools
import json
from pathlib import Path

import pytest

from tests.data.label_files import BOX, SIZE, TILE, coco, counts, images
from tests.helpers import objects, voc_xml, write
from yolov3 import UserError, load_dataset
from yolov3.data.load import read_dataset

MAKESENSE_HEADER = (
    "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\n"
)
MAKESENSE_ROWS = "tile,120,30,40,40,a.png,200,100\ntile,120,30,40,40,b.png,200,100"
CREATEML_TILE = {"label": "tile", "coordinates": {"x": 140, "y": 50, "width": 40, "height": 40}}
MASK = {"counts": [12030, 40, 7930], "size": SIZE[::-1]}


def read(name, content):
    images("d/a.png", "d/b.png")
    write(f"d/{name}", content if isinstance(content, str) else json.dumps(content))
    return read_dataset("d")


def attributes(**values):
    each = (f"<attribute><name>{n}</name><value>{v}</value></attribute>" for n, v in values.items())
    return f"<attributes>{''.join(each)}</attributes>"


@pytest.mark.parametrize(
    ("rotation", "box"),
    [
        ("90.0", [95, 10, 105, 90]),
        ("-270", [95, 10, 105, 90]),
        ("30", [62.859, 25.670, 137.141, 74.330]),
        ("0.0", [60, 45, 140, 55]),
        ("clockwise", [60, 45, 140, 55]),
    ],
)
def test_cvats_voc_gives_the_box_around_a_turned_one(rotation, box):
    xml = voc_xml(("tile", (60, 45, 140, 55), attributes(a=1, rotation=rotation)), size=SIZE)
    assert objects(read("a.xml", xml))["a"] == [("tile", pytest.approx(box, abs=0.001))]


def test_cvats_voc_keeps_a_crowd():
    xml = voc_xml(("tile", BOX, attributes(is_crowd=True)), size=SIZE)
    assert read("a.xml", xml).samples[0].crowd.tolist() == [True]


@pytest.mark.parametrize(
    ("licence", "fields", "is_crowd", "note"),
    [
        ("", {}, False, "Each mask"),
        ("CC BY", {"attributes": {"occluded": False}}, False, "Each mask"),
        ("", {"attributes": {"occluded": False, "iscrowd": True}}, True, None),
        ("", {"segmentation": []}, True, None),
        ("CC BY", {}, True, "has only crowds"),
    ],
)
def test_a_mask_is_an_object_if_cvat_wrote_it(licence, fields, is_crowd, note):
    document = json.loads(coco("a.png", "b.png", **{"segmentation": MASK, "iscrowd": 1} | fields))
    document["licenses"] = [{"name": licence, "id": 0, "url": ""}]
    del document["annotations"][1]
    dataset = read("instances_default.json", document)
    assert (objects(dataset)["a"], dataset.samples[0].crowd.tolist()) == ([TILE], [is_crowd])
    assert [note in each for each in dataset.notes] == ([True] if note else [])


def test_the_crowds_of_coco_itself_stay_crowds(shared):
    dataset = load_dataset(shared / "data/coco206")
    assert sum(sample.crowd.sum() for sample in dataset.samples) == 21


@pytest.mark.parametrize("line", ["shot {}.png 1", "shot {}  -1\r"])
@pytest.mark.parametrize("test_list", ["big_nut_test", "test"])
def test_lists_of_one_class_give_the_split_if_nothing_else_does(command, line, test_list):
    for number in range(6):
        images(f"d/JPEGImages/shot {number}.png")
        write(f"d/Annotations/shot {number}.xml", voc_xml(TILE, size=SIZE))
    lists = {"train_train": "01", "big_nut_train": "12", "train_val": "34", "big_nut_val": ""}
    for name, numbers in lists.items():
        write(f"d/ImageSets/Main/{name}.txt", "\n".join(map(line.format, numbers)))
    write(f"d/ImageSets/Main/{test_list}.txt", "shot 5" if test_list == "test" else line.format(5))
    expected = {"train": 3, "val": 2, "test": 1}
    assert (counts(dataset := load_dataset("d")), dataset.notes) == (expected, [])
    assert command("annotate", "d").status == 0
    assert counts(load_dataset("2007_train.txt")) == counts(load_dataset("d")) == expected
    write("d/ImageSets/Main/train_val.txt", line.format(0))
    assert counts(load_dataset("d")) == expected


@pytest.mark.parametrize(
    ("image", "boxes"), [("image", "annotations"), ("imageFilename", "annotation")]
)
def test_createml_gives_centres_and_backgrounds(image, boxes):
    entries = [{image: "a.png", boxes: [CREATEML_TILE]}, {image: "b.png", boxes: []}]
    dataset = read("annotations.json", entries)
    assert (objects(dataset), dataset.notes) == ({"a": [TILE], "b": []}, [])
    assert objects(load_dataset("d/annotations.json")) == objects(dataset)


def test_createml_as_labelimg_saves_it_for_each_image():
    images("d/test_1.png", "d/renamed.png", "d/empty.png")
    for stem, name in ("test_1", "test_1.png"), ("renamed", "old.png"), ("empty", "empty.png"):
        boxes = [CREATEML_TILE] * (stem != "empty")
        write(f"d/{stem}.json", json.dumps([{"image": name, "annotations": boxes}]))
    dataset = load_dataset("d")
    assert objects(dataset) == {"test_1": [TILE], "renamed": [TILE], "empty": []}
    assert counts(dataset) == {"all": 3}


def test_createml_in_split_folders_with_an_entry_for_each_box():
    other = CREATEML_TILE | {"label": "nut"}
    for split in ("train", "valid"):
        images(f"d/{split}/a.png")
        entries = [{"image": "a.png", "annotations": [box]} for box in (CREATEML_TILE, other)]
        write(f"d/{split}/_annotations.createml.json", json.dumps(entries))
    dataset = load_dataset("d")
    assert counts(dataset) == {"train": 1, "val": 1}
    assert objects(dataset) == {"a": [TILE, ("nut", BOX)]}


@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        ([{"label": "tile", "coordinates": {"x": 1}}], "b.png: a coordinate is missing"),
        ([CREATEML_TILE | {"label": ""}], "b.png: it has no class name"),
        ([7], "b.png: a coordinate is missing"),
        (None, "b.png: there is no list of 'annotations'"),
    ],
)
def test_a_faulty_createml_entry_is_named(boxes, message):
    entries = [{"image": "a.png", "annotations": [CREATEML_TILE]}]
    dataset = read("labels.json", [*entries, {"image": "b.png", "annotations": boxes}])
    assert (objects(dataset), message in dataset.problems[0]) == ({"a": [TILE]}, True)


def test_createml_with_corners_for_centres_is_refused():
    boxes = [
        {"label": "tile", "coordinates": {"x": x, "y": 2, "width": 40, "height": 40}}
        for x in range(100, 106)
    ]
    dataset = read("labels.json", [{"image": "a.png", "annotations": boxes}])
    assert "a corner in place of the centre" in dataset.problems[0]


@pytest.mark.parametrize(
    "table",
    [
        MAKESENSE_HEADER + MAKESENSE_ROWS,
        MAKESENSE_ROWS,
        MAKESENSE_ROWS.replace("120", "1.2E+02"),
        "\ufeff" + MAKESENSE_ROWS.replace("\n", "\r\n\r\n"),
        "My labels\n" + MAKESENSE_ROWS.replace(",", ";").replace("120", "120,0"),
        '"' + MAKESENSE_ROWS.replace(",", '","').replace("\n", '"\n"') + '"',
        MAKESENSE_ROWS.replace("\n", "\n" + MAKESENSE_HEADER),
        "class,xmin,ymin,xmax,ymax,filename,width,height\n"
        + MAKESENSE_ROWS.replace("40,40", "160,70"),
    ],
    ids=itertools.count(),
)
def test_a_makesense_table_with_or_without_its_header(table):
    dataset = read("labels_parts.csv", table)
    assert (objects(dataset), dataset.notes) == ({"a": [TILE], "b": [TILE]}, [])


def test_a_fault_in_the_first_row_of_a_table_with_no_header_is_named():
    dataset = read("l.csv", MAKESENSE_ROWS.replace("tile,120", '"tile,\nred",n/a', 1))
    assert dataset.problems == ["d/l.csv, line 2: bbox_x is 'n/a', not a number."]


def test_an_unknown_header_is_not_taken_for_makesenses():
    with pytest.raises(UserError, match=r"none of those formats: d/l\.csv"):
        read("l.csv", "Klasse,MitteX,MitteY,Breite,Höhe,Bild,B,H\n" + MAKESENSE_ROWS)


@pytest.mark.parametrize(
    ("name", "file", "content"),
    [
        ("KITTI", "labels/a.txt", "Van 0.00 0 -1.2 17 16 67 56 1.5 1.6 3.9 1.1 1.7 20 -1.3\r\n"),
        ("KITTI", "labels/a.txt", "Car 0 0 0 17 16 67 56 0 0 0 0 0 0 0 0.9"),
        ("VisDrone", "labels/a.txt", "68,8,27,11,0,0,0,0\n40,11,26,7,1,4,0,1\n"),
        ("VisDrone", "annotations/a.txt", "68,8,27,11,1,10,0,2,\n"),
        ("VisDrone", "annotations/uav01.txt", "1,0,68,8,27,11,1,4,0,1\n"),
        ("DOTA", "labelTxt/a.txt", "gsd:0.1\n1 1 9 1 9 9 1 9 small-vehicle 0\n"),
        ("Open Images", "boxes.csv", "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax\n"),
        ("Open Images", "boxes.csv", "ImageID,LabelName,XMin,XMax,YMin,YMax\na,/m/0,0,.5,0,.5\n"),
        ("Label Studio", "tasks.json", '[{"result": [{"value": {"rectanglelabels": ["a"]}}]}]'),
        ("VIA", "via.json", '{"a.png": {"regions": [{"shape_attributes": {}}]}}'),
    ],
)
def test_a_format_that_is_not_read_is_named_with_a_way_out(name, file, content):
    images("d/images/a.png", "d/images/b.png")
    write("d/labels/b.txt", ""), write(f"d/{file}", content)
    sources = ["d", f"d/{file}"]
    if file.startswith("labels"):
        sources.append(write("data.yaml", "train: d/images\nnames: [van]"))
    for source in sources:
        with pytest.raises(UserError, match=f"{Path(file).name} holds .* {name} format.*them"):
            load_dataset(source)
