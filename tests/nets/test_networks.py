import keras
import numpy as np
import pytest

from nets.builder import build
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
from yolov3.models.formats.darknet import open_darknet
from yolov3.models.formats.darknet_cfg import read_cfg
from yolov3.models.formats.keras_file import save_model
from yolov3.models.import_options import StartOptions
from yolov3.models.keras_layers import set_units
from yolov3.models.load import open_model

IDENTITY = [[np.eye(3).reshape(1, 1, 3, 3), np.zeros(3)]]


def test_yolov3_has_the_known_size_and_takes_any_multiple_of_32():
    model = yolov3(80)
    assert model.count_params() == 62_001_757
    shapes = model.compute_output_shape((1, 96, 160, 3))
    assert shapes == [(1, 3, 5, 255), (1, 6, 10, 255), (1, 12, 20, 255)]


def after(*sections, image):
    """What some sections make of an image, in both engines."""
    text = cfg_text("convolutional filters=3 activation=linear", *sections, size=32)
    network = build(read_cfg(write("test.cfg", text)).sections)
    set_units(network, IDENTITY)
    result = keras_engine(network)(image[None])[0][0]
    compiled = compiled_engine(network)
    np.testing.assert_allclose(compiled(image[None])[0][0], result, atol=1e-4)
    return result * 255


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
    result = after("upsample stride=1 scale=-1", pool, image=image)
    np.testing.assert_allclose(result, windows[::stride, ::stride].max(axis=(3, 4)), atol=1e-2)


def test_downsampling_sums_and_shortcuts_weigh():
    image = blotches((32, 32))
    summed = image.reshape(16, 2, 16, 2, 3).sum(axis=(1, 3))
    np.testing.assert_allclose(after("upsample stride=-2", image=image), summed, atol=1e-2)
    weighed = after("dropout probability=.5", "shortcut from=0,0 alpha=2 beta=.25", image=image)
    np.testing.assert_allclose(weighed, 2.5 * image, atol=1e-2)


def test_a_narrow_shortcut_adds_to_the_leading_channels():
    image = blotches((32, 32))
    result = after(
        "route layers=0 groups=3 group_id=2", "route layers=0", "shortcut from=1", image=image
    )
    np.testing.assert_allclose(result, image + image[..., 2:] * np.array([1, 0, 0]), atol=1e-2)


def test_a_grouped_route_slices_each_input():
    image = blotches((32, 32))
    result = after("upsample stride=1 scale=2", "route layers=1,0 groups=3 group_id=1", image=image)
    np.testing.assert_allclose(result, image[..., 1:2] * np.array([2, 1]), atol=1e-2)


def test_dilation_with_stride():
    text = cfg_text("convolutional filters=1 size=3 pad=1 stride=2 dilation=2 activation=linear")
    network = build(read_cfg(write("test.cfg", text)).sections)
    kernel = np.zeros((3, 3, 3, 1))
    kernel[0, 0, 0] = 1
    set_units(network, [[kernel, np.zeros(1)]])
    image = blotches((32, 32))
    expected = np.pad(image[..., 0], 2)[:32:2, :32:2]
    compiled = compiled_engine(network)
    for engine in (keras_engine(network), compiled):
        np.testing.assert_allclose(engine(image[None])[0][0, ..., 0] * 255, expected, atol=1e-2)


def test_a_classifier_builds():
    text = cfg_text(conv(4), "avgpool", "convolutional filters=5 activation=linear", "softmax")
    output = build(read_cfg(write("test.cfg", text)).sections)(np.ones((1, 32, 32, 3)))
    assert np.asarray(output).ravel().sum() == pytest.approx(1)


@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_every_kind_of_layer_saves_and_loads(name, tmp_path):
    text = cfg_text(
        conv(8, stride=2, activation="mish"),
        conv(8, activation="swish") + " groups=8",
        "route layers=-1 groups=2 group_id=1",
        "route layers=0,1",
        "shortcut from=2 beta=.5 activation=relu",
        "maxpool size=3 stride=2",
        "upsample stride=-2",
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
