"""An OpenVINO model, compiled for any input shape and again for each shape that keeps coming."""

import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from statistics import median
from typing import Any

from utils.boxes import Array
from yolov3.inference.engines import silu, winograd
from yolov3.inference.engines.cache import cached_compilation
from yolov3.support.files import MEGABYTE
from yolov3.support.resources import usable_memory
from yolov3.support.runtimes import openvino_core

WORTH_FIXING = 50
"""After this many images of one shape, a copy is compiled for that shape."""
TRIAL_IMAGES = 8
"""A copy that was rewritten is timed on this many images, and then kept only if it is faster."""

_COMPILER_THREAD = "yolov3 compiler"
_MAX_COPIES = 4
# A small network has many layers for its weights, so it loads much faster than it compiles.
_SMALL_BYTES = 16 * MEGABYTE
# Limits for the weights of all copies. Without Winograd's method, a larger network gains nothing.
_PLAIN_BYTES, _WINOGRAD_BYTES = 64 * MEGABYTE, 256 * MEGABYTE
_MEMORY_PER_BYTE = 24  # so full YOLOv3 gets its copy, of 1.1 GB, on a machine with 6 GB
_MIN_WINOGRAD_GAIN = 1.15  # less would not be worth its memory

_Shape = tuple[int, ...]


class _Compiled:
    """A compiled model. Threads may share it, because each call has a request to itself."""

    def __init__(self, model: Any) -> None:
        self._model, self._idle = model, list[Any]()
        self.seconds: dict[_Shape, deque[float]] = defaultdict(lambda: deque(maxlen=TRIAL_IMAGES))
        """For each input shape, how long the last few calls took."""

    def __call__(self, image: Array) -> Sequence[Array]:
        try:
            request = self._idle.pop()
        except IndexError:
            request = self._model.create_infer_request()
        start = time.perf_counter()
        outputs: Sequence[Array] = request.infer([image], share_inputs=True).to_tuple()
        self.seconds[image.shape].append(time.perf_counter() - start)
        self._idle.append(request)
        return outputs


class Network:
    """Runs a model on one image. A shape that keeps coming, as a camera's does, gets its own copy.

    A copy is compiled on another thread, so no image waits for it. It makes a small or int8 network
    up to twice as fast, and in float32 it can use the rewrites of `silu` and `winograd`.

    `key` tells the model from every other in the cache. Without one, no copy is made.
    """

    def __init__(self, graph: Any, settings: dict[str, str], key: str | None) -> None:
        self._graph, self._settings, self._key = graph, settings, key
        constants = (op for op in graph.get_ops() if op.get_type_name() == "Constant")
        self._weight_bytes: int = sum(each.get_byte_size() for each in constants)
        self._general = self._compile(lambda: graph, graph.input().partial_shape)
        self._copies: dict[_Shape, _Compiled] = {}
        self._gain_needed: dict[_Shape, float] = {}
        self._seen = Counter[_Shape]()
        self._counting, self._compiling = threading.Lock(), threading.Lock()

    def __call__(self, image: Array) -> Sequence[Array]:
        shape = image.shape
        with self._counting:
            self._seen[shape] += 1
            if self._key and self._seen[shape] == WORTH_FIXING:
                # Python waits for this thread as it exits. Ending it inside OpenVINO would crash.
                threading.Thread(
                    target=self._add_copy, args=[shape], name=_COMPILER_THREAD, daemon=False
                ).start()
            if shape in self._gain_needed:
                self._judge_copy(shape)
        return self._copies.get(shape, self._general)(image)

    def _add_copy(self, shape: _Shape) -> None:
        with self._compiling, suppress(RuntimeError, MemoryError):  # the general model still serves
            quantised = any(op.get_type_name() == "FakeQuantize" for op in self._graph.get_ops())
            in_float32 = self._settings["INFERENCE_PRECISION_HINT"] == "f32" and not quantised
            has_wide = in_float32 and bool(winograd.wide_convolutions(self._graph))
            rewrites = has_wide or (in_float32 and bool(silu.activations(self._graph)))
            gains = rewrites or self._graph.is_dynamic()
            is_wanted = gains and threading.main_thread().is_alive()
            if not (is_wanted and self._has_room(_WINOGRAD_BYTES if has_wide else _PLAIN_BYTES)):
                return

            def fixed_graph() -> Any:
                graph = self._graph.clone()
                graph.reshape(list(shape))
                if rewrites:
                    winograd.rewrite(graph)
                    silu.rewrite(graph)
                return graph

            self._copies[shape] = self._compile(fixed_graph, ("copy", shape))
            if rewrites:  # whether they gain depends on the processor
                self._gain_needed[shape] = _MIN_WINOGRAD_GAIN if has_wide else 1

    def _judge_copy(self, shape: _Shape) -> None:
        """Once a rewritten copy has had its trial, drop it if it is not fast enough."""
        before, after = self._general.seconds[shape], self._copies[shape].seconds[shape]
        if len(after) == TRIAL_IMAGES:
            gain_needed = self._gain_needed.pop(shape)
            if median(before) < gain_needed * median(after):
                del self._copies[shape]

    def _has_room(self, limit: int) -> bool:
        fits = len(self._copies) < min(_MAX_COPIES, limit // self._weight_bytes)
        return fits and usable_memory() > _MEMORY_PER_BYTE * self._weight_bytes

    def _compile(self, make_graph: Callable[[], Any], variant: object) -> _Compiled:
        if self._key and self._weight_bytes <= _SMALL_BYTES:
            key = f"{self._key} {variant}"
            return _Compiled(cached_compilation(key, make_graph, self._settings))
        return _Compiled(openvino_core().compile_model(make_graph(), "CPU", self._settings))


def await_copies() -> None:
    """Wait until no copy is being compiled, as a benchmark must before it times a network."""
    for thread in threading.enumerate():
        if thread.name == _COMPILER_THREAD:
            thread.join()
