"""Planning a run, and reading what one left."""

from pathlib import Path

import numpy as np

from yolov3.data.dataset import Dataset
from yolov3.models.load import open_model
from yolov3.training.backends.cluster import join_cluster
from yolov3.training.options import TrainOptions
from yolov3.training.plan import make_plan
from yolov3.training.start import Start


def plan_for(samples, info, network=None, **options):
    dataset = Dataset(Path("data"), info.classes, {"train": samples})
    return make_plan(Start(network, info), dataset, TrainOptions(**options), join_cluster())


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
