"""AdamW, with each kernel's steps in proportion to its size.

Batch norm makes a kernel's scale meaningless, and Darknet's weights are 40 times larger in the
first layer than in the deepest. At one rate for all, the deep layers forget what objects look
like before the first have begun to adapt to a new kind of image.
"""

from collections.abc import Mapping, Sequence

import keras
import numpy as np

from nets.blocks import Tensor
from utils.boxes import Array
from utils.heads import CLASSES
from yolov3.training.recipe import Recipe

# A kernel of this root mean square moves at the learning rate itself.
_USUAL_SIZE, _SMALLEST_SIZE = 0.02, 0.01
# In a YOLOX output kernel, new rows move as if they had this size, and trained ones at this share
# of their own. A row that is smaller than `_USUAL_SIZE` is new.
_CLASS_ROW_SIZE, _BOX_ROW_RATE = 0.6, 0.2


class ScaledAdamW(keras.optimizers.AdamW):
    """Biases and batch norm keep the plain rate, and do not decay."""

    def __init__(
        self, variables: Sequence[keras.Variable], recipe: Recipe, by_weight: Mapping[int, Array]
    ) -> None:
        """`by_weight` gives some kernels, by their `id`, a multiple of the rate for each weight."""
        super().__init__(beta_2=recipe.beta_2, weight_decay=recipe.weight_decay)
        self.exclude_from_weight_decay([each for each in variables if len(each.shape) == 1])
        # Fixed at the start: steps that grew with the kernel would make it grow without end.
        self.scales = self.add_variable((len(variables),), name="scales")
        self.scales.assign(np.array([_scale(each.numpy()) for each in variables], np.float32))
        self.weight_scales: dict[int, keras.Variable] = {}
        for index, variable in enumerate(variables):
            if id(variable) in by_weight:
                self.weight_scales[index] = self.add_variable(
                    variable.shape, name=f"scales_{index}"
                )
                self.weight_scales[index].assign(by_weight[id(variable)])
        self.build(variables)

    @property
    def moments(self) -> list[tuple[keras.Variable, keras.Variable]]:
        """Adam's two moving averages for each variable."""
        return list(zip(self._momentums, self._velocities, strict=True))

    def update_step(self, gradient: Tensor, variable: Tensor, learning_rate: Tensor) -> None:
        index = self._get_variable_index(variable)
        scale = self.weight_scales.get(index, self.scales[index])
        super().update_step(gradient, variable, learning_rate * scale)


def branch_scales(kernel: Array, mask: Array, new_heads: bool) -> Array:
    """A multiple of the rate for each weight of a YOLOX output kernel, given its `branch_mask`.

    A row learns only on its own branch. One rate for all rows of a trained head would shake its
    box rows and starve its class rows.
    """
    sizes = np.sqrt(np.sum(kernel**2, axis=2, keepdims=True) / mask.sum(axis=0))
    is_new = sizes < _USUAL_SIZE
    is_new[..., CLASSES] = True
    scales = np.where(is_new, _CLASS_ROW_SIZE, _BOX_ROW_RATE * sizes) / _USUAL_SIZE
    return (mask * (np.ones_like(scales) if new_heads else scales)).astype(np.float32)


def _scale(weights: Array) -> float:
    if weights.ndim == 1:
        return 1.0
    return max(np.sqrt(np.mean(weights**2)), _SMALLEST_SIZE) / _USUAL_SIZE
