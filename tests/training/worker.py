"""Trains as one process of a cluster, then saves the weights on each of its devices."""

import sys

import numpy as np

from yolov3.support.runtimes import load_keras

if __name__ == "__main__":
    name, devices, *arguments = sys.argv[1:]
    load_keras()
    import tensorflow as tf

    from yolov3.cli import run
    from yolov3.training.learner import Learner

    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(
        cpu, [tf.config.LogicalDeviceConfiguration()] * int(devices)
    )
    step = Learner.step

    def step_and_save(self, *arguments):
        parts = step(self, *arguments)
        copies = map(self._cluster.strategy.experimental_local_results, weights_of(self))
        for device, weights in enumerate(zip(*copies, strict=True)):
            np.save(f"{name}-{device}.npy", np.concatenate([np.ravel(each) for each in weights]))
        return parts

    def weights_of(learner):
        return [variable.value for variable in learner._model.weights]

    Learner.step = step_and_save
    sys.exit(run(arguments, "train"))
