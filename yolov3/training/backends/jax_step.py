"""The training step on JAX, on one device."""

from collections.abc import Sequence
from typing import Any

import jax
import keras
import numpy as np

from yolov3.training.backends.step import Accumulated, MicroBatch, Step
from yolov3.training.schedule import Rates


class JaxStep(Step):
    """JAX compiles only pure functions, so variables go in and come out as values."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        weights = set(map(id, self._model.weights))  # the other variables are dropout's seeds
        self._statistics += [each for each in self._model.variables if id(each) not in weights]
        self._variables = [
            *(variable for pair in self._averaged for variable in pair),
            *(variable for _, optimizer in self._groups for variable in optimizer.variables),
        ]
        self._compiled_gradients = jax.jit(self._gradients)
        self._compiled_check = jax.jit(_all_finite)
        self._compiled_apply = jax.jit(self._apply, donate_argnums=0)  # updated in place

    def is_out_of_memory(self, error: Exception) -> bool:
        return isinstance(error, jax.errors.JaxRuntimeError) and "RESOURCE_EXHAUSTED" in str(error)

    def accumulate(
        self,
        accumulated: Accumulated | None,
        micro_batches: Sequence[MicroBatch],
        loss_scale: Any,
    ) -> Accumulated:
        (micro_batch,) = micro_batches
        more, statistics = self._compiled_gradients(
            _values(self._model.variables), micro_batch, loss_scale
        )
        _assign(self._statistics, statistics)
        return more if accumulated is None else jax.tree.map(jax.numpy.add, accumulated, more)

    def total(self, accumulated: Accumulated) -> tuple[Any, Any]:
        return accumulated.losses, self._compiled_check(accumulated.gradients)

    def apply(self, accumulated: Accumulated, rates: Rates, finite: Any) -> None:
        values = self._compiled_apply(
            _values(self._variables), accumulated.gradients, np.array(rates), finite
        )
        _assign(self._variables, values)

    def _gradients(
        self, weights: list[Any], micro_batch: MicroBatch, loss_scale: Any
    ) -> tuple[Accumulated, list[Any]]:
        known = list(zip(self._model.variables, weights, strict=True))
        learning = [variables for variables, _ in self._groups]

        def scaled_loss(values: list[list[Any]]) -> tuple[Any, Any]:
            varied = zip(jax.tree.leaves(learning), jax.tree.leaves(values), strict=True)
            with keras.StatelessScope([*known, *varied]) as scope:
                losses = self._loss(micro_batch)
            return sum(losses.values()) * loss_scale, (losses, _current(scope, self._statistics))

        values = [_current(keras.StatelessScope(known), variables) for variables in learning]
        gradients, (losses, statistics) = jax.grad(scaled_loss, has_aux=True)(values)
        return Accumulated(
            losses, jax.tree.map(lambda each: each / loss_scale, gradients)
        ), statistics

    def _apply(self, values: list[Any], gradients: Any, rates: Any, finite: Any) -> list[Any]:
        with keras.StatelessScope(list(zip(self._variables, values, strict=True))) as scope:
            self._set_rates(rates, finite)
            self._descend(self._usable(gradients, finite))
            self._update_average(rates[2])
        return _current(scope, self._variables)


def _all_finite(arrays: Any) -> Any:
    return jax.numpy.isfinite(sum(map(jax.numpy.sum, jax.tree.leaves(arrays))))


def _values(variables: Sequence[keras.Variable]) -> list[Any]:
    return [variable.value for variable in variables]


def _current(scope: keras.StatelessScope, variables: Sequence[keras.Variable]) -> list[Any]:
    return [scope.get_current_value(variable) for variable in variables]


def _assign(variables: Sequence[keras.Variable], values: Sequence[Any]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
