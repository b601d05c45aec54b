"""OpenVINO: the engine for a CPU, and for `.xml` exports."""

import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from utils.boxes import Array, Size
from yolov3.inference.engines.cache import cached_graph
from yolov3.inference.engines.engine import Engine, Output
from yolov3.models.formats.exported import KEY, ExportInfo
from yolov3.models.info import StoredModel
from yolov3.support.files import MEGABYTE
from yolov3.support.messages import log
from yolov3.support.options import Precision
from yolov3.support.runtimes import cpu_has, openvino_core
from yolov3.support.threads import THREADS

_TYPES = {"fp32": "f32", "fp16": "f16", "bf16": "bf16"}
# Many cores work better on an image each than all on one; two were a sixth slower.
_MIN_STREAMS = 8
_WORTH_COMPILING, _WORTH_FIXING = 32, 64  # images
_MAX_COPIES, _COPIES_BYTES = 4, 64 * MEGABYTE


class _Compiled:
    """A compiled model. Threads may share it: each call has a request to itself."""

    def __init__(self, graph: Any, settings: dict[str, str]) -> None:
        self._model = openvino_core().compile_model(graph, "CPU", settings)
        self._idle: list[Any] = []

    def __call__(self, image: Array) -> Sequence[Array]:
        try:
            request = self._idle.pop()
        except IndexError:
            request = self._model.create_infer_request()
        outputs: Sequence[Array] = request.infer([image], share_inputs=True).to_tuple()
        self._idle.append(request)
        return outputs


class _Network:
    """Takes any shape, and compiles a copy for one that keeps coming, as a camera's does.

    The results are the same, and a small or int8 network gives them up to twice as fast.
    """

    def __init__(self, graph: Any, settings: dict[str, str]) -> None:
        self._graph, self._settings = graph, settings
        self._general = _Compiled(graph, settings)
        self._fixed: dict[tuple[int, ...], _Compiled] = {}
        self._seen, self._lock = Counter[tuple[int, ...]](), threading.Lock()

    def __call__(self, image: Array) -> Sequence[Array]:
        with self._lock:
            self._seen[image.shape] += 1
            if self._seen[image.shape] == _WORTH_FIXING and len(self._fixed) < self._most_copies():
                (copy := self._graph.clone()).reshape(list(image.shape))
                self._fixed[image.shape] = _Compiled(copy, self._settings)
        return self._fixed.get(image.shape, self._general)(image)

    def _most_copies(self) -> int:
        constants = (op for op in self._graph.get_ops() if op.get_type_name() == "Constant")
        weights: int = sum(each.get_byte_size() for each in constants)
        return min(_MAX_COPIES, _COPIES_BYTES // weights) if self._graph.is_dynamic() else 0


def openvino_engine(graph: Any, precision: Precision, output: Output = Output.LOGITS) -> Engine:
    """An OpenVINO model, compiled for this processor."""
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
        return Engine.unbatched(_Network(graph, settings), output)

    def concurrent(images: int) -> Engine | None:
        nonlocal batched
        batched += images
        return engine(THREADS) if THREADS >= _MIN_STREAMS and batched > _WORTH_COMPILING else None

    return replace(engine(1), concurrent=concurrent)


def build_openvino(stored: StoredModel, fixed_size: Size | None, precision: Precision) -> Engine:
    """A stored model, for inputs of one size or of any."""
    graph = cached_graph(stored)
    width, height = fixed_size or (-1, -1)
    graph.reshape([1, height, width, 3])
    return openvino_engine(graph, precision)


def open_openvino(path: Path, precision: Precision) -> tuple[ExportInfo, Engine]:
    """An exported `.xml` or `.onnx` file."""
    # Windows cannot rename or replace a file that is mapped into memory.
    graph = openvino_core().read_model(path, config={"ENABLE_MMAP": False})
    key = ["framework", KEY]  # where OpenVINO keeps an ONNX model's metadata
    text = graph.get_rt_info(key).astype(str) if graph.has_rt_info(key) else None
    export = ExportInfo.from_json(text, path)
    if precision == "auto" and export.precision == "int8":
        precision = "fp32"  # for the little that is not int8, where bf16 only adds conversions
    return export, openvino_engine(graph, precision, Output.of(export))
