"""OpenVINO: the engine for a CPU, and for `.xml` exports."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from utils.boxes import Size
from yolov3.inference.engines.cache import cached_graph
from yolov3.inference.engines.engine import Engine, Output
from yolov3.inference.engines.openvino_network import Network
from yolov3.models.formats.exported import KEY, ExportInfo
from yolov3.models.info import StoredModel
from yolov3.support.files import sha256
from yolov3.support.messages import log
from yolov3.support.options import Precision
from yolov3.support.runtimes import cpu_has, openvino_core
from yolov3.support.threads import THREADS

_TYPES = {"fp32": "f32", "fp16": "f16", "bf16": "bf16"}
# From this many cores on, each takes an image of its own. With two, that made tiny a sixth slower.
MIN_STREAMS = 8
_WORTH_COMPILING = 32  # images


def openvino_engine(
    graph: Any, precision: Precision, output: Output = Output.LOGITS, key: str | None = None
) -> Engine:
    """An OpenVINO model, compiled for this processor. `Network` explains `key`."""
    if precision == "auto":
        precision = "bf16" if cpu_has("bf16") else "fp32"
    elif not cpu_has(precision):
        log.warning(f"This processor has no {precision}: computing in fp32.")
        precision = "fp32"
    batched = 0

    @cache
    def engine(streams: int) -> Engine:
        settings = {"INFERENCE_PRECISION_HINT": _TYPES[precision], "PERFORMANCE_HINT": "LATENCY"}
        if streams > 1:
            settings |= {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": str(streams)}
        return Engine.unbatched(Network(graph, settings, key), output)

    def concurrent(images: int) -> Engine | None:
        nonlocal batched
        batched += images
        return engine(THREADS) if THREADS >= MIN_STREAMS and batched > _WORTH_COMPILING else None

    return replace(engine(1), concurrent=concurrent)


def build_openvino(stored: StoredModel, fixed_size: Size | None, precision: Precision) -> Engine:
    """A stored model, for inputs of one size or of any."""
    graph = cached_graph(stored)
    if fixed_size:
        graph.reshape([1, *fixed_size[::-1], 3])
    return openvino_engine(graph, precision, key=stored.digest)


def open_openvino(path: Path, precision: Precision) -> tuple[ExportInfo, Engine]:
    """An exported `.xml` or `.onnx` file."""
    # Windows cannot rename or replace a file that is mapped into memory.
    graph = openvino_core().read_model(path, config={"ENABLE_MMAP": False})
    key = ["framework", KEY]  # where OpenVINO keeps an ONNX model's metadata
    text = graph.get_rt_info(key).astype(str) if graph.has_rt_info(key) else None
    export = ExportInfo.from_json(text, path)
    if precision == "auto" and export.precision == "int8":
        precision = "fp32"  # for the little that is not int8, where bf16 only adds conversions
    files = [path] if path.suffix.lower() == ".onnx" else [path, path.with_suffix(".bin")]
    digests = " ".join(map(sha256, files))
    return export, openvino_engine(graph, precision, Output.of(export), digests)
