"""Keeps what OpenVINO makes of each model, so that the next prediction starts faster.

An entry is a zip, because its checksums show any damage. A cache that is damaged or cannot be
written only costs time.
"""

import hashlib
import os
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from yolov3.models.graph import Graph
from yolov3.models.info import StoredModel
from yolov3.support.files import MEGABYTE, cache_folder, replacing
from yolov3.support.messages import log
from yolov3.support.runtimes import import_library, openvino_core
from yolov3.support.threads import CORES

# Raise this whenever the same model would be written or rewritten differently.
_VERSION = 5
_MAX_BYTES = {"compiled": 2048 * MEGABYTE, "for-this-processor": 256 * MEGABYTE}


def openvino_graph(network: Graph) -> Any:
    """A network as an OpenVINO model, for one image of any size."""
    from yolov3.models.formats.onnx_writer import to_onnx

    graph = openvino_core().read_model(to_onnx(network).SerializeToString())
    graph.reshape([1, -1, -1, 3])
    return graph


def cached_graph(stored: StoredModel) -> Any:
    """`openvino_graph` of a stored model's network."""
    entry = _entry("compiled", stored.digest)
    with suppress(Exception):
        return openvino_core().read_model(*_read(entry))

    network = stored.graph()
    log.info(f"Compiling {stored.path}; the next run starts faster.")
    graph = openvino_graph(network)
    with suppress(OSError, RuntimeError), TemporaryDirectory() as folder:
        files = Path(folder, "model.xml"), Path(folder, "model.bin")
        import_library("openvino").serialize(graph, *files)
        _write(entry, [file.read_bytes() for file in files])
    return graph


def cached_compilation(key: str, make_graph: Callable[[], Any], settings: dict[str, str]) -> Any:
    """The model of `make_graph`, compiled for this processor. `key` must tell it from any other."""
    core = openvino_core()
    features = ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
    processor = [core.get_property("CPU", name) for name in features]
    limits = CORES, os.environ.get("ONEDNN_MAX_CPU_ISA")
    entry = _entry("for-this-processor", key, settings, processor, limits)
    with suppress(Exception):
        return core.import_model(*_read(entry), "CPU", settings)
    compiled = core.compile_model(make_graph(), "CPU", settings)
    with suppress(OSError, RuntimeError):
        _write(entry, [compiled.export_model().getvalue()])
    return compiled


def _entry(kind: str, *key: object) -> Path:
    whole_key = repr((*key, _VERSION, import_library("openvino").__version__))
    return cache_folder() / kind / f"{hashlib.sha256(whole_key.encode()).hexdigest()}.zip"


def _read(entry: Path) -> list[bytes]:
    with zipfile.ZipFile(entry) as archive:
        parts = [archive.read(f"{entry.stem}-{index}") for index in range(len(archive.filelist))]
    with suppress(OSError):
        entry.touch()
    return parts


def _write(entry: Path, parts: Sequence[bytes]) -> None:
    """Store an entry, and remove the least recently used ones that no longer fit."""
    with replacing(entry) as partial, zipfile.ZipFile(partial, "w") as archive:
        for index, part in enumerate(parts):
            # A part bears its entry's name, so that a renamed entry never passes for another.
            archive.writestr(f"{entry.stem}-{index}", part)
    total = 0
    for path in sorted(entry.parent.glob("*.zip"), key=lambda each: -each.stat().st_mtime):
        total += path.stat().st_size
        if total > _MAX_BYTES[entry.parent.name]:
            path.unlink()
