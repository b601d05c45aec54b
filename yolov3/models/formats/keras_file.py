"""Our own model files: a stock Keras `.keras` or `.h5` file with a `ModelInfo` inside.

When Keras saves a model again, it drops our entry but keeps the model's name. So the name holds a
second copy of the description.
"""

import base64
import errno
import logging
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py

from yolov3.models.formats.keras_graph import from_config, parse_config
from yolov3.models.formats.keras_safety import require_stock_config
from yolov3.models.formats.keras_weights import read_weights
from yolov3.models.graph import Graph
from yolov3.models.info import ModelInfo, StoredModel
from yolov3.support.errors import UserError
from yolov3.support.files import MEGABYTE, replacing, sha256

if TYPE_CHECKING:
    import keras

SUFFIXES = (".keras", ".h5")
_ZIP_MEMBER = "yolov3.json"
_H5_ATTRIBUTE = "yolov3"
_NAME_SEPARATOR = ".about-"
_MAX_CONFIG_BYTES = 64 * MEGABYTE
_BUILT_IN_ERRORS = OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError


def save_model(model: "keras.Model", info: ModelInfo, path: Path) -> None:
    """Write a model, all or nothing, in the format that the path's ending names."""
    with replacing(path) as partial, _named_for(model, info):
        if path.suffix == ".keras":
            model.save(partial)
            with zipfile.ZipFile(partial, "a") as archive:
                archive.writestr(_ZIP_MEMBER, info.to_json())
        else:
            with _without_keras_warnings():
                model.save(partial)
            with h5py.File(partial, "r+") as file:
                file.attrs[_H5_ATTRIBUTE] = info.to_json()


def is_keras_file(path: Path) -> bool:
    """Whether a file begins as a zip or an HDF5 file does."""
    with path.open("rb") as file:
        return file.read(4) in (b"PK\x03\x04", b"\x89HDF")


def open_keras(path: Path) -> StoredModel | None:
    """A model of ours, or None for a Keras file that holds no `ModelInfo`."""
    text = _read_part(path, _ZIP_MEMBER, _H5_ATTRIBUTE) or _text_in_name(path)
    if text is None:
        return None
    info = ModelInfo.from_json(text, path)

    def require_fit(channels: list[int]) -> None:
        if channels != [head.channels(len(info.classes)) for head in info.heads]:
            raise UserError(
                f"The outputs of {path} no longer fit the description in its model's name. Save"
                " the model under another name in Keras, and then give --classes, --anchors and"
                " --scale-x-y."
            )

    def graph() -> Graph:
        network = read_graph(path)
        require_fit([network.channels[name] for name in network.outputs])
        return network

    def load() -> "keras.Model":
        network = load_network(path)
        require_fit([tensor.shape[-1] for tensor in network.outputs])
        return network

    return StoredModel(path, info, sha256(path), graph, load)


def read_graph(path: Path) -> Graph:
    """The network in a whole-model file. Nothing in the file is run."""
    config = read_config(path)
    with reading(path):
        return from_config(config, read_weights(path, config["layers"]))


def read_config(path: Path) -> dict[str, Any]:
    """The model's name and layers as Keras stored them. It is empty for a file of weights alone."""
    with reading(path):
        return dict(parse_config(_read_config_text(path) or "{}").get("config", {}))


def load_network(path: Path) -> "keras.Model":
    """The network in a whole-model file, if it is made of stock layers only."""
    suffix = ".h5" if h5py.is_hdf5(path) else ".keras"
    if path.suffix != suffix:
        raise UserError(
            f"{path} is really a {suffix} file. Rename it to end in {suffix} for Keras."
        )
    with reading(path):
        require_stock_config(_read_config_text(path) or "", str(path))
        import keras

        network = keras.models.load_model(path, compile=False, safe_mode=True)
    network.name = network.name.partition(_NAME_SEPARATOR)[0]
    return network


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a damaged Keras file raises into a message."""
    try:
        yield
    except (*_BUILT_IN_ERRORS, zipfile.BadZipFile, zlib.error) as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise  # Keras unpacks to a temporary file, and that is no fault of the model's
        cause = str(error).partition("\n")[0][:200]
        raise UserError(f"{path} is damaged or cut short ({cause}). Copy it again.") from error


def described_name(name: str, info: ModelInfo) -> str:
    """A model's name, with a copy of its description."""
    # Each operation in a TensorFlow graph bears the name: it must be short, and of few characters.
    packed = zlib.compress(replace(info, trained_on=()).to_json().encode())
    return name + _NAME_SEPARATOR + base64.urlsafe_b64encode(packed).decode().rstrip("=")


def split_name(name: str) -> tuple[str, bytes | None]:
    """The inverse of `described_name`: the plain name, and the description's JSON, if any."""
    plain, _, code = name.partition(_NAME_SEPARATOR)
    packed = base64.urlsafe_b64decode(f"{code}==")
    return plain, zlib.decompressobj().decompress(packed, _MAX_CONFIG_BYTES) or None


@contextmanager
def _named_for(model: "keras.Model", info: ModelInfo) -> Iterator[None]:
    name, model.name = model.name, described_name(model.name, info)
    try:
        yield
    finally:
        model.name = name


def _text_in_name(path: Path) -> bytes | None:
    name = str(read_config(path).get("name"))
    with reading(path):
        return split_name(name)[1]


def _read_config_text(path: Path) -> str | bytes | None:
    return _read_part(path, "config.json", "model_config")


def _read_part(path: Path, member: str, attribute: str) -> str | bytes | None:
    with reading(path):
        if h5py.is_hdf5(path):
            with h5py.File(path) as file:
                return file.attrs.get(attribute)
        with zipfile.ZipFile(path) as archive:
            if member not in archive.namelist():
                return None
            with archive.open(member) as file:
                return file.read(_MAX_CONFIG_BYTES)


@contextmanager
def _without_keras_warnings() -> Iterator[None]:
    """Keras scolds on each save to `.h5`, a format that the user chose."""
    logger = logging.getLogger("absl")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled
