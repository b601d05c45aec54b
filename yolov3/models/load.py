"""Opens the model that a user names with `--model`, and chooses one if they name none."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from utils.anchors import all_anchors
from yolov3.models.downloads import DetectorWeights, find_weights
from yolov3.models.formats.darknet import open_darknet
from yolov3.models.formats.exported import SUFFIXES as EXPORT_SUFFIXES
from yolov3.models.formats.exported import is_exported
from yolov3.models.formats.keras2 import open_keras2
from yolov3.models.formats.keras_file import SUFFIXES, is_keras_file, open_keras
from yolov3.models.formats.undescribed import is_our_network, open_undescribed
from yolov3.models.import_options import ImportOptions, list_title
from yolov3.models.info import ModelInfo, StoredModel
from yolov3.models.runs import Run, newest_finished_run, runs_in_logs
from yolov3.models.zoo import PRESETS, Preset, YoloxPreset
from yolov3.support.errors import UserError
from yolov3.support.files import SHIPPED
from yolov3.support.messages import log, some
from yolov3.support.name_files import class_list, format_anchors, read_anchors

_CONVERTED_START = Path("model_data/yolo_weights.h5")
_COCO = ImportOptions(classes=SHIPPED / "coco_classes.txt")


def default_start(preset: str = "yolov3") -> str:
    """What training starts from when no model is named."""
    return str(_CONVERTED_START) if _CONVERTED_START.is_file() else preset


def default_model() -> str:
    """What prediction and scoring use when no model is named."""
    run = newest_finished_run()
    unfinished = [] if run else [each.best for each in runs_in_logs() if each.best.is_file()]
    if unfinished:
        log.warning(
            f"No run has finished. To use an unfinished one, give --model {unfinished[-1]}."
        )
    model = str(run.best) if run else default_start()
    log.info(f"Using {model}{', the newest finished run' if run else ''}. --model names another.")
    return model


def open_model(model: str | Path, import_options: ImportOptions = ImportOptions()) -> StoredModel:  # noqa: B008
    """Open a preset, a run's folder, a Keras file, Darknet weights, or a YOLOX in ONNX.

    `import_options` supply what the file does not say about itself, such as its class names.
    """
    if preset := PRESETS.get(str(model)):
        return _agreeing(_open_preset(preset), import_options)
    path = Path(model)
    if is_exported(path):
        raise UserError(
            f"{path} is an export, which can only predict. Name the model that it was made from."
        )
    if (path / "saved_model.pb").is_file():
        raise UserError(f"{path} is a SavedModel. Name the model that it was exported from.")
    if path.is_dir():
        path = Run(path).best
    if not path.is_file():
        names = ", ".join(
            preset.name
            for preset in PRESETS.values()
            if import_options.for_training or isinstance(preset.weights, DetectorWeights)
        )
        raise UserError(f"There is no model {path}. Name a file, or one of {names}.")
    if path.suffix.lower() == EXPORT_SUFFIXES["onnx"]:
        return _agreeing(_open_onnx(path, import_options), import_options)
    if is_keras_file(path):
        if ours := open_keras(path):
            return _agreeing(ours, import_options)
        return (open_undescribed if is_our_network(path) else open_keras2)(path, import_options)
    if path.suffix in (*SUFFIXES, ".cfg"):
        wanted = "Name its .weights file" if path.suffix == ".cfg" else "Copy or download it again"
        raise UserError(f"{path} ({path.stat().st_size:,} bytes) holds no weights. {wanted}.")
    return _agreeing(open_darknet(path, import_options), import_options)


def open_detecting_model(model: str | Path, import_options: ImportOptions) -> StoredModel:
    """Like `open_model`, but refuse a file that holds only a backbone."""
    if (stored := open_model(model, import_options)).info.backbone_only:
        raise UserError(
            f"{stored.path} holds only a backbone, which detects nothing. Train from it with"
            " train.py --model. If it should be a whole model, download it again."
        )
    return stored


def require_agreement(path: Path, info: ModelInfo, import_options: ImportOptions) -> None:
    """Refuse options that the model's own description contradicts."""
    if (given := class_list(import_options.classes)) and given != info.classes:
        raise UserError(
            f"{list_title(import_options.classes)} lists {some(given)}, but {path} holds its own"
            f" classes: {some(info.classes)}. Leave out --classes."
        )
    if import_options.anchors:
        own, listed = all_anchors(info.heads), read_anchors(Path(import_options.anchors))
        # Each of the model's anchors must be in the list, to the pixel. The list may hold more.
        if (np.abs(own[:, None] - listed).max(axis=2).min(axis=1) > 0.5).any():
            raise UserError(
                f"{path} holds its own anchors, which are not those of {import_options.anchors}:"
                f" {format_anchors(own)}. Leave out --anchors."
            )
    if import_options.scale_x_y not in (None, *(head.scale_x_y for head in info.heads)):
        raise UserError(
            f"{path} holds its own scale_x_y, {info.heads[0].scale_x_y:g}. Leave out --scale-x-y."
        )
    if import_options.batch_norm_epsilon:
        raise UserError(
            f"{path} holds its own batch norm. --batch-norm-epsilon is for Keras 2 files: leave it"
            " out."
        )


def _open_preset(preset: Preset) -> StoredModel:
    if not isinstance(preset.weights, DetectorWeights):
        held = "only a backbone" if preset.weights else "no weights"
        raise UserError(f"{preset.name} has {held}, so it detects nothing. Train it with train.py.")
    if isinstance(preset, YoloxPreset):
        return _users_copy(preset) or _open_onnx(find_weights(preset.weights), _COCO)
    return open_darknet(find_weights(preset.weights), _COCO, preset.cfg)


def _users_copy(preset: YoloxPreset) -> StoredModel | None:
    """The file in `model_data/`, if it is that network. Each export of it has another hash."""
    if not (path := Path("model_data", preset.weights.file_name)).is_file():
        return None
    with suppress(UserError):  # `find_weights` then says that it passes over the file
        stored = _open_onnx(path, _COCO)
        if preset.is_layout_of(stored.graph()):
            return stored
    return None


def _open_onnx(path: Path, import_options: ImportOptions) -> StoredModel:
    from yolov3.models.formats.yolox_onnx import open_yolox  # the onnx package is slow to load

    return open_yolox(path, import_options)


def _agreeing(stored: StoredModel, import_options: ImportOptions) -> StoredModel:
    if not import_options.for_training:
        require_agreement(stored.path, stored.info, import_options)
    return stored
