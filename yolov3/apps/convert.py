"""Saves another tool's model as one of ours."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from yolov3.models.formats.darknet import open_darknet
from yolov3.models.formats.keras_file import SUFFIXES, is_keras_file, open_keras, save_model
from yolov3.models.formats.keras_graph import from_keras
from yolov3.models.formats.undescribed import is_our_network, open_undescribed
from yolov3.models.import_options import ImportOptions
from yolov3.models.info import ModelInfo, StoredModel
from yolov3.models.load import open_model, require_agreement
from yolov3.support.errors import UserError
from yolov3.support.files import SHIPPED
from yolov3.support.messages import log

if TYPE_CHECKING:
    import keras


def convert_model(
    weights: Path, out: Path, cfg: Path | None, import_options: ImportOptions, force: bool = False
) -> ModelInfo:
    """Write anything that `open_model` takes to `out`, and return its description.

    `cfg` describes `weights`. For a Keras file that lost its description, it may also be the model
    that the file was made from. Without `force`, `out` is replaced only if it holds the same model.
    """
    if out.suffix not in SUFFIXES:
        raise UserError(f"The output {out} must end in {' or '.join(SUFFIXES)}.")
    stored = (
        _open_with_cfg(_find(weights), import_options, _find(cfg))
        if cfg
        else open_model(weights, import_options)
    )
    if out.exists() and any(x and x.exists() and out.samefile(x) for x in (stored.path, cfg)):
        raise UserError(f"{out} is the input. Give the converted model another name.")
    network = stored.build()
    if out.exists() and not force and not _holds(out, network, stored.info):
        raise UserError(
            f"{out} exists, and is not this same model. Give another name, or --force to replace"
            " it."
        )
    save_model(network, stored.info, out)
    return stored.info


def _open_with_cfg(weights: Path, import_options: ImportOptions, cfg: Path) -> StoredModel:
    if not is_keras_file(weights):
        stored = open_darknet(weights, import_options, cfg)
        require_agreement(cfg, stored.info, replace(import_options, classes=None))
        return stored
    if open_keras(weights) or not is_our_network(weights):
        raise UserError(f"{weights} is a Keras file that needs no other file. Leave out {cfg}.")
    return open_undescribed(weights, import_options, cfg)


def _holds(path: Path, network: "keras.Model", info: ModelInfo) -> bool:
    from yolov3.models.formats.onnx_writer import to_onnx

    try:
        earlier = open_keras(path)
        if earlier is None or earlier.info != info:
            return False
        # Compared as ONNX, which leaves out the layers' names.
        return to_onnx(earlier.graph()) == to_onnx(from_keras(network))
    except UserError:
        return False


def _find(path: Path) -> Path:
    """A bare name may also be in `model_data/`: the user's, or the one that we ship."""
    folders = (Path("model_data"), SHIPPED) if path.parent == Path() else ()
    for found in (path, *(folder / path for folder in folders)):
        if found.is_file():
            if found != path:
                log.info(f"Using {found}.")
            return found
    raise UserError(f"There is no file {path}. Check the name and the folder.")
