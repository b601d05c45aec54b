"""Darknet `.weights` files, which hold bare numbers and so can be checked only by length."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np

from utils.boxes import Array
from yolov3.models.formats.darknet_cfg import Cfg
from yolov3.models.formats.darknet_sections import Convolution, Yolo
from yolov3.support.errors import UserError

# By how many vectors a convolution has: Darknet puts batch norm's beta before its gamma.
_VECTOR_ORDER = {1: [0], 4: [1, 0, 2, 3]}
_HEADER = (0, 2, 0, 0, 0)  # version 0.2.0, and a 64-bit count of images seen


def convolutions_held(path: Path, cfg: Cfg) -> int:
    """How many of the cfg's convolutions a file has weights for.

    That must be all of them, or only some of those before the first output, as in a backbone file.
    """
    with path.open("rb") as file:
        start = file.read(64)
    header = _header_size(start)
    ends = [header + 4 * n for n in accumulate(each.value_count for each in cfg.convolutions)]
    actual = path.stat().st_size
    backbone_ends = ends[: cfg.convolutions_before_output] if cfg.yolos else ends
    if actual == ends[-1] or actual in backbone_ends:
        return ends.index(actual) + 1

    if start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        cause = "It is a web page, not weights: download it again, from another address"
    elif start.startswith(b"version https://git-lfs"):
        cause = "It is a Git LFS pointer, not weights: run 'git lfs pull'"
    elif classes := _classes_implied(cfg, actual - ends[-1]):
        cause = (
            f"That is the size for {classes} classes, and the cfg has {cfg.yolos[0].classes}:"
            " use the cfg that it was trained with"
        )
    elif actual < ends[-1]:
        cause = "It is cut short or belongs to another cfg: download it again, or check the cfg"
    else:
        cause = "It is too long: use the cfg that it was trained with"
    raise UserError(f"{path} has {actual:,} bytes, but {cfg.path} needs {ends[-1]:,}. {cause}.")


def read_units(path: Path, convolutions: Sequence[Convolution]) -> Iterator[list[Array]]:
    """Each convolution's weights, in the shapes and the order of `Convolution.unit_shapes`."""
    with path.open("rb") as file:
        file.seek(_header_size(file.read(8)))
        for number, convolution in enumerate(convolutions, 1):
            values = np.fromfile(file, "<f4", convolution.value_count)
            if not np.isfinite(values).all():
                raise UserError(
                    f"{path}: convolution {number} holds values that are not finite. The file is"
                    " damaged, or its training diverged: use an earlier one."
                )
            rows = 4 if convolution.batch_norm else 1
            vectors, kernel = np.split(values, [rows * convolution.filters])
            kernel = kernel.reshape(convolution.kernel_shape).transpose(2, 3, 1, 0)
            yield [kernel, *vectors.reshape(rows, -1)[_VECTOR_ORDER[rows]]]


def pack_units(units: Iterable[Sequence[Array]]) -> bytes:
    """The content of a weights file. This is the inverse of `read_units`."""
    parts = [np.array(_HEADER, "<i4").tobytes()]
    for kernel, *vectors in units:
        in_order = np.array(vectors)[_VECTOR_ORDER[len(vectors)]], kernel.transpose(3, 2, 0, 1)
        parts += [values.astype("<f4").tobytes() for values in in_order]
    return b"".join(parts)


def _header_size(start: bytes) -> int:
    major, minor = (int.from_bytes(start[at : at + 4], "little") for at in (0, 4))
    return 16 if start and 10 * major + minor < 2 else 20


def _classes_implied(cfg: Cfg, surplus_bytes: int) -> int | None:
    """The class count, if any, that would explain a file's length."""
    bytes_per_class = sum(
        4 * len(yolo.head.anchors) * output.value_count // output.filters
        for output, yolo in zip(cfg.sections, cfg.sections[1:], strict=False)
        if isinstance(output, Convolution) and isinstance(yolo, Yolo)
    )
    if not bytes_per_class or surplus_bytes % bytes_per_class:
        return None
    return max(cfg.yolos[0].classes + surplus_bytes // bytes_per_class, 0)
