import os
import sys
import threading

import pytest

from tests.helpers import python, write
from yolov3.support import devices
from yolov3.support.runtimes import silenced


@pytest.fixture
def driver(monkeypatch, tmp_path):
    """A driver that lists a GPU, on a machine without CUDA."""
    write("bin/nvidia-smi", "#!/bin/sh\necho NVIDIA GeForce RTX 4060\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices, "_has_cudnn", lambda: False)
    for name in ("has_gpu", "_installed_gpus"):
        monkeypatch.setattr(devices, name, getattr(devices, name).__wrapped__)


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in driver is a shell script")
@pytest.mark.usefixtures("driver")
@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({}, 'pip install ".[gpu]"'),
        ({"CUDA_VISIBLE_DEVICES": "-1"}, "CUDA_VISIBLE_DEVICES='-1' hides it"),
        ({"KERAS_BACKEND": "jax"}, "jax[cuda13]"),
    ],
)
def test_an_unused_gpu_is_named_with_the_cause(monkeypatch, capsys, variables, cause):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    devices.warn_of_unused_gpu()
    message = capsys.readouterr().err
    assert "The NVIDIA GeForce RTX 4060 is not used" in message
    assert cause in message


def test_a_gpus_memory_is_taken_as_it_is_needed():
    code = (
        "import os, sys; sys.modules['keras'] = os; from yolov3.support.runtimes import load_keras;"
        " load_keras(); print(os.environ['TF_FORCE_GPU_ALLOW_GROWTH'])"
    )
    assert python("-c", code).out == "true\n"


def test_overlapping_silences_end_with_the_streams_restored(capfd):
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    def second():
        first_in.wait(10)
        with silenced():
            second_in.set()
            first_out.wait(10)
            os.write(2, b"dropped")

    (thread := threading.Thread(target=second)).start()
    with silenced():
        first_in.set()
        second_in.wait(10)
    first_out.set()
    thread.join()
    os.write(2, b"heard")
    print("seen")
    assert capfd.readouterr() == ("seen\n", "heard")
