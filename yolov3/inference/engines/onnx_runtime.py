"""ONNX Runtime: the engine for `.onnx` exports, and for every model in the light install."""

from pathlib import Path
from typing import Any

from yolov3.inference.engines.engine import Engine, Output
from yolov3.models.formats.exported import KEY, ExportInfo
from yolov3.models.info import StoredModel
from yolov3.support.messages import log
from yolov3.support.options import Precision
from yolov3.support.runtimes import import_library
from yolov3.support.threads import CORES


def build_onnx(stored: StoredModel, precision: Precision) -> Engine:
    """A stored model, in float32."""
    from yolov3.models.formats.onnx_writer import to_onnx

    if precision not in ("auto", "fp32"):
        log.warning(f"{precision} needs OpenVINO, which is not installed: computing in fp32.")
    session = _session(to_onnx(stored.graph()).SerializeToString())
    return Engine.unbatched(lambda image: session.run(None, {"images": image}), Output.LOGITS)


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
