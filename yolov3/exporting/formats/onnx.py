"""ONNX: one `.onnx` file."""

from pathlib import Path

from yolov3.exporting.format import EVERY_PRECISION, Format, Job, Written
from yolov3.inference.engines.onnx_runtime import open_onnx
from yolov3.support.runtimes import import_extra


def require_quantizer(precision: str) -> None:
    if precision == "int8":
        import_extra("nncf", "int8")


def _write(job: Job, path: Path) -> Written:
    from yolov3.exporting.onnx_graph import serialized_graph

    path.write_bytes(serialized_graph(job))
    export, engine = open_onnx(path)
    return Written(export.model, engine, "ONNX Runtime")


FORMAT = Format((".onnx",), EVERY_PRECISION, _write, require_quantizer)
