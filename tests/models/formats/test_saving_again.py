"""Converting over a file, and models that plain Keras opened and saved."""

import json
import shutil
import zipfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import keras
import numpy as np
import onnx
import pytest

import yolov3
from nets import yolo
from nets.backbones import resnet
from tests.helpers import MICRO_CFG, blotches, cfg_text, conv, head, write, write_seeded_weights
from yolov3.models.formats.darknet_cfg import read_cfg
from yolov3.models.formats.keras_file import save_model
from yolov3.models.import_options import ImportOptions
from yolov3.models.load import open_model
from yolov3.models.starts import pretrained_network
from yolov3.support.files import SHIPPED

SUFFIXES = [".keras", ".h5"]
FORMAT_1 = {
    "format_version": 1,
    "classes": ["cat", "dog"],
    "heads": [{"stride": 8, "anchors": [[6, 8], [10, 14], [16, 12]], "scale_x_y": 1}],
    "size": [64, 64],
    "letterbox": False,
    "backbone_end": "conv_4",
    "threshold": None,
    "backbone_only": False,
    "trained_on": [],
}


@pytest.fixture
def weights():
    write("micro.names", "cat\ndog\n")
    return write_seeded_weights(read_cfg(write("micro.cfg", MICRO_CFG)), "micro.weights")


def save_in_format_1(weights, path):
    open_model(weights).build().save(path)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("yolov3.json", json.dumps(FORMAT_1))


def test_a_format_1_model_and_export_open_unchanged(weights):
    save_in_format_1(weights, "old.keras")
    graph = onnx.load(yolov3.export(weights, format="onnx", out="new").files[0])
    export = {"precision": "fp32", "fixed_size": False, "nms_iou": None, "max_detections": 300}
    graph.metadata_props[0].value = json.dumps(FORMAT_1 | {"pad_value": 128, "export": export})
    onnx.save(graph, "old.onnx")
    source, *olds = (yolov3.load(m, precision="fp32") for m in (weights, "old.keras", "old.onnx"))
    for old in olds:
        assert (old.info, old.info.multi_label) == (source.info, True)
        found, expected = (each.predict(blotches(), 0.1)[:20] for each in (old, source))
        np.testing.assert_allclose(found.scores, expected.scores, atol=1e-4)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_conversion_can_be_repeated(command, weights, suffix):
    assert [command("convert", "micro.cfg", weights, f"a{suffix}").status for _ in "12"] == [0, 0]


def test_a_conversion_in_format_1_can_be_repeated(command, weights):
    save_in_format_1(weights, "a.keras")
    assert command("convert", "micro.cfg", weights, "a.keras").status == 0


@pytest.mark.parametrize("other", ["trained", "weights", "classes", "plain", "text"])
def test_anything_else_is_replaced_only_by_force(command, weights, trained, other):
    if other == "trained":
        shutil.copy(trained.best, "mine.keras")
    elif other == "weights":
        seeded = write_seeded_weights(read_cfg(Path("micro.cfg")), "b.weights", seed=1)
        command("convert", "micro.cfg", seeded, "mine.keras")
    elif other == "classes":
        command("convert", weights, "mine.keras", "--classes", write("c.txt", "a\nb"))
    elif other == "plain":
        keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)]).save("mine.keras")
    else:
        write("mine.keras", "notes")
    before = Path("mine.keras").read_bytes()
    result = command("convert", weights, "mine.keras")
    assert (result.status, "--force" in result.err) == (1, True)
    assert Path("mine.keras").read_bytes() == before
    assert command("convert", weights, "mine.keras", "--force").status == 0
    assert open_model("mine.keras").info == open_model(weights).info


@pytest.mark.parametrize("second", SUFFIXES)
@pytest.mark.parametrize("first", SUFFIXES)
def test_the_description_survives_plain_keras(command, trained, first, second):
    command("convert", trained.best, f"a{first}")
    model = keras.models.load_model(f"a{first}")
    model.compile("adam", "mse")
    model.save(f"b{second}")
    source = open_model(trained.best)
    anchors = write("a.txt", ",".join(map(str, np.ravel(source.info.heads[0].anchors).round())))
    for import_options in (
        ImportOptions(),
        ImportOptions(classes=write("c.txt", "\n".join(source.info.classes)), anchors=anchors),
    ):
        again = open_model(f"b{second}", import_options)
        assert again.info == replace(source.info, trained_on=())
    assert again.build().name == "darknet"
    np.testing.assert_equal(again.build().get_weights(), source.build().get_weights())
    with pytest.raises(yolov3.UserError, match="holds its own anchors"):
        open_model(f"b{second}", ImportOptions(anchors=write("b.txt", "1,2, 3,4, 5,6")))


def test_a_description_that_no_longer_fits_is_refused(trained):
    model = keras.models.load_model(trained.best)
    output = keras.layers.Conv2D(18, 1)(model.layers[-2].output)
    keras.Model(model.input, output, name=model.name).save("changed.keras")
    with pytest.raises(yolov3.UserError, match="no longer fit"):
        yolov3.load("changed.keras")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_lost_description_is_asked_for(weights, capsys, suffix):
    source = open_model(weights)
    source.build().save(path := f"lost{suffix}")
    given = ImportOptions(classes=Path("micro.names"), anchors=write("a.txt", "16,12, 6,8, 10,14"))
    for options in ImportOptions(), ImportOptions(scale_x_y=1), given:
        with pytest.raises(yolov3.UserError, match="--anchors FILE --classes FILE --scale-x-y N"):
            open_model(path, options)
    with pytest.raises(yolov3.UserError, match=r"2 anchors .* do not fit"):
        open_model(path, ImportOptions(anchors=write("b.txt", "6,8, 10,14"), scale_x_y=1))
    lost = open_model(path, replace(given, scale_x_y=1))
    assert lost.info == replace(source.info, size=(416, 416), letterbox=True)
    np.testing.assert_equal(lost.build().get_weights(), source.build().get_weights())
    said = "scale_x_y 1 and anchors 6,8, 10,14, 16,12 at stride 8. Images are letterboxed to 416"
    assert said in capsys.readouterr().err


@pytest.mark.parametrize("change", ["name", "input", "layer names"])
def test_a_changed_model_never_moves_its_boxes(command, weights, change):
    source = open_model(weights)
    info = replace(source.info, heads=(replace(source.info.heads[0], scale_x_y=3),), letterbox=True)
    save_model(source.build(), info, Path("original.keras"))
    model = keras.models.load_model("original.keras")
    if change == "input":
        model = keras.models.clone_model(model, keras.Input((None, None, 3), name="pixels"))
        model.set_weights(source.build().get_weights())
    for layer in model.layers[1:] if change == "layer names" else ():
        layer.name = f"my_{layer.name}"
    model.name = "mine"
    model.save("lost.keras")

    given = {"classes": "micro.names", "anchors": write("a.txt", "6,8, 10,14, 16,12"), "size": 64}
    with pytest.raises(yolov3.UserError, match="--scale-x-y"):
        yolov3.load("lost.keras", **given)
    with pytest.raises(yolov3.UserError, match="--scale-x-y"):
        pretrained_network("lost.keras", ImportOptions(anchors=given["anchors"]), keep_heads=True)
    assert (
        "is the input" in command("convert", "original.keras", "lost.keras", "original.keras").err
    )
    assert command("convert", "original.keras", "lost.keras", "new.keras").status == 0
    expected = yolov3.load("original.keras").predict(blotches(), 0.1)
    assert len(expected)
    for detector in yolov3.load("new.keras"), yolov3.load("lost.keras", scale_x_y=3, **given):
        np.testing.assert_allclose(detector.predict(blotches(), 0.1).boxes, expected.boxes)
        assert detector.info.backbone_end in {layer.name for layer in model.layers}
    with pytest.raises(yolov3.UserError, match="holds its own scale_x_y, 3"):
        yolov3.load("new.keras", scale_x_y=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layout", "cfg", "anchors"),
    [
        (yolo.yolov3_tiny, "yolov3-tiny.cfg", "tiny_yolo_anchors.txt"),
        (
            partial(yolo.yolov3, backbone=resnet.resnet18, width=0.1),
            "yolov3.cfg",
            "yolo_anchors.txt",
        ),
    ],
)
def test_standard_anchors_go_to_the_heads_that_had_them(layout, cfg, anchors):
    layout(2).save("lost.h5")
    info = open_model(
        "lost.h5",
        ImportOptions(classes=write("c.txt", "a\nb"), anchors=SHIPPED / anchors, scale_x_y=1),
    ).info
    assert info.heads == tuple(each.head for each in read_cfg(SHIPPED / cfg).yolos)
    resnet_end = "conv_20"
    assert info.backbone_end == ("conv_7" if "tiny" in cfg else resnet_end)


def test_a_cfg_restores_a_lost_description_whole(command, weights):
    text = cfg_text(conv(4, stride=2), *head(mask="5,1,3"), size=48) + "scale_x_y=1.2\n"
    source = open_model(write_seeded_weights(read_cfg(write("a.cfg", text)), "a.weights"))
    source.build().save("lost.keras")
    assert "do not fit" in command("convert", "micro.cfg", "lost.keras", "new.keras").err
    assert command("convert", "a.cfg", "lost.keras", "new.keras").status == 0
    assert open_model("new.keras").info == source.info
