"""Loading the libraries that run networks, and asking what the hardware can do."""

import functools
import importlib.util
import logging
import os
import platform
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from yolov3.support.errors import UserError
from yolov3.support.xla_cache import keep_xla_compilations

_NO_USAGE_REPORTS = {
    "onnxruntime": "ORT_DISABLE_TELEMETRY",
    "nncf": "ORT_DISABLE_TELEMETRY",  # it calibrates in ONNX Runtime
    "huggingface_hub": "HF_HUB_DISABLE_TELEMETRY",
}
# Adding one of these to the light install is enough for video, a window, or OpenVINO's files.
_ENOUGH_ALONE = ("av", "matplotlib", "openvino")
_OPENVINO_REPORTER = "openvino_telemetry"
_IMPORTING = threading.RLock()


class MissingLibrary(UserError):
    """Something needs a library that the light install leaves out."""

    def __init__(self, module: str | None) -> None:
        library = str(module).partition(".")[0]
        advice = 'Get the whole install by running "pip install ." in a checkout.'
        if library in _ENOUGH_ALONE:
            advice = f"Add it with: pip install {library}"
        super().__init__(f"This needs {library}, which the light install leaves out. {advice}")


def require_keras() -> None:
    """Fail at once if Keras is not installed, without the seconds that loading it takes."""
    if not importlib.util.find_spec("keras"):
        raise MissingLibrary("keras")


def import_library(module: str) -> Any:
    """Import one of the large libraries, with its usage reports off. A user's own setting wins."""
    if variable := _NO_USAGE_REPORTS.get(module):
        os.environ.setdefault(variable, "1")
    with _IMPORTING, ExitStack() as undo:
        # OpenVINO and NNCF report their use unless this is missing while they are imported.
        if _OPENVINO_REPORTER not in sys.modules:
            sys.modules[_OPENVINO_REPORTER] = None  # type: ignore[assignment]
            undo.callback(sys.modules.pop, _OPENVINO_REPORTER)
        try:
            return importlib.import_module(module)
        except ModuleNotFoundError as error:
            raise MissingLibrary(error.name or module) from error


def _prefer_onednn() -> None:
    """Turn on TensorFlow's oneDNN kernels, which it leaves off on many AMD processors.

    They train far faster, but a user's own Keras code may then meet the trap that `paired` avoids.
    """
    if platform.machine().lower() in ("x86_64", "amd64"):
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


class _Silence:
    """Drops all output, since some libraries' notices ignore their log level.

    All threads share the streams. The first to enter turns them off, and the last to leave on.
    """

    def __init__(self) -> None:
        self._lock, self._inside, self._undo = threading.Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._inside:
                self._begin()
            self._inside += 1
        try:
            yield
        finally:
            with self._lock:
                self._inside -= 1
                if not self._inside:
                    self._undo.close()

    def _begin(self) -> None:
        nowhere = self._undo.enter_context(Path(os.devnull).open("w"))  # noqa: SIM115
        self._undo.enter_context(redirect_stdout(nowhere))
        standard_error = os.dup(2)
        self._undo.callback(os.close, standard_error)
        self._undo.callback(os.dup2, standard_error, 2)
        os.dup2(nowhere.fileno(), 2)


silenced = _Silence()


def has_driver() -> bool:
    """Whether NVIDIA's driver is installed."""
    return bool(shutil.which("nvidia-smi"))


@functools.cache
def load_keras() -> None:
    """Import Keras, quietly. It takes a GPU's memory as it is needed, not all at once."""
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    _prefer_onednn()
    if has_driver():  # on a GPU, XLA compiles for each shape, in every process
        keep_xla_compilations()
    with silenced():
        import_library("keras")
    # Images come in several shapes, so a few traces are no mistake.
    logging.getLogger("tensorflow").addFilter(lambda record: "retracing" not in str(record.msg))


def import_extra(module: str, extra: str) -> Any:
    """A module that only one of our extras installs."""
    try:
        return import_library(module)
    except MissingLibrary as error:
        raise UserError(
            f"This needs {module.partition('.')[0]}, which comes with the extra '{extra}'. In a"
            f' checkout: pip install ".[{extra}]"'
        ) from error


@functools.cache
def openvino_core() -> Any:
    """The process's one OpenVINO core."""
    return import_library("openvino").Core()


def cpu_has(precision: str) -> bool:
    """Whether the processor computes natively in `fp32`, `fp16` or `bf16`."""
    return precision.upper() in openvino_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


@contextmanager
def exact_float32() -> Iterator[None]:
    """Inside, Keras computes in full float32. By default, recent GPUs round it to 10 bits."""
    keras = sys.modules.get("keras")
    if not keras:
        yield
        return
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
