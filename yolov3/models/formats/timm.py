"""Reads the ImageNet weights of timm's ResNets, without PyTorch."""

import re
from collections.abc import Iterator
from pathlib import Path

from utils.boxes import Array


def read_units(path: Path) -> Iterator[list[Array]]:
    """Each convolution's kernel, gamma, beta, mean and variance, in Keras's layout."""
    from safetensors.numpy import load_file

    weights = load_file(path)
    for key in sorted((key for key, value in weights.items() if value.ndim == 4), key=_natural):
        norm = key.removesuffix("weight").replace("conv", "bn").replace("sample.0", "sample.1")
        rows = (weights[norm + row] for row in ("weight", "bias", "running_mean", "running_var"))
        yield [weights[key].transpose(2, 3, 1, 0), *rows]


def _natural(name: str) -> list[str | int]:
    """Sorts `layer3.2` before `layer3.10`, which is the order in which the layers are built."""
    return [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
