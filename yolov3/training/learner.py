"""The weights being trained, their moving average and their optimizers."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import keras
import numpy as np
from keras import ops

from nets.loss import LOSS_NAMES
from utils.boxes import Array
from utils.letterbox import size_of
from yolov3.models.keras_layers import (
    backbone_layers,
    copy_network,
    producer,
    weights_by_name,
)
from yolov3.support.devices import keras_policy, paired
from yolov3.support.errors import UserError
from yolov3.support.messages import log
from yolov3.training.backends.cluster import Cluster, TensorFlowCluster
from yolov3.training.backends.step import Accumulated, Group, MicroBatch, Step
from yolov3.training.data.loader import Batch
from yolov3.training.memory import images_that_fit
from yolov3.training.optimizer import ScaledAdamW, branch_scales
from yolov3.training.plan import Plan
from yolov3.training.schedule import Rates

_MAX_LOSS_SCALE, _MIN_LOSS_SCALE, _STEPS_BETWEEN_RISES = 2.0**8, 2.0**-8, 50


class Learner:
    """Takes optimizer steps. `average`, in float32, is the model that is validated and saved."""

    def __init__(self, plan: Plan) -> None:
        network, info, fixed = plan.start.network, plan.info, plan.start.fixed_layers
        recipe, cluster = plan.recipe, plan.cluster
        self.average = network
        self.accumulation_steps = 1
        """Each device splits its images into this many micro-batches."""
        self._make_step, training_copy = _backend_classes(cluster)
        with cluster.scope():
            self._model = training_copy(network, keras_policy(plan.precision))
            names = backbone_layers(self._model, info.backbone_end)
            for name in fixed:
                self._model.get_layer(name).trainable = False
            learning = [layer for layer in self._model.layers if layer.name not in fixed]
            self._backbone = [layer for layer in learning if layer.name in names]
            head = [layer for layer in learning if layer.name not in names]
            # An optimizer each, so that the backbone has its own rate and starts afresh unfrozen.
            self._groups = [
                _with_optimizer(layers, plan)
                for layers in (head, self._backbone)
                if any(layer.trainable_weights for layer in layers)
            ]
        self._recipe = recipe
        outputs = zip(network.outputs, info.heads, strict=True)
        self._heads = [head for output, head in outputs if producer(output).name not in fixed]
        self._cluster, self._batch_size = cluster, plan.batch_size
        self._steps: dict[bool, Step] = {}
        self._frozen = False
        self._in_float16 = plan.precision == "fp16"
        self._loss_scale = ops.array(_MAX_LOSS_SCALE if self._in_float16 else 1, "float32")
        self._steps_done = 0

    def fit_in_memory(self, batch: Batch, wanted: int | None, frozen: bool) -> None:
        """Choose `accumulation_steps`, and try the largest step now, not at unfreezing."""
        per_device = len(batch.images) // self._cluster.devices
        if wanted is None and not self._cluster.on_gpu:
            wanted = math.ceil(per_device / images_that_fit(self.average, size_of(batch.images[0])))
        self.accumulation_steps = min(wanted or 1, per_device)
        step, untouched = self._step(frozen), self._model.get_weights()
        while True:
            try:
                self._accumulate(step, batch)
                break
            except Exception as error:
                if not step.is_out_of_memory(error):
                    raise
                if self.accumulation_steps == per_device:
                    raise UserError(
                        "Even one image at a time does not fit in memory. Try a smaller --size."
                    ) from error
                self.accumulation_steps = min(2 * self.accumulation_steps, per_device)
        self._model.set_weights(untouched)
        if self.accumulation_steps > 1:
            log.info(f"To save memory, a batch is split into {self.accumulation_steps} parts.")

    def step(self, batch: Batch, rates: Rates, frozen: bool) -> Callable[[], dict[str, float]]:
        """Start to learn from this worker's part of a batch. Nothing here waits for the device.

        Call the result to wait for the whole batch's losses. It may raise `FloatingPointError`.
        """
        step, scale = self._step(frozen), self._loss_scale
        accumulated = self._accumulate(step, batch)
        losses, finite = step.total(accumulated)
        step.apply(accumulated, rates, finite)
        self._steps_done += 1
        if self._in_float16:
            rise = 1 if self._steps_done % _STEPS_BETWEEN_RISES else 2
            self._loss_scale = ops.minimum(
                ops.where(finite, scale * rise, scale / 2), _MAX_LOSS_SCALE
            )

        def checked_losses() -> dict[str, float]:
            values = {name: float(losses[name]) for name in LOSS_NAMES}
            may_overflow = self._in_float16 and float(scale) > _MIN_LOSS_SCALE
            if not (math.isfinite(sum(values.values())) and (finite or may_overflow)):
                raise FloatingPointError
            return values

        return checked_losses

    def kernel_gradients(self, batch: Batch) -> dict[str, Array]:
        """By layer, the loss's gradient for each kernel. It takes no step."""
        step = self._step(frozen=False)
        gradients = keras.tree.flatten(step.gradients(self._accumulate(step, batch)))
        variables = (id(variable) for group, _ in self._groups for variable in group)
        by_id = dict(zip(variables, gradients, strict=True))
        convolutions = (layer for layer in self._model.layers if hasattr(layer, "kernel"))
        return {
            layer.name: np.nan_to_num(by_id[id(layer.kernel)], posinf=0, neginf=0)
            for layer in convolutions
        }

    def state(self) -> list[Array]:
        """Everything that the next step depends on."""
        return [np.array(self._loss_scale), *(variable.numpy() for variable in self._variables())]

    def restore(self, state: Sequence[Array]) -> None:
        """The inverse of `state`."""
        self._loss_scale = ops.array(state[0], "float32")
        for variable, value in zip(self._variables(), state[1:], strict=True):
            variable.assign(value)
        self._steps_done = int(self._groups[0][1].iterations.numpy())

    def _step(self, frozen: bool) -> Step:
        if frozen != self._frozen:
            self._frozen = frozen
            for layer in self._backbone:
                layer.trainable = not frozen
        if frozen not in self._steps:
            groups = self._groups[:1] if frozen else self._groups
            self._steps[frozen] = self._make_step(
                self._model, self.average, groups, self._heads, self._recipe
            )
        return self._steps[frozen]

    def _accumulate(self, step: Step, batch: Batch) -> Accumulated:
        def micro_batch(indices: Array) -> MicroBatch:
            rows = indices if self._cluster.on_gpu else paired(indices)
            part = keras.tree.map_structure(lambda each: each[rows], batch)
            return MicroBatch(part, np.array(len(indices) / self._batch_size, np.float32))

        accumulated = None
        for indices in np.array_split(np.arange(len(batch.images)), self.accumulation_steps):
            micro_batches = [
                micro_batch(each) for each in np.array_split(indices, self._cluster.devices)
            ]
            accumulated = step.accumulate(accumulated, micro_batches, self._loss_scale)
        assert accumulated is not None
        return accumulated

    def _variables(self) -> list[keras.Variable]:
        optimizers = [variable for _, optimizer in self._groups for variable in optimizer.variables]
        return [*weights_by_name(self._model), *weights_by_name(self.average), *optimizers]


def _with_optimizer(layers: Sequence[keras.Layer], plan: Plan) -> Group:
    variables = [
        v for layer in sorted(layers, key=lambda each: each.name) for v in layer.trainable_weights
    ]
    masks = plan.start.branches
    by_weight = {
        id(layer.kernel): branch_scales(
            layer.kernel.numpy(), masks[layer.name], plan.start.new_heads
        )
        for layer in layers
        if layer.name in masks
    }
    return variables, ScaledAdamW(variables, plan.recipe, by_weight)


def _backend_classes(cluster: Cluster) -> tuple[Callable[..., Step], Callable[..., keras.Model]]:
    """What makes a step on this backend, and what makes the copy of a network that trains."""
    if isinstance(cluster, TensorFlowCluster):
        from yolov3.training.backends.tensorflow_layers import training_copy
        from yolov3.training.backends.tensorflow_step import TensorFlowStep

        return partial(TensorFlowStep, cluster), partial(training_copy, on_gpu=cluster.on_gpu)
    from yolov3.training.backends.jax_step import JaxStep

    return JaxStep, copy_network
