"""The runtimes that a network runs on. Each takes a batch of uint8 RGB images."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from utils.boxes import Array, Size
from yolov3.inference.engines.cache import cached_graph
from yolov3.models.info import StoredModel
from yolov3.support.devices import device_name, has_gpu, keras_policy, paired, warn_of_unused_gpu
from yolov3.support.messages import log
from yolov3.support.options import Precision
from yolov3.support.runtimes import cpu_has, openvino_core

if TYPE_CHECKING:
    import keras

Engine: TypeAlias = Callable[[Array], list[Array]]
EngineName: TypeAlias = Literal["auto", "openvino", "keras"]

_OPENVINO_TYPES = {"fp32": "f32", "fp16": "f16", "bf16": "bf16"}


def make_engine(
    stored: StoredModel, only_size: Size | None, name: EngineName, precision: Precision
) -> Engine:
    """Keras on a GPU, else OpenVINO, unless `name` chooses. It gives raw logits."""
    on_gpu = name != "openvino" and has_gpu()
    log.info(f"Running on {device_name(on_gpu)}.")
    if name != "openvino":
        warn_of_unused_gpu()
    if name != "keras" and not on_gpu:
        graph = cached_graph(stored)
        # Free sides cost a few percent, but spare a compiled copy of the weights for each shape.
        width, height = only_size or (-1, -1)
        graph.reshape([1, height, width, 3])
        return openvino_engine(graph, precision)
    network, policy = stored.build(), keras_policy(precision)
    from yolov3.models.keras_layers import copy_network

    return keras_engine(network if policy == "float32" else copy_network(network, policy))


def openvino_engine(graph: Any, precision: Precision) -> Engine:
    """An OpenVINO model, compiled for this processor."""
    if precision == "auto":
        precision = "bf16" if cpu_has("bf16") else "fp32"
    elif not cpu_has(precision):
        log.warning(f"This processor has no {precision}: computing in fp32.")
        precision = "fp32"
    settings = {
        "INFERENCE_PRECISION_HINT": _OPENVINO_TYPES[precision],
        "PERFORMANCE_HINT": "LATENCY",
    }
    compiled = openvino_core().compile_model(graph, "CPU", settings)
    # A request of its own for each call, so that threads can share a detector.
    return one_by_one(lambda image: compiled.create_infer_request().infer([image]).to_tuple())


def keras_engine(network: "keras.Model") -> Engine:
    """The Keras model itself, so that it follows the weights as they are trained."""
    import keras

    def run(images: Array) -> list[Array]:
        outputs: Any = network.predict_on_batch(paired(images).astype(np.float32) / 255)
        return [
            np.asarray(output[: len(images)], np.float32) for output in keras.tree.flatten(outputs)
        ]

    return run


def one_by_one(run_one: Callable[[Array], Sequence[Array]]) -> Engine:
    """An engine from a function of a batch of one, which on a CPU is as fast as any other."""

    def run(images: Array) -> list[Array]:
        results = [run_one(image[None]) for image in images]
        return [np.concatenate(output) for output in zip(*results, strict=True)]

    return run
