"""Measures, on training batches, how each convolution's input channels vary and matter."""

from collections.abc import Sequence

import keras
import numpy as np

from yolov3.inference.engines.keras import keras_engine
from yolov3.support.messages import progress
from yolov3.training.data.loader import Batch
from yolov3.training.learner import Learner
from yolov3.training.pruning.channels import InputStatistics

_PIXELS_A_MAP = 512
_IMAGES_AT_ONCE = 2  # every layer's map is held at once


def measure(
    learner: Learner, batches: Sequence[Batch], convolutions: Sequence[str], on_gpu: bool
) -> dict[str, InputStatistics]:
    """The statistics of some convolutions of a learner's network. It takes no step."""
    layers = [learner.average.get_layer(name) for name in convolutions]
    tapped = keras.Model(learner.average.input, [each.input for each in layers])
    inputs_of = keras_engine(tapped, on_gpu)
    kernels, rng = [each.kernel.numpy() for each in layers], np.random.default_rng(0)
    saliencies = [np.zeros(kernel.shape[2]) for kernel in kernels]
    # With a last row and column for the constant 1, which gives the sums and the count.
    products = [np.zeros((len(each) + 1,) * 2) for each in saliencies]
    for batch in progress(batches, "Weighing channels", "batch"):
        gradients = learner.kernel_gradients(batch)
        for saliency, name, kernel in zip(saliencies, convolutions, kernels, strict=True):
            saliency += np.einsum("yxio,yxio->i", kernel, gradients[name]) ** 2 / len(batches)
        for start in range(0, len(batch.images), _IMAGES_AT_ONCE):
            maps = inputs_of(batch.images[start : start + _IMAGES_AT_ONCE])
            for product, each in zip(products, maps, strict=True):
                pixels = each.reshape(-1, each.shape[-1])
                chosen = rng.choice(len(pixels), min(len(pixels), _PIXELS_A_MAP), replace=False)
                pixels = np.column_stack([pixels[chosen], np.ones(len(chosen))])
                product += pixels.T @ pixels

    statistics = {}
    for name, product, saliency in zip(convolutions, products, saliencies, strict=True):
        moments = product[:-1] / product[-1, -1]
        mean = moments[:, -1]
        statistics[name] = InputStatistics(mean, moments[:, :-1] - np.outer(mean, mean), saliency)
    return statistics
