"""The TensorFlow function of a SavedModel or LiteRT export, from uint8 images to boxes."""

import keras
import tensorflow as tf
from keras import ops

from nets.decode import decode_boxes, split_anchors
from nets.iou import area, intersection
from utils.heads import CLASSES, OBJECTNESS
from utils.nms import MIN_VOTING_SCORE, VOTING_IOU
from yolov3.models.formats.exported import NMS_CANDIDATES, ExportInfo

TAIL_SCOPE = "tail"
"""The name scope of decoding and NMS."""


def serving_module(network: keras.Model, export: ExportInfo) -> tf.Module:
    """A module whose `serve` takes `images` and gives the outputs that `export` names."""
    one_image = export.fixed_size or export.nms_iou is not None
    sides = export.model.size[::-1] if export.fixed_size else (None, None)

    def serve(images: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = network(tf.cast(images, tf.float32) * (1 / 255), training=False)
        with tf.name_scope(TAIL_SCOPE):
            results = _decode(keras.tree.flatten(outputs), export)
            if export.nms_iou is not None:
                results = _suppress(results[0][0], results[1][0], export)
        return dict(zip(export.outputs, results, strict=True))

    images = tf.TensorSpec((1 if one_image else None, *sides, 3), tf.uint8, "images")
    module = tf.Module()
    module.weights = [variable.value for variable in network.weights]
    module.serve = tf.function(serve, [images], autograph=False)
    return module


def _decode(outputs: list[tf.Tensor], export: ExportInfo) -> list[tf.Tensor]:
    boxes, scores = [], []
    for output, head in zip(outputs, export.model.heads, strict=True):
        logits, batch = split_anchors(output, head), ops.shape(output)[0]
        # Sliced first. LiteRT would merge a sigmoid of all the logits under a new name, which
        # escapes the list of what int8 leaves in float.
        objectness = tf.sigmoid(logits[..., OBJECTNESS : OBJECTNESS + 1])
        chances = objectness * tf.sigmoid(logits[..., CLASSES])
        boxes.append(tf.reshape(decode_boxes(logits, head), (batch, -1, 4)))
        scores.append(tf.reshape(chances, (batch, -1, chances.shape[-1])))
    return [tf.concat(boxes, axis=1), tf.concat(scores, axis=1)]


def _suppress(boxes: tf.Tensor, scores: tf.Tensor, export: ExportInfo) -> list[tf.Tensor]:
    """The same NMS as in `onnx_tail`."""
    classes = len(export.model.classes)
    if not export.model.multi_label:
        scores *= tf.one_hot(tf.argmax(scores, axis=1, output_type=tf.int32), classes)
    scores = tf.reshape(scores, [-1])
    scores, indices = tf.math.top_k(scores, tf.minimum(NMS_CANDIDATES, tf.size(scores)))
    boxes, class_ids = tf.gather(boxes, indices // classes), indices % classes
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
    best = tf.gather(boxes, kept)
    if export.model.box_voting:
        best = _vote(best, tf.gather(class_ids, kept), boxes, scores, class_ids)
    return [
        each[None] for each in (best, tf.gather(scores, kept) * real, tf.gather(class_ids, kept))
    ]


def _vote(
    kept: tf.Tensor, kept_ids: tf.Tensor, boxes: tf.Tensor, scores: tf.Tensor, class_ids: tf.Tensor
) -> tf.Tensor:
    """As `utils.nms.vote`."""
    shared = intersection(kept[:, None], boxes)
    close = shared > VOTING_IOU * (area(kept)[:, None] + area(boxes) - shared)
    voting = close & (kept_ids[:, None] == class_ids) & (scores > MIN_VOTING_SCORE)
    weights = tf.cast(voting, tf.float32) * scores
    total = tf.reduce_sum(weights, axis=1, keepdims=True)
    return tf.where(total > 0, weights @ boxes / tf.maximum(total, MIN_VOTING_SCORE), kept)
