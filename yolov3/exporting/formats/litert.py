"""LiteRT: one `.tflite` file."""

import re
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from yolov3.exporting.format import EVERY_PRECISION, Format, Job, Written
from yolov3.exporting.formats.savedmodel import require_tensorflow
from yolov3.inference.engines.litert import open_litert
from yolov3.models.formats.exported import MEMBER
from yolov3.support.runtimes import import_extra, silenced

if TYPE_CHECKING:
    import keras


def _require_libraries(precision: str) -> None:
    import_extra("ai_edge_litert", "litert")
    require_tensorflow()


def _write(job: Job, path: Path) -> Written:
    network = job.model.build()
    with silenced():
        content = _converter(network, job, job.export.precision == "fp16").convert()
        if job.export.precision == "int8":
            content = _quantised(content, network, job)
    path.write_bytes(content)
    # LiteRT's own way to pack files with a model is to append a zip.
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(MEMBER, job.export.to_json())
    export, engine = open_litert(path)
    return Written(export.model, engine, "LiteRT")


def _converter(network: "keras.Model", job: Job, half: bool = False) -> Any:
    import tensorflow as tf

    from yolov3.exporting.serving import serving_module

    module = serving_module(network, job.export)
    function = module.serve.get_concrete_function()
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], module)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    if half:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.target_spec.supported_types = [tf.float16]
    return converter


def _quantised(in_float: bytes, network: "keras.Model", job: Job) -> bytes:
    """Quantise all but the output layers and the tail, where 256 levels are too few for a box."""
    import tensorflow as tf

    from yolov3.exporting.serving import TAIL_SCOPE
    from yolov3.models.keras_layers import producer

    scopes = [TAIL_SCOPE, *(producer(tensor).name for tensor in network.outputs)]
    if any(layer.name == "conv_1_silu" for layer in network.layers):
        # YOLOX's first channels differ a hundredfold in range, and LiteRT gives them one scale.
        # That would ruin every score, so the first three convolutions stay in float.
        scopes.append("conv_[123](_pad|_bn|_silu)?")
    in_scope = re.compile(rf"(^|/)({'|'.join(scopes)})(_1)?/|Call:")
    litert = import_extra("ai_edge_litert.interpreter", "litert")
    tensors = litert.Interpreter(model_content=in_float).get_tensor_details()
    names = [tensor["name"] for tensor in tensors if in_scope.search(tensor["name"])]

    converter = _converter(network, job)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([images] for images in job.calibration())
    # The debugger is the converter's only public way to leave some layers alone.
    options = tf.lite.experimental.QuantizationDebugOptions(denylisted_nodes=names)
    debugger = tf.lite.experimental.QuantizationDebugger(converter=converter, debug_options=options)
    return debugger.get_nondebug_quantized_model()


FORMAT = Format((".tflite",), EVERY_PRECISION, _write, _require_libraries)
