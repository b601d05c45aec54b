"""Saves another tool's model as one of ours."""

from pathlib import Path

from yolov3.errors import UserError
from yolov3.files import SHIPPED
from yolov3.messages import log
from yolov3.models.darknet import open_darknet
from yolov3.models.hints import Hints
from yolov3.models.info import ModelInfo
from yolov3.models.keras_file import SUFFIXES, save_model
from yolov3.models.locate import open_model


def convert_model(weights: Path, out: Path, cfg: Path | None, hints: Hints) -> ModelInfo:
    """Write Darknet weights with their cfg, or anything `open_model` takes, to `out`."""
    if out.suffix not in SUFFIXES:
        raise UserError(f"The output {out} must end in {' or '.join(SUFFIXES)}.")
    stored = open_darknet(_find(weights), hints, _find(cfg)) if cfg else open_model(weights, hints)
    if out.exists() and out.samefile(stored.path):
        raise UserError(f"{out} is the input. Give the converted model another name.")
    save_model(stored.build(), stored.info, out)
    return stored.info


def _find(path: Path) -> Path:
    """A bare name may also be in `model_data/`: the user's, or the one that we ship."""
    folders = (Path("model_data"), SHIPPED) if path.parent == Path() else ()
    for found in (path, *(folder / path for folder in folders)):
        if found.is_file():
            if found != path:
                log.info(f"Using {found}.")
            return found
    raise UserError(f"There is no file {path}. Check the name and the folder.")
