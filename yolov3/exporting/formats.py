"""The export formats. Their writers need Keras, so each is loaded only when it is used."""

import importlib
from dataclasses import dataclass
from pathlib import Path

from yolov3.exporting.job import Job
from yolov3.inference.engines.choose import open_exported
from yolov3.inference.engines.engine import Engine
from yolov3.models.formats.exported import ExportInfo
from yolov3.models.info import ModelInfo
from yolov3.support.errors import UserError
from yolov3.support.runtimes import import_extra, load_keras


@dataclass(frozen=True)
class Format:
    """`write_<name>` in `module` writes it."""

    name: str
    module: str
    suffixes: tuple[str, ...]
    precisions: tuple[str, ...]
    runtime: str

    def require_libraries(self, precision: str) -> None:
        """Fail now, not after minutes of work."""
        if self.name == "litert":
            import_extra("ai_edge_litert", "litert")
        elif precision == "int8":
            import_extra("nncf", "int8")
        if self.module == "tensorflow_formats":
            load_keras()
            import keras

            if keras.backend.backend() != "tensorflow":
                raise UserError(f"Exporting to {self.name} needs KERAS_BACKEND=tensorflow.")

    def write(self, job: Job, path: Path) -> None:
        module = importlib.import_module(f"{__package__}.{self.module}")
        getattr(module, f"write_{self.name}")(job, path)

    def open(self, path: Path, export: ExportInfo) -> tuple[ModelInfo, Engine, str]:
        """What was written, as the real runtime reads it, and that runtime's name."""
        if self.name == "darknet":
            from yolov3.exporting.darknet_format import open_darknet_export

            return open_darknet_export(path)
        if self.name == "savedmodel":
            from yolov3.exporting.tensorflow_formats import open_savedmodel

            return export.model, open_savedmodel(path, export), self.runtime
        written, engine = open_exported(path, "auto", "fp32")
        return written.model, engine, self.runtime


_EVERY_PRECISION = ("fp32", "fp16", "int8")
FORMATS = {
    each.name: each
    for each in (
        Format("onnx", "onnx_formats", (".onnx",), _EVERY_PRECISION, "ONNX Runtime"),
        Format("openvino", "onnx_formats", (".xml", ".bin"), _EVERY_PRECISION, "OpenVINO"),
        Format("litert", "tensorflow_formats", (".tflite",), _EVERY_PRECISION, "LiteRT"),
        Format("savedmodel", "tensorflow_formats", ("",), ("fp32",), "TensorFlow"),
        Format("darknet", "darknet_format", (".weights", ".cfg", ".names"), ("fp32",), "OpenCV"),
    )
}
