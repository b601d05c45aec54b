"""The training step on TensorFlow, on every device of a cluster."""

import re
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from nets.loss import Losses
from utils.boxes import Array
from yolov3.training.backends.cluster import TensorFlowCluster
from yolov3.training.backends.step import Accumulated, MicroBatch, Step
from yolov3.training.optimizer import ScaledAdamW
from yolov3.training.schedule import Rates

# How cuDNN's lack of working memory shows, under several kinds of error.
_CUDNN_IS_FULL = re.compile(
    "No algorithm worked|Failed to get convolution algorithm"
    "|ALLOC(ATION)?_FAILED|RESOURCE_EXHAUSTED"
)
# XLA makes one pass of the optimizer's dozen, but takes a tenth of a second for each variable.
_WORTH_FUSING = 100_000


class TensorFlowStep(Step):
    """Gradients stay on their devices until the optimizer adds them up."""

    def __init__(self, cluster: TensorFlowCluster, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._cluster, self._strategy = cluster, cluster.strategy
        self._compiled_gradients: Any = None
        self._compiled_add = tf.function(self._add, autograph=False)
        self._compiled_total = tf.function(self._total, autograph=False)
        mean_size = self._model.count_params() / len(self._model.weights)
        fuses = cluster.replicas == 1 and not cluster.on_gpu and mean_size > _WORTH_FUSING
        self._uses_adam_kernel = cluster.replicas == 1 and not fuses
        self._compiled_apply = tf.function(self._apply, autograph=False, jit_compile=fuses)

    def is_out_of_memory(self, error: Exception) -> bool:
        return isinstance(error, tf.errors.ResourceExhaustedError) or (
            isinstance(error, tf.errors.OpError) and bool(_CUDNN_IS_FULL.search(error.message))
        )

    def accumulate(
        self,
        accumulated: Accumulated | None,
        micro_batches: Sequence[MicroBatch],
        loss_scale: tf.Tensor,
    ) -> Accumulated:
        if self._compiled_gradients is None:
            signature = [
                [_signature(micro_batch) for micro_batch in micro_batches],
                tf.TensorSpec(()),
            ]
            self._compiled_gradients = tf.function(self._gradients, signature, autograph=False)
        more = self._compiled_gradients(list(micro_batches), loss_scale)
        return more if accumulated is None else self._compiled_add(accumulated, more)

    def total(self, accumulated: Accumulated) -> tuple[Losses, tf.Tensor]:
        losses, finite = self._compiled_total(accumulated)
        return losses, finite

    def gradients(self, accumulated: Accumulated) -> list[list[Array]]:
        return [
            [self._strategy.reduce("SUM", each, None).numpy() for each in group]
            for group in accumulated.gradients
        ]

    def apply(self, accumulated: Accumulated, rates: Rates, finite: tf.Tensor) -> None:
        self._compiled_apply(accumulated.gradients, tf.constant(rates, tf.float32), finite)

    def _gradients(self, micro_batches: list[MicroBatch], loss_scale: tf.Tensor) -> Accumulated:
        variables = [[variable.value for variable in group] for group, _ in self._groups]

        def on_device(micro_batch: MicroBatch) -> Accumulated:
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(variables)
                losses = self._loss(micro_batch)
                scaled = sum(losses.values()) * loss_scale
            gradients = tape.gradient(scaled, variables)
            return Accumulated(
                losses, tf.nest.map_structure(lambda each: each / loss_scale, gradients)
            )

        return self._strategy.run(on_device, [self._cluster.spread(micro_batches)])

    def _add(self, first: Accumulated, second: Accumulated) -> Accumulated:
        return self._strategy.run(tf.nest.map_structure, [tf.add, first, second])

    def _total(self, accumulated: Accumulated) -> tuple[Losses, tf.Tensor]:
        norm = self._strategy.run(tf.linalg.global_norm, [tf.nest.flatten(accumulated.gradients)])
        losses, norm = tf.nest.map_structure(
            lambda each: self._strategy.reduce("SUM", each, None), (accumulated.losses, norm)
        )
        return losses, tf.math.is_finite(norm)

    def _apply(self, gradients: Any, rates: tf.Tensor, finite: tf.Tensor) -> None:
        self._set_rates(rates, finite)
        self._strategy.run(self._descend, [self._strategy.run(self._usable, [gradients, finite])])
        if self._cluster.replicas > 1 and self._statistics:
            self._strategy.run(self._share_statistics)
        self._update_average(rates[2])

    def _descend(self, gradients: Any) -> None:
        if not self._uses_adam_kernel:
            super()._descend(gradients)
            return
        for each, (variables, optimizer) in zip(gradients, self._groups, strict=True):
            _apply_by_kernel(optimizer, each, variables)

    def _share_statistics(self) -> None:
        """Each device's batch norm has seen only its own images."""
        own = [tf.identity(variable.value) for variable in self._statistics]
        means = tf.distribute.get_replica_context().all_reduce("MEAN", own)
        for variable, mean in zip(self._statistics, means, strict=True):
            variable.assign(mean)


def _apply_by_kernel(
    optimizer: ScaledAdamW, gradients: Sequence[tf.Tensor], variables: Sequence[keras.Variable]
) -> None:
    """`optimizer.apply`, in one operation for each variable where Keras traces and runs fifty."""
    rate = tf.convert_to_tensor(optimizer.learning_rate)
    rates, kept = tf.unstack(rate * optimizer.scales.value), 1 - optimizer.weight_decay * rate
    step = tf.cast(optimizer.iterations.value + 1, tf.float32)
    settings = {
        "beta1": tf.constant(optimizer.beta_1),
        "beta2": tf.constant(optimizer.beta_2),
        "beta1_power": optimizer.beta_1**step,
        "beta2_power": optimizer.beta_2**step,
        "epsilon": tf.constant(optimizer.epsilon),
    }
    for index, (first, second) in enumerate(optimizer.moments):
        variable, gradient = variables[index], gradients[index]
        if len(variable.shape) > 1:
            variable.value.assign(variable.value * kept)
        if index in optimizer.weight_scales:  # TensorFlow's operation takes only one rate
            optimizer.update_step(gradient, variable, rate)
        else:
            handles = {"var": variable.handle, "m": first.handle, "v": second.handle}
            tf.raw_ops.ResourceApplyAdam(grad=gradient, lr=rates[index], **handles, **settings)
    optimizer.iterations.assign_add(1)


def _signature(micro_batch: MicroBatch) -> MicroBatch:
    """Free counts of images and of boxes, so that a step is traced once."""
    batch = tf.nest.map_structure(
        lambda each: tf.TensorSpec((None, *each.shape[1:]), each.dtype), micro_batch.batch
    )
    boxes = tf.TensorSpec((None, None, 5))
    return MicroBatch(batch._replace(truth=boxes, ignored=boxes), tf.TensorSpec(()))
