"""Keeps each model in OpenVINO's form, so that predicting again starts faster."""

import zipfile
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from yolov3.models.info import StoredModel
from yolov3.support.files import MEGABYTE, cache_folder, replacing
from yolov3.support.messages import log
from yolov3.support.runtimes import import_library, openvino_core

# Raise this whenever the same model would be written differently.
_VERSION = 4
_MAX_BYTES = 2048 * MEGABYTE


def cached_graph(stored: StoredModel) -> Any:
    """The network as an OpenVINO model. A damaged or unwritable cache only costs time."""
    openvino = import_library("openvino")
    release = openvino.__version__.partition("-")[0]
    path = cache_folder() / "compiled" / f"{stored.digest}-{_VERSION}-{release}.zip"
    # A zip, for its checksums. Its members bear its name, so another model's never passes for it.
    members = f"{path.stem}.xml", f"{path.stem}.bin"
    with suppress(Exception), zipfile.ZipFile(path) as archive:
        graph = openvino_core().read_model(*map(archive.read, members))
        with suppress(OSError):
            path.touch()
        return graph

    from yolov3.models.formats.onnx_writer import to_onnx

    network = stored.graph()
    log.info(f"Compiling {stored.path}; the next run starts faster.")
    graph = openvino_core().read_model(to_onnx(network).SerializeToString())
    with suppress(OSError, RuntimeError):
        _store(graph, path, members)
        _drop_least_used(path.parent)
    return graph


def _store(graph: Any, path: Path, members: tuple[str, str]) -> None:
    with replacing(path) as partial, TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in members]
        import_library("openvino").serialize(graph, *files)
        with zipfile.ZipFile(partial, "w") as archive:
            for file in files:
                archive.write(file, file.name)


def _drop_least_used(folder: Path) -> None:
    total = 0
    for path in sorted(folder.glob("*.zip"), key=lambda each: each.stat().st_mtime, reverse=True):
        total += path.stat().st_size
        if total > _MAX_BYTES:
            path.unlink()
