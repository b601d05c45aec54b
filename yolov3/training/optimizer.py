"""AdamW, with each kernel's steps in proportion to its size.

Batch norm makes a kernel's scale meaningless, and Darknet's weights are 40 times larger in the
first layer than in the deepest. At one rate for all, the deep layers forget what objects look
like before the first have begun to adapt to a new kind of image.
"""

from collections.abc import Sequence

import keras
import numpy as np

from nets.blocks import Tensor
from utils.boxes import Array
from yolov3.training.recipe import Recipe

# A kernel of this root mean square moves at the learning rate itself.
_USUAL_SIZE, _SMALLEST_SIZE = 0.02, 0.01


class ScaledAdamW(keras.optimizers.AdamW):
    """Biases and batch norm keep the plain rate, and do not decay."""

    def __init__(self, variables: Sequence[keras.Variable], recipe: Recipe) -> None:
        super().__init__(beta_2=recipe.beta_2, weight_decay=recipe.weight_decay)
        self.exclude_from_weight_decay([each for each in variables if len(each.shape) == 1])
        # Fixed at the start: steps that grew with the kernel would make it grow without end.
        self._scales = self.add_variable((len(variables),), name="scales")
        self._scales.assign(np.array([_scale(each.numpy()) for each in variables], np.float32))
        self.build(variables)

    def update_step(self, gradient: Tensor, variable: Tensor, learning_rate: Tensor) -> None:
        scale = self._scales[self._get_variable_index(variable)]
        super().update_step(gradient, variable, learning_rate * scale)


def _scale(weights: Array) -> float:
    if weights.ndim == 1:
        return 1.0
    return max(np.sqrt(np.mean(weights**2)), _SMALLEST_SIZE) / _USUAL_SIZE
