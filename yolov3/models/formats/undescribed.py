"""Opens a network of ours whose description was lost when Keras saved it again."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from utils.anchors import Head, with_anchors
from utils.boxes import Array
from yolov3.models.backbone import backbone_end
from yolov3.models.formats.darknet_cfg import Cfg, read_cfg
from yolov3.models.formats.keras_file import load_network, read_config, read_graph, reading
from yolov3.models.import_options import ImportOptions
from yolov3.models.info import ModelInfo, StoredModel
from yolov3.models.zoo import CFG_PRESETS
from yolov3.support.errors import UserError
from yolov3.support.files import SHIPPED, sha256
from yolov3.support.messages import log
from yolov3.support.name_files import format_anchors, read_anchors

_SIDE = 416
_STANDARD_ANCHORS = {2: SHIPPED / "tiny_yolo_anchors.txt", 3: SHIPPED / "yolo_anchors.txt"}
"""By the number of heads."""


def is_our_network(path: Path) -> bool:
    """Whether a Keras file holds a whole model with the layer names that `nets.blocks` gives."""
    with reading(path):
        names = {layer.get("name") for layer in read_config(path).get("layers", ())}
    return {"images", "conv_1"} <= names


def open_undescribed(
    path: Path, import_options: ImportOptions, cfg_path: Path | None = None
) -> StoredModel:
    """The file's own network, described by its cfg, or else by anchors and stated assumptions."""
    if import_options.batch_norm_epsilon:
        raise UserError(f"{path} holds its own batch norm. Leave out --batch-norm-epsilon.")
    network = read_graph(path)
    outputs = [(round(network.strides[name]), network.channels[name]) for name in network.outputs]
    if cfg_path:
        info = _from_cfg(read_cfg(cfg_path), outputs, path, import_options)
    else:
        end = backbone_end(network.inputs, network.outputs)
        info = _from_anchors(outputs, end, path, import_options)
    return StoredModel(path, info, sha256(path), lambda: network, lambda: load_network(path))


def _from_cfg(
    cfg: Cfg, outputs: list[tuple[int, int]], path: Path, import_options: ImportOptions
) -> ModelInfo:
    needed = [(yolo.head.stride, len(yolo.head.anchors) * (5 + yolo.classes)) for yolo in cfg.yolos]
    if outputs != needed:
        raise UserError(f"The [yolo] sections of {cfg.path} do not fit the outputs of {path}.")
    if import_options.anchors:
        raise UserError(f"{cfg.path} holds the anchors. Leave out --anchors.")
    return cfg.describe(import_options.class_names(path, cfg.yolos[0].classes))


def _from_anchors(
    outputs: list[tuple[int, int]], end: str, path: Path, import_options: ImportOptions
) -> ModelInfo:
    source = import_options.anchors or (
        _STANDARD_ANCHORS.get(len(outputs)) if import_options.for_training else None
    )
    if source is None:
        raise UserError(
            f"{path} lost its anchors and class names when Keras saved it. Give those that it was"
            " trained with, as --anchors FILE --classes FILE."
        )
    anchors = read_anchors(Path(source))
    rows, rest = divmod(sum(channels for _, channels in outputs), len(anchors))
    if rest or rows <= 5 or any(channels % rows for _, channels in outputs):
        widths = ", ".join(str(channels) for _, channels in outputs)
        raise UserError(
            f"The {len(anchors)} anchors of {source} do not fit {path}, whose outputs have {widths}"
            " channels. Give those that it was trained with."
        )
    blank = [Head(stride, ((0, 0),) * (channels // rows)) for stride, channels in outputs]
    heads = with_anchors(blank, _as_used(anchors, blank))
    info = ModelInfo(import_options.class_names(path, rows - 5), heads, (_SIDE, _SIDE), True, end)
    side = _SIDE // info.coarsest_stride * info.coarsest_stride
    shares = "; ".join(f"{format_anchors(np.array(h.anchors))} at stride {h.stride}" for h in heads)
    log.warning(
        f"{path} lost its description when Keras saved it. Assuming a letterboxed input of"
        f" {side}x{side}, scale_x_y 1, and anchors {shares}; an object may get several classes."
        " --size sets another size. If it was trained in Darknet with a cfg of its own,"
        f" 'convert.py ITS.cfg {path} new.keras' takes all this from there."
    )
    return replace(info, size=(side, side))


def _as_used(anchors: Array, heads: list[Head]) -> Array:
    """The official tiny models, and those trained from them, use anchors 1 to 3 and 3 to 5."""
    if len(heads) == 2 and np.array_equal(anchors, read_anchors(_STANDARD_ANCHORS[2])):
        yolos = read_cfg(CFG_PRESETS["yolov3-tiny"].cfg).yolos
        return np.concatenate([yolo.head.anchors for yolo in yolos])
    return anchors
