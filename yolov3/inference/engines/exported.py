"""Opens the files that `yolov3 export` writes, each in its own runtime."""

import threading
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from utils.boxes import Array
from yolov3.inference.engines.engine import Engine, EngineName, one_by_one, openvino_engine
from yolov3.models.formats.exported import KEY, MEMBER, SUFFIXES, ExportInfo
from yolov3.support.errors import UserError
from yolov3.support.options import Precision
from yolov3.support.runtimes import import_extra, openvino_core, silenced
from yolov3.support.threads import CORES


def open_exported(path: Path, name: EngineName, precision: Precision) -> tuple[ExportInfo, Engine]:
    """The file's description, and an engine that gives the outputs named there."""
    suffix = path.suffix.lower()
    if name == "keras" or (name == "openvino" and suffix == SUFFIXES["litert"]):
        raise UserError(f"{path} does not run on {name}. Leave out --engine.")
    try:
        if suffix == SUFFIXES["litert"]:
            return _open_litert(path)
        if suffix == SUFFIXES["onnx"] and name == "auto":
            return _open_onnx(path)
        return _open_openvino(path, precision)
    except (UserError, OSError):
        raise
    except Exception as error:  # each runtime has kinds of its own, with no common base
        cause = str(error).strip().rpartition("\n")[2][:200]
        beside = ", with its .bin beside it" if suffix == SUFFIXES["openvino"] else ""
        raise UserError(f"{path} cannot be loaded ({cause}). Copy it again{beside}.") from error


def _open_onnx(path: Path) -> tuple[ExportInfo, Engine]:
    import onnxruntime

    session = onnxruntime.InferenceSession(path.read_bytes(), providers=["CPUExecutionProvider"])
    info = ExportInfo.from_json(session.get_modelmeta().custom_metadata_map.get(KEY), path)
    return info, one_by_one(lambda image: session.run(info.outputs, {"images": image}))


def _open_openvino(path: Path, precision: Precision) -> tuple[ExportInfo, Engine]:
    # Windows cannot rename or replace a file that is mapped into memory.
    model = openvino_core().read_model(path, config={"ENABLE_MMAP": False})
    place = ["framework", KEY]  # where OpenVINO keeps an ONNX model's metadata
    text = model.get_rt_info(place).astype(str) if model.has_rt_info(place) else None
    return ExportInfo.from_json(text, path), openvino_engine(model, precision)


def _open_litert(path: Path) -> tuple[ExportInfo, Engine]:
    text = zipfile.Path(path, MEMBER).read_bytes() if zipfile.is_zipfile(path) else None
    info = ExportInfo.from_json(text, path)
    litert = import_extra("ai_edge_litert.interpreter", "litert")
    interpreter = litert.Interpreter(model_content=path.read_bytes(), num_threads=CORES)
    with silenced():
        interpreter.allocate_tensors()
    runner, in_use = interpreter.get_signature_runner(), threading.Lock()

    def run(image: Array) -> list[Any]:
        with in_use:
            outputs = runner(images=np.ascontiguousarray(image))
        return [outputs[name] for name in info.outputs]

    return info, one_by_one(run)
