"""Chooses the runtime for a model."""

from contextlib import suppress
from pathlib import Path
from typing import Literal, TypeAlias

from utils.boxes import Size
from yolov3.inference.engines.engine import Engine
from yolov3.inference.engines.keras import build_keras
from yolov3.inference.engines.litert import open_litert
from yolov3.inference.engines.onnx_runtime import (
    build_onnx,
    build_onnx_on_gpu,
    has_cuda_build,
    open_onnx,
)
from yolov3.inference.engines.openvino import build_openvino, open_openvino
from yolov3.models.formats.exported import SUFFIXES, ExportInfo
from yolov3.models.graph import UnsupportedLayer
from yolov3.models.info import StoredModel
from yolov3.support.devices import device_name, has_gpu, warn_of_unused_gpu
from yolov3.support.errors import UserError
from yolov3.support.messages import log
from yolov3.support.options import Precision
from yolov3.support.runtimes import MissingLibrary, has_driver

EngineName: TypeAlias = Literal["auto", "openvino", "keras"]


def make_engine(
    stored: StoredModel, fixed_size: Size | None, name: EngineName, precision: Precision
) -> Engine:
    """The runtime that `name` asks for, or for `auto` the fastest one on this machine.

    On a GPU that is ONNX Runtime if its CUDA build is installed, and otherwise Keras. On a CPU it
    is OpenVINO, or ONNX Runtime in the light install. `fixed_size` is the only input size that the
    engine will be given, if there is only one.
    """
    if name == "openvino":
        log.info(f"Running on {device_name(on_gpu=False)}.")
        return build_openvino(stored, fixed_size, precision)

    tries_cuda = name == "auto" and precision in ("auto", "fp32") and has_driver()
    cuda_failed = False
    if tries_cuda and has_cuda_build():
        with suppress(UnsupportedLayer):
            if engine := build_onnx_on_gpu(stored):
                log.info(f"Running on {device_name(on_gpu=True)}, in ONNX Runtime.")
                return engine
            cuda_failed = True

    on_gpu = has_gpu()
    log.info(f"Running on {device_name(on_gpu)}.")
    if not on_gpu and not cuda_failed:  # Keras's advice is for another version of CUDA
        warn_of_unused_gpu()
    if name == "keras" or on_gpu:
        return build_keras(stored, precision, on_gpu)
    try:
        return build_openvino(stored, fixed_size, precision)
    except MissingLibrary:
        return build_onnx(stored, precision)
    except UnsupportedLayer as error:
        log.info(f"Using Keras, since the layer {error.layer} runs only there.")
        return build_keras(stored, precision, on_gpu)


def open_exported(path: Path, name: EngineName, precision: Precision) -> tuple[ExportInfo, Engine]:
    """A file that `yolov3 export` wrote, in its own runtime unless `name` chooses."""
    suffix = path.suffix.lower()
    if name == "keras" or (name == "openvino" and suffix == SUFFIXES["litert"]):
        raise UserError(f"{path} does not run on {name}. Leave out --engine.")
    try:
        if suffix == SUFFIXES["litert"]:
            return open_litert(path)
        if suffix == SUFFIXES["onnx"] and name == "auto":
            return open_onnx(path)
        return open_openvino(path, precision)
    except (UserError, OSError):
        raise
    except Exception as error:  # each runtime has kinds of its own, with no common base
        cause = str(error).strip().rpartition("\n")[2][:200]
        beside = ", with its .bin beside it" if suffix == SUFFIXES["openvino"] else ""
        raise UserError(f"{path} cannot be loaded ({cause}). Copy it again{beside}.") from error
