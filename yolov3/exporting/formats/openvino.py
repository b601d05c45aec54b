"""OpenVINO: an `.xml` and a `.bin` file, which hold the ONNX graph as OpenVINO reads it."""

from pathlib import Path

from yolov3.exporting.format import EVERY_PRECISION, Format, Job, Written
from yolov3.exporting.formats.onnx import require_quantizer
from yolov3.inference.engines.openvino import open_openvino
from yolov3.support.runtimes import import_library, openvino_core


def _require_libraries(precision: str) -> None:
    import_library("openvino")
    require_quantizer(precision)


def _write(job: Job, path: Path) -> Written:
    from yolov3.exporting.onnx_graph import serialized_graph

    graph = openvino_core().read_model(serialized_graph(job))
    import_library("openvino").save_model(graph, path, compress_to_fp16=False)
    export, engine = open_openvino(path, "fp32")
    return Written(export.model, engine, "OpenVINO")


FORMAT = Format((".xml", ".bin"), EVERY_PRECISION, _write, _require_libraries)
