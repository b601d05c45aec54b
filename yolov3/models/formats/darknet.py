"""A Darknet cfg and its weights, as a model of ours."""

import hashlib
import re
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from yolov3.models.formats.darknet_cfg import Cfg, read_cfg
from yolov3.models.formats.darknet_graph import from_darknet
from yolov3.models.formats.darknet_sections import AveragePool
from yolov3.models.formats.darknet_weights import convolutions_held, read_units
from yolov3.models.graph import Graph
from yolov3.models.import_options import ImportOptions, unnamed_classes
from yolov3.models.info import StoredModel
from yolov3.models.zoo import OFFICIAL
from yolov3.support.errors import UserError
from yolov3.support.files import sha256
from yolov3.support.messages import log


def open_darknet(
    weights: Path, import_options: ImportOptions, cfg_path: Path | None = None
) -> StoredModel:
    """Open a weights file, checked against its cfg. By default, that is the cfg beside it."""
    digest = sha256(weights)
    official = OFFICIAL.get(digest)
    cfg_path = cfg_path or _cfg_beside(weights) or (official and official.cfg) or _our_cfg(weights)
    cfg = read_cfg(cfg_path)
    held = convolutions_held(weights, cfg)
    if not cfg.yolos:
        cfg, held = _detector_around(cfg, held)
    backbone_only = held < len(cfg.convolutions)

    count = cfg.yolos[0].classes
    classes = (
        unnamed_classes(count) if backbone_only else import_options.class_names(weights, count)
    )
    info = cfg.describe(classes, held)
    if official and read_cfg(official.cfg).letterbox:
        info = replace(info, letterbox=True)
    if official and official.name == "yolov3-tiny":
        heads = tuple(yolo.head for yolo in read_cfg(official.cfg).yolos)
        if heads != info.heads:
            log.info(
                f"{weights} is the official YOLOv3-tiny: using mask 1,2,3, which it was trained"
                f" with, whatever {cfg.path.name} says."
            )
        info = replace(info, heads=heads)

    def graph() -> Graph:
        return from_darknet(cfg, read_units(weights, cfg.convolutions[:held]))

    network_digest = hashlib.sha256(f"{digest} {cfg.sections}".encode()).hexdigest()
    return StoredModel(weights, info, network_digest, graph)


def _network_name(weights: Path) -> str:
    """The name without what Darknet appends: `_best.weights`, `_1000.weights`, `.conv.74`."""
    return re.sub(r"(_(best|final|last|\d+))?\.(weights|backup|conv\.\d+)$", "", weights.name)


def _cfg_beside(weights: Path) -> Path | None:
    candidates = weights.with_suffix(".cfg"), weights.with_name(f"{_network_name(weights)}.cfg")
    return next((path for path in candidates if path.is_file()), None)


def _our_cfg(weights: Path) -> Path:
    name = _network_name(weights)
    for preset in OFFICIAL.values():
        if preset.name == ("yolov3" if name == "darknet53" else name):
            log.info(f"{weights} has no cfg beside it: using our {preset.cfg.name}.")
            return preset.cfg
    raise UserError(
        f"{weights} is not a Keras model, and as Darknet weights it needs {name}.cfg beside it."
        " Put that there, or run convert.py with both."
    )


def _detector_around(classifier: Cfg, held: int) -> tuple[Cfg, int]:
    """Find the preset that has a classifier as its backbone.

    Returns its cfg, and how many of its convolutions the classifier's weights fill.
    """
    trunk = tuple(takewhile(lambda each: not isinstance(each, AveragePool), classifier.sections))
    for preset in OFFICIAL.values():
        cfg = read_cfg(preset.cfg)
        if trunk and cfg.sections[: len(trunk)] == trunk:
            return cfg, min(held, len(replace(cfg, sections=trunk).convolutions))
    raise UserError(
        f"{classifier.path} has no [yolo] section. If these weights are a backbone, give the cfg"
        " of its detector."
    )
