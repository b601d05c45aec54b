"""YOLOX files, against ONNX Runtime on the files themselves."""

import json
import shutil
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import yolov3
from nets.yolox import yolox, yolox_darknet53
from tests.helpers import blotches, write
from tests.models.yolox_files import run_original, seeded, write_yolox
from tests.test_light_install import light, missing  # noqa: F401
from utils.anchors import decode
from yolov3.media.images import read_image
from yolov3.models.formats.keras_builder import to_keras
from yolov3.models.formats.onnx_writer import to_onnx
from yolov3.models.import_options import ImportOptions, StartOptions
from yolov3.models.load import open_model

pytestmark = pytest.mark.slow
LAYOUTS = {
    "csp": partial(yolox, width=1 / 16),
    "deeper": partial(yolox, width=1 / 16, depth=2),
    "darknet": partial(yolox_darknet53, width=1 / 16),
}


@cache
def network(layout="csp", classes=4):
    return seeded(LAYOUTS[layout], classes)


def assert_same_detections(stored, original, image, decoded=False):
    session = onnxruntime.InferenceSession(to_onnx(stored.graph()).SerializeToString())
    outputs = session.run(None, {"images": image[None]})
    _, boxes, scores = map(
        np.concatenate, zip(*map(decode, outputs, stored.info.heads), strict=True)
    )
    true_boxes, true_scores = run_original(original, image, decoded)
    np.testing.assert_allclose(boxes, true_boxes, atol=0.05)
    np.testing.assert_allclose(scores, true_scores, atol=2e-4)
    assert np.ptp(true_scores, axis=0).max() > 0.05


def edited(change, path="a.onnx"):
    model = onnx.load(write_yolox(network(), path))
    change(model.graph)
    onnx.save(model, path)
    return path


def first(graph, kind):
    return next(node for node in graph.node if node.op_type == kind)


@pytest.mark.parametrize(
    ("layout", "classes", "settings"),
    [
        ("csp", 4, {}),
        ("csp", 4, {"decode": True}),
        ("csp", 4, {"free": True, "opset": 18}),
        ("deeper", 4, {"opset": 10}),
        ("darknet", 1, {"opset": 13}),
    ],
)
def test_an_export_gives_onnx_runtimes_boxes_and_scores(layout, classes, settings):
    source = network(layout, classes)
    path = write_yolox(source, "a.onnx", **settings)
    stored = open_model(path, StartOptions())
    assert_same_detections(stored, path, blotches((64, 64)), settings.get("decode"))
    assert stored.info.size == ((416, 416) if "free" in settings else (64, 64))
    assert stored.graph().inputs == source.inputs  # so a preset's weights reach the right layers


@pytest.mark.parametrize(("name", "classes"), [("yolox_nano", 80), ("three-classes", 3)])
def test_real_exports_give_onnx_runtimes_boxes_and_scores(shared, name, classes):
    stored = open_model(path := shared / f"yolox/{name}.onnx", StartOptions())
    assert (len(stored.info.classes), stored.info.backbone_end) == (classes, "conv_47")
    photo = sorted(shared.glob("data/coco206/**/*.jpg"))[0]
    assert_same_detections(stored, path, cv2.resize(read_image(photo), (416, 416)))


def test_an_export_converts_and_predicts_once_its_classes_are_named(command):
    path = write_yolox(network(), "a.onnx")
    assert "does not name its 4 classes" in command("convert", path, "a.keras").err
    write("a.names", "a\nb\nc\nd")
    assert command("convert", path, "a.keras").status == 0
    assert open_model("a.keras").info == open_model(path).info
    assert_same_detections(open_model("a.keras"), path, image := blotches((64, 64)))
    found = yolov3.load(path, precision="fp32").predict(image, 0.01)
    assert found.scores.max() == pytest.approx(run_original(path, image)[1].max(), abs=2e-3)


def test_a_renamed_yolox_is_recovered_unless_it_was_trained_here():
    source = open_model(write_yolox(network(), "a.onnx"), StartOptions())
    source.build().save("lost.keras")
    options = ImportOptions(classes=source.info.classes)
    assert open_model("lost.keras", options).info == replace(source.info, size=(416, 416))
    to_keras(network()).save("trained.keras")
    with pytest.raises(yolov3.UserError, match="--scale-x-y"):
        open_model("trained.keras", StartOptions())


def test_weights_in_another_file_count_in_the_digest():
    digests = set()
    for factor in 1, 0.5:
        model = onnx.load(edited(partial(scale_first_kernel, factor=factor)))
        Path("a.data").unlink(missing_ok=True)
        onnx.save(model, "a.onnx", save_as_external_data=True, location="a.data")
        digests.add(open_model("a.onnx", StartOptions()).digest)
    assert len(digests) == 2


def scale_first_kernel(graph, factor):
    (kernel,) = (each for each in graph.initializer if each.name == first(graph, "Conv").input[1])
    values = numpy_helper.to_array(kernel) * np.float32(factor)
    kernel.CopyFrom(numpy_helper.from_array(values, kernel.name))


def insert(graph, kind, tensor):
    """Put a node with one input after a tensor."""
    for node in graph.node:
        node.input[:] = [f"{name}_changed" if name == tensor else name for name in node.input]
    graph.node.append(helper.make_node(kind, [tensor], [f"{tensor}_changed"], "mine"))


def set_attribute(node, name, value):
    kept = [each for each in node.attribute if each.name != name]
    del node.attribute[:]
    node.attribute.extend([*kept, helper.make_attribute(name, value)])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (partial(scale_first_kernel, factor=np.nan), "are not finite"),
        (lambda g: insert(g, "Sqrt", "images"), "changes its image .* Sqrt"),
        (lambda g: insert(g, "Erf", first(g, "Mul").output[0]), r"'mine' \(Erf\)"),
        (lambda g: insert(g, "Exp", first(g, "Transpose").output[0]), "after its heads .* Exp"),
        (lambda g: set_attribute(first(g, "Resize"), "mode", "linear"), r"\(Resize\)"),
        (lambda g: set_attribute(first(g, "Conv"), "pads", [0, 0, 2, 2]), r"\(Conv\)"),
        (lambda g: set_attribute(first(g, "MaxPool"), "dilations", [2, 2]), r"\(MaxPool\)"),
        (lambda g: setattr(g.input[0].type.tensor_type, "elem_type", 10), "takes .*FLOAT16"),
        (lambda g: setattr(g.output[0], "name", first(g, "Mul").output[0]), "has no YOLOX head"),
        (lambda g: g.initializer.pop(50), "is damaged"),
    ],
)
def test_what_would_be_misread_is_refused_by_name(change, message):
    with pytest.raises(yolov3.UserError, match=message):
        open_model(edited(change), StartOptions())


@pytest.mark.parametrize("name", ["yolox_nano", "three-classes"])
def test_weights_for_normalised_input_are_refused(shared, name):
    model = onnx.load(shared / f"yolox/{name}.onnx")
    scale_first_kernel(model.graph, 57)  # ImageNet's deviation, in pixels from 0 to 255
    onnx.save(model, "old.onnx")
    with pytest.raises(yolov3.UserError, match="expects normalised input"):
        open_model("old.onnx", StartOptions())


@pytest.mark.parametrize("kept", [0, 1, 5000, -20])
def test_a_file_that_is_cut_short_is_named(kept):
    write("cut.onnx", write_yolox(network(), "a.onnx").read_bytes()[:kept])
    with pytest.raises(yolov3.UserError, match=r"cut\.onnx is damaged or cut short"):
        yolov3.load("cut.onnx")


def test_a_file_in_model_data_is_the_preset_only_if_it_is_that_network(shared, capsys):
    Path("model_data").mkdir()
    shutil.copyfile(shared / "yolox/yolox_nano.onnx", "model_data/yolox_nano.onnx")
    assert open_model("yolox-nano").info.classes[:2] == ("person", "bicycle")
    assert not capsys.readouterr().err
    shutil.copyfile(shared / "yolox/yolox_nano.onnx", "model_data/yolox_tiny.onnx")
    shutil.copyfile(shared / "yolox/three-classes.onnx", "model_data/yolox_nano.onnx")
    for name in "nano", "tiny":
        with pytest.raises(yolov3.UserError, match=f"Could not download yolox_{name}.onnx"):
            open_model(f"yolox-{name}")
        assert f"Passing over model_data/yolox_{name}.onnx" in capsys.readouterr().err


def test_the_light_install_predicts_with_a_preset(shared, light):  # noqa: F811
    write("model_data/yolox_nano.onnx", (shared / "yolox/yolox_nano.onnx").read_bytes())
    photo = sorted(shared.glob("data/coco206/**/*.jpg"))[0]
    result = light(["predict", photo, "--model", "yolox-nano", "--json", "-"])
    assert result.status == 0, result.err
    scores = [each["score"] for each in json.loads(result.out)["detections"]]
    expected = yolov3.load("yolox-nano", precision="fp32").predict(photo)
    assert len(expected)
    np.testing.assert_allclose(scores, expected.scores, atol=2e-3)


def test_a_nano_with_another_activation_is_not_the_preset(shared):
    model = onnx.load(shared / "yolox/yolox_nano.onnx")
    node = first(model.graph, "Mul")
    node.op_type = "Relu"
    del node.input[1:]
    write("model_data/yolox_nano.onnx", model.SerializeToString())
    with pytest.raises(yolov3.UserError, match="Could not download"):
        open_model("yolox-nano")
