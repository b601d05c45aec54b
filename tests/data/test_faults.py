"""Labels as people really save them: the right boxes, or the file, line and cause."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.helpers import objects, save_image, voc_xml, write
from yolov3 import UserError, load_dataset
from yolov3.data.load import read_dataset
from yolov3.media.images import read_image

CAT = ("cat", [10, 5, 30, 25])
CLEAN = voc_xml(CAT)
PART = (
    "<part><name>head</name>"
    "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"
)


def one_image(label, suffix=".xml", **image):
    save_image("d/a.jpg", **image)
    write(f"d/a{suffix}", label)
    write("d/classes.txt", "cat\ndog\n")
    return read_dataset("d")


def coco_json(*annotations, images=("a.jpg",)):
    images = [{"id": i, "file_name": name} for i, name in enumerate(images)]
    defaults = {"id": 7, "image_id": 0, "category_id": 5, "bbox": [10, 5, 20, 20]}
    annotations = [defaults | each for each in annotations]
    return json.dumps(
        {"images": images, "annotations": annotations, "categories": [{"id": 5, "name": "cat"}]}
    )


@pytest.mark.parametrize(
    "xml",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.encode("utf-16"),
        '\n<?xml version="1.0"?>' + CLEAN,
        voc_xml(("\n  cat ", ["10.0", " 5 ", "3e1", "25.00"])),
        voc_xml(CAT, size=None),
        voc_xml(CAT, size=(0, 0)),
        voc_xml(CAT, size=("", "")),
        voc_xml(CAT, extra="<filename>old name.png</filename><path>C:\\gone\\b.jpg</path>"),
        voc_xml((*CAT, PART, "<difficult/>", "<!-- checked -->")),
        voc_xml(("cat", [30, 25, 10, 5])),
    ],
    ids=range(10),
)
def test_untidy_xml_reads_as_the_clean_file(xml):
    dataset = one_image(xml)
    assert (objects(dataset), dataset.notes) == ({"a": [CAT]}, [])
    assert dataset.samples[0].counted.all()


@pytest.mark.parametrize("name", ["red\xa0cat", "red\u3000cat", "red \t cat\0", "red\u2028cat"])
def test_blanks_that_nobody_can_see_make_no_new_class(name):
    document = coco_json({}).replace('"cat"', json.dumps(name))
    assert one_image(document, ".json").classes == ("red cat",)


def test_a_declared_legacy_encoding_is_read():
    xml = '<?xml version="1.0" encoding="GB2312"?>' + voc_xml(("猫", CAT[1]))
    assert one_image(xml.encode("gb2312")).classes == ("猫",)


def test_boxes_past_the_edge_are_clipped_and_empty_ones_counted():
    dataset = one_image(voc_xml(("cat", [7, 7, 7, 20]), ("cat", [-2, -1, 65, 49]), CAT, CAT))
    assert objects(dataset) == {"a": [("cat", [0, 0, 64, 48]), CAT]}
    assert "Dropped 1 box with no area, in d/a.xml, line 2" in dataset.notes
    assert "Dropped 1 box labelled twice, in d/a.xml" in dataset.notes


@pytest.mark.parametrize(("suffix", "empty"), [(".xml", voc_xml()), (".txt", ""), (".txt", "\r\n")])
def test_only_an_empty_label_means_background(suffix, empty):
    save_image("d/unlabelled.jpg")
    save_image("d/no ending", format="PNG")
    dataset = one_image(empty, suffix)
    assert objects(dataset) == {"a": []}
    assert dataset.notes[0].startswith("Skipped 2 unlabelled images")
    with pytest.raises(UserError, match="has no boxes"):
        load_dataset("d")


def test_a_renamed_label_is_matched_by_filename_and_a_shared_stem_is_told_apart():
    for name in ("a.jpg", "b.jpg", "b.png"):
        save_image(f"d/{name}")
    write("d/label-1.xml", voc_xml(CAT, extra="<filename>a.jpg</filename>"))
    write("d/b.xml", voc_xml(CAT, extra="<filename>b.png</filename>"))
    assert sorted(each.image.name for each in load_dataset("d").samples) == ["a.jpg", "b.png"]
    write("d/b.xml", CLEAN)
    assert "d/b.xml fits d/b.jpg, d/b.png" in read_dataset("d").problems[0]


BOMB = (
    '<!DOCTYPE a [<!ENTITY e0 "lol">'
    + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    + "]>"
)


@pytest.mark.parametrize(
    ("suffix", "label", "message"),
    [
        (".xml", CLEAN.replace("</name>", "</nam>"), "d/a.xml, line 2: malformed XML"),
        (".xml", "", "malformed XML"),
        (".xml", voc_xml(("汽车", CAT[1])).encode("gbk"), "d/a.xml, line 2: malformed XML"),
        (
            ".xml",
            voc_xml(CAT, ("cat", [1, "2,5", 3, 4])),
            "d/a.xml, line 3: <ymin> is '2,5', not a number",
        ),
        (".xml", voc_xml(("cat", [1, 2, "nan", 4])), "line 2: <xmax> is 'nan'"),
        (".xml", voc_xml(("", CAT[1])), "line 2: an object has no <name>"),
        (
            ".xml",
            voc_xml(("cat", [0.1, 0.1, 0.5, 0.5])),
            "line 2: the box 0.1, 0.1, 0.5, 0.5 looks like fractions",
        ),
        (
            ".xml",
            voc_xml(("cat", [100, 10, 300, 200]), size=None),
            "lies outside a.jpg, which is 64x48",
        ),
        (".xml", BOMB + voc_xml(("&e9;", CAT[1])), "entit"),
        (
            ".xml",
            '<!DOCTYPE a [<!ENTITY x SYSTEM "classes.txt">]>' + voc_xml(("&x;", CAT[1])),
            "declares XML entities",
        ),
        (
            ".txt",
            "0 .5 .5 .2 .2\n2 .5 .5 .2 .2",
            "d/a.txt, line 2: class id 2 is out of range: ids run from 0 to 1",
        ),
        (".txt", "-1 .5 .5 .2 .2", "line 1: class id -1 is out of range"),
        (".txt", "\n0 32 24 10 10", "d/a.txt, line 2: 32 looks like pixels"),
        (".txt", "0 .5 .5 .2", "line 1: expected 'class x y width height', not 4 values"),
        (".txt", "0 0,5 0,5 0,2 0,2", "line 1: a coordinate is '0,5', not a number"),
        (".txt", "0 .5 .5 -.2 .2", "has a negative width"),
        (
            ".json",
            coco_json({"category_id": 6}),
            "d/a.json, annotation 7: category id 6 is not among",
        ),
        (".json", coco_json({"bbox": [1, 2, 3]}), "annotation 7: its bbox is not four numbers"),
    ],
    ids=range(18),
)
def test_a_faulty_label_is_named_with_its_line_and_cause(suffix, label, message):
    dataset = one_image(label, suffix)
    assert not dataset.samples
    assert message in dataset.problems[0]


def test_a_polygon_is_the_box_around_it():
    assert objects(one_image("1 .25 .5 .5 .25 .75 .75 .5 .7", ".txt")) == {
        "a": [("dog", [16, 12, 48, 36])]
    }


def test_crowds_and_difficult_objects_are_kept_but_do_not_count():
    crowd = one_image(coco_json({"iscrowd": 1}, {"bbox": [1, 1, 5, 5]}), ".json").samples[0]
    assert (crowd.crowd.tolist(), crowd.counted.tolist()) == ([True, False], [False, True])
    Path("d/a.json").unlink()
    hard = one_image(voc_xml((*CAT, "<difficult>1</difficult>"))).samples[0]
    assert (hard.difficult.tolist(), hard.counted.tolist()) == ([True], [False])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "train.txt",
            "000005\n000007\n",
            "line 1: '000005' is not an image's path. If this is an id list",
        ),
        (
            "list.txt",
            "a.jpg 1,2,3,4,0\n\na.jpg 1,2,3,4",
            "list.txt, line 3: '1,2,3,4' is not 'x1,y1",
        ),
        ("list.txt", "b.jpg 1,2,3,4,0", "list.txt, line 1: there is no image b.jpg"),
        ("list.txt", "a.jpg 1,2,3,4,0".encode("utf-16"), "Save the file as UTF-8"),
        ("a.json", '{"images": [\n,]}', "a.json, line 2: malformed JSON"),
        ("a.json", "[" * 100_000, "a.json is not JSON"),
        ("a.json", '[{"image_id": 1}]', "has no 'images' list"),
        ("a.json", coco_json({}).replace('"cat"', "null"), "category 5 has no name"),
        ("a.json", coco_json({}).replace('"cat"', '" "'), "category 5 has no name"),
        ("a.json", coco_json({"image_id": 4}), "no image has the id 4"),
        ("data.yaml", "train: .\nnames: [a, b\nnc: 2", "data.yaml, line 3: malformed YAML"),
        ("data.yaml", "train: .\nnames: [a, b]\nnc: 3", "counts 3 classes but names 2"),
        ("data.yaml", "train: .\nnames: {1: a, 2: b}", "number them from 0"),
        ("data.yaml", "train: gone\nnames: [a]", "'train' names gone, which is not there"),
    ],
    ids=itertools.count(),
)
def test_a_faulty_index_is_named(name, content, message, command):
    save_image("a.jpg")
    result = command("check", write(name, content), "--quick")
    assert message in result.out + result.err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("cat\n\ndog", "line 2: a blank line"),
        ("cat\ncat", "'cat' 2 times"),
        ("", "names 0"),
        (b"caf\xe9", "line 1: not UTF-8"),
    ],
)
def test_an_unclear_class_list_is_refused(content, message):
    one_image("0 .5 .5 .2 .2", ".txt")
    with pytest.raises(UserError, match=message):
        load_dataset("d", classes=write("classes.txt", content))


def test_a_class_list_picks_named_classes_and_names_numbered_ones():
    chosen = write("chosen.txt", "bird\ncat")
    one_image("1 .5 .5 .5 .5", ".txt")
    Path("d/classes.txt").unlink()
    assert objects(load_dataset("d", chosen)) == {"a": [("cat", [16, 12, 48, 36])]}
    Path("d/a.txt").unlink()
    one_image(voc_xml(("dog", [1, 1, 9, 9]), CAT))
    dataset = load_dataset("d", chosen)
    assert (dataset.classes, objects(dataset)) == (("bird", "cat"), {"a": [CAT]})
    assert "Dropped 1 box of classes that the class list leaves out: dog" in dataset.notes


def test_a_few_unusable_images_are_listed_and_many_stop_the_run(devkit, command, capsys):
    images = sorted(devkit.glob("JPEGImages/*"))
    for path in images[:2]:
        write(path, path.read_bytes()[:2000])
    assert len(load_dataset(devkit).samples) == 38
    assert f"{images[1]} is truncated" in capsys.readouterr().err
    write(images[2], "<html>")
    result = command("train", devkit)
    assert (result.status, Path("logs").exists()) == (1, False)
    assert "3 of the 40 images" in result.err


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("frame", ["stored", "upright"])
def test_the_declared_size_tells_which_frame_a_turned_photo_was_labelled_in(orientation, frame):
    stored = np.zeros((48, 64, 3), np.uint8)
    stored[5:25, 10:40] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(stored).save("a.png", exif=exif)
    rows, columns = np.nonzero(read_image(Path("a.png"))[..., 0])
    upright = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    box, size = ([10, 5, 40, 25], (64, 48)) if frame == "stored" else (upright, (48, 64))
    write("a.xml", voc_xml(("cat", box), size=size))
    dataset = load_dataset(".")
    assert (objects(dataset), dataset.notes) == ({"a": [("cat", upright)]}, [])


@pytest.mark.parametrize(("orientation", "size"), [(3, (64, 48)), (6, None)])
def test_where_the_size_cannot_tell_labels_are_taken_upright_aloud(orientation, size):
    dataset = one_image(voc_xml(CAT, size=size), orientation=orientation)
    assert objects(dataset) == {"a": [CAT]}
    assert "upright" in dataset.notes[0]
