"""Keras: the engine for a GPU, and for a model that is being trained."""

from typing import TYPE_CHECKING, Any

import numpy as np

from utils.boxes import Array
from yolov3.inference.engines.engine import GPU_SIDE_STEP, Engine, Output
from yolov3.media.reading import BATCH_SIZE
from yolov3.models.info import StoredModel
from yolov3.support.devices import has_gpu, keras_policy, paired
from yolov3.support.options import Precision

if TYPE_CHECKING:
    import keras


def keras_engine(network: "keras.Model") -> Engine:
    """Runs the model itself, so that it follows the weights as they are trained."""
    import keras

    def run(images: Array) -> list[Array]:
        batch = paired(images)
        if has_gpu() and 1 < len(batch) < BATCH_SIZE:  # it compiles for each batch size too
            batch = np.resize(batch, (BATCH_SIZE, *batch.shape[1:]))
        outputs: Any = network.predict_on_batch(batch.astype(np.float32) / 255)
        return [
            np.asarray(output[: len(images)], np.float32) for output in keras.tree.flatten(outputs)
        ]

    return Engine(run, Output.LOGITS, side_step=GPU_SIDE_STEP if has_gpu() else 1)


def build_keras(stored: StoredModel, precision: Precision) -> Engine:
    """A stored model, built to compute in a precision."""
    network, policy = stored.build(), keras_policy(precision)
    from yolov3.models.keras_layers import copy_network

    return keras_engine(network if policy == "float32" else copy_network(network, policy))
