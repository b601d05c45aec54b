"""Full YOLOv3 with seeded weights, whose scores are spread as a trained model's are."""

from pathlib import Path

import numpy as np

import yolov3
from tests.helpers import write_seeded_weights
from utils.heads import BOX, OBJECTNESS, biases, split_anchors
from yolov3.media.images import read_image
from yolov3.models.formats.darknet_cfg import read_cfg
from yolov3.models.formats.darknet_weights import pack_units, read_units
from yolov3.support.files import SHIPPED

# Of the logits. Those for a box and for objectness have a mean of 0.
_BOX_SPREAD, _SCORE_SPREAD, _CLASS_MEAN = 0.4, 3, -7
_SURE_SLOTS_A_HEAD = 2


def write_seeded_yolov3(path: Path, photos: list[Path]) -> None:
    """Weights that find a few dozen boxes in each of these images."""
    cfg = read_cfg(SHIPPED / "yolov3.cfg")
    path.with_suffix(".cfg").write_bytes(cfg.path.read_bytes())
    detector = yolov3.load(write_seeded_weights(cfg, path), engine="keras", full_padding=True)
    images = [detector.letterbox(image).apply(image) for image in map(read_image, photos)]
    units = list(read_units(path, cfg.convolutions))
    outputs = (unit for unit in units if len(unit) == 2)
    heads, classes = detector.info.heads, len(detector.classes)
    for unit, head, logits in zip(outputs, heads, detector.engine(np.stack(images)), strict=True):
        spreads = np.full(logits.shape[-1], float(_SCORE_SPREAD))
        split_anchors(spreads, head)[:, BOX] = _BOX_SPREAD
        gain = spreads / logits.std(axis=(0, 1, 2))
        shift = biases(head, 0, [_CLASS_MEAN] * classes) - gain * logits.mean(axis=(0, 1, 2))
        objectness = np.sort(split_anchors(gain * logits + shift, head)[..., OBJECTNESS], axis=None)
        split_anchors(shift, head)[:, OBJECTNESS] -= objectness[-_SURE_SLOTS_A_HEAD * len(images)]
        unit[:] = gain * unit[0], gain * unit[1] + shift
    path.write_bytes(pack_units(units))
