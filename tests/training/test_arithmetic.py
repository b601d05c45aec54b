import keras
import numpy as np
import pytest
import tensorflow as tf

from utils.heads import OBJECTNESS, branch_mask
from yolov3.models.keras_layers import copy_network
from yolov3.training.backends.tensorflow_layers import (
    CpuBatchNorm,
    FusedBatchNorm,
    substitutes,
    training_copy,
)
from yolov3.training.backends.tensorflow_step import _apply_by_kernel
from yolov3.training.checkpoint import best_epoch
from yolov3.training.optimizer import ScaledAdamW, branch_scales
from yolov3.training.recipe import Recipe


@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16", "mixed_float16"])
@pytest.mark.parametrize("trainable", [True, False])
@pytest.mark.parametrize("substitute", [FusedBatchNorm, CpuBatchNorm])
def test_fused_batch_norm_is_the_stock_one(policy, trainable, substitute):
    inputs = np.random.default_rng(0).normal(2, 3, (4, 16, 16, 8)).astype(np.float32)
    stock, fused = (
        kind(momentum=0.9, dtype=policy, trainable=trainable)
        for kind in (keras.layers.BatchNormalization, substitute)
    )
    expected, found = (np.float32(layer(inputs, training=True)) for layer in (stock, fused))
    np.testing.assert_allclose(found, expected, atol=1e-4 if policy == "float32" else 0.05)
    np.testing.assert_allclose(fused.get_weights(), stock.get_weights(), rtol=2e-3)


@pytest.mark.parametrize(
    "stock",
    [
        keras.layers.Conv2D(136, 3, padding="same"),
        keras.layers.Conv2D(136, 3, 2),
        keras.layers.Conv2D(24, 1),
        keras.layers.Conv2D(24, 1, 2),
        keras.layers.DepthwiseConv2D(3, 2),
        keras.layers.DepthwiseConv2D(3, 2, "same"),
    ],
)
def test_a_substitute_has_the_stock_layers_outputs_and_gradients(stock):
    inputs = tf.constant(np.random.default_rng(0).normal(size=(2, 7, 10, 128)), tf.float32)
    substitute = substitutes(on_gpu=False)[type(stock)].from_config(stock.get_config())
    stock.build(inputs.shape)
    substitute.build(inputs.shape)
    substitute.set_weights(stock.get_weights())

    def with_gradients(layer):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            loss = tf.sin(outputs := layer(inputs))
        return outputs, *tape.gradient(loss, [inputs, *layer.weights])

    for found, expected in zip(with_gradients(substitute), with_gradients(stock), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16"])
@pytest.mark.parametrize("trainable", [True, False])
def test_batch_norm_with_silu_has_the_stock_outputs_gradients_and_statistics(policy, trainable):
    rng, images = np.random.default_rng(0), keras.Input((None, None, 20))
    normed = keras.layers.BatchNormalization(momentum=0.9, name="norm")(images)
    network = keras.Model(images, keras.layers.Identity()(keras.layers.Activation("silu")(normed)))
    network.set_weights(rng.uniform(0.5, 1.5, (4, 20)))
    stock, fused = copy_network(network, policy), training_copy(network, policy, on_gpu=False)
    inputs = tf.constant(rng.normal(2, 3, (4, 16, 16, 20)), tf.float32)

    def results(model):
        norm = model.get_layer("norm")
        norm.trainable = trainable
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs = model(inputs, training=True)
            loss = tf.sin(outputs)
        return outputs, *tape.gradient(loss, [inputs, *norm.trainable_weights]), *norm.get_weights()

    assert fused.get_layer("norm").with_silu
    for found, expected in zip(results(fused), results(stock), strict=True):
        share = 1e-4 if policy == "float32" else 0.05
        np.testing.assert_allclose(found, expected, atol=share * np.abs(expected).max())


def test_tensorflows_adam_operation_takes_the_steps_of_keras():
    def after_steps(apply):
        rng = np.random.default_rng(0)
        shapes = (3, 3, 2, 4), (4,), (1, 1, 4, 6)
        variables = [keras.Variable(rng.normal(size=each), dtype="float32") for each in shapes]
        optimizer = ScaledAdamW(
            variables, Recipe(), {id(variables[2]): rng.uniform(size=shapes[2])}
        )
        optimizer.learning_rate = 0.01
        for _ in range(3):
            apply(
                optimizer, [tf.constant(rng.normal(size=s), tf.float32) for s in shapes], variables
            )
        return [*variables, *optimizer.variables]

    for found, expected in zip(
        after_steps(_apply_by_kernel), after_steps(ScaledAdamW.apply), strict=True
    ):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


def test_yolox_rows_learn_on_their_own_branch_and_new_ones_faster():
    mask = branch_mask(2, 3, classes=2)
    kernel = 0.1 * mask[None, None]
    kernel[..., OBJECTNESS] = 0
    scales = branch_scales(kernel, mask, new_heads=False)[0, 0]
    np.testing.assert_array_equal(scales > 0, mask)
    assert scales.max(axis=0) == pytest.approx([1, 1, 1, 1, 30, 30, 30])


def test_kernels_of_any_scale_change_by_the_same_share():
    sizes = np.array([0.02, 0.8], np.float32)
    kernels = [keras.Variable(np.full((3, 3, 2, 2), size)) for size in sizes]
    bias = keras.Variable(np.full(2, 0.8, np.float32))
    optimizer = ScaledAdamW([*kernels, bias], Recipe(), {})
    optimizer.learning_rate = 1e-3
    optimizer.apply([np.ones(each.shape, np.float32) for each in (*kernels, bias)])
    assert [each.numpy().mean() for each in kernels] == pytest.approx(0.95 * sizes, rel=1e-3)
    assert bias.numpy() == pytest.approx(0.799)


@pytest.mark.parametrize(("objects", "epoch"), [(4, 3), (100, 2), (10_000, 1)])
def test_a_later_epoch_is_best_unless_it_is_clearly_worse(objects, epoch):
    history = [{"epoch": n, "val_ap": ap} for n, ap in enumerate([0.5, 0.8, 0.77, 0.6, 0.3])]
    assert best_epoch(history, objects)["epoch"] == epoch


def test_a_useless_epoch_is_never_best_however_few_the_objects():
    history = [{"epoch": n, "val_ap": ap} for n, ap in enumerate([0.1, 0.24, 0.2, 0.0])]
    assert best_epoch(history, 4)["epoch"] == 2
