"""ONNX Runtime: the engine for `.onnx` exports, for the light install, and for CUDA."""

from pathlib import Path
from typing import Any

from yolov3.inference.engines.engine import GPU_SIDE_STEP, Engine, Output
from yolov3.models.formats.exported import KEY, ExportInfo
from yolov3.models.info import StoredModel
from yolov3.support.messages import log
from yolov3.support.options import Precision
from yolov3.support.runtimes import import_library
from yolov3.support.threads import CORES

_CUDA = "CUDAExecutionProvider"


def build_onnx(stored: StoredModel, precision: Precision) -> Engine:
    """A stored model, in float32."""
    from yolov3.models.formats.onnx_writer import to_onnx

    if precision not in ("auto", "fp32"):
        log.warning(f"{precision} needs OpenVINO, which is not installed: computing in fp32.")
    session = _session(to_onnx(stored.graph()).SerializeToString())
    return Engine.unbatched(lambda image: session.run(None, {"images": image}), Output.LOGITS)


def build_onnx_on_gpu(stored: StoredModel) -> Engine | None:
    """A stored model on CUDA, in float32, if this build of ONNX Runtime can reach it."""
    runtime = import_library("onnxruntime")
    if _CUDA not in runtime.get_available_providers():
        return None
    from yolov3.models.formats.onnx_writer import to_onnx

    runtime.preload_dlls()  # CUDA and cuDNN as pip installs them
    # By default it would time every algorithm anew for each shape.
    provider = _CUDA, {"cudnn_conv_algo_search": "HEURISTIC"}
    session = runtime.InferenceSession(
        to_onnx(stored.graph()).SerializeToString(), providers=[provider]
    )
    if _CUDA not in session.get_providers():  # it falls back on the CPU by itself
        return None
    return Engine(
        lambda images: session.run(None, {"images": images}), Output.LOGITS, side_step=GPU_SIDE_STEP
    )


def open_onnx(path: Path) -> tuple[ExportInfo, Engine]:
    session = _session(path.read_bytes())
    export = ExportInfo.from_json(session.get_modelmeta().custom_metadata_map.get(KEY), path)
    return export, Engine.unbatched(
        lambda image: session.run(export.outputs, {"images": image}), Output.of(export)
    )


def _session(graph: bytes) -> Any:
    runtime = import_library("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = CORES
    return runtime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
