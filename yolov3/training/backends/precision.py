"""The number format that a run computes in."""

import os

import keras

from yolov3.support.errors import UserError
from yolov3.support.options import Precision
from yolov3.support.runtimes import cpu_has


def training_precision(wanted: Precision, on_gpu: bool) -> Precision:
    """`auto` becomes the fastest that this device can train in."""
    if on_gpu:
        return "fp16" if wanted == "auto" else wanted
    on_tensorflow = keras.backend.backend() == "tensorflow"
    if wanted == "auto":
        # Only oneDNN computes gradients with the processor's bfloat16 instructions.
        native = (
            on_tensorflow and os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0" and cpu_has("bf16")
        )
        return "bf16" if native and _has_gradients("bf16") else "fp32"
    if on_tensorflow and wanted != "fp32" and not _has_gradients(wanted):
        raise UserError(f"This processor cannot train in {wanted}. Leave out --precision.")
    return wanted


def _has_gradients(precision: Precision) -> bool:
    """Try a gradient. A processor may be able to predict in a format and still not train in it."""
    import tensorflow as tf

    @tf.function(autograph=False)
    def gradients(ones: tf.Tensor) -> list[tf.Tensor]:
        kernel = tf.ones_like(ones)
        return tf.gradients(tf.nn.conv2d(ones, kernel, 1, "SAME"), [ones, kernel])

    try:
        gradients(tf.ones((3, 3, 16, 16), tf.bfloat16 if precision == "bf16" else tf.float16))
    except tf.errors.OpError:
        return False
    return True
