"""The weights being trained, their moving average and their optimizers."""

from collections.abc import Sequence

import keras
import numpy as np

from utils.boxes import Array
from yolov3.errors import UserError
from yolov3.models.info import ModelInfo
from yolov3.models.layers import backbone_layers, copy_network, weights_by_name
from yolov3.runtimes import paired
from yolov3.training.loader import Batch
from yolov3.training.schedule import Rates
from yolov3.training.tensorflow_step import TensorFlowStep

WEIGHT_DECAY = 0.05
_FLOAT16_LOSS_SCALE = 256.0


class Learner:
    """Takes optimizer steps. `average`, in float32, is the model that is validated and saved."""

    def __init__(self, network: keras.Model, info: ModelInfo, policy: str) -> None:
        if keras.backend.backend() != "tensorflow":
            raise UserError("Training needs KERAS_BACKEND=tensorflow.")
        self.average = network
        self._model = copy_network(network, policy)
        names = backbone_layers(self._model, info.backbone_end)
        self._backbone = [layer for layer in self._model.layers if layer.name in names]
        others = [layer for layer in self._model.layers if layer.name not in names]
        # An optimizer each, so that the backbone has its own rate and starts afresh on thawing.
        self._groups = [_with_optimizer(layers) for layers in (others, self._backbone)]
        self._heads = info.heads
        self._steps: dict[bool, TensorFlowStep] = {}
        self._loss_scale = _FLOAT16_LOSS_SCALE if policy == "mixed_float16" else 1.0

    def step(self, batch: Batch, rates: Rates, frozen: bool) -> Array:
        """Learn from a batch, and return the four parts of its loss."""
        for layer in self._backbone if frozen not in self._steps else ():
            layer.trainable = not frozen  # read only while the step is first traced
        if frozen not in self._steps:
            groups = self._groups[:1] if frozen else self._groups
            self._steps[frozen] = TensorFlowStep(self._model, self.average, groups, self._heads)
        step = self._steps[frozen]

        parts, gradients, finite = step.gradients(
            keras.tree.map_structure(paired, batch), self._loss_scale
        )
        if finite:
            step.apply(gradients, rates)
        elif self._loss_scale > 1 and np.isfinite(parts).all():
            self._loss_scale /= 2  # float16 overflowed: skip the step, and scale less from now on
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

    def _variables(self) -> list[keras.Variable]:
        optimizers = [variable for _, optimizer in self._groups for variable in optimizer.variables]
        return [*weights_by_name(self._model), *weights_by_name(self.average), *optimizers]


def _with_optimizer(layers: Sequence[keras.Layer]) -> tuple[list[keras.Variable], keras.Optimizer]:
    variables = [
        v for layer in sorted(layers, key=lambda each: each.name) for v in layer.trainable_weights
    ]
    optimizer = keras.optimizers.AdamW(beta_2=0.99, weight_decay=WEIGHT_DECAY)
    optimizer.exclude_from_weight_decay([v for v in variables if len(v.shape) == 1])
    optimizer.build(variables)
    return variables, optimizer
