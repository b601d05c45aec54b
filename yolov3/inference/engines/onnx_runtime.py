"""ONNX Runtime: the engine for `.onnx` exports."""

from pathlib import Path

from yolov3.inference.engines.engine import Engine, Output
from yolov3.models.formats.exported import KEY, ExportInfo


def open_onnx(path: Path) -> tuple[ExportInfo, Engine]:
    import onnxruntime

    session = onnxruntime.InferenceSession(path.read_bytes(), providers=["CPUExecutionProvider"])
    export = ExportInfo.from_json(session.get_modelmeta().custom_metadata_map.get(KEY), path)
    return export, Engine.unbatched(
        lambda image: session.run(export.outputs, {"images": image}), Output.of(export)
    )
