import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import yolov3
from tests.helpers import ROOT, blotches, python, save_image, write
from utils.boxes import iou
from yolov3.inference.engines.engine import Engine, Output
from yolov3.inference.engines.keras import keras_engine
from yolov3.media.images import read_image
from yolov3.support.runtimes import cpu_has


def images_in(text):
    return sorted(json.loads(line)["image"] for line in text.splitlines())


def test_a_folder_gives_images_and_json_in_a_fresh_folder(predict, photos):
    assert [predict(".").status for _ in range(2)] == [0, 0]
    folders = list(Path("predictions").iterdir())
    assert len(folders) == 2
    for folder in folders:  # the second scan left out the first one's results
        lines = (folder / "detections.jsonl").read_text()
        assert images_in(lines) == ["photos/a.jpg", "photos/b [1].JPG", "photos/more/a.jpg"]
        assert not np.array_equal(
            read_image(folder / "photos/more/a.jpg"), read_image(photos / "more/a.jpg")
        )
    first = json.loads(lines.splitlines()[0])
    assert list(first) == ["image", "width", "height", "detections"]
    assert list(first["detections"][0]) == ["label", "class_id", "score", "box"]


def test_globs_and_json_alone(predict, photos):
    assert images_in(predict("photos/**/a.*", "--json", "-").out) == [
        "photos/a.jpg",
        "photos/more/a.jpg",
    ]
    assert images_in(predict("photos/b [1].JPG", "--json", "-").out) == ["photos/b [1].JPG"]
    assert not Path("predictions").exists()


def test_a_bad_file_is_named_and_skipped(predict, photos):
    write("photos/aa.jpg", (photos / "a.jpg").read_bytes()[:900])
    result = predict(photos, "gone.jpg", "--json", "-")
    assert (result.status, len(images_in(result.out))) == (1, 3)
    assert "photos/aa.jpg is truncated" in result.err
    assert "no image gone.jpg" in result.err


def test_finding_nothing_says_the_best_score(predict, photos):
    best = json.loads(predict("photos/a.jpg", "--json", "-", "--confidence", 0.01).out)[
        "detections"
    ][0]
    assert (
        f"best score was {best['score']:.3f} ({best['label']})"
        in predict("photos/a.jpg", "--confidence", 1).err
    )


def test_no_input_or_other_file_is_ever_overwritten(predict, photos):
    write("keep/a.jpg", "the user's own")
    predict("photos/a.jpg", "--out", "first")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    assert "holds the input" in predict(photos, "--out", photos).err
    assert "holds the input" in predict("first", "--out", "first").err
    assert "not an earlier result" in predict(photos, "--json", "photos/a.jpg").err
    assert predict("photos/a.jpg", "photos/more/a.jpg", "--out", "keep").status == 0
    assert {path: path.read_bytes() for path in before} == before
    assert sorted(path.name for path in Path("keep").glob("*.jpg")) == [
        "a-2.jpg",
        "a-3.jpg",
        "a.jpg",
    ]


def test_paths_pillow_images_arrays_and_engines_agree(trained, photos):
    detector = yolov3.load(trained.best, precision="fp32")
    expected = detector.predict("photos/a.jpg")
    with Image.open("photos/a.jpg") as image:
        others = [detector.predict(image), detector.predict(np.asarray(image))]
    others.append(
        yolov3.load(trained.best, engine="keras", precision="fp32").predict(photos / "a.jpg")
    )
    assert len(expected)
    for found in others:
        assert found.labels.tolist() == expected.labels.tolist()
        np.testing.assert_allclose(found.boxes, expected.boxes, atol=0.05)
    with pytest.raises(yolov3.UserError, match="must be uint8"):
        detector.predict(np.zeros((32, 32, 3)))


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["openvino", "keras"])
def test_bfloat16_rounds_the_scores_but_finds_the_same_object(trained, photos, engine):
    if engine == "openvino" and not cpu_has("bf16"):
        pytest.skip("this processor has no bf16, so OpenVINO would compute in fp32")
    exact, rough = (
        yolov3.load(trained.best, precision=p, engine=engine).predict(photos / "a.jpg", 0.01)
        for p in ("fp32", "bf16")
    )
    assert iou(exact.boxes[:1], rough.boxes).max() > 0.9
    # Two runs in fp32 agree to about 1e-6, and bf16 keeps under three digits.
    assert 1e-4 < np.abs(exact.scores[:3] - rough.scores[:3]).max() < 0.05


@pytest.mark.parametrize("only", ["Square", ["square"], "square, square", {"square"}])
def test_only_takes_a_name_or_several(trained, photos, only):
    everything = yolov3.load(trained.best, confidence=0.02).predict(photos / "a.jpg")
    found = yolov3.load(trained.best, confidence=0.02, only=only).predict(photos / "a.jpg")
    assert found.to_dicts() == everything[everything.labels == "square"].to_dicts()
    assert 0 < len(found) < len(everything)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"only": "dog"}, "no class 'dog'"),
        ({"only": 0}, "no class '0'"),
        ({"only": []}, "names no class"),
        ({"confidense": 0.5}, "Did you mean 'confidence'"),
    ],
)
def test_a_wrong_keyword_or_class_is_named(trained, options, message):
    with pytest.raises(yolov3.UserError, match=message):
        yolov3.load(trained.best, **options)


def test_the_keras_model_is_the_network_that_predicts(trained):
    detector, images = yolov3.load(trained.best, precision="fp32"), blotches((64, 64))[None]
    assert detector.keras_model is replace(detector, iou=0.5).keras_model
    (logits,) = detector.engine(images)
    np.testing.assert_allclose(keras_engine(detector.keras_model)(images)[0], logits, atol=1e-3)
    (exported,) = yolov3.export(trained.best, format="onnx", out="m").files
    with pytest.raises(yolov3.UserError, match="holds no Keras model"):
        _ = yolov3.load(exported).keras_model


def test_the_keras_model_never_comes_from_a_replaced_file(trained):
    detector = yolov3.load(shutil.copy2(trained.best, "a.keras"))
    shutil.copy(trained.last, "a.keras")
    with pytest.raises(yolov3.UserError, match="has changed since the model was loaded"):
        _ = detector.keras_model


def test_boxes_are_in_the_upright_image(trained, photos):
    detector, exif = yolov3.load(trained.best), Image.Exif()
    exif[0x0112] = 6
    upright = read_image(photos / "a.jpg")[:200]
    Image.fromarray(np.rot90(upright)).save("turned.png", exif=exif)
    np.testing.assert_array_equal(
        detector.predict("turned.png").boxes, detector.predict(upright).boxes
    )


@pytest.mark.slow
def test_a_warm_run_loads_no_tensorflow_and_nothing_reports_usage(trained, photos):
    yolov3.load(trained.best)
    code = f"""
import os, runpy, sys
sys.addaudithook(
    lambda event, _: event.startswith("socket.") and event != "socket.gethostname" and print(event)
)
sys.argv = ["predict.py", "photos/a.jpg", "--model", {str(trained.best)!r}, "--json", "a.json"]
try:
    runpy.run_path({str(ROOT / "predict.py")!r}, run_name="__main__")
finally:
    heavy = "tensorflow", "keras", "openvino", "openvino_telemetry"
    print([name for name in heavy if sys.modules.get(name)])
"""
    result = python("-c", code)
    assert (result.status, result.out.splitlines()[1:]) == (0, ["['openvino']"])


def test_images_are_padded_only_to_a_multiple_of_32(trained):
    def input_shapes(**options):
        detector, shapes = yolov3.load(trained.best, size=128, **options), []
        engine = Engine(lambda x: shapes.append(x.shape[1:3]) or detector.engine(x), Output.LOGITS)
        spy = replace(detector, engine=engine)
        spy.predict([blotches(size) for size in ((200, 100), (101, 200), (9, 300))], 0.5)
        return shapes

    assert input_shapes() == [(64, 128), (128, 96), (128, 32)]
    assert input_shapes(full_padding=True) == [(128, 128)]


def test_a_damaged_or_unwritable_cache_changes_nothing(trained, photos, monkeypatch):
    def boxes():
        return yolov3.load(trained.best).predict(photos / "a.jpg").boxes

    monkeypatch.setenv("YOLOV3_CACHE", "cache")
    expected = boxes()
    (entry,) = Path("cache/compiled").iterdir()
    data = entry.read_bytes()
    write(entry, data[:30_000] + bytes(20_000) + data[50_000:])
    np.testing.assert_array_equal(boxes(), expected)
    yolov3.load(trained.folder / "epoch-006.keras")
    (other,) = set(entry.parent.iterdir()) - {entry}
    other.replace(entry)
    np.testing.assert_array_equal(boxes(), expected)
    monkeypatch.setenv("YOLOV3_CACHE", str(save_image("not a folder.png")))
    np.testing.assert_array_equal(boxes(), expected)


def test_the_newest_finished_run_is_the_default_unless_data_sets_differ(command, trained, photos):
    def add_run(name, **changes):
        run = yolov3.Run(shutil.copytree(trained.folder, Path("logs", name)))
        run.write_record(run.read_record() | changes)

    add_run("z", finished=1), add_run("newest", finished=2), add_run("unfinished", finished=None)
    assert "Using logs/newest/best.keras" in command("predict", photos).err
    add_run("other", data="elsewhere")
    assert "different data sets. Choose one with --model" in command("predict", photos).err
