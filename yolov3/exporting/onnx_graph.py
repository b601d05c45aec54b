"""The ONNX graph of an export, from uint8 images to boxes."""

import logging
import sys
from contextlib import redirect_stdout

import numpy as np
import onnx
from onnx import numpy_helper

from yolov3.exporting.format import Job
from yolov3.exporting.onnx_tail import add_tail
from yolov3.models.formats.onnx_writer import to_onnx
from yolov3.support.runtimes import import_extra


def serialized_graph(job: Job) -> bytes:
    model = to_onnx(job.model.graph(), half_kernels=job.export.precision == "fp16")
    if job.export.precision == "int8":
        model = _quantised(model, job)
    add_tail(model, job.export)  # afterwards, since 256 levels are too few for coordinates
    return model.SerializeToString()


def _quantised(model: onnx.ModelProto, job: Job) -> onnx.ModelProto:
    nncf = import_extra("nncf", "int8")
    nncf.set_log_level(logging.ERROR)
    inputs = nncf.Dataset([{"images": images} for images in job.calibration()])
    # Without VNNI, a processor's sums overflow unless the weights keep to seven bits.
    tuning = nncf.AdvancedQuantizationParameters(overflow_fix=nncf.OverflowFix.ENABLE)
    with redirect_stdout(sys.stderr):  # its progress bars
        model = nncf.quantize(
            model,
            inputs,
            # Leaky ReLU's outputs lie mostly above 0, so a range centred there wastes levels.
            preset=nncf.QuantizationPreset.MIXED,
            subset_size=inputs.get_length(),
            advanced_parameters=tuning,
        )
    _make_activations_unsigned(model)
    return model


def _make_activations_unsigned(model: onnx.ModelProto) -> None:
    """OpenVINO miscomputes signed activations whose zero point is not 0. No value changes."""
    zero_points = {node.input[2] for node in model.graph.node if node.op_type == "QuantizeLinear"}
    for tensor in model.graph.initializer:
        if tensor.name in zero_points and tensor.data_type == onnx.TensorProto.INT8:
            shifted = numpy_helper.to_array(tensor).astype(int) + 128
            tensor.CopyFrom(numpy_helper.from_array(np.array(shifted, np.uint8), tensor.name))
