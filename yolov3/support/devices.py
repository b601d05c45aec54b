"""Finds out whether Keras can use a GPU, and explains why an installed GPU is not used."""

import ctypes.util
import functools
import importlib.util
import os
import sys

from utils.boxes import Array
from yolov3.support.messages import count, log
from yolov3.support.resources import installed_gpus, usable_cores
from yolov3.support.runtimes import MissingLibrary, cpu_has, has_driver, load_keras


@functools.cache
def has_gpu() -> bool:
    """Whether Keras can use a GPU. This loads Keras only if a driver and cuDNN are installed."""
    if not (has_driver() and _has_cudnn()):
        return False
    try:
        load_keras()
    except MissingLibrary:
        return False
    import keras

    if keras.backend.backend() == "jax":
        import jax

        return jax.default_backend() == "gpu"
    import tensorflow as tf

    return bool(tf.config.list_physical_devices("GPU"))


def keras_policy(precision: str) -> str:
    """The Keras dtype policy for a precision; `auto` is the fastest that the CPU predicts in."""
    if precision == "auto":
        precision = "bf16" if cpu_has("bf16") else "fp32"
    return {"fp32": "float32", "fp16": "mixed_float16", "bf16": "mixed_bfloat16"}[precision]


def paired(batch: Array) -> Array:
    """A batch of one image as two copies of it, and any other batch as it is.

    On a CPU, TensorFlow's oneDNN convolution can be 200 times slower for a single image.
    """
    return batch.repeat(2, axis=0) if len(batch) == 1 else batch


def device_name(on_gpu: bool) -> str:
    """`the GPU (NVIDIA H100)` or `the CPU (8 cores)`."""
    if on_gpu:
        return f"the GPU ({', '.join(dict.fromkeys(installed_gpus()))})"
    return f"the CPU ({count(usable_cores(), 'core')})"


def warn_of_unused_gpu() -> None:
    """Call this when Keras has no GPU. If the driver lists one, it warns and names the cause."""
    if gpus := installed_gpus():
        log.warning(f"The {gpus[0]} is not used: {_why_unused()}")


def _why_unused() -> str:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible in ("", "-1"):
        return f"CUDA_VISIBLE_DEVICES='{visible}' hides it."
    if sys.platform == "win32":
        return "TensorFlow and JAX use GPUs on Windows only under WSL 2."
    if os.environ.get("KERAS_BACKEND") == "jax":
        return 'JAX cannot reach CUDA. Install it with: pip install "jax[cuda13]"'
    if not _has_cudnn():
        return 'CUDA and cuDNN are missing. In a checkout: pip install ".[gpu]"'
    return (
        'TensorFlow cannot load CUDA. In a checkout: pip install ".[gpu]". To see its own reason:'
        " python -c \"import tensorflow as tf; tf.config.list_physical_devices('GPU')\""
    )


def _has_cudnn() -> bool:
    from_pip = importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.cudnn")
    return bool(from_pip or ctypes.util.find_library("cudnn"))
