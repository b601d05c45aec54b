"""LiteRT: the engine for `.tflite` exports."""

import threading
import zipfile
from pathlib import Path

import numpy as np

from utils.boxes import Array
from yolov3.inference.engines.engine import Engine, Output
from yolov3.models.formats.exported import MEMBER, ExportInfo
from yolov3.support.runtimes import import_extra, silenced
from yolov3.support.threads import CORES


def open_litert(path: Path) -> tuple[ExportInfo, Engine]:
    text = zipfile.Path(path, MEMBER).read_bytes() if zipfile.is_zipfile(path) else None
    export = ExportInfo.from_json(text, path)
    litert = import_extra("ai_edge_litert.interpreter", "litert")
    interpreter = litert.Interpreter(model_content=path.read_bytes(), num_threads=CORES)
    with silenced():
        interpreter.allocate_tensors()
    runner, in_use = interpreter.get_signature_runner(), threading.Lock()

    def run(image: Array) -> list[Array]:
        with in_use:
            outputs = runner(images=np.ascontiguousarray(image))
        return [outputs[name] for name in export.outputs]

    return export, Engine.unbatched(run, Output.of(export))
