"""LabelMe JSON, CVAT XML and TensorFlow-style CSV, as their tools and their users write them."""

import base64
import itertools
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.data.label_files import (
    BOX,
    CSV_HEADER,
    TILE,
    counts,
    csv,
    cvat,
    cvat_box,
    cvat_image,
    images,
    label_in,
    labelme,
    shape,
)
from tests.data.test_faults import BOMB
from tests.helpers import objects, write
from yolov3 import UserError, load_dataset
from yolov3.data.load import read_dataset


def read(name, content):
    images("d/a.png")
    write(f"d/{name}", content)
    return read_dataset("d")


def fault(name, content):
    try:
        return read(name, content).problems[0]
    except UserError as error:
        return str(error)


@pytest.mark.parametrize("label_format", ["labelme", "cvat", "csv"])
def test_by_folder_or_by_file_from_the_commands(label_format, command):
    stems = [f"a{number}" for number in range(12)]
    images(*(f"d/{stem}.png" for stem in stems))
    files = [
        label_in(label_format, stem, [120 - 5 * i, 30 - i, 160, 70]) for i, stem in enumerate(stems)
    ]
    assert objects(load_dataset(files[0])) == {"a0": [TILE]}
    for arguments in ("check d", "anchors d --count 6", "annotate d", "annotate d"):
        assert command(*arguments.split()).status == 0
    assert objects(load_dataset("2007_train.txt")) == objects(load_dataset("d"))


@pytest.mark.parametrize(
    "drawn",
    [
        shape(),
        shape(points=[[160, 30], [120, 70]]),
        shape(points=[[120, 30], [160, 30], [160, 70], [120, 70]]),
        shape("polygon", [[120, 50], [140, 30], [160, 70]]),
        shape(None, [[120, 50], [140, 30], [160, 70]]),
        shape("circle", [[140, 50], [152, 66]]),
        shape("mask") | {"mask": "iVBOR"},
        shape("rotation", [[140, 30], [160, 50], [140, 70], [120, 50]]),
    ],
    ids=itertools.count(),
)
def test_a_labelme_shape_is_the_box_around_it(drawn):
    dataset = read("a.json", labelme(drawn))
    assert (objects(dataset), dataset.notes) == ({"a": [TILE]}, [])


def test_labelme_backgrounds_splits_and_shapes_with_no_area():
    images("d/train/a.png", "d/train/b.png", "d/train/c.png", "d/val/a.png")
    write("d/train/a.json", labelme(shape(), shape("point", [[1, 2]]), shape("line")))
    write("d/train/b.json", labelme(name="b.png"))
    write("d/val/a.json", labelme(shape()))
    dataset = read_dataset("d")
    assert counts(dataset) == {"train": 2, "val": 1}
    assert objects(dataset) == {"a": [TILE], "b": []}
    assert (
        dataset.notes[0] == "Skipped 2 shapes that cannot be a box (point, line), in d/train/a.json"
    )
    assert dataset.notes[1].startswith("Skipped 1 unlabelled")


@pytest.mark.parametrize(
    ("file", "written"),
    [
        ("labels/a.json", "..\\images\\a.png"),
        ("labels/a.json", "C:\\Users\\Zoë\\photos\\a.png"),
        ("labels/a.json", "before renaming.jpg"),
        ("labels/label-1.json", "../images/a.png"),
        ("images/a.json", "a.jpg"),
        ("images/a.json", None),
    ],
)
def test_a_labelme_file_finds_its_image(file, written):
    images("d/images/a.png")
    write(f"d/{file}", labelme(shape(), name=written))
    dataset = load_dataset("d")
    assert ([each.image for each in dataset.samples], dataset.notes) == (
        [Path("d/images/a.png")],
        [],
    )


def test_the_outlines_of_one_group_are_one_object():
    parts = [[120, 30], [130, 30], [130, 70]], [[150, 30], [160, 30], [160, 70]]
    drawn = [shape("polygon", points) | {"group_id": 0} for points in parts]
    assert objects(read("a.json", labelme(*drawn, shape(label="__ignore__")))) == {"a": [TILE]}
    Path("d/a.json").unlink()
    outlines = (";".join(f"{x},{y}" for x, y in points) for points in parts)
    xml = "".join(f'<polygon label="tile" points="{each}" group_id="2"/>' for each in outlines)
    assert objects(read("a.xml", cvat(cvat_image(xml)))) == {"a": [TILE]}


def test_an_embedded_image_serves_where_the_file_is_gone():
    images("a.png")
    content = Path("a.png").read_bytes()
    write("d/a.json", labelme(shape(), imageData=base64.b64encode(content).decode()))
    dataset = load_dataset("d")
    assert (objects(dataset), dataset.samples[0].image.read_bytes()) == ({"a": [TILE]}, content)
    assert list(Path("d").iterdir()) == [Path("d/a.json")]


def test_a_damaged_labelme_file_is_named_among_good_ones():
    images("d/test/a.png", "d/train/a.png")
    write("d/test/a.json", labelme(shape()))
    write("d/train/a.json", "")
    dataset = read_dataset("d")
    assert counts(dataset) == {"train": 0, "test": 1}
    assert "d/train/a.json, line 1: malformed JSON" in dataset.problems[0]


@pytest.mark.parametrize(
    "drawn",
    [
        cvat_box(),
        cvat_box(more='rotation="270.00"'),
        '<polygon label="tile" points="120.0,50.0;140,30;160,70"/>',
        '<ellipse label="tile" cx="140" cy="50" rx="20" ry="20"/>',
        '<mask label="tile" rle="0, 1600" left="120" top="30" width="40" height="40"/>',
        cvat_box() + cvat_box([1, 1, 9, 9], 'outside="1"') + "<!-- checked -->",
    ],
    ids=itertools.count(),
)
def test_a_cvat_shape_is_the_box_around_it(drawn):
    dataset = read("annotations.xml", cvat(cvat_image(drawn)))
    assert (objects(dataset), dataset.notes) == ({"a": [TILE]}, [])


@pytest.mark.parametrize("degrees", [30, 90, 135, 341])
def test_turned_shapes_agree_with_opencv(degrees):
    turn = f'rotation="{degrees}"'
    ellipse = f'<ellipse label="tile" cx="100" cy="50" rx="30" ry="5" {turn}/>'
    dataset = read("a.xml", cvat(cvat_image(cvat_box([60, 45, 140, 55], turn) + ellipse)))
    outlines = (
        cv2.boxPoints(((100, 50), (80, 10), degrees)),
        cv2.ellipse2Poly((10_000, 5000), (3000, 500), degrees, 0, 360, 1) / 100,
    )
    expected = [[*points.min(axis=0), *points.max(axis=0)] for points in outlines]
    np.testing.assert_allclose(dataset.samples[0].boxes, expected, atol=0.02)


def test_a_cvat_project_gives_splits_classes_and_backgrounds():
    subsets = ("Train", "Validation", "Test")
    images(*(f"d/images/{subset}/a.png" for subset in subsets), "d/images/Train/b.png")
    labels = "".join(
        f"<label><name>{name}</name><type>{kind}</type></label>"
        for name, kind in (("zebra", "any"), ("night", "tag"), ("tile", "rectangle"))
    )
    file = write(
        "d/annotations.xml",
        cvat(
            f"<meta><project><labels>{labels}</labels></project></meta>",
            *(cvat_image(cvat_box(), more=f'subset="{subset}"') for subset in subsets),
            cvat_image('<tag label="night"/>', "b.png", 'subset="Train"'),
        ),
    )
    for path in ("d", file):
        dataset = load_dataset(path)
        assert (dataset.classes, objects(dataset)) == (("zebra", "tile"), {"a": [TILE], "b": []})
        assert counts(dataset) == {"train": 2, "val": 1, "test": 1}
        assert dataset.splits["val"][0].image == Path("d/images/Validation/a.png")
        assert dataset.notes == ["Skipped 1 shape that cannot be a box (tag), in d/annotations.xml"]


@pytest.mark.parametrize(
    "table",
    [
        "\ufeff" + csv("a.png").replace("\n", "\r\n,,,,,,,\r\n"),
        "sep=;\n" + csv("a.png").replace(",", ";").replace("120", "120,0"),
        "Labels of the first day\n\n" + csv("a.png").replace(",", "\t"),
        csv("a.png").replace(",", " , "),
        csv("a"),
        csv("C:\\photos\\A.PNG"),
        csv() + csv("a.png"),
        ',"Label","X min",x_max,YMin,ymax,Image path\n0,"tile",120,160,30,70,a.png',
        CSV_HEADER + "a.png,40,40,tile,120,30,160,70",
        CSV_HEADER + "a.png,0,0,tile,120,30,160,70",
    ],
    ids=itertools.count(),
)
def test_a_table_as_spreadsheets_save_it(table):
    dataset = read("labels.csv", table)
    assert (objects(dataset), dataset.notes) == ({"a": [TILE]}, [])


def test_a_row_with_no_box_is_a_background_and_unused_columns_are_named():
    images("d/b.png")
    dataset = read("labels.csv", csv("a.png").replace("ymax", "ymax,angle") + "b.png,200,100")
    assert objects(dataset) == {"a": [TILE], "b": []}
    assert dataset.notes == ["Did not use these columns of d/labels.csv: angle"]


@pytest.mark.parametrize(
    ("table", "image"),
    [
        ("{}/_annotations.csv", "{}/a.png"),
        ("{}_labels.csv", "images/{}/a.png"),
        ("data/{}_labels.csv", "images/{}/a.png"),
        ("images/{}_labels.csv", "images/{}/a.png"),
        ("tables/{}.csv", "photos/{}/a.png"),
    ],
)
def test_each_splits_table_finds_its_own_images(table, image):
    for split in ("train", "test"):
        images("d/" + image.format(split))
        write("d/" + table.format(split), csv("a.png"))
    found = {split: [s.image for s in each] for split, each in load_dataset("d").splits.items()}
    assert found == {split: [Path("d", image.format(split))] for split in ("train", "test")}
    found["test"][0].rename(found["test"][0].with_name("b.png"))
    assert "lists a.png, but there is no such" in read_dataset("d").problems[0]


def test_one_table_is_split_by_a_column_or_by_its_images_folders():
    images("d/train/a.png", "d/val/b.png")
    write("d/labels.csv", csv("train/a.png", "val/b.png"))
    assert counts(load_dataset("d")) == {"train": 1, "val": 1}
    write("d/labels.csv", "split," + csv("TRAIN,a.png", "test,b.png"))
    assert counts(load_dataset("d/labels.csv")) == {"train": 1, "test": 1}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", labelme(shape(), shape("blob")), "a.json, shape 2: the shape type 'blob' is"),
        ("a.json", labelme(shape(label=" ")), "shape 1: it has no class name"),
        ("a.json", labelme(shape(points=[[1, 2], [3, None]])), "shape 1: a coordinate is missing"),
        ("a.json", labelme(shape(points=BOX)), "shape 1: it has no list of points"),
        ("b.json", labelme(shape(), name="b.png"), "lists b.png, but there is no such image"),
        ("c.xml", cvat('<track id="0" label="tile"/>'), "Export it as 'CVAT for images'"),
        ("c.xml", cvat(cvat_image('<blob label="tile"/>')), "line 2: the shape <blob> is unknown"),
        ("c.xml", cvat(cvat_image(cvat_box([1, 2, "x", 4]))), "line 2: a coordinate is missing"),
        ("c.xml", cvat(cvat_image("<box>")), "c.xml, line 2: malformed XML"),
        ("c.xml", BOMB + cvat(cvat_image(cvat_box(), "&e9;")), "entit"),
        ("c.xml", '<!DOCTYPE a [<!ENTITY x SYSTEM "a.png">]>' + cvat("&x;"), "XML entities"),
        ("l.csv", csv("a.png", ""), "l.csv, line 3: there is no filename"),
        ("l.csv", csv("a.png").replace("tile", "tile, red"), "line 2: more cells than headings"),
        ("l.csv", csv("a.png").replace("tile", ""), "line 2: the box has no class"),
        ("l.csv", csv("a.png").replace("160", '"1,160"'), "xmax is '1,160', which may or may"),
        ("l.csv", csv("a.png").replace("200", "1.200"), "without digit grouping"),
        ("l.csv", csv("a.png").replace("class", "kind"), "has no column for class"),
        ("l.csv", csv("a.png").replace("width", "xmin"), "two columns of one name"),
        ("l.csv", csv("a.png") + "a.png,100,50,tile,1,1,9,9", "gives a.png several sizes"),
        ("l.csv", csv("a.png", box=[120, 30, 40, 40]), "a width and height where a corner"),
        ("l.csv", csv("a.png").encode("utf-16"), "Save the file as CSV UTF-8"),
        ("l.csv", "a.png,120,30,160,70,tile", "none of those formats: d/l.csv"),
    ],
    ids=itertools.count(),
)
def test_what_is_not_understood_is_named(name, content, message):
    assert message in fault(name, content)


@pytest.mark.parametrize(
    ("label_format", "limit"), [("labelme", 32), ("cvat", 2048), ("csv", 2048)]
)
def test_a_file_past_its_limit_is_refused(label_format, limit):
    images("d/a.png")
    with label_in(label_format).open("r+b") as file:
        file.truncate(limit * 2**20 + 1)
    assert f"past the limit of {limit:,} MB" in fault("notes.md", "")
