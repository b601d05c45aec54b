"""The network that a run starts from, fitted to the data set's classes."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path

import keras
import numpy as np

from utils.anchors import all_anchors, with_anchors
from utils.boxes import Array, iou
from utils.heads import biases, with_classes
from utils.kmeans import fit_anchors
from yolov3.data.checks.anchor_fit import box_sides
from yolov3.data.class_names import match_classes
from yolov3.data.dataset import Dataset, Sample
from yolov3.models.formats.keras_builder import to_keras
from yolov3.models.formats.keras_graph import from_keras
from yolov3.models.graph import UnsupportedLayer
from yolov3.models.import_options import ImportOptions
from yolov3.models.info import ModelInfo
from yolov3.models.keras_layers import copy_network, producer
from yolov3.models.load import default_start
from yolov3.models.starts import pretrained_network, untrained_network
from yolov3.models.trained_on import image_hashes
from yolov3.models.yolox import kernel_masks
from yolov3.support.errors import UserError
from yolov3.support.messages import count, log, some
from yolov3.support.name_files import format_anchors, read_anchors
from yolov3.training.custom import custom_start
from yolov3.training.extra_heads import with_extra_heads
from yolov3.training.options import TrainOptions
from yolov3.training.sizing import whole_size, with_fitting_size

_CPU_START = "yolox-nano"
_OBJECT_PRIOR = 0.005
_SAME_BOX_IOU, _SLIPS, _SLIP_SHARE = 0.9, 2, 0.01


@dataclass(frozen=True)
class Start:
    """A network that is ready to learn a data set's classes."""

    network: keras.Model
    """In float32."""
    info: ModelInfo
    """The description that it will be saved with."""
    fixed_layers: frozenset[str] = frozenset()
    """The layers that never learn."""
    new_heads: bool = False
    """Whether the neck and heads have random weights."""
    kept_classes: int = 0
    """With `--keep-classes`, how many of the first classes are the original model's."""

    @cached_property
    def branches(self) -> dict[str, Array]:
        """For a YOLOX, `utils.heads.branch_mask` by output layer. It is empty for a YOLOv3."""
        return _branch_masks(self.network, self.info, len(self.info.classes))


def open_start(dataset: Dataset, options: TrainOptions, on_gpu: bool) -> Start:
    """The model that the options name, or the default one, fitted to a data set."""
    keras.utils.set_random_seed(options.seed)
    given = ImportOptions(anchors=options.anchors, batch_norm_epsilon=options.batch_norm_epsilon)
    if callable(options.model):
        source, known = custom_start(options.model)
        inner = set(source.layers) - {producer(tensor) for tensor in source.outputs}
        fixed = frozenset(layer.name for layer in inner if layer.weights and not layer.trainable)
        if options.from_scratch:
            source, known = keras.models.clone_model(source), replace(known, backbone_only=True)
        return fitted_start(Start(source, known, fixed), dataset, options)
    if options.from_scratch:
        source, known = untrained_network(str(options.model or "yolov3"), given)
    else:
        name = str(options.model or _default_start(on_gpu))
        source, known = pretrained_network(name, given, keep_heads=options.keep_classes)
    return fitted_start(Start(source, known), dataset, options)


def fitted_start(original: Start, dataset: Dataset, options: TrainOptions) -> Start:
    """A model with outputs for a data set's classes, and a size and anchors that suit its boxes."""
    source, known, recipe = original.network, original.info, options.given_recipe
    _require_plain_outputs(source)
    seen = image_hashes({sample.image for sample in dataset.splits["train"]})
    trained_on = tuple(sorted({*known.trained_on, *seen}))
    if options.keep_classes:
        return _keeping_classes(source, replace(known, trained_on=trained_on), dataset, options)
    unseen = list(compress(dataset.classes, dataset.box_counts("train") == 0))
    if unseen:
        log.warning(f"These classes have no training boxes, so will never be found: {some(unseen)}")
    info = replace(
        known,
        classes=dataset.classes,
        heads=tuple(replace(each, scale_x_y=recipe.scale_x_y) for each in known.heads),
        size=known.input_size(options.size),
        letterbox=True,
        threshold=None,
        backbone_only=False,
        box_voting=recipe.box_voting,
        multi_label=has_shared_boxes(dataset.splits["train"]),
        trained_on=trained_on,
    )
    if options.size or options.anchors or options.from_scratch:
        info = replace(info, tile=None)
    elif not known.trained_on:  # a model of ours keeps the size that it has learned at
        info = with_fitting_size(info, dataset.splits["train"])
    info = _with_fitting_anchors(info, dataset, options)
    network = _with_new_outputs(source, known, info)
    return Start(network, info, original.fixed_layers, known.backbone_only)


def _keeping_classes(
    source: keras.Model, known: ModelInfo, dataset: Dataset, options: TrainOptions
) -> Start:
    if known.backbone_only:
        raise UserError("--keep-classes needs a trained detector. Name one with --model.")
    is_known = match_classes(dataset.classes, known.classes) >= 0
    has_boxes = dataset.box_counts("train") > 0
    new = list(compress(dataset.classes, has_boxes & ~is_known))
    if not new:
        raise UserError(
            f"The model already has every class that {dataset.path} labels. To improve them, leave"
            " out --keep-classes."
        )
    log.info(f"Keeping {count(len(known.classes), 'class')} as they are, and adding {some(new)}.")
    scale_x_y = options.given_recipe.scale_x_y
    graph, info, copies = with_extra_heads(from_keras(source), known, new, scale_x_y)
    # Heads that never saw an old class may take it for a new one, and must not suppress it then.
    sees_all = int(np.sum(has_boxes & is_known)) == len(known.classes)
    multi_label = known.multi_label or not sees_all
    info = replace(info, size=known.input_size(options.size), multi_label=multi_label)
    network = to_keras(graph)
    learning = {each for name in copies for each in (name, f"{name}_bn")}
    fixed = frozenset(layer.name for layer in network.layers if layer.weights) - learning
    return Start(network, info, fixed, kept_classes=len(known.classes))


def _default_start(on_gpu: bool) -> str:
    start = default_start("yolov3" if on_gpu else _CPU_START)
    if start == _CPU_START:
        log.info(
            f"With no GPU, training starts from {start}, which learns the most in a minute. To"
            " start from YOLOv3-tiny, add --model yolov3-tiny."
        )
    return start


def has_shared_boxes(samples: Sequence[Sample]) -> bool:
    """Whether the set often labels one box with several classes. A slip or two do not count."""
    shared, objects = 0, 0
    for sample in samples:
        boxes, class_ids = sample.boxes[sample.counted], sample.class_ids[sample.counted]
        objects += len(boxes)
        for class_id in np.unique(class_ids)[1:]:
            overlaps = iou(boxes[class_ids == class_id], boxes[class_ids < class_id])
            shared += int((overlaps.max(axis=1) > _SAME_BOX_IOU).sum())
    return shared > max(_SLIPS, _SLIP_SHARE * objects)


def _with_fitting_anchors(info: ModelInfo, dataset: Dataset, options: TrainOptions) -> ModelInfo:
    own = all_anchors(info.heads)
    if options.anchors:
        anchors = read_anchors(Path(options.anchors))
        if len(anchors) != len(own):
            raise UserError(
                f"{options.anchors} holds {len(anchors)} anchors, but the model needs {len(own)}."
                f" Make them with 'yolov3 anchors DATA --count {len(own)}'."
            )
        if (own[:, None] == anchors).all(axis=-1).any(axis=1).all():
            return info  # the model's own: keep the heads that its weights were trained for
    elif options.from_scratch or not own.any():
        samples = dataset.splits["train"]
        anchors = fit_anchors(box_sides(samples, whole_size(samples, info)), len(own), options.seed)
        log.info(f"Anchors fitted to the boxes: {format_anchors(anchors)}")
    else:
        return info
    return replace(info, heads=with_anchors(info.heads, anchors))


def _with_new_outputs(source: keras.Model, known: ModelInfo, info: ModelInfo) -> keras.Model:
    """A copy whose output layers have the new classes.

    The rows for the box and the objectness are kept, and so are those of classes with a known name.
    """
    classes = len(info.classes)
    network = copy_network(source, output_filters=[head.channels(classes) for head in info.heads])
    old_classes = match_classes(info.classes, known.classes)
    masks = _branch_masks(source, known, classes)
    for output, old_head, head in zip(source.outputs, known.heads, info.heads, strict=True):
        trained = producer(output)
        layer = network.get_layer(trained.name)
        priors = biases(head, _logit(_OBJECT_PRIOR), [_logit(1 / (classes + 0.01))] * classes)
        kernel, bias = layer.get_weights()
        weights = [kernel * 0.1 * masks.get(layer.name, 1), bias + priors]
        if not known.backbone_only:
            scale = old_head.scale_x_y / head.scale_x_y
            weights = [
                with_classes(old, head, old_classes, fresh, centre_scale=scale)
                for old, fresh in zip(trained.get_weights(), weights, strict=True)
            ]
        layer.set_weights(weights)
    return network


def _branch_masks(network: keras.Model, info: ModelInfo, classes: int) -> dict[str, Array]:
    if all(len(head.anchors) == 1 for head in info.heads):
        with suppress(UnsupportedLayer):
            return kernel_masks(from_keras(network), classes)
    return {}


def _require_plain_outputs(network: keras.Model) -> None:
    if not all(_is_plain_convolution(producer(tensor)) for tensor in network.outputs):
        raise UserError(
            "This network cannot be trained: each head must end in a convolution with a bias, and"
            " with no activation, batch norm or groups."
        )


def _is_plain_convolution(layer: keras.Layer) -> bool:
    if type(layer) is not keras.layers.Conv2D:
        return False
    return layer.groups == 1 and layer.use_bias and layer.activation is keras.activations.linear


def _logit(probability: float) -> float:
    return math.log(probability / (1 - probability))
