"""SavedModel and LiteRT: one TensorFlow function, from uint8 images to boxes."""

import re
import zipfile
from pathlib import Path

import keras
import tensorflow as tf
from keras import ops

from nets.decode import decode_boxes, split_anchors
from utils.boxes import Array
from yolov3.exporting.job import Job
from yolov3.inference.engines.engine import Engine, Output
from yolov3.models.formats.exported import MEMBER, NMS_CANDIDATES, ExportInfo
from yolov3.models.keras_layers import producer
from yolov3.support.runtimes import import_extra, silenced

_TAIL = "tail"


def write_savedmodel(job: Job, path: Path) -> None:
    module = _serving_module(job)
    tf.saved_model.save(module, str(path), {"serving_default": module.serve})
    (path / "assets.extra").mkdir()
    (path / "assets.extra" / MEMBER).write_text(job.export.to_json())


def open_savedmodel(path: Path, export: ExportInfo) -> Engine:
    """The serving signature, as an engine."""
    loaded = tf.saved_model.load(str(path))

    def run(image: Array) -> list[Array]:
        outputs = loaded.signatures["serving_default"](images=tf.constant(image))
        return [outputs[name].numpy() for name in export.outputs]

    return Engine.unbatched(run, Output.of(export))


def write_litert(job: Job, path: Path) -> None:
    with silenced():
        converter = _converter(job)
        if job.export.precision == "fp16":
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.target_spec.supported_types = [tf.float16]
        content = converter.convert()
        path.write_bytes(_quantised(content, job) if job.export.precision == "int8" else content)
    # LiteRT's own way to pack files with a model is to append a zip.
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(MEMBER, job.export.to_json())


def _converter(job: Job) -> tf.lite.TFLiteConverter:
    module = _serving_module(job)
    function = module.serve.get_concrete_function()
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], module)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    return converter


def _quantised(in_float: bytes, job: Job) -> bytes:
    """int8 but for the output layers and the tail: 256 levels are too few for coordinates."""
    scopes = [_TAIL, *(producer(tensor).name for tensor in job.network.outputs)]
    in_scope = re.compile(rf"(^|/)({'|'.join(scopes)})(_1)?/|Call:")
    litert = import_extra("ai_edge_litert.interpreter", "litert")
    tensors = litert.Interpreter(model_content=in_float).get_tensor_details()
    names = [tensor["name"] for tensor in tensors if in_scope.search(tensor["name"])]

    converter = _converter(job)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([images] for images in job.calibration())
    # The debugger is the converter's only public way to leave some layers alone.
    options = tf.lite.experimental.QuantizationDebugOptions(denylisted_nodes=names)
    debugger = tf.lite.experimental.QuantizationDebugger(converter=converter, debug_options=options)
    return debugger.get_nondebug_quantized_model()


def _serving_module(job: Job) -> tf.Module:
    export = job.export
    one_image = export.fixed_size or export.nms_iou is not None
    sides = export.model.size[::-1] if export.fixed_size else (None, None)

    def serve(images: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = job.network(tf.cast(images, tf.float32) * (1 / 255), training=False)
        with tf.name_scope(_TAIL):
            results = _decode(keras.tree.flatten(outputs), export)
            if export.nms_iou is not None:
                results = _suppress(results[0][0], results[1][0], export)
        return dict(zip(export.outputs, results, strict=True))

    images = tf.TensorSpec((1 if one_image else None, *sides, 3), tf.uint8, "images")
    module = tf.Module()
    module.weights = [variable.value for variable in job.network.weights]
    module.serve = tf.function(serve, [images], autograph=False)
    return module


def _decode(outputs: list[tf.Tensor], export: ExportInfo) -> list[tf.Tensor]:
    boxes, scores = [], []
    for output, head in zip(outputs, export.model.heads, strict=True):
        logits, batch = split_anchors(output, head), ops.shape(output)[0]
        chances = tf.reshape(tf.sigmoid(logits[..., 4:]), (batch, -1, logits.shape[-1] - 4))
        boxes.append(tf.reshape(decode_boxes(logits, head), (batch, -1, 4)))
        scores.append(chances[..., :1] * chances[..., 1:])
    return [tf.concat(boxes, axis=1), tf.concat(scores, axis=1)]


def _suppress(boxes: tf.Tensor, scores: tf.Tensor, export: ExportInfo) -> list[tf.Tensor]:
    """The twin of the ONNX tail's NMS."""
    classes = len(export.model.classes)
    if not export.model.multi_label:
        scores *= tf.one_hot(tf.argmax(scores, axis=1, output_type=tf.int32), classes)
    scores = tf.reshape(scores, [-1])
    scores, places = tf.math.top_k(scores, tf.minimum(NMS_CANDIDATES, tf.size(scores)))
    boxes, class_ids = tf.gather(boxes, places // classes), places % classes
    # Each class's boxes are moved clear of all others, so that one pass serves every class.
    span = tf.reduce_max(boxes) - tf.reduce_min(boxes)
    kept, count = tf.raw_ops.NonMaxSuppressionV4(
        boxes=boxes + tf.cast(class_ids, tf.float32)[:, None] * span,
        scores=scores,
        max_output_size=export.max_detections,
        iou_threshold=export.nms_iou,
        score_threshold=0.0,
        pad_to_max_output_size=True,
    )
    real = tf.cast(tf.range(export.max_detections) < count, tf.float32)
    rows = tf.gather(boxes, kept), tf.gather(scores, kept) * real, tf.gather(class_ids, kept)
    return [each[None] for each in rows]
