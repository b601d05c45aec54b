"""One batch, shared between devices, workers or passes, or on JAX, is still the same step."""

import json
import signal
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import tensorflow as tf

import yolov3
from nets.yolo import yolov3 as full_network
from tests.helpers import ROOT, child_environment, python, python_command
from tests.training.runs import changed_layers, history, weights
from yolov3.training.backends.tensorflow_step import TensorFlowStep
from yolov3.training.memory import images_that_fit

OPTIONS = {"epochs": 3, "freeze_epochs": 1, "batch_size": 8, "precision": "fp32"}


@pytest.fixture(scope="module")
def train(trained, shapes, tmp_path_factory):
    def run(**changes):
        out = tmp_path_factory.mktemp("run")
        return yolov3.train(shapes, model=trained.best, out=out, **OPTIONS | changes)

    return run


@pytest.fixture(scope="module")
def in_two_parts(train):
    """Batch norm sees half a batch at a time, as it does on two devices."""
    return train(accumulate=2)


@pytest.fixture
def arguments(trained, shapes):
    options = [f"--{name.replace('_', '-')}={value}" for name, value in OPTIONS.items()]
    return [shapes, "--model", trained.best, "--out", "run", *options]


def assert_learned_alike(run, expected, max_gap=2e-4):
    np.testing.assert_allclose(history(run)["loss"], history(expected)["loss"], rtol=2e-3)
    ours, theirs = weights(run.last), weights(expected.last)
    for name in ("conv_1", "conv_6"):
        gaps = np.abs(ours[name][0] - theirs[name][0])
        assert np.median(gaps) < 5e-5
        assert gaps.max() < max_gap


def start_workers(stack, *arguments):
    addresses = []
    for _ in range(2):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            addresses.append(f"127.0.0.1:{probe.getsockname()[1]}")
    workers = []
    for index in range(2):
        config = {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}}
        line = python_command("-m", "tests.training.worker", f"worker{index}", 1, *arguments)
        environment = child_environment(TF_CONFIG=json.dumps(config), no_proxy="127.0.0.1")
        workers.append(subprocess.Popen(line, env=environment, stderr=subprocess.PIPE, text=True))
        stack.callback(workers[-1].kill)
    return workers


@pytest.mark.slow
def test_two_devices_take_the_steps_of_one(arguments, in_two_parts):
    result = python("-m", "tests.training.worker", "device", 2, *arguments)
    assert "on 2 devices" in result.err, result.err
    np.testing.assert_array_equal(np.load("device-0.npy"), np.load("device-1.npy"))
    assert_learned_alike(yolov3.Run(Path("run")), in_two_parts)


@pytest.mark.slow
def test_two_workers_stop_together_resume_and_take_the_steps_of_one(arguments, in_two_parts):
    run = yolov3.Run(Path("run"))
    with ExitStack() as stack:
        chief, other = start_workers(stack, *arguments)
        while not Path("worker1-0.npy").exists() and other.poll() is None:
            time.sleep(0.01)
        other.send_signal(signal.SIGTERM)
        for worker in (chief, other):
            message = worker.communicate(timeout=300)[1]
            assert "Saved at step" in message, message

        workers = start_workers(stack, "--resume", "--out", "run")
        messages = [worker.communicate(timeout=300)[1] for worker in workers]
    assert [worker.returncode for worker in workers] == [0, 0], messages
    assert ["Epoch 3/3" in each for each in messages] == [True, False]
    np.testing.assert_array_equal(np.load("worker0-0.npy"), np.load("worker1-0.npy"))
    assert_learned_alike(run, in_two_parts)


@pytest.mark.slow
def test_jax_takes_the_steps_of_tensorflow(arguments, in_two_parts):
    code = (
        "import runpy, sys; sys.modules['tensorflow'] = None;"
        f" runpy.run_path({str(ROOT / 'train.py')!r}, run_name='__main__')"
    )
    result = python("-c", code, *arguments, "--accumulate", 2, KERAS_BACKEND="jax")
    assert result.status == 0, result.err
    run = yolov3.Run(Path("run"))
    # The backends round differently, and Adam magnifies that in a filter with small gradients.
    assert_learned_alike(run, in_two_parts, max_gap=2e-3)
    assert history(run)["val_ap"] == pytest.approx(history(in_two_parts)["val_ap"], abs=0.01)


@pytest.mark.slow
def test_uneven_parts_add_up_to_the_whole_batch(train):
    # Frozen or not, the head's batch norm sees only its own part, so the match is loose.
    whole, uneven = (train(epochs=1, accumulate=parts) for parts in (1, 3))
    assert history(uneven)["loss"] == pytest.approx(history(whole)["loss"], rel=0.05)


@pytest.mark.slow
def test_a_batch_too_big_once_unfrozen_is_split_from_the_start(train, in_two_parts, monkeypatch):
    accumulate = TensorFlowStep.accumulate

    def with_room_for_four(self, sums, shares, scale):
        if len(self._groups) == 2 and len(shares[0].batch.images) > 4:
            raise tf.errors.ResourceExhaustedError(None, None, "OOM")
        return accumulate(self, sums, shares, scale)

    monkeypatch.setattr(TensorFlowStep, "accumulate", with_room_for_four)
    assert not changed_layers(weights(train().last), weights(in_two_parts.last))


@pytest.mark.slow
def test_only_a_lack_of_memory_counts_as_one_on_jax():
    code = """
import jax
from yolov3.training.backends.jax_step import JaxStep

def fail(_):
    raise ValueError

failing = jax.jit(lambda: jax.pure_callback(fail, jax.ShapeDtypeStruct((), "float32"), 0))
for work in (lambda: jax.numpy.zeros((2**24, 2**24)), failing):
    try:
        work().block_until_ready()
    except jax.errors.JaxRuntimeError as error:
        print(JaxStep.is_out_of_memory(None, error))
"""
    assert python("-c", code, KERAS_BACKEND="jax").out.split() == ["True", "False"]


def test_a_worker_lost_while_joining_gives_a_message(command, arguments, monkeypatch):
    def lose_worker():
        raise tf.errors.UnavailableError(None, None, "Connection reset by peer")

    monkeypatch.setenv("TF_CONFIG", "{}")
    monkeypatch.setattr("yolov3.training.backends.cluster.join_cluster", lose_worker)
    result = command("train", *arguments)
    assert result.status != 0
    assert "Another worker stopped" in result.err
    assert not Path("run").exists()


@pytest.mark.slow
def test_a_small_computer_takes_fewer_images_at_once(monkeypatch):
    network, counts = full_network(1), []
    for gigabytes in (4, 8, 32):
        memory = SimpleNamespace(total=gigabytes * 2**30)
        monkeypatch.setattr(psutil, "virtual_memory", lambda memory=memory: memory)
        counts.append(images_that_fit(network, (416, 416)))
    assert counts[0] == 2 <= counts[1] < 8 < counts[2]
