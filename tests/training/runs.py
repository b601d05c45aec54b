"""Reading what a run left."""

import numpy as np

from yolov3.models.load import open_model


def history(run):
    return np.genfromtxt(run.history, delimiter=",", names=True, ndmin=1)


def weights(path):
    return {
        layer.name: layer.get_weights()
        for layer in open_model(path).build().layers
        if layer.weights
    }


def changed_layers(before, after):
    return {name for name in before if not all(map(np.array_equal, before[name], after[name]))}
