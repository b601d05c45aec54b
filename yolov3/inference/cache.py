"""Keeps each model's ONNX form, so that predicting again needs no TensorFlow."""

import zipfile
from contextlib import suppress
from pathlib import Path

from yolov3.files import MEGABYTE, cache_folder, replacing
from yolov3.messages import log
from yolov3.models.info import StoredModel

# Raise this whenever the same model would be written differently.
_VERSION = 1
_MAX_BYTES = 2048 * MEGABYTE


def cached_onnx(stored: StoredModel) -> bytes:
    """The model as ONNX. A cache that is damaged or cannot be written only costs time."""
    path = cache_folder() / "compiled" / f"{stored.digest}-{_VERSION}.zip"
    # A zip, for its checksum.
    with suppress(Exception), zipfile.ZipFile(path) as archive:
        content = archive.read(path.stem)
        with suppress(OSError):
            path.touch()
        return content

    log.info(f"Compiling {stored.path}; the next run starts faster.")
    network = stored.build()
    from yolov3.models.onnx_writer import to_onnx

    content = to_onnx(network).SerializeToString()
    with suppress(OSError):
        with replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
            archive.writestr(path.stem, content)
        _drop_least_used(path.parent)
    return content


def _drop_least_used(folder: Path) -> None:
    total = 0
    for path in sorted(folder.glob("*.zip"), key=lambda each: each.stat().st_mtime, reverse=True):
        total += path.stat().st_size
        if total > _MAX_BYTES:
            path.unlink()
