"""What makes prediction faster must not change it. A GPU is only simulated here."""

import itertools
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import yolov3
from tests.helpers import MICRO_CFG, blotches, save_image, write, write_seeded_weights
from tests.inference.test_stream import DETECTOR
from yolov3.inference.engines import (
    choose,
    onnx_runtime,
    openvino,
    openvino_network,
    silu,
    winograd,
)
from yolov3.inference.engines.engine import GPU_SIDE_STEP
from yolov3.media.images import read_image, read_reduced
from yolov3.models.formats.darknet_cfg import read_cfg
from yolov3.support import devices
from yolov3.support.files import SHIPPED
from yolov3.support.runtimes import import_library, openvino_core


@pytest.fixture
def weights():
    write("a.names", "one\ntwo\n")
    text = MICRO_CFG.replace("[net]", "[net]\nletter_box=1")
    return write_seeded_weights(read_cfg(write("a.cfg", text)), "a.weights")


def test_images_side_by_side_give_what_they_give_alone(trained, shapes, monkeypatch):
    monkeypatch.setattr(openvino, "THREADS", 8)
    detector, paths = yolov3.load(trained.best, precision="fp32"), sorted(shapes.rglob("*.jpg"))
    assert detector.engine.concurrent(0) is None
    for together, path in zip(detector.predict(paths), paths, strict=True):
        np.testing.assert_allclose(together.boxes, detector.predict(path).boxes, atol=0.01)
    assert detector.engine.concurrent(0)


@pytest.fixture
def compiled(monkeypatch):
    """Whether each model that gets compiled takes any shape. The cache starts empty."""
    dynamic, core = [], type(openvino_core())
    compile_model = core.compile_model

    def watched(self, graph, *settings):
        dynamic.append(graph.is_dynamic())
        return compile_model(self, graph, *settings)

    monkeypatch.setattr(core, "compile_model", watched)
    monkeypatch.setattr(openvino_network, "WORTH_FIXING", 3)
    monkeypatch.setenv("YOLOV3_CACHE", "cache")
    return dynamic


def test_a_shape_that_keeps_coming_is_compiled_for_and_gives_the_same(weights, compiled):
    engine, rng = yolov3.load(weights).engine, np.random.default_rng(0)
    images = [rng.integers(0, 256, (1, 32 * rows, 64, 3), np.uint8) for rows in range(1, 8)]
    first = list(map(engine, images))
    for _ in range(2):
        with ThreadPoolExecutor(4) as pool:
            for outputs, expected in zip(pool.map(engine, images * 5), first * 5, strict=True):
                np.testing.assert_allclose(outputs[0], expected[0], atol=1e-5)
        openvino_network.await_copies()
    assert compiled == [True, False, False, False, False]


def test_no_image_waits_for_a_copy(weights, compiled, monkeypatch):
    engine, may_compile = yolov3.load(weights).engine, threading.Event()
    monkeypatch.setattr(openvino_network, "usable_memory", lambda: may_compile.wait(60) * 2**40)
    for _ in range(10):
        engine(blotches((64, 64))[None])
    assert compiled == [True]
    may_compile.set()
    openvino_network.await_copies()
    assert compiled == [True, False]


def test_a_small_network_is_compiled_once_unless_the_cache_is_damaged(weights, compiled):
    def logits(**options):
        return yolov3.load(weights, **options).engine(blotches((64, 64))[None])[0].tolist()

    expected = logits()
    assert (logits(), compiled) == (expected, [True])
    (entry,) = Path("cache/for-this-processor").iterdir()
    content = entry.read_bytes()
    entry.write_bytes(content[:30_000] + bytes(100) + content[30_100:])
    assert (logits(), logits(), compiled) == (expected, expected, [True, True])
    logits(full_padding=True)
    write_seeded_weights(read_cfg(Path("a.cfg")), weights, seed=1)
    assert (logits() != expected, compiled) == (True, [True, True, False, True])


def test_our_silu_is_as_exact_as_float32():
    ops = import_library("openvino.opset13")
    values = np.append(np.linspace(-40, 40, 80_001), [-1e30, -1e4, -200, 200, 1e4, 1e30])
    x, other = ops.parameter([1, len(values)], np.float32), ops.constant(np.float32(2))
    products = [ops.multiply(factor, ops.sigmoid(x)) for factor in (x, other)]
    graph = import_library("openvino").Model(products, [x])
    assert len(silu.activations(graph)) == 1
    silu.rewrite(graph)
    assert not silu.activations(graph)
    found = openvino.openvino_engine(graph, "fp32")(values[None].astype(np.float32))[0][0]
    np.testing.assert_allclose(found, values * (1 + np.tanh(values / 2)) / 2, 5e-7, 2e-6)


@pytest.mark.parametrize(("copy_seconds", "is_kept"), [(1, True), (3, False)])
def test_a_rewritten_copy_is_kept_only_if_it_is_faster(
    compiled, monkeypatch, copy_seconds, is_kept
):
    write("a.names", "one\ntwo\n")
    cfg = read_cfg(write("a.cfg", MICRO_CFG.replace("leaky", "swish")))
    engine = yolov3.load(write_seeded_weights(cfg, "a.weights"), precision="fp32").engine

    def last_of(images, seconds):
        clock = SimpleNamespace(perf_counter=itertools.count(0, seconds).__next__)
        monkeypatch.setattr(openvino_network, "time", clock)
        return [engine(blotches((64, 64))[None])[0] for _ in range(images)][-1]

    expected = last_of(2, 2)
    last_of(1, 2)
    openvino_network.await_copies()
    found = last_of(openvino_network.TRIAL_IMAGES + 1, copy_seconds)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert np.array_equal(found, expected) != is_kept


@pytest.mark.parametrize(("height", "width"), [(1, 1), (13, 10), (16, 16), (17, 23), (2, 150)])
def test_winograd_gives_what_the_convolution_does(height, width):
    ops, rng = import_library("openvino.opset13"), np.random.default_rng(height)
    x = first = ops.parameter([1, 128, height, width], np.float32)
    for filters, side, stride in (136, 3, 1), (128, 3, 1), (128, 1, 1), (8, 3, 2):
        kernel = rng.normal(0, 0.03, (filters, x.shape[1], side, side)).astype(np.float32)
        x = ops.convolution(x, kernel, [stride] * 2, [side // 2] * 2, [side // 2] * 2, [1, 1])
    graph = import_library("openvino").Model([x], [first])
    assert len(winograd.wide_convolutions(graph)) == 2
    winograd.rewrite(rewritten := graph.clone())
    assert not winograd.wide_convolutions(rewritten)
    image = rng.normal(size=(1, 128, height, width)).astype(np.float32)
    found, expected = (openvino.openvino_engine(g, "fp32")(image)[0] for g in (rewritten, graph))
    np.testing.assert_allclose(found, expected, atol=2e-5)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["darknet/yolov3-tiny.weights", "yolox/yolox_nano.onnx"])
def test_real_weights_find_the_same_in_a_rewritten_copy(shared, monkeypatch, model):
    monkeypatch.setattr(openvino_network, "WORTH_FIXING", 2)
    detector = yolov3.load(shared / model, precision="fp32", classes=SHIPPED / "coco_classes.txt")
    expected, _ = detector.predict([dog := shared / "reference/inputs/dog-416.png"] * 2)
    openvino_network.await_copies()
    found = detector.predict(dog)
    assert not np.array_equal(found.boxes, expected.boxes)
    np.testing.assert_allclose(found.boxes, expected.boxes, atol=0.005)
    np.testing.assert_allclose(found.scores, expected.scores, atol=3e-5)


@pytest.mark.parametrize(
    ("size", "orientation", "factor"),
    [
        ((640, 480), None, 8),
        ((640, 480), 6, 8),
        ((300, 200), None, 4),
        ((301, 200), None, 1),
        ((120, 80), None, 1),
    ],
)
def test_a_jpeg_is_decoded_no_larger_than_needed(size, orientation, factor):
    path = save_image("a.jpg", size, orientation=orientation)
    assert DETECTOR.reading().file(path)[1] == factor
    for source in (path, path.read_bytes()):
        found, expected = DETECTOR.predict(source), DETECTOR.predict(read_image(path))
        np.testing.assert_allclose(found.boxes, expected.boxes, atol=1e-3)
        np.testing.assert_allclose(found.scores, expected.scores, atol=0.01)
        assert (found.image_size, found.image.tolist()) == (
            expected.image_size,
            expected.image.tolist(),
        )
    assert replace(DETECTOR, tile=(64, 64)).reading().file(path)[1] == 1
    Image.open(path).save("a.png")
    assert read_reduced(path.with_suffix(".png"), lambda _: (1, 1))[1] == 1


def test_an_engine_that_compiles_for_each_shape_gets_few():
    engine = replace(DETECTOR.engine, side_step=GPU_SIDE_STEP)
    detector = replace(DETECTOR, engine=engine, size=(416, 416))
    images = [np.zeros((height, 500, 3), np.uint8) for height in range(20, 4000, 20)]
    assert len({detector.letterbox(image).canvas for image in images}) == 7


@pytest.mark.parametrize("reaches_cuda", [True, False])
def test_onnx_runtime_is_used_where_it_reaches_cuda(command, weights, monkeypatch, reaches_cuda):
    def session(graph, providers):
        print("*************** EP Error ***************")
        return SimpleNamespace(
            run=import_library("onnxruntime").InferenceSession(graph).run,
            get_providers=lambda: [providers[0][0]] * reaches_cuda,
            disable_fallback=lambda: None,
        )

    line = "predict", save_image("a.png", (64, 64)), "--model", weights, "--precision", "fp32"
    expected = json.loads(command(*line, "--json", "-").out)["detections"]
    runtime = SimpleNamespace(
        get_available_providers=lambda: ["CUDAExecutionProvider"],
        preload_dlls=lambda: print("Failed to load libcublas.so.13"),
        InferenceSession=session,
    )
    monkeypatch.setattr(onnx_runtime, "import_library", lambda _: runtime)
    monkeypatch.setattr(choose, "has_driver", lambda: True)
    monkeypatch.setattr(devices, "installed_gpus", lambda: ["T4"])
    result = command(*line, "--json", "-")
    assert ("(T4), in ONNX Runtime" in result.err) == reaches_cuda
    advice = re.findall(r'pip install "(.*?)"', result.err)
    assert advice == ([] if reaches_cuda else ["onnxruntime-gpu[cuda,cudnn]"])
    found = json.loads(result.out)["detections"]
    assert found[0]["score"] == pytest.approx(expected[0]["score"], abs=1e-4)


def test_a_damaged_onnx_file_prints_nothing_on_standard_output(command, weights):
    (path,) = yolov3.export(weights, format="onnx", out="m").files
    path.write_bytes(path.read_bytes().replace(b"LeakyRelu", b"LeakyRelo"))
    result = command("predict", save_image("a.png"), "--model", path, "--json", "-")
    assert (result.status, result.out) == (1, "")
