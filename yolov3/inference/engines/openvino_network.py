"""An OpenVINO model, compiled for any shape and again for those that keep coming."""

import threading
import timeit
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

from utils.boxes import Array
from yolov3.inference.engines import winograd
from yolov3.support.files import MEGABYTE
from yolov3.support.resources import usable_memory
from yolov3.support.runtimes import openvino_core

WORTH_FIXING = 100
"""After so many images of a shape, as many more would about pay for compiling a copy."""
_MAX_COPIES = 4
# For the weights of all copies. Without Winograd's method, a larger network gains nothing.
_PLAIN_BYTES, _WINOGRAD_BYTES = 64 * MEGABYTE, 256 * MEGABYTE
_MEMORY_PER_BYTE = 24  # so full YOLOv3 gets its copy, of 1.1 GB, where there are 6 GB
_MIN_WINOGRAD_GAIN = 1.15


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


class Network:
    """Runs one image. A shape that keeps coming, as a camera's does, gets a copy of its own.

    That makes a small or int8 network up to twice as fast, and lets float32 use `winograd`.
    """

    def __init__(self, graph: Any, settings: dict[str, str]) -> None:
        self._graph, self._settings = graph, settings
        self._general = _Compiled(graph, settings)
        self._fixed: dict[tuple[int, ...], _Compiled] = {}
        self._seen, self._lock = Counter[tuple[int, ...]](), threading.Lock()

    def __call__(self, image: Array) -> Sequence[Array]:
        with self._lock:
            self._seen[image.shape] += 1
            if self._seen[image.shape] == WORTH_FIXING:
                self._fixed[image.shape] = self._fastest_for(image)
        return self._fixed.get(image.shape, self._general)(image)

    def _fastest_for(self, image: Array) -> _Compiled:
        in_float32 = self._settings["INFERENCE_PRECISION_HINT"] == "f32"
        rewrites = in_float32 and bool(winograd.wide_convolutions(self._graph))
        room = _WINOGRAD_BYTES if rewrites else _PLAIN_BYTES if self._graph.is_dynamic() else 0
        if not self._has_room_for_a_copy(room):
            return self._general
        (graph := self._graph.clone()).reshape(list(image.shape))
        if not rewrites:
            return _Compiled(graph, self._settings)
        winograd.rewrite(graph)
        copy = _Compiled(graph, self._settings)
        # It trades arithmetic for memory traffic, so whether it gains depends on the processor.
        before, after = (
            min(timeit.repeat(partial(each, image), number=1, repeat=3))
            for each in (self._general, copy)
        )
        return copy if before > _MIN_WINOGRAD_GAIN * after else self._general

    def _has_room_for_a_copy(self, room: int) -> bool:
        constants = (op for op in self._graph.get_ops() if op.get_type_name() == "Constant")
        weights: int = sum(each.get_byte_size() for each in constants)
        fits = len(self._fixed) < min(_MAX_COPIES, room // weights)
        return fits and usable_memory() > _MEMORY_PER_BYTE * weights
