"""Runs an ONNX graph on the processor."""

from typing import Any

from yolov3.support.runtimes import import_library
from yolov3.support.threads import CORES

_ONLY_FATAL_ERRORS = 4


def cpu_session(graph: bytes) -> Any:
    """An ONNX Runtime session for a serialized model. It raises its errors, and prints nothing."""
    runtime = import_library("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = CORES, _ONLY_FATAL_ERRORS
    return runtime.InferenceSession(graph, options, ["CPUExecutionProvider"], enable_fallback=False)
