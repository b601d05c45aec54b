"""The weights being trained, their moving average and their optimizers."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import keras
import numpy as np

from utils.boxes import Array
from utils.letterbox import size_of
from yolov3.models.info import ModelInfo
from yolov3.models.keras_layers import backbone_layers, copy_network, weights_by_name
from yolov3.support.devices import has_gpu, paired
from yolov3.support.errors import UserError
from yolov3.support.messages import log
from yolov3.training.backends.cluster import Cluster, TensorFlowCluster
from yolov3.training.backends.step import Accumulated, Group, MicroBatch, Step
from yolov3.training.data.loader import Batch
from yolov3.training.memory import images_that_fit
from yolov3.training.optimizer import ScaledAdamW
from yolov3.training.schedule import Rates

_MOST_LOSS_SCALE, _LEAST_LOSS_SCALE, _STEPS_BETWEEN_RISES = 2.0**8, 2.0**-8, 50


class Learner:
    """Takes optimizer steps. `average`, in float32, is the model that is validated and saved."""

    def __init__(
        self, network: keras.Model, info: ModelInfo, policy: str, cluster: Cluster, batch_size: int
    ) -> None:
        self.average = network
        self.passes = 1
        """Each device works through its images in this many parts."""
        self._make_step, batch_norm = _backend_parts(cluster)
        with cluster.scope():
            self._model = copy_network(network, policy, batch_norm=batch_norm)
            names = backbone_layers(self._model, info.backbone_end)
            self._backbone = [layer for layer in self._model.layers if layer.name in names]
            others = [layer for layer in self._model.layers if layer.name not in names]
            # An optimizer each, so that the backbone has its own rate and starts afresh on thawing.
            self._groups = [_with_optimizer(layers) for layers in (others, self._backbone)]
        self._heads, self._cluster, self._batch_size = info.heads, cluster, batch_size
        self._steps: dict[bool, Step] = {}
        self._frozen = False
        self._in_float16 = policy == "mixed_float16"
        self._loss_scale = _MOST_LOSS_SCALE if self._in_float16 else 1.0

    def fit_in_memory(self, batch: Batch, passes: int | None, frozen: bool) -> None:
        """Choose `passes`, and try the run's hungriest step now, not when the backbone thaws."""
        per_device = len(batch.images) // self._cluster.devices
        if passes is None and not has_gpu():
            passes = math.ceil(per_device / images_that_fit(self.average, size_of(batch.images[0])))
        self.passes = min(passes or 1, per_device)
        step, untouched = self._step(frozen), self._model.get_weights()
        while True:
            try:
                self._sums(step, batch)
                break
            except Exception as error:
                if not step.is_out_of_memory(error):
                    raise
                if self.passes == per_device:
                    raise UserError(
                        "Even one image at a time does not fit in memory. Try a smaller --size."
                    ) from error
                self.passes = min(2 * self.passes, per_device)
        self._model.set_weights(untouched)
        if self.passes > 1:
            log.info(f"Working through each batch in {self.passes} parts, to save memory.")

    def step(self, batch: Batch, rates: Rates, frozen: bool) -> Array:
        """Learn from this worker's part of a batch, and return the whole batch's four losses."""
        step = self._step(frozen)
        sums = self._sums(step, batch)
        parts, norm = step.total(sums)
        if np.isfinite([*parts, norm]).all():
            step.apply(sums, rates)
            if self._in_float16 and self._loss_scale < _MOST_LOSS_SCALE and self._rise_is_due():
                self._loss_scale *= 2
        elif self._in_float16 and self._loss_scale > _LEAST_LOSS_SCALE and np.isfinite(parts).all():
            self._loss_scale /= 2  # a gradient overflowed: skip the step
        else:
            raise FloatingPointError
        return parts

    def state(self) -> list[Array]:
        """Everything that the next step depends on."""
        return [np.array(self._loss_scale), *(variable.numpy() for variable in self._variables())]

    def restore(self, state: Sequence[Array]) -> None:
        """The inverse of `state`."""
        self._loss_scale = float(state[0])
        for variable, value in zip(self._variables(), state[1:], strict=True):
            variable.assign(value)

    def _rise_is_due(self) -> bool:
        _, optimizer = self._groups[0]
        return int(optimizer.iterations.numpy()) % _STEPS_BETWEEN_RISES == 0

    def _step(self, frozen: bool) -> Step:
        if frozen != self._frozen:
            self._frozen = frozen
            for layer in self._backbone:
                layer.trainable = not frozen
        if frozen not in self._steps:
            groups = self._groups[:1] if frozen else self._groups
            self._steps[frozen] = self._make_step(self._model, self.average, groups, self._heads)
        return self._steps[frozen]

    def _sums(self, step: Step, batch: Batch) -> Accumulated:
        def share(places: Array) -> MicroBatch:
            part = keras.tree.map_structure(lambda each: paired(each[places]), batch)
            return MicroBatch(part, np.array(len(places) / self._batch_size, np.float32))

        sums = None
        for places in np.array_split(np.arange(len(batch.images)), self.passes):
            shares = [share(each) for each in np.array_split(places, self._cluster.devices)]
            sums = step.accumulate(sums, shares, self._loss_scale)
        assert sums is not None
        return sums

    def _variables(self) -> list[keras.Variable]:
        optimizers = [variable for _, optimizer in self._groups for variable in optimizer.variables]
        return [*weights_by_name(self._model), *weights_by_name(self.average), *optimizers]


def _with_optimizer(layers: Sequence[keras.Layer]) -> Group:
    variables = [
        v for layer in sorted(layers, key=lambda each: each.name) for v in layer.trainable_weights
    ]
    return variables, ScaledAdamW(variables)


def _backend_parts(cluster: Cluster) -> tuple[Callable[..., Step], type[keras.Layer]]:
    """What makes a step on this backend, and the batch norm that trains fastest there."""
    if isinstance(cluster, TensorFlowCluster):
        from yolov3.training.backends.fused_batch_norm import FusedBatchNorm
        from yolov3.training.backends.tensorflow_step import TensorFlowStep

        return partial(TensorFlowStep, cluster), FusedBatchNorm
    from yolov3.training.backends.jax_step import JaxStep

    return JaxStep, keras.layers.BatchNormalization
