from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from yolov3.apps.convert import convert_model
from yolov3.models.import_options import ImportOptions
from yolov3.support.errors import UserError
from yolov3.support.messages import log, some


def convert(
    *files: Path,
    classes: Path | None = None,
    anchors: Path | None = None,
    scale_x_y: float | None = None,
    batch_norm_epsilon: float | None = None,
    force: bool = False,
    _weights_only: Annotated[bool, Parameter(name=["-w", "--weights-only"])] = False,
) -> None:
    """Save Darknet weights, a Keras 2 file or a YOLOX as a model that describes itself.

    Args:
        files: CFG WEIGHTS OUT, or MODEL OUT. OUT ends in .keras or .h5. To restore a description
            that Keras lost, give ORIGINAL RENAMED OUT.
        classes: The class names, one a line. Default: a .names file beside the weights.
        anchors: The anchors of a Keras file that holds none.
        scale_x_y: The scale_x_y of a model that lost its description when Keras saved it.
        batch_norm_epsilon: For a Keras 2 file: 1e-3 if trained there, 1e-5 if only converted.
        force: Replace OUT even if it is not this same model.
        _weights_only: Accepted as in keras-yolo3. The file holds the whole model either way.
    """
    if len(files) not in (2, 3):
        raise UserError("Give CFG WEIGHTS OUT, such as: yolov3.cfg yolov3.weights yolo.keras")
    *cfg, weights, out = files
    import_options = ImportOptions(
        classes=classes, anchors=anchors, scale_x_y=scale_x_y, batch_norm_epsilon=batch_norm_epsilon
    )
    info = convert_model(weights, out, cfg[0] if cfg else None, import_options, force)
    if info.backbone_only:
        log.info("This is only a backbone: a start for train.py, not yet a detector.")
    else:
        fit = "letterboxed" if info.letterbox else "stretched"
        width, height = info.size
        log.info(f"Classes: {some(info.classes, 3)}. Input: {fit} to {width}x{height}.")
    print(out)
