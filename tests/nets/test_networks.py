import keras
import numpy as np
import pytest

from nets.yolo import yolov3
from tests.helpers import (
    blotches,
    cfg_text,
    compiled_engine,
    conv,
    head,
    write,
    write_seeded_weights,
)
from yolov3.inference.engines.keras import keras_engine
from yolov3.inference.engines.openvino import openvino_engine
from yolov3.models.formats.darknet import open_darknet
from yolov3.models.formats.darknet_cfg import read_cfg
from yolov3.models.formats.darknet_graph import from_darknet
from yolov3.models.formats.keras_builder import to_keras
from yolov3.models.formats.keras_file import save_model
from yolov3.models.formats.onnx_writer import to_onnx
from yolov3.models.import_options import StartOptions
from yolov3.models.load import open_model
from yolov3.support.runtimes import openvino_core


@pytest.mark.slow
def test_yolov3_has_the_known_size_and_takes_any_multiple_of_32():
    model = yolov3(80)
    assert model.count_params() == 62_001_757
    shapes = model.compute_output_shape((1, 96, 160, 3))
    assert shapes == [(1, 3, 5, 255), (1, 6, 10, 255), (1, 12, 20, 255)]


def outputs(text, units, image):
    """What a cfg makes of an image, which must be the same by every way through the graph."""
    graph = from_darknet(read_cfg(write("test.cfg", text)), units)
    network = to_keras(graph)
    direct = openvino_core().read_model(to_onnx(graph).SerializeToString())
    result = keras_engine(network)(image[None])[0][0]
    for engine in openvino_engine(direct, "fp32"), compiled_engine(network):
        np.testing.assert_allclose(engine(image[None])[0][0], result, atol=1e-4)
    return result * 255


def after(*sections, image, gain=1):
    text = cfg_text("convolutional filters=3 activation=linear", *sections, size=32)
    identity = np.eye(3, dtype=np.float32).reshape(1, 1, 3, 3)
    return outputs(text, [[gain * identity, np.zeros(3, np.float32)]], image)


@pytest.mark.parametrize(
    ("size", "stride", "padding"),
    [(2, 1, 1), (3, 2, 2), (3, 2, 0), (2, 2, 0), (5, 2, 4), (4, 1, 1), (1, 2, 0)],
)
def test_max_pool_follows_darknets_formula(size, stride, padding):
    image = blotches((32, 32))
    margin = (padding // 2, padding - padding // 2)
    padded = np.pad(-1.0 * image, (margin, margin, (0, 0)), constant_values=-np.inf)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (size, size), (0, 1))
    pool = f"maxpool size={size} stride={stride} padding={padding}"
    result = after(pool, image=image, gain=-1)
    np.testing.assert_allclose(result, windows[::stride, ::stride].max(axis=(3, 4)), atol=1e-2)


def test_a_shortcut_adds_every_source():
    image = blotches((32, 32))
    summed = after("dropout probability=.5", "shortcut from=0,0", image=image)
    np.testing.assert_allclose(summed, 3.0 * image, atol=1e-2)


def test_a_narrow_shortcut_adds_to_the_leading_channels():
    image = blotches((32, 32))
    result = after(
        "route layers=0 groups=3 group_id=2", "route layers=0", "shortcut from=1", image=image
    )
    np.testing.assert_allclose(result, image + image[..., 2:] * np.array([1, 0, 0]), atol=1e-2)


def test_a_grouped_route_slices_each_input():
    image = blotches((32, 32))
    result = after("shortcut from=0", "route layers=1,0 groups=3 group_id=1", image=image)
    np.testing.assert_allclose(result, image[..., 1:2] * np.array([2, 1]), atol=1e-2)


def test_dilation_with_stride():
    text = cfg_text("convolutional filters=1 size=3 pad=1 stride=2 dilation=2 activation=linear")
    kernel = np.zeros((3, 3, 3, 1), np.float32)
    kernel[0, 0, 0] = 1
    image = blotches((32, 32))
    result = outputs(text, [[kernel, np.zeros(1, np.float32)]], image)
    np.testing.assert_allclose(result[..., 0], np.pad(image[..., 0], 2)[:32:2, :32:2], atol=1e-2)


def test_a_classifier_builds():
    text = cfg_text(conv(4), "avgpool", "convolutional filters=5 activation=linear", "softmax")
    output = to_keras(from_darknet(read_cfg(write("test.cfg", text))))(np.ones((1, 32, 32, 3)))
    assert np.asarray(output).ravel().sum() == pytest.approx(1)


@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_every_kind_of_layer_saves_and_loads(name, tmp_path):
    text = cfg_text(
        conv(8, stride=2, activation="mish"),
        conv(8, activation="swish") + " groups=8",
        "route layers=-1 groups=2 group_id=1",
        "route layers=0,1",
        "shortcut from=2 activation=relu",
        "maxpool size=3 stride=2",
        "maxpool size=2 stride=2",
        "upsample",
        *head(),
    )
    cfg = write("all.cfg", text)
    stored = open_darknet(write_seeded_weights(read_cfg(cfg), "all.weights"), StartOptions())
    network, image = stored.build(), blotches((96, 64))[None] / np.float32(255)
    save_model(network, stored.info, tmp_path / name)

    assert open_model(name).info == stored.info
    for loaded in (open_model(name).build(), keras.models.load_model(name)):
        np.testing.assert_array_equal(loaded(image), network(image))
