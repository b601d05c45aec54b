"""Full YOLOv3 with seeded weights, whose scores are spread as a trained model's are."""

from pathlib import Path

import numpy as np

import yolov3
from tests.helpers import write_seeded_weights
from yolov3.media.images import read_image
from yolov3.models.formats.darknet_cfg import read_cfg
from yolov3.models.formats.darknet_weights import pack_units, read_units
from yolov3.models.zoo import PRESETS

# The mean and spread of the logits for a box, for objectness, and for the classes.
_MEANS = np.tile(np.repeat([0, 0, -7], [4, 1, 80]), 3)
_SPREADS = np.tile(np.repeat([0.4, 3, 3], [4, 1, 80]), 3)
_OBJECTNESS = slice(4, None, 85)
_SURE_SLOTS_A_HEAD = 2


def write_seeded_yolov3(path: Path, photos: list[Path]) -> None:
    """Weights that find a few dozen boxes in each of these images."""
    cfg = read_cfg(PRESETS["yolov3"].cfg)
    path.with_suffix(".cfg").write_bytes(cfg.path.read_bytes())
    detector = yolov3.load(write_seeded_weights(cfg, path), engine="keras", full_padding=True)
    images = [detector.letterbox(image).apply(image) for image in map(read_image, photos)]
    units = list(read_units(path, cfg.convolutions))
    outputs = (unit for unit in units if len(unit) == 2)
    for unit, logits in zip(outputs, detector.engine(np.stack(images)), strict=True):
        gain = _SPREADS / logits.std(axis=(0, 1, 2))
        shift = _MEANS - gain * logits.mean(axis=(0, 1, 2))
        objectness = np.sort((gain * logits + shift)[..., _OBJECTNESS], axis=None)
        shift[_OBJECTNESS] -= objectness[-_SURE_SLOTS_A_HEAD * len(images)]
        unit[:] = gain * unit[0], gain * unit[1] + shift
    path.write_bytes(pack_units(units))
