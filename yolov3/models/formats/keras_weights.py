"""Reads the weights in a `.keras` or `.h5` file, without Keras."""

import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from utils.boxes import Array
from yolov3.models.formats.darknet_cfg import MAX_VALUES
from yolov3.support.errors import UserError

_MEMBER = "model.weights.h5"
_MAX_MEMBER_BYTES = 3 * 4 * MAX_VALUES  # an optimizer may keep two more floats for each weight


def read_weights(path: Path, layers: Sequence[dict[str, Any]]) -> dict[str, list[Array]]:
    """Each layer's weights in Keras's order, by its name. A `.keras` file needs its config."""
    is_h5 = h5py.is_hdf5(path)
    with h5py.File(path if is_h5 else _unzipped(path)) as file:
        stored = _by_name(file, path) if is_h5 else _by_class(file, layers)
        arrays = [array for weights in stored.values() for array in weights]
        if any(array.external or array.is_virtual or array.file != file for array in arrays):
            raise UserError(f"{path} points into other files, which no model does. It is refused.")
        if sum(array.size for array in arrays) > MAX_VALUES:
            raise _too_large(path)
        return {name: list(map(_float32, weights)) for name, weights in stored.items()}


def by_number(names: Iterable[str]) -> list[str]:
    """Sorted by the last number in each, as `conv2d`, `conv2d_2`, `conv2d_10`."""
    return sorted(
        names, key=lambda name: int(re.findall(r"\d+", "0_" + name.replace("2d", ""))[-1])
    )


def _unzipped(path: Path) -> io.BytesIO:
    with zipfile.ZipFile(path) as archive:
        if archive.getinfo(_MEMBER).file_size > _MAX_MEMBER_BYTES:
            raise _too_large(path)
        return io.BytesIO(archive.read(_MEMBER))


def _by_class(file: h5py.File, layers: Sequence[dict[str, Any]]) -> dict[str, list[h5py.Dataset]]:
    """A `.keras` file calls its layers `conv2d`, `conv2d_1`... whatever their names are."""
    stored, counts = {}, Counter[str]()
    for layer in layers:
        kind = re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", layer["class_name"]).lower()
        group = file.get(f"layers/{kind}{f'_{counts[kind]}' if counts[kind] else ''}/vars", {})
        stored[layer["config"]["name"]] = [group[key] for key in by_number(group)]
        counts[kind] += 1
    return stored


def _by_name(file: h5py.File, path: Path) -> dict[str, list[h5py.Dataset]]:
    root = file.get("model_weights", file)
    if not (names := _name_list(root, "layer_names")):
        raise UserError(
            f"{path} holds no Keras 2 layers. If Keras 3's save_weights wrote it, save the whole"
            " model instead, with model.save."
        )
    return {
        name: [root[name][weight] for weight in _name_list(root[name], "weight_names")]
        for name in names
    }


def _name_list(group: h5py.Group, key: str) -> list[str]:
    """An attribute's names, which Keras splits over `key0`, `key1`... when they are many."""
    parts = by_number(name for name in group.attrs if re.fullmatch(rf"{key}\d*", name))
    return [name for part in parts for name in np.asarray(group.attrs[part]).astype(str).tolist()]


def _float32(stored: h5py.Dataset) -> Array:
    values = np.asarray(stored)
    if values.dtype.kind == "V":  # bfloat16, which is the upper half of a float32
        return (values.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return values.astype(np.float32, copy=False)


def _too_large(path: Path) -> UserError:
    return UserError(f"{path} holds more than {MAX_VALUES:,} weights, which is the limit.")
