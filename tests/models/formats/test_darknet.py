import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import yolov3
from tests.helpers import MICRO_CFG, ROOT, cfg_text, conv, head, python, write, write_seeded_weights
from utils.boxes import as_boxes, clip
from yolov3.models.formats.darknet_cfg import read_cfg
from yolov3.models.load import open_model
from yolov3.support.files import SHIPPED


@pytest.fixture
def weights():
    write("micro.names", "cat\ndog\n")
    return write_seeded_weights(read_cfg(write("micro.cfg", MICRO_CFG)), "micro.weights")


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["openvino", "keras"])
@pytest.mark.parametrize("name", ["yolov3-tiny", "yolo-fastest-1.1", "yolo-fastest-1.1-xl"])
def test_real_weights_give_darknets_detections(shared, command, name, engine):
    reference = json.loads((shared / "reference/darknet-detections.json").read_text())[name]
    images = [shared / "reference/inputs" / image for image in reference]
    model = shared / f"darknet/{name}.weights"
    result = command(
        "predict",
        *images,
        "--model",
        model,
        "--precision",
        "fp32",
        "--engine",
        engine,
        "--json",
        "-",
    )
    for line, expected in zip(
        map(json.loads, result.out.splitlines()), reference.values(), strict=True
    ):
        found = line["detections"]
        assert [each["label"] for each in found] == [each["label"] for each in expected]
        np.testing.assert_allclose(
            [e["score"] for e in found], [e["score"] for e in expected], atol=0.002
        )
        boxes = clip(as_boxes([each["box"] for each in expected]), (line["width"], line["height"]))
        np.testing.assert_allclose([each["box"] for each in found], boxes, atol=0.5)


@pytest.mark.slow
def test_official_tiny_gets_its_mask_and_letterbox_under_any_name(shared, command):
    shutil.copy(shared / "darknet/yolov3-tiny.weights", "renamed.weights")
    result = command("convert", shared / "darknet/yolov3-tiny.cfg", "renamed.weights", "tiny.keras")
    info = open_model("tiny.keras").info
    assert "mask 1,2,3" in result.err
    assert "COCO" in result.err
    assert (info.heads[1].anchors, info.letterbox) == (((23, 27), (37, 58), (81, 82)), True)
    assert info.classes == tuple((shared / "darknet/coco.names").read_text().splitlines())


def test_other_weights_keep_the_published_cfgs_mask_and_stretch(shared):
    cfg = Path(shutil.copyfile(shared / "darknet/yolov3-tiny.cfg", "own.cfg"))
    info = open_model(write_seeded_weights(read_cfg(cfg), "own_best.weights")).info
    assert (info.heads[1].anchors, info.letterbox) == (((10, 14), (23, 27), (37, 58)), False)


@pytest.mark.slow
def test_the_familiar_command_works_as_typed_and_its_output_stands_alone():
    weights = write_seeded_weights(read_cfg(SHIPPED / "yolov3.cfg"), "yolov3.weights")
    assert weights.stat().st_size == 248_007_048
    result = python(
        ROOT / "convert.py", "-w", "yolov3.cfg", "yolov3.weights", "model_data/yolo_weights.h5"
    )
    weights.unlink()
    assert result.status == 0, result.err
    assert "COCO" in result.err
    detector = yolov3.load(size=64, engine="keras")
    assert (detector.classes[0], detector.info.backbone_end) == ("person", "conv_52")
    assert len(detector.predict(np.zeros((64, 64, 3), np.uint8), confidence=0.01))
    shutil.rmtree("model_data")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data[:-1000], "cut short"),
        (lambda data: data + bytes(8), "too long"),
        (lambda data: data + bytes(4 * 3 * 49 * 5), "the size for 7 classes"),
        (lambda data: b"\n<!DOCTYPE html><title>403</title>", "web page"),
        (lambda data: b"", "cut short"),
    ],
)
def test_wrong_weights_are_refused_with_both_sizes(command, weights, change, cause):
    expected = weights.stat().st_size
    weights.write_bytes(change(weights.read_bytes()))
    result = command("convert", "micro.cfg", weights, "out.keras")
    assert (result.status, Path("out.keras").exists()) == (1, False)
    for words in (cause, f"needs {expected:,}", f"has {weights.stat().st_size:,} bytes"):
        assert words in result.err


def test_weights_that_diverged_are_refused(command, weights):
    weights.write_bytes(weights.read_bytes()[:-4] + np.float32("nan").tobytes())
    assert "not finite" in command("convert", "micro.cfg", weights, "out.keras").err


def test_the_old_short_header_is_read(weights):
    expected = open_model(weights).build().get_weights()
    weights.write_bytes(np.array([0, 1, 0, 0], "<i4").tobytes() + weights.read_bytes()[20:])
    np.testing.assert_equal(open_model(weights).build().get_weights(), expected)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("num=6", "new_coords=1", "new_coords=1 is not supported"),
        ("[shortcut]", "[sam]", r"\[sam\] is not a supported section"),
        ("activation=linear", "activation=hard_mish", "activation=hard_mish is not supported"),
        ("filters=48", "antialiasing=1", "antialiasing=1 is not supported"),
        ("filters=48", "share_index=0", "share_index=0 is not supported"),
        ("filters=48", "filters=many", "filters=many is not a number"),
        ("from=-2", "from=-20", "from=-20 must point to earlier"),
        ("from=-2", "from=0", "from=0 adds maps of different sizes"),
        ("from=-2", "alpha=0\nfrom=-2", "alpha=0 is not supported"),
        ("from=-2", "beta=.5\nfrom=-2", "beta=.5 is not supported"),
        ("mask=0,1,2", "mask=0,1,6", "mask=0,1,6 must pick"),
        ("width=64", "width=100", "width=100 must be a multiple of 8"),
        ("channels=3", "channels=4", "channels=4 is not supported"),
        ("[shortcut]", "[scale_channels]", r"\[scale_channels\] needs a 1x1 map of 32 channels"),
        ("[yolo]", "[yolo]\nclasses=3", r"\[yolo\] with classes=3 needs filters=24"),
    ],
)
def test_a_cfg_is_refused_by_name_and_line(old, new, message):
    line = MICRO_CFG.splitlines().index(old) + 1
    with pytest.raises(yolov3.UserError, match=f"bad.cfg, line {line}: {message}"):
        read_cfg(write("bad.cfg", MICRO_CFG.replace(old, new)))


@pytest.mark.parametrize("key", ["stride=-2", "scale=2"])
def test_an_upsample_only_repeats_pixels(key):
    with pytest.raises(yolov3.UserError, match=f"bad.cfg, line \\d+: {key} "):
        read_cfg(write("bad.cfg", cfg_text(conv(4), f"upsample {key}")))


def test_a_cfg_as_people_save_it_reads_the_same():
    messy = MICRO_CFG.replace("=", " = ").replace("[convolutional]", "; layer\n  [conv] # c")
    messy = messy.replace("leaky", "leaky # slope .1").replace(
        "num = 6", "num=6\nnum=9\nnew_coords=0"
    )
    messy = "\ufeff" + messy.replace("\n", "\r\n")
    assert read_cfg(write("a.cfg", messy)).sections == read_cfg(write("b.cfg", MICRO_CFG)).sections


@pytest.mark.parametrize(
    "text",
    [cfg_text(*["dropout"] * 1000), cfg_text(conv(90_000), conv(90_000)), "#" * 2**21],
    ids=range(3),
)
def test_a_cfg_past_the_limits_is_refused(text):
    with pytest.raises(yolov3.UserError, match=r"limit|1 to 500,000,000"):
        read_cfg(write("huge.cfg", text))


def test_class_names_come_from_the_option_then_the_names_file(command, weights):
    assert open_model(weights).info.classes == ("cat", "dog")
    command("convert", "micro.cfg", weights, "out.h5", "--classes", write("own.txt", "猫\n犬"))
    assert open_model("out.h5").info.classes == ("猫", "犬")
    three = command(
        "convert", "micro.cfg", weights, "out.h5", "--classes", write("3.txt", "a\nb\nc")
    )
    assert "names 3 classes" in three.err
    Path("micro.names").unlink()
    assert "--classes FILE" in command("convert", "micro.cfg", weights, "out.h5").err


def test_twenty_unnamed_classes_are_vocs_and_letter_box_is_heeded(capsys):
    text = cfg_text(conv(4, stride=2), *head(20)).replace("channels=3", "channels=3\nletter_box=1")
    info = open_model(write_seeded_weights(read_cfg(write("a.cfg", text)), "a.weights")).info
    assert (info.classes[-1], info.letterbox) == ("tvmonitor", True)
    assert "VOC" in capsys.readouterr().err


@pytest.mark.slow
def test_darknet53_is_a_start_for_training_but_no_detector(shared):
    path = write_seeded_weights(
        read_cfg(SHIPPED / "yolov3.cfg"), "darknet53.conv.74", convolutions=52
    )
    assert path.stat().st_size == 162_482_580
    info = open_model(path).info
    assert (info.backbone_only, info.backbone_end, len(info.heads)) == (True, "conv_52", 3)
    shutil.copy(shared / "darknet/cfg/darknet53.cfg", ".")
    assert open_model(path).info == info
    with pytest.raises(yolov3.UserError, match="only a backbone"):
        yolov3.load(path)
    path.unlink()
