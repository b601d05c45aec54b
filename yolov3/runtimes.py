"""Loading the libraries that run networks, and asking what the hardware can do."""

import ctypes.util
import functools
import importlib.util
import logging
import os
import platform
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from utils.boxes import Array
from yolov3.errors import UserError


def prepare_environment() -> None:
    """Settings that libraries read as they load. A user's own values win."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # OpenVINO reports each import unless this package is missing, and Keras may import OpenVINO.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]


def prefer_onednn() -> None:
    """TensorFlow leaves oneDNN off on many AMD processors, where it trains far faster too.

    For our own processes only: a user's program may not know about `paired`.
    """
    if platform.machine().lower() in ("x86_64", "amd64"):
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def paired(batch: Array) -> Array:
    """A batch of one as two copies, on a CPU.

    For a single image, TensorFlow's oneDNN convolution can fall to a kernel 200 times slower.
    """
    return batch.repeat(2, axis=0) if len(batch) == 1 and not has_gpu() else batch


@contextmanager
def silenced() -> Iterator[None]:
    """Drop all output, which is the only way with notices that ignore TensorFlow's log level."""
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
        standard_error = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)


@functools.cache
def load_keras() -> None:
    """Import Keras, quietly."""
    with silenced():
        importlib.import_module("keras")
    # Pictures come in several shapes, so a few traces are no mistake.
    logging.getLogger("tensorflow").addFilter(lambda record: "retracing" not in str(record.msg))


def import_extra(module: str, extra: str) -> Any:
    """A module that only one of our extras installs."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(
            f"This needs {error.name}, which comes with the extra '{extra}'. In a checkout:"
            f' pip install ".[{extra}]"'
        ) from error


@functools.cache
def openvino_core() -> Any:
    """The process's one OpenVINO core."""
    import openvino

    return openvino.Core()


def cpu_has(precision: str) -> bool:
    """Whether the processor computes natively in `fp32`, `fp16` or `bf16`."""
    return precision.upper() in openvino_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


@functools.cache
def has_gpu() -> bool:
    """Whether Keras can use a GPU. It is loaded only if a driver and cuDNN are there."""
    if not shutil.which("nvidia-smi"):
        return False
    from_pip = importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.cudnn")
    if not (from_pip or ctypes.util.find_library("cudnn")):
        return False
    load_keras()
    import keras

    if keras.backend.backend() == "jax":
        import jax

        return jax.default_backend() == "gpu"
    import tensorflow as tf

    return bool(tf.config.list_physical_devices("GPU"))


@contextmanager
def exact_float32() -> Iterator[None]:
    """Inside, Keras's float32 is not rounded to 10 bits, as recent GPUs round it by default."""
    import keras

    if keras.backend.backend() == "jax":
        import jax

        with jax.default_matmul_precision("highest"):
            yield
        return
    from tensorflow import config

    rounded = config.experimental.tensor_float_32_execution_enabled()
    config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        config.experimental.enable_tensor_float_32_execution(rounded)


def keras_policy(precision: str) -> str:
    """The Keras dtype policy for a precision; `auto` is the fastest that the hardware has."""
    if precision == "auto":
        precision = "fp16" if has_gpu() else "bf16" if cpu_has("bf16") else "fp32"
    return {"fp32": "float32", "fp16": "mixed_float16", "bf16": "mixed_bfloat16"}[precision]
