"""Networks with a user's own backbone: read without Keras, and checked against Keras."""

from pathlib import Path

import keras
import numpy as np
import pytest
from keras import layers

import yolov3
from nets import yolo
from tests.helpers import blotches
from utils.heads import Head
from yolov3.inference.engines.choose import make_engine
from yolov3.inference.engines.keras import keras_engine
from yolov3.inference.engines.onnx_runtime import build_onnx
from yolov3.models.formats.keras_builder import to_keras
from yolov3.models.formats.keras_file import save_model
from yolov3.models.formats.keras_safety import require_stock_layers
from yolov3.models.info import ModelInfo
from yolov3.models.load import open_model


def detector_around(backbone):
    keras.utils.set_random_seed(0)
    images = keras.Input((None, None, 3))
    return keras.Model(images, [layers.Conv2D(6, 1, name="head")(backbone(images))])


def saved(network, path="own.keras"):
    rng = np.random.default_rng(0)
    for layer in network.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.set_weights([rng.uniform(0.5, 1.5, each.shape) for each in layer.weights])
    heads = tuple(Head(8, ((9, 9),) * (output.shape[-1] // 6)) for output in network.outputs)
    require_stock_layers(network)
    save_model(network, ModelInfo(("thing",), heads, (64, 64), True, ""), Path(path))
    return open_model(path)


def assert_runs_as_in_keras(network, stored, size):
    image = blotches(size)[None]
    expected = keras_engine(network)(image)
    for engine in (
        make_engine(stored, None, "openvino", "fp32"),
        build_onnx(stored, "fp32"),
        keras_engine(to_keras(stored.graph())),
        keras_engine(stored.build()),
    ):
        for ours, theirs in zip(engine(image), expected, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())


def common_layers(x):
    x = layers.Rescaling(np.array([2.0, 3.0, 4.0]), -1)(layers.Activation("tanh")(x))
    x = layers.Conv2D(8, 3, 2, "same", activation="relu6", kernel_initializer="he_normal")(x)
    x = layers.BatchNormalization(scale=False)(x)  # after an activation, so it cannot be folded
    x = layers.ZeroPadding2D(((0, 1), (2, 0)))(layers.Dropout(0.5)(x))
    x = layers.DepthwiseConv2D(3, depth_multiplier=2, depthwise_regularizer="l2")(x)
    shared = layers.Conv2D(8, (1, 4), padding="same", groups=2)(layers.ReLU(0.5)(x))
    normed = layers.BatchNormalization(center=False, trainable=False)(shared)
    x = layers.Add()([layers.ReLU(negative_slope=0.3)(normed), shared])
    gate = layers.GlobalAveragePooling2D(keepdims=True)(x)
    x = layers.Multiply()([x, layers.Conv2D(8, 1, activation="hard_sigmoid")(gate)])
    x = layers.BatchNormalization()(layers.Conv2D(8, 3, padding="same", dilation_rate=2)(x))
    x = layers.MaxPooling2D(3, 2, "same")(layers.Activation("hard_swish")(x))
    pools = [kind(2, 2, "same")(x) for kind in (layers.AveragePooling2D, layers.MaxPooling2D)]
    return layers.Concatenate()(pools)


@pytest.mark.parametrize(("name", "size"), [("own.keras", (64, 32)), ("own.h5", (45, 39))])
def test_common_layers_run_as_in_keras_on_even_and_odd_maps(name, size):
    network = detector_around(common_layers)
    assert_runs_as_in_keras(network, saved(network, name), size)


@pytest.mark.slow
def test_mobilenet_under_our_neck():
    def mobilenet(net):
        model = keras.applications.MobileNetV2(
            alpha=0.35, include_top=False, weights=None, input_tensor=net.images
        )
        names = "block_6_expand_relu", "block_13_expand_relu", "out_relu"
        return [model.get_layer(name).output for name in names]

    network = yolo.yolov3(1, backbone=mobilenet, width=0.05)
    stored, image = saved(network), blotches((96, 64))[None]
    compiled = make_engine(stored, None, "openvino", "fp32")(image)
    for ours, theirs in zip(compiled, network(image.repeat(2, axis=0) / 255), strict=True):
        np.testing.assert_allclose(ours, theirs[:1], atol=1e-4 * np.abs(theirs).max())


@pytest.mark.parametrize(
    "layer",
    [
        lambda: layers.GroupNormalization(2, name="odd"),
        lambda: layers.UpSampling2D(1, interpolation="bilinear", name="odd"),
        lambda: layers.Activation("gelu", name="odd"),
    ],
)
def test_another_layer_predicts_in_keras_and_is_named_by_an_export(layer, capsys):
    network = detector_around(lambda x: layer()(layers.Conv2D(4, 8, 8)(x)))
    saved(network)
    image = blotches((64, 64))[None]
    (logits,) = yolov3.load("own.keras", precision="fp32").engine(image)
    np.testing.assert_allclose(logits, keras_engine(network)(image)[0], atol=1e-6)
    assert "the layer 'odd'" in capsys.readouterr().err
    with pytest.raises(yolov3.UserError, match="The layer 'odd'"):
        yolov3.export("own.keras", format="onnx", out="m")


class Conv2D(layers.Conv2D):
    """A user's class with a stock name."""


@pytest.mark.parametrize(
    "backbone",
    [
        lambda x: layers.Lambda(abs)(x),
        lambda x: Conv2D(4, 1)(x),
        lambda x: layers.Activation(keras.ops.square)(x),
        lambda x: layers.Conv2D(4, 1, kernel_regularizer=abs)(x),
        lambda x: x * 2,
    ],
)
def test_a_model_that_could_run_code_is_refused_before_it_is_saved(backbone):
    with pytest.raises(yolov3.UserError, match="could run code"):
        require_stock_layers(detector_around(backbone))
