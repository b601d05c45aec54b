"""Opens a network of ours whose description was lost, as when Keras saves it under a new name.

What places its boxes is never guessed. It comes from the original model, a cfg, or the options.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from utils.anchors import with_anchors
from utils.boxes import Array
from utils.heads import Head, class_count
from yolov3.models.backbone import backbone_end
from yolov3.models.formats.darknet_cfg import read_cfg
from yolov3.models.formats.keras_file import (
    is_keras_file,
    load_network,
    open_keras,
    read_config,
    read_graph,
    reading,
)
from yolov3.models.graph import Graph
from yolov3.models.import_options import ImportOptions
from yolov3.models.info import ModelInfo, StoredModel
from yolov3.models.yolox import box_inputs, yolox_heads
from yolov3.models.zoo import CFG_PRESETS
from yolov3.support.errors import UserError
from yolov3.support.files import SHIPPED, sha256
from yolov3.support.messages import log
from yolov3.support.name_files import format_anchors, read_anchors

_SIDE = 416
_STANDARD_ANCHORS = {2: SHIPPED / "tiny_yolo_anchors.txt", 3: SHIPPED / "yolo_anchors.txt"}
"""By the number of heads."""


def is_our_network(path: Path) -> bool:
    """Whether a Keras file holds a whole model with layer names that this library gives."""
    with reading(path):
        layers = read_config(path).get("layers", ())
        names = {layer.get("name") for layer in layers}
        calls = [call for layer in layers for call in layer.get("inbound_nodes", ())]
    is_keras_3 = any(isinstance(call, dict) for call in calls)
    return is_keras_3 and bool(names & {"images", "conv_1"})


def open_undescribed(
    path: Path, import_options: ImportOptions, source: Path | None = None
) -> StoredModel:
    """The file's own network, described by the options or by `source`.

    `source` is a Darknet cfg, or the model of ours that the file was made from.
    """
    if import_options.batch_norm_epsilon:
        raise UserError(f"{path} holds its own batch norm. Leave out --batch-norm-epsilon.")
    network = read_graph(path)
    if source:
        info = _from_source(network, source, path, import_options)
    else:
        info = _from_options(network, path, import_options)
    return StoredModel(path, info, sha256(path), lambda: network, lambda: load_network(path))


def _from_options(network: Graph, path: Path, import_options: ImportOptions) -> ModelInfo:
    """A description of the network in `path`, from the user's anchors, scale_x_y and classes."""
    heads = _heads(network, path, import_options)
    count = class_count(len(heads[0].anchors), network.channels[network.outputs[0]])
    classes = import_options.class_names(path, count)
    end = backbone_end(network.inputs, network.outputs)
    info = ModelInfo(classes, heads, (_SIDE, _SIDE), letterbox=True, backbone_end=end)
    side = _SIDE // info.coarsest_stride * info.coarsest_stride
    shares = "; ".join(f"{format_anchors(np.array(h.anchors))} at stride {h.stride}" for h in heads)
    log.warning(
        f"{path} lost its description when Keras saved it. Using scale_x_y {heads[0].scale_x_y:g}"
        f" and anchors {shares}. Images are letterboxed to {side}x{side}, unless --size gives the"
        f" size that it was trained at. {_how_to_restore(path)}"
    )
    return replace(info, size=(side, side))


def _from_source(
    network: Graph, source: Path, path: Path, import_options: ImportOptions
) -> ModelInfo:
    if import_options.anchors or import_options.scale_x_y:
        raise UserError(f"{source} describes the heads. Leave out --anchors and --scale-x-y.")
    if is_keras_file(source):
        if not (original := open_keras(source)):
            raise UserError(f"{source} holds no description either. Name the original model.")
        info = original.info
        if import_options.classes:
            info = replace(info, classes=import_options.class_names(path, len(info.classes)))
    elif (cfg := read_cfg(source)).yolos:
        info = cfg.describe(import_options.class_names(path, cfg.yolos[0].classes))
    else:
        raise UserError(f"{source} has no [yolo] section. Give a detector's cfg.")
    if _outputs(network) != [
        (head.stride, head.channels(len(info.classes))) for head in info.heads
    ]:
        raise UserError(f"The heads of {source} do not fit the outputs of {path}.")
    if info.backbone_end not in network.inputs:
        info = replace(info, backbone_end=backbone_end(network.inputs, network.outputs))
    return info


def _heads(network: Graph, path: Path, import_options: ImportOptions) -> tuple[Head, ...]:
    outputs = _outputs(network)
    strides = [stride for stride, _ in outputs]
    anchors_file, scale_x_y = import_options.anchors, import_options.scale_x_y
    if box_inputs(network):
        is_only_converted = not any(layer.norm for layer in network.convolutions)
        if is_only_converted and not (anchors_file or scale_x_y):
            return yolox_heads(strides)
    elif import_options.may_assume_heads:
        anchors_file = anchors_file or _STANDARD_ANCHORS.get(len(outputs))
        scale_x_y = scale_x_y or 1
    if len(set(strides)) < len(strides):
        raise UserError(
            f"{path} lost its description when Keras saved it. It has several heads at one stride,"
            f" which no option can describe. {_how_to_restore(path)}"
        )
    if not (anchors_file and scale_x_y):
        raise UserError(
            f"{path} lost its description when Keras saved it, and its boxes cannot be placed"
            f" without that. {_how_to_restore(path)} Without either, run 'convert.py {path}"
            " new.keras --anchors FILE --classes FILE --scale-x-y N'. N is the scale_x_y of its"
            " training recipe, or 1 if it was only converted from Darknet's YOLOv3."
        )
    anchors = read_anchors(Path(anchors_file))
    group, rest = divmod(sum(channels for _, channels in outputs), len(anchors))
    if rest or class_count(1, group) < 1 or any(channels % group for _, channels in outputs):
        widths = ", ".join(str(channels) for _, channels in outputs)
        raise UserError(
            f"The {len(anchors)} anchors of {anchors_file} do not fit {path}, whose outputs have"
            f" {widths} channels. Give those that it was trained with."
        )
    blank = [Head(stride, ((0, 0),) * (count // group), scale_x_y) for stride, count in outputs]
    return with_anchors(blank, _as_used(anchors, blank))


def _outputs(network: Graph) -> list[tuple[int, int]]:
    """Each output's stride and number of channels."""
    return [(round(network.strides[name]), network.channels[name]) for name in network.outputs]


def _as_used(anchors: Array, heads: list[Head]) -> Array:
    """The official tiny models, and those trained from them, use anchors 1 to 3 and 3 to 5."""
    if len(heads) == 2 and np.array_equal(anchors, read_anchors(_STANDARD_ANCHORS[2])):
        yolos = read_cfg(CFG_PRESETS["yolov3-tiny"].cfg).yolos
        return np.concatenate([yolo.head.anchors for yolo in yolos])
    return anchors


def _how_to_restore(path: Path) -> str:
    return (
        f"To restore all of it, run 'convert.py ORIGINAL {path} new.keras', where ORIGINAL is the"
        " model that it was made from, or that model's Darknet cfg."
    )
