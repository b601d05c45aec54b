"""One input spoils no other, and a results folder loses nothing of the user's."""

import json
import os
import shutil
from pathlib import Path

import pytest
from PIL import Image

from tests.evaluation.stubs import answering
from tests.helpers import blotches, save_image, write
from yolov3.support.locks import locked, locked_file
from yolov3.support.scanning import walk


def lines(path="out/detections.jsonl"):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def names(folder="out"):
    return sorted(path.relative_to(folder).as_posix() for path in walk(Path(folder)))


def test_a_very_wide_image_and_very_long_names_get_results(predict):
    save_image("in/wide.tif", (70_000, 40)), save_image("in/tall.png", (3, 66_000))
    for name in ("a" * 250 + ".bmp", "a" * 250 + ".tif", "\N{CAT}" * 62 + ".tiff"):
        save_image(f"in/{name}")
    result = predict("in", "--out", "out", "--crops", "--confidence", 0.02)
    assert (result.status, len(lines())) == (0, 5)
    assert len([*Path("out").glob("*.jpg"), *Path("out").glob("*.png")]) == 5
    with Image.open("out/wide.tif.png") as drawn:
        assert drawn.size == (70_000, 40)


def test_a_result_that_cannot_be_saved_stops_no_other(predict, photos):
    write("out/more", "a file where a folder is needed")
    save_image(photos / "z/z.jpg")
    result = predict("x" * 300, "~nobody-at-all.jpg", photos, "--out", "out")
    assert "A result for photos/more/a.jpg could not be saved" in result.err
    assert (result.status, len(lines())) == (1, 4)
    assert names() == ["a.jpg", "b [1].JPG", "detections.jsonl", "more", "z/z.jpg"]


def test_each_page_gets_a_result_but_never_a_label(predict, photos):
    first, *others = (Image.fromarray(blotches(seed=seed)) for seed in range(3))
    for name in ("c.gif", "d.tif"):
        first.save(photos / name, save_all=True, append_images=others)
    assert predict(photos, "--out", "out").status == 0
    assert [line.get("frame") for line in lines()] == [None, None, 0, 1, 2, 0, 1, 2, None]
    assert {"c.gif-0.jpg", "d.tif-2.jpg"} < set(names())
    result = predict(photos, "--labels", "voc", "--confidence", 0.01)
    assert "d.tif holds several pages" in result.err
    assert {path.stem for path in Path().rglob("*.xml")} == {"a", "b [1]"}


def test_a_photo_put_among_results_is_kept_and_found(predict, photos):
    predict(photos, "--out", "out")
    own = {p: save_image(p, seed=5).read_bytes() for p in map(Path, ["out/a.jpg", "out/new.jpg"])}
    shutil.copy(photos / "a.jpg", photos / "new.jpg")
    for _ in range(2):
        predict(photos, "--out", "out")
    assert {path: path.read_bytes() for path in own} == own
    assert [name for name in names() if "-" in name] == ["a-2.jpg", "new-2.jpg"]
    shutil.rmtree(photos)
    for source in (".", "out", "**/*.jpg", "out/*", "*"):
        found = predict(source, "--json", "-").out.splitlines()
        assert [json.loads(line)["image"] for line in found] == ["out/a.jpg", "out/new.jpg"]


def test_a_new_run_removes_stale_tables_and_crops_unless_they_were_changed(predict, photos):
    predict(photos, "--out", "out", "--csv", "--crops", "--confidence", 0.05)
    edited, given, *_ = sorted(Path("out/crops").glob("*/*.jpg"))
    write(edited, edited.read_bytes()[::-1])
    predict(given, "--out", "out")
    kept = [os.path.relpath(path, "out") for path in (edited, given)]
    drawn = ["a.jpg", "b [1].JPG", "more/a.jpg", given.name]
    assert names() == sorted([*kept, *drawn, "detections.jsonl"])
    assert len(lines()) == 1


def test_a_folder_or_json_file_in_use_is_refused_untouched(predict, photos):
    predict(photos, "--out", "out")
    before = lines()
    with locked(Path("out"), "A test"):
        assert "still writing to out" in predict(photos / "a.jpg", "--out", "out").err
    Path("link.json").symlink_to("out/detections.jsonl")
    with locked_file(Path("out/detections.jsonl"), "A test"):
        assert "still writing link.json" in predict(photos / "a.jpg", "--json", "link.json").err
    assert lines() == before
    assert predict(photos, "--json", "new/folder/a.json", "--out", "new/folder").status == 0


def test_a_cut_result_is_reported_and_a_label_is_never_cut(predict, photos):
    def run(*more):
        result = predict(photos / "a.jpg", "--out", "out", "--confidence", 0.02, *more)
        return lines()[0]["detections"], result.err

    everything, _ = run()
    assert "--max-detections" not in run("--max-detections", len(everything))[1]
    found, said = run("--max-detections", 1)
    assert found == everything[:1] != everything
    assert "--max-detections 1 cut 1 result" in said
    assert run("--max-detections", 1, "--labels", "voc")[0] == everything
    assert next(Path().rglob("a.xml")).read_text().count("<object>") > 1


@pytest.mark.parametrize(("lowest", "status"), [(0.1, 0), (0.8, 1)])
def test_an_image_that_fills_an_export_s_own_nms_gets_no_label(
    predict, monkeypatch, lowest, status
):
    detector = answering([[0, 0, 90, 90], [200, 200, 300, 300]], [0.9, lowest], [0, 0])
    monkeypatch.setattr("yolov3.apps.predict.open_detector", lambda *_: detector)
    result = predict(save_image("in/a.jpg").parent, "--labels", "voc")
    assert (result.status, len(list(Path().rglob("a.xml")))) == (status, 1 - status)
    assert ("a.jpg fills this export's own NMS" in result.err) == bool(status)


def test_only_a_tile_that_was_cut_is_reported(predict, photos):
    arguments = photos / "a.jpg", "--tile-size", 160, "--json", "-", "--confidence"
    assert "cut 1 result" in predict(*arguments, 0.02, "--max-detections", 1).err
    assert "--max-detections" not in predict(*arguments, 0.02, "--max-detections", 900).err
