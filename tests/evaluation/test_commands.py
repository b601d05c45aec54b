import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

import yolov3
from tests.helpers import voc_xml, write
from tests.training.runs import history
from yolov3.data.class_names import match_classes
from yolov3.support.name_files import read_anchors


def rename_class(folder, old, new):
    for path in folder.glob("Annotations/*"):
        path.write_text(path.read_text().replace(old, new))


def test_evaluate_gives_what_training_measured(command, trained, shapes):
    result = command(
        "evaluate",
        shapes,
        "--model",
        trained.best,
        "--split",
        "val",
        "--precision",
        "fp32",
        "--json",
        "-",
    )
    scores = json.loads(result.out)
    best = history(trained)["val_ap"][-1]  # on so few images, no earlier epoch is clearly better
    assert (scores["ap"], scores["images"]) == (pytest.approx(best, abs=1e-4), 8)
    assert {"ap50", "voc07", "voc12"} < scores["classes"]["circle"].keys()


def test_evaluate_takes_test_then_val_then_everything(command, trained, devkit):
    def scored(*more):
        return command("evaluate", devkit, "--model", trained.best, *more)

    assert "the whole set" in scored().err
    assert "has no test split" in scored("--split", "test").err
    for split in ("val", "test"):
        write(devkit / f"ImageSets/Main/{split}.txt", "0001\n0002\n" if split == "val" else "0003")
        assert f"the {split} split" in scored("--out", "scores").err
    assert json.loads(Path("scores/scores.json").read_text())["images"] == 1


def test_classes_are_matched_by_name(trained, devkit, capsys):
    before = yolov3.evaluate(trained.best, devkit).classes
    rename_class(devkit, "circle", "wheel")
    rename_class(devkit, "triangle", "Triangle")
    after = yolov3.evaluate(trained.best, devkit).classes
    assert after == {"Triangle": before["triangle"], "square": before["square"]}
    assert "the model has no such class: wheel" in capsys.readouterr().err
    rename_class(devkit, "<name>", "<name>other ")
    with pytest.raises(yolov3.UserError, match="None of the classes"):
        yolov3.evaluate(trained.best, devkit)


def test_darknets_six_spellings_are_understood():
    darknet = ["motorbike", "aeroplane", "sofa", "pottedplant", "diningtable", "tvmonitor"]
    coco = ["motorcycle", "airplane", "couch", "potted plant", "dining table", "tv"]
    assert (
        match_classes(darknet, coco).tolist()
        == match_classes(coco, darknet).tolist()
        == [*range(6)]
    )
    assert match_classes(["sofa", "couch"], ["couch", "sofa"]).tolist() == [1, 0]


def test_check_reports_look_alikes_and_draws_a_sheet(command, devkit):
    command("annotate")
    test, train = (
        (devkit / f"ImageSets/Main/{name}.txt").read_text().split()[0] for name in ("test", "train")
    )
    shutil.copy(devkit / f"JPEGImages/{train}.jpg", devkit / f"JPEGImages/{test}.jpg")
    write(devkit / f"Annotations/{train}.xml", voc_xml(("Tri angle", [1, 1, 50, 50]), size=None))

    result = command("check", devkit, "--out", "report")
    assert result.status == 0
    for words in (
        f"{train}.jpg (train) ~ {test}.jpg (test)",
        "'Tri angle', 'triangle'",
        "Box sides",
        "Anchors of yolov3-tiny",
    ):
        assert words in result.out
    assert Path("report/check.txt").read_text() == result.out
    with Image.open("report/contact-sheet.jpg") as sheet:
        assert sheet.width > 1000


def test_check_finds_the_neighbouring_frames_of_tomatoes_and_the_one_repeated_orange(
    command, shared
):
    assert (
        "nearly the same as one in another split" in command("check", shared / "data/tomatoes").out
    )
    assert "2 images are the same or nearly" in command("check", shared / "data/oranges").out


def test_anchors_are_at_the_networks_scale(command, shapes):
    result = command("anchors", shapes, "--count", 3, "--size", 512, "--out", "anchors.txt")
    anchors = read_anchors(Path("anchors.txt"))
    assert (
        result.out
        == Path("anchors.txt").read_text()
        == ", ".join(f"{w:.0f},{h:.0f}" for w, h in anchors) + "\n"
    )
    assert 88 <= anchors[0, 0] < anchors[1, 0] < anchors[2, 0] <= 220
