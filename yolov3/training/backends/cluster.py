"""The devices that train together: this process's, and those of the workers in `TF_CONFIG`."""

import functools
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import keras
import numpy as np

from utils.boxes import Array
from yolov3.support.devices import has_gpu
from yolov3.support.errors import UserError


class Cluster:
    """One worker with one device. Worker 0, the chief, validates and writes the files."""

    workers, rank, devices = 1, 0, 1

    def __init__(self) -> None:
        self.on_gpu = has_gpu()

    @property
    def is_chief(self) -> bool:
        return self.rank == 0

    @property
    def replicas(self) -> int:
        """The devices of all workers."""
        return self.workers * self.devices

    def scope(self) -> AbstractContextManager[Any]:
        """Variables made inside have a copy on each device."""
        return nullcontext()

    def gather(self, *numbers: float) -> Array:
        """Wait for all workers to call this, and return their numbers, (workers, numbers)."""
        return np.array([numbers], np.float64)


class TensorFlowCluster(Cluster):
    """On `tf.distribute`."""

    def __init__(self) -> None:
        import tensorflow as tf

        self.strategy = _strategy()
        super().__init__()
        own = self.strategy.experimental_local_results(
            self.strategy.experimental_distribute_values_from_function(
                lambda replica: replica.replica_id_in_sync_group
            )
        )
        self.devices = len(own)
        self.workers = self.strategy.num_replicas_in_sync // self.devices
        self.rank = int(own[0]) // self.devices
        self._gather = tf.function(
            lambda row: self.strategy.gather(self.spread([row] * self.devices), axis=0),
            autograph=False,
        )

    def scope(self) -> AbstractContextManager[Any]:
        return self.strategy.scope()

    def gather(self, *numbers: float) -> Array:
        row = super().gather(*numbers)
        return row if self.workers == 1 else self._gather(row).numpy()[:: self.devices]

    def spread(self, values: Sequence[Any]) -> Any:
        """A value for each of this worker's devices, as an argument of `strategy.run`."""
        return self.strategy.experimental_distribute_values_from_function(
            lambda replica: values[replica.replica_id_in_sync_group % self.devices]
        )


@functools.cache
def join_cluster() -> Cluster:
    """Find the devices and the other workers. Call this before any other use of TensorFlow."""
    backend = keras.backend.backend()
    if backend == "tensorflow":
        return TensorFlowCluster()
    if backend != "jax":
        raise UserError(f"Training runs on tensorflow or jax, not on KERAS_BACKEND={backend}.")
    if os.environ.get("TF_CONFIG"):
        raise UserError("TF_CONFIG is set, but several workers need KERAS_BACKEND=tensorflow.")
    return Cluster()


def _strategy() -> Any:
    import tensorflow as tf

    if os.environ.get("TF_CONFIG"):
        try:
            return tf.distribute.MultiWorkerMirroredStrategy()
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"TF_CONFIG does not describe a cluster: {error}") from error
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    if len(devices) > 1:
        return tf.distribute.MirroredStrategy([device.name for device in devices])
    return tf.distribute.get_strategy()
