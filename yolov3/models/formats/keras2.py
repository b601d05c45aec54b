"""Reads Keras files that do not describe themselves: those of keras-yolo3 and yolo3-tf2.

The numbers in layer names differ from file to file, but they always rise in the cfg's order.
"""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import h5py

from utils.anchors import all_anchors
from utils.boxes import Array
from utils.heads import channel_count, class_count
from yolov3.models.formats.darknet_cfg import Cfg, read_cfg
from yolov3.models.formats.darknet_graph import from_darknet
from yolov3.models.formats.darknet_sections import Convolution, Section, Yolo
from yolov3.models.formats.keras_file import read_config, reading
from yolov3.models.formats.keras_weights import by_number, read_weights
from yolov3.models.import_options import ImportOptions, unnamed_classes
from yolov3.models.info import StoredModel
from yolov3.models.zoo import OFFICIAL
from yolov3.support.errors import UserError
from yolov3.support.files import sha256
from yolov3.support.messages import log
from yolov3.support.name_files import read_anchors

_SIZE = (416, 416)
_CONVERTED_EPSILON, _TRAINED_EPSILON = 1e-5, 1e-3

_Layers = dict[str, list[Array]]
"""Each layer's weights, by its name."""


def open_keras2(path: Path, import_options: ImportOptions) -> StoredModel:
    """Recognise the network by its weights' shapes, and take the rest from the user's files."""
    with reading(path):
        layers = read_weights(path, [] if h5py.is_hdf5(path) else read_config(path)["layers"])
        units = _in_cfg_order(layers, path)
    if "conv_1_bn" in layers:
        raise UserError(
            f"{path} holds only the weights of a model of ours, and not how to place its boxes."
            " Save the whole model instead, with model.save."
        )
    if import_options.scale_x_y not in (None, 1):
        raise UserError(f"{path} is a Keras 2 model, whose scale_x_y is 1. Leave out --scale-x-y.")
    cfg = _matching_cfg(units, path)
    count = cfg.yolos[0].classes
    if len(units) < len(cfg.convolutions):
        info = cfg.describe(unnamed_classes(count), len(units))
    else:
        cfg = _with_users_anchors(cfg, path, import_options)
        info = cfg.describe(import_options.class_names(path, count), len(units))
    epsilon = import_options.batch_norm_epsilon or _likely_epsilon(path, layers, count)

    graph = partial(from_darknet, cfg, units, epsilon)
    return StoredModel(path, replace(info, size=_SIZE), f"{sha256(path)}-{epsilon}", graph)


def _in_cfg_order(layers: _Layers, path: Path) -> list[list[Array]]:
    weighted = [layers[name] for name in by_number(layers) if layers[name]]
    convolutions = [layer for layer in weighted if len(layer) <= 2 and layer[0].ndim == 4]
    norms = [layer for layer in weighted if [array.ndim for array in layer] == [1] * 4]
    unbiased = sum(len(layer) == 1 for layer in convolutions)
    if unbiased != len(norms) or len(convolutions) + len(norms) != len(weighted):
        raise UserError(
            f"{path} is not a whole YOLOv3: of its {len(weighted)} layers with weights, {unbiased}"
            f" are convolutions that need a batch norm, and {len(norms)} are batch norms."
        )
    next_norms = iter(norms)
    return [[kernel, *(bias or next(next_norms))] for kernel, *bias in convolutions]


def _matching_cfg(units: list[list[Array]], path: Path) -> Cfg:
    """The cfg of the preset that has the file's shapes, in the whole network or in its backbone."""
    shapes = [[array.shape for array in unit] for unit in units]
    for preset in OFFICIAL.values():
        cfg = read_cfg(preset.cfg)
        if len(units) == len(cfg.convolutions):
            cfg = _with_classes(cfg, max(1, class_count(3, len(units[-1][-1]))))
        elif len(units) != cfg.backbone_convolutions:
            continue
        if shapes == [each.unit_shapes for each in cfg.convolutions[: len(units)]]:
            return cfg
    raise UserError(
        f"{path} is not a whole YOLOv3, YOLOv3-tiny, YOLOv3-SPP or backbone of one: its"
        f" {len(units)} convolutions fit none of them. Nothing was loaded."
    )


def _with_classes(cfg: Cfg, count: int) -> Cfg:
    def change(section: Section) -> Section:
        if isinstance(section, Convolution) and not section.batch_norm:
            return replace(section, filters=channel_count(3, count))
        return replace(section, classes=count) if isinstance(section, Yolo) else section

    return replace(cfg, sections=tuple(map(change, cfg.sections)))


def _with_users_anchors(cfg: Cfg, path: Path, import_options: ImportOptions) -> Cfg:
    if import_options.anchors is None and import_options.for_training:
        log.info(f"{path} holds no anchors: taking the standard ones. --anchors gives others.")
        return cfg
    if import_options.anchors is None:
        raise UserError(
            f"{path} holds neither anchors nor class names. Give the files that it was trained"
            " with, as --anchors FILE --classes FILE (the standard ones are in model_data/)."
        )
    anchors = read_anchors(Path(import_options.anchors))
    needed = len(all_anchors([yolo.head for yolo in cfg.yolos]))
    if len(anchors) != needed:
        raise UserError(
            f"{import_options.anchors} holds {len(anchors)} anchors, but {path} needs {needed}."
        )
    # keras-yolo3 gives tiny's second head anchors 1 to 3, even when they are the user's own.
    starts = iter((3, 1) if needed == 6 else (6, 3, 0))

    def change(yolo: Yolo) -> Yolo:
        chosen = tuple((w, h) for w, h in anchors[next(starts) :][:3].tolist())
        return replace(yolo, head=replace(yolo.head, anchors=chosen))

    return replace(
        cfg, sections=tuple(change(s) if isinstance(s, Yolo) else s for s in cfg.sections)
    )


def _likely_epsilon(path: Path, layers: _Layers, classes: int) -> float:
    """Darknet's values need 1e-5, and those trained in Keras 2 need 1e-3; no file says which."""
    if "yolo_loss" in layers or re.search(r"^ep\d|epoch_weights|^trained_", path.name):
        epsilon, origin = _TRAINED_EPSILON, "trained in Keras 2"
    elif classes == 80 or _is_whole_model(path):
        epsilon, origin = _CONVERTED_EPSILON, "converted from Darknet"
    else:
        epsilon, origin = _TRAINED_EPSILON, "trained in Keras 2"
    log.info(
        f"{path} seems to have been {origin}: taking batch-norm epsilon {epsilon:g}. To change it,"
        " give --batch-norm-epsilon (1e-3 if trained in Keras 2, 1e-5 if only converted)."
    )
    return epsilon


def _is_whole_model(path: Path) -> bool:
    """Both projects save only weights while training; keras-yolo3's converter saves models."""
    if not h5py.is_hdf5(path):
        return True
    with h5py.File(path) as file:
        return "model_config" in file.attrs
