"""Keras: the engine for a GPU, and for a model that is being trained."""

from typing import TYPE_CHECKING, Any

import numpy as np

from utils.boxes import Array
from yolov3.inference.engines.engine import GPU_SIDE_STEP, Engine, Output
from yolov3.media.reading import BATCH_SIZE
from yolov3.models.info import StoredModel
from yolov3.support.devices import keras_policy, paired
from yolov3.support.options import Precision

if TYPE_CHECKING:
    import keras


def keras_engine(network: "keras.Model", on_gpu: bool = False) -> Engine:
    """An engine that runs `network` itself, so it follows the weights as they are trained."""
    import keras

    def run(images: Array) -> list[Array]:
        batch = images if on_gpu else paired(images)
        if on_gpu and 1 < len(batch) < BATCH_SIZE:  # XLA compiles anew for each batch size
            batch = np.resize(batch, (BATCH_SIZE, *batch.shape[1:]))
        outputs: Any = network.predict_on_batch(batch.astype(np.float32) / 255)
        return [
            np.asarray(output[: len(images)], np.float32) for output in keras.tree.flatten(outputs)
        ]

    return Engine(run, Output.LOGITS, side_step=GPU_SIDE_STEP if on_gpu else 1)


def build_keras(stored: StoredModel, precision: Precision, on_gpu: bool) -> Engine:
    """A stored model, built to compute in a precision."""
    if precision == "auto" and on_gpu:
        precision = "fp16"
    network, policy = stored.build(), keras_policy(precision)
    from yolov3.models.keras_layers import copy_network

    return keras_engine(network if policy == "float32" else copy_network(network, policy), on_gpu)
