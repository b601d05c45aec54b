"""Listing the files below a folder that can be inputs."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from yolov3.support.outputs import OUTPUT_MARK, RECEIPTS, results_in

_SYSTEM_NAMES = {"__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir"}


def is_hidden(name: str) -> bool:
    """Whether a file or folder is one that operating systems and tools leave behind."""
    return name.startswith(".") or name in _SYSTEM_NAMES


def _reraise(error: OSError) -> None:
    raise error


def walk(folder: Path, on_error: Callable[[OSError], None] = _reraise) -> Iterator[Path]:
    """Every file below a folder, in order. Hidden files and our own results are left out."""
    seen: set[str] = set()
    results: set[Path] = set()
    for parent, folders, names in os.walk(folder, followlinks=True, onerror=on_error):
        real, base = os.path.realpath(parent), Path(parent)
        if real in seen or (seen and OUTPUT_MARK in names):
            folders.clear()
            continue
        if seen and RECEIPTS in names:
            results |= results_in(base)
        seen.add(real)
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        paths = (base / name for name in sorted(names) if not is_hidden(name))
        yield from (path for path in paths if path not in results)
