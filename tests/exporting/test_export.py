import json
import re
import zipfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

import yolov3
from nets import yolo
from nets.backbones import resnet
from tests.helpers import ROOT, blotches, cfg_text, conv, head, python, write, write_seeded_weights
from utils.boxes import iou
from yolov3.exporting import onnx_graph
from yolov3.media.images import read_image
from yolov3.models.formats.darknet_cfg import read_cfg
from yolov3.models.formats.darknet_writer import to_darknet
from yolov3.models.formats.keras_file import save_model
from yolov3.models.formats.keras_graph import from_keras
from yolov3.models.keras_layers import copy_network
from yolov3.models.load import open_model
from yolov3.models.zoo import PRESETS
from yolov3.support.files import SHIPPED


@pytest.fixture
def image(shapes):
    return shapes / "JPEGImages/0000.jpg"


@pytest.mark.slow
@pytest.mark.parametrize("nms", [False, True])
@pytest.mark.parametrize("name", ["onnx", "openvino", "litert"])
def test_an_export_predicts_as_its_source(trained, shapes, image, name, nms):
    path = yolov3.export(trained.best, format=name, out="out/model", nms=nms).files[0]
    oblong = read_image(image)[:120]
    source = yolov3.load(trained.best, precision="fp32", full_padding=name == "litert")
    expected, found = (
        each.predict(oblong, 0.05) for each in (source, yolov3.load(path, precision="fp32"))
    )
    assert found.labels.tolist() == expected.labels.tolist() != []
    np.testing.assert_allclose(found.boxes, expected.boxes, atol=0.02)
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-4)
    assert yolov3.evaluate(path, shapes, precision="fp32").ap == pytest.approx(
        yolov3.evaluate(source, shapes).ap, abs=1e-3
    )
    assert not list(Path("out").glob(".*"))


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["fp16", "int8"])
@pytest.mark.parametrize("name", ["onnx", "openvino", "litert"])
def test_smaller_precisions_keep_the_score(trained, shapes, name, precision):
    result = yolov3.export(trained.best, format=name, precision=precision, data=shapes, out="m")
    assert result.before.ap50 > 0.2
    assert result.after.ap50 == pytest.approx(result.before.ap50, abs=0.05)
    assert yolov3.evaluate(result.files[0], shapes, precision="fp32").ap == result.after.ap
    weights = result.files[-1].stat().st_size / open_model(trained.best).build().count_params()
    assert weights < {"fp16": 3, "int8": 2}[precision]


@pytest.mark.slow
def test_the_manuals_lines_run_each_format_without_us(trained, image):
    for name in ("darknet", "onnx", "openvino", "litert", "savedmodel"):
        yolov3.export(trained.best, format=name, out="model", nms=name != "darknet")
    yolov3.export(trained.best, format="onnx", out="fixed", size=open_model(trained.best).info.size)
    write("photo.jpg", image.read_bytes())
    prepare, *runs, finish, opencv_onnx, opencv = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/export.md").read_text(), re.DOTALL
    )
    best = yolov3.load(trained.best, precision="fp32").predict(image)[:1]
    scope = {}
    for run in runs:
        scope = {"print": lambda *row, rows=(rows := []): rows.append(row)}
        exec(run.partition("# run")[0] + prepare + run.partition("# run")[2][1:] + finish, scope)
        assert rows[0][0] == best.labels[0]
        assert iou(best.boxes, np.array([rows[0][2]]))[0, 0] > 0.85
    assert len(runs) == 4
    exec(opencv_onnx, scope)
    assert scope["class_ids"][scope["kept"][0]] == best.class_ids[0]
    assert iou(best.boxes, scope["boxes"][scope["kept"][:1]] / scope["scale"])[0, 0] > 0.85
    exec(opencv, scope)
    x, y, width, height = scope["boxes"][np.argmax(scope["scores"])]
    assert iou(best.boxes, np.array([[x, y, x + width, y + height]]))[0, 0] > 0.8


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_opencv_runs_a_fixed_size_onnx_file_as_onnx_runtime_does(precision):
    halve = conv(8, stride=2, activation="mish")
    text = cfg_text(halve, halve, *head(), "route layers=1", "upsample", *head(mask="3,4,5"))
    write("a.names", "one\ntwo\n")
    weights = write_seeded_weights(read_cfg(write("a.cfg", text)), "a.weights")
    yolov3.export(weights, format="onnx", out="m", size="96x64", precision=precision)
    net, images = cv2.dnn.readNetFromONNX("m.onnx"), blotches((96, 64))[None]
    net.setInput(images)
    expected = yolov3.load("m.onnx").engine(images)
    for theirs, ours in zip(net.forward(["boxes", "scores"]), expected, strict=True):
        np.testing.assert_allclose(theirs, ours, atol=1e-3)


@pytest.mark.slow
def test_litert_needs_only_built_in_operations(trained):
    yolov3.export(trained.best, format="litert", out="m.tflite", nms=True)
    assert b"Flex" not in Path("m.tflite").read_bytes()
    code = "import sys, yolov3; yolov3.load('m.tflite'); print('tensorflow' in sys.modules)"
    assert python("-c", code).out == "False\n"
    with zipfile.ZipFile("m.tflite") as packed:
        assert json.loads(packed.read("yolov3.json"))["classes"] == ["circle", "square", "triangle"]


@pytest.mark.slow
def test_onnx_export_works_on_jax(trained):
    line = "export", trained.best, "--format", "onnx", "--out", "m"
    assert python("-m", "yolov3", *line, KERAS_BACKEND="jax").out.endswith("most.\nm.onnx\n")


@pytest.mark.slow
def test_int8_reports_no_usage(trained, shapes):
    code = f"""
import sys, yolov3
sys.addaudithook(lambda name, _: name in ("socket.connect", "socket.getaddrinfo") and print(name))
yolov3.export({str(trained.best)!r}, format="openvino", precision="int8", out="m",
              data={str(shapes / "JPEGImages")!r})
print([name for name in sys.modules if name.startswith("openvino_telemetry")])
"""
    assert python("-c", code).out == "[]\n"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["yolov3-tiny", "yolo-fastest-1.1"])
def test_real_darknet_weights_come_back_bit_for_bit(shared, name):
    source = shared / f"darknet/{name}.weights"
    result = yolov3.export(source, format="darknet", out="back")
    assert "OpenCV 4" in result.runtime
    assert Path("back.weights").read_bytes()[20:] == source.read_bytes()[20:]
    back, first = open_model("back.weights").info, open_model(source).info
    assert (back.heads, back.classes, back.letterbox) == (
        first.heads,
        first.classes,
        first.letterbox,
    )


@pytest.mark.slow
def test_rounding_to_fp16_stays_well_inside_the_limit(shared):
    weights = shared / "darknet/yolo-fastest-1.1.weights"
    assert yolov3.export(weights, format="onnx", precision="fp16", out="m").score_difference < 0.05


def test_every_kind_of_section_comes_back():
    text = cfg_text(
        conv(8, activation="swish"),
        "maxpool size=2 stride=2",
        conv(16, activation="mish") + " groups=8",
        conv(16, 5, activation="relu") + " groups=4",
        "shortcut from=-2 activation=leaky",
        "route layers=-1 groups=2 group_id=1",
        "maxpool size=5 stride=1",
        "route layers=-1,-2",
        conv(16, stride=2),
        *head(),
        "route layers=-3",
        "upsample stride=2",
        *head(mask="3,4,5"),
    )
    cfg = read_cfg(write("a.cfg", text + "scale_x_y=1.1\n"))
    write("a.names", "one\ntwo\n")
    yolov3.export(write_seeded_weights(cfg, "a.weights"), format="darknet", out="b")
    assert read_cfg(Path("b.cfg")).sections == cfg.sections
    assert Path("b.weights").read_bytes() == Path("a.weights").read_bytes()


@pytest.mark.slow
def test_the_full_layout_gives_its_published_cfg():
    published = read_cfg(SHIPPED / "yolov3.cfg")
    info = published.describe(tuple(map(str, range(80))))
    written = to_darknet(from_keras(yolo.yolov3(80)), info).cfg
    assert read_cfg(write("a.cfg", written)).sections == published.sections


def test_another_epsilon_goes_into_the_variance(trained):
    stored = open_model(trained.best)
    network = stored.build()
    for layer in network.layers:
        if hasattr(layer, "epsilon"):
            layer.epsilon = 0.1
    save_model(copy_network(network), stored.info, Path("a.keras"))
    assert yolov3.export("a.keras", format="darknet", out="b").score_difference < 0.001


@pytest.mark.slow
def test_opencvs_own_epsilon_does_not_fail_a_darknet_export(shared):
    weights = shared / "darknet/yolo-fastest-1.1.weights"
    result = yolov3.export(weights, format="darknet", out="b", data=shared / "data/exif")
    assert result.score_difference < 1e-4


@pytest.mark.parametrize(
    "section",
    [
        conv(8) + " dilation=2",
        "convolutional filters=8 size=4 stride=2 padding=1 activation=leaky",
        "maxpool size=3 stride=2",
        "maxpool size=4 stride=2 padding=2",
        "maxpool size=2 stride=1",
        "upsample stride=4",
    ],
)
def test_what_opencv_reads_otherwise_does_not_fail_one_either(section):
    write("a.names", "one\ntwo\n")
    cfg = read_cfg(write("a.cfg", cfg_text(conv(8, stride=4), section, *head())))
    result = yolov3.export(write_seeded_weights(cfg, "a.weights"), format="darknet", out="b")
    assert result.score_difference < 1e-4


def test_opencv_5_leaves_the_check_to_our_importer(trained, monkeypatch):
    monkeypatch.delattr(cv2.dnn, "readNetFromDarknet")
    result = yolov3.export(trained.best, format="darknet", out="b")
    assert ("our importer" in result.runtime, result.box_difference) == (True, 0)


@pytest.mark.slow
def test_darknet_refuses_a_resnet(command):
    info = replace(read_cfg(PRESETS["yolov3"].cfg).describe(("object",)), backbone_only=False)
    save_model(yolo.yolov3(1, backbone=resnet.resnet18, width=0.1), info, Path("a.keras"))
    result = command("export", "a.keras", "--format", "darknet", "--out", "b")
    assert "Darknet has no layer like this network's 'normalise'" in result.err
    assert [path.name for path in Path().iterdir()] == ["a.keras"]


@pytest.mark.parametrize("fault", ["anchors", "classes", "nothing kept"])
def test_a_wrong_export_is_not_kept(command, trained, monkeypatch, fault):
    add_tail = onnx_graph.add_tail

    def faulty(model, export):
        (only,) = export.model.heads
        if fault == "anchors":
            wider = replace(only, anchors=tuple((w * 1.05, h) for w, h in only.anchors))
            export = replace(export, model=replace(export.model, heads=(wider,)))
        add_tail(model, replace(export, max_detections=1) if fault == "nothing kept" else export)
        if fault == "classes":
            next(node for node in model.graph.node if node.op_type == "Mod").op_type = "Min"

    monkeypatch.setattr(onnx_graph, "add_tail", faulty)
    write("m.onnx", "an earlier file")
    result = command("export", trained.best, *"--format onnx --nms --out m.onnx --force".split())
    assert (result.status, "does not match, so it was not kept" in result.err) == (1, True)
    assert [path.read_text() for path in Path().iterdir()] == ["an earlier file"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--format onnx --out m --precision int8", "Name some with --data"),
        ("--format onnx --out m --precision bf16", "onnx cannot hold bf16"),
        ("--format darknet --out m --nms", "cannot hold NMS"),
        ("--format onnx --out m --iou 0.45", "Add --nms"),
        ("--format onnx --out m --max-detections 5", "Add --nms"),
        ("--format darknet --out mine.weights", "mine.cfg exists"),
        ("--format savedmodel --out . --force", "a folder with other things"),
        ("--format onnx --out m --data .", "holds no images"),
    ],
)
def test_a_mistake_loses_nothing(command, trained, line, message):
    write("mine.cfg", "mine")
    assert message in command("export", trained.best, *line.split()).err
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["onnx", "openvino", "litert"])
def test_a_damaged_or_misused_export_gets_a_sentence(command, trained, image, name):
    files = yolov3.export(trained.best, format=name, out="m", size=96).files
    assert "takes only 96x96" in command("predict", image, "--model", files[0], "--size", 64).err
    assert "can only predict" in command("convert", files[0], "a.keras").err
    assert yolov3.load(files[0]).predict(blotches()).classes == ("circle", "square", "triangle")
    write(files[-1], files[-1].read_bytes()[:5000])
    result = command("predict", image, "--model", files[0])
    assert (result.status, "Copy it again" in result.err) == (1, True)
