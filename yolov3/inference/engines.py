"""The runtimes that a network runs on. Each takes uint8 RGB batches and returns raw logits."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from utils.boxes import Array, Size
from yolov3.inference.cache import cached_onnx
from yolov3.messages import log
from yolov3.models.info import StoredModel
from yolov3.options import Precision
from yolov3.runtimes import cpu_has, has_gpu, keras_policy, openvino_core, paired

if TYPE_CHECKING:
    import keras

Engine: TypeAlias = Callable[[Array], list[Array]]
EngineName: TypeAlias = Literal["auto", "openvino", "keras"]

_OPENVINO_TYPES = {"fp32": "f32", "fp16": "f16", "bf16": "bf16"}


def make_engine(stored: StoredModel, size: Size, name: EngineName, precision: Precision) -> Engine:
    """Keras on a GPU, else OpenVINO, unless `name` chooses."""
    if name == "openvino" or (name == "auto" and not has_gpu()):
        return openvino_engine(cached_onnx(stored), size, precision)
    network, policy = stored.build(), keras_policy(precision)
    from yolov3.models.layers import copy_network

    return keras_engine(network if policy == "float32" else copy_network(network, policy))


def openvino_engine(onnx_model: bytes, size: Size, precision: Precision) -> Engine:
    """The network compiled for this processor and one input size."""
    import openvino

    if precision == "auto":
        precision = "bf16" if cpu_has("bf16") else "fp32"
    elif not cpu_has(precision):
        log.warning(f"This processor has no {precision}: computing in fp32.")
        precision = "fp32"
    model = openvino_core().read_model(onnx_model)
    model.reshape([1, size[1], size[0], 3])
    steps = openvino.preprocess.PrePostProcessor(model)
    steps.input().tensor().set_element_type(openvino.Type.u8)
    steps.input().preprocess().convert_element_type(openvino.Type.f32).scale(255.0)
    settings = {
        "INFERENCE_PRECISION_HINT": _OPENVINO_TYPES[precision],
        "PERFORMANCE_HINT": "LATENCY",
    }
    compiled = openvino_core().compile_model(steps.build(), "CPU", settings)

    def run(images: Array) -> list[Array]:
        # A request of its own for each call, so that threads can share a detector.
        request = compiled.create_infer_request()
        results = [request.infer([image[None]]).to_tuple() for image in images]
        return [np.concatenate(head) for head in zip(*results, strict=True)]

    return run


def keras_engine(network: "keras.Model") -> Engine:
    """The Keras model itself, so that it follows the weights as they are trained."""
    import keras

    def run(images: Array) -> list[Array]:
        outputs: Any = network.predict_on_batch(paired(images).astype(np.float32) / 255)
        return [
            np.asarray(output[: len(images)], np.float32) for output in keras.tree.flatten(outputs)
        ]

    return run
