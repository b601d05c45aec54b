import csv
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import yolov3
from tests.helpers import save_image, write
from yolov3.media.images import read_image


def detections_in(text):
    return [each for line in text.splitlines() for each in json.loads(line)["detections"]]


def test_images_that_differ_only_in_ending_do_not_collide(predict):
    for name in ("a.jpg", "a.png", "a.bmp", "deep/er/a.jpg"):
        save_image(f"in/{name}")
    predict("in", "--out", "out")
    drawn = sorted(str(path.relative_to("out")) for path in Path("out").rglob("a.*"))
    assert drawn == ["a.bmp.jpg", "a.jpg", "a.png", "deep/er/a.jpg"]


def test_a_filter_keeps_its_classes_and_the_totals_count_them(predict, photos):
    low = "--confidence", 0.05
    everything = detections_in(predict(photos, "--json", "-", *low).out)
    wanted = [each for each in everything if each["label"] != "square"]
    result = predict("--only", "Circle,triangle", photos, "--out", "out", *low)
    assert detections_in(Path("out/detections.jsonl").read_text()) == wanted != everything
    totals = dict(line.split() for line in result.out.partition("Found\n")[2].splitlines())
    assert totals == {name: str(n) for name, n in Counter(d["label"] for d in wanted).items()}
    assert "no class 'dog'. It has: circle, square" in predict(photos, "--only", "dog").err


def test_names_stay_text_in_csv_and_steer_no_path(command, renamed, photos):
    names = "=cmd()", "../../up", '-a,"b"'
    (photos / "a.jpg").rename("@a.jpg")
    arguments = "--csv", "--crops", "--out", "deep/out", "--confidence", 0.005
    assert command("predict", "@a.jpg", "--model", renamed(*names), *arguments).status == 0
    found = detections_in(Path("deep/out/detections.jsonl").read_text())
    with Path("deep/out/detections.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert {row["label"] for row in rows} == {"'=cmd()", "../../up", '\'-a,"b"'}
    assert [(row["image"], float(row["x2"])) for row in rows] == [
        ("'@a.jpg", each["box"][2]) for each in found
    ]
    crops = list(Path("deep/out/crops").glob("*/*"))
    assert {path.parent.name for path in crops} == {"0-_cmd_", "1-_up", "2-_a_b_"}
    assert len(crops) == len(found) == len(list(Path("deep").rglob("*.jpg"))) - 1
    x1, y1, x2, y2 = found[0]["box"]
    first = read_image(next(path for path in crops if path.name == "@a.jpg-1.jpg"))
    expected = read_image(Path("@a.jpg"))[int(y1) :, int(x1) :][: len(first), : first.shape[1]]
    assert first.shape[:2] == pytest.approx((y2 - y1, x2 - x1), abs=2)
    assert np.abs(first.astype(int) - expected).mean() < 5


@pytest.mark.slow
def test_pycocotools_scores_the_coco_results_as_we_do(command, shared):
    whole = yolov3.load_dataset(shared / "data/coco206")
    document = json.loads(next((shared / "data/coco206").rglob("*.json")).read_text())
    chosen = {sample.image.name: sample.image for sample in whole.samples[:12]}
    document["images"] = [each for each in document["images"] if each["file_name"] in chosen]
    ids = {each["id"] for each in document["images"]}
    document["annotations"] = [each for each in document["annotations"] if each["image_id"] in ids]
    write("set/truth.json", json.dumps({"info": {}} | document))
    for name, path in chosen.items():
        write(f"set/{name}", path.read_bytes())
    model = shared / "darknet/yolo-fastest-1.1.weights"
    options = "--coco set/truth.json --out out --confidence 0.001".split()
    assert command("predict", "set", "--model", model, *options).status == 0

    truth = COCO("set/truth.json")
    scorer = COCOeval(truth, truth.loadRes("out/coco-results.json"), "bbox")
    scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    assert scorer.stats[0] == pytest.approx(yolov3.evaluate(model, "set").ap, abs=1e-3)
    assert scorer.stats[0] > 0.1
    assert "lists none" in command("predict", save_image("a.jpg"), "--model", model, *options).err


@pytest.mark.parametrize(
    ("flags", "style"),
    [
        (["--line-width", 7], {"line_width": 7}),
        (["--no-captions"], {"captions": False}),
        (["--no-scores"], {"scores": False}),
    ],
)
def test_the_drawing_options_are_those_of_draw(predict, trained, photos, flags, style):
    Image.fromarray(read_image(photos / "a.jpg")).save("a.png")
    assert predict("a.png", "--out", "out", *flags).status == 0
    found = yolov3.load(trained.best).predict("a.png")
    np.testing.assert_array_equal(read_image(Path("out/a.png")), found.draw(**style))
    assert not np.array_equal(found.draw(**style), found.draw())
    assert "--line-width must be at least 1" in predict("a.png", "--line-width", 0).err


def test_show_without_a_display_carries_on(predict, photos):
    pytest.importorskip("matplotlib").use("agg")
    result = predict(photos, "--show", "--json", "-")
    assert (result.status, len(result.out.splitlines())) == (0, 3)
    assert "There is no display" in result.err


@pytest.mark.slow
def test_tiles_find_what_is_too_small_in_the_whole_image(trained, shapes):
    images = [read_image(shapes / f"JPEGImages/{n:04}.jpg") for n in range(25)]
    sheet = np.vstack([np.hstack(images[row : row + 5]) for row in range(0, 25, 5)])
    singly = sum(len(yolov3.load(trained.best).predict(image)) for image in images)
    whole, tiled = (yolov3.load(trained.best, tile_size=s).predict(sheet) for s in (None, 256))
    assert len(whole) < 0.3 * singly
    assert len(tiled) > 0.7 * singly
