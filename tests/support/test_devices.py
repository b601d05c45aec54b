import os
import platform
import sys
import threading
import zipfile
from pathlib import Path

import pytest

from tests.helpers import python, write
from yolov3.support import devices, xla_cache
from yolov3.support.runtimes import silenced


@pytest.fixture
def driver(monkeypatch, tmp_path):
    """A driver that lists a GPU, on a machine without CUDA."""
    write("bin/nvidia-smi", "#!/bin/sh\necho NVIDIA GeForce RTX 4060\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices, "_has_cudnn", lambda: False)
    monkeypatch.setattr(devices, "installed_gpus", devices.installed_gpus.__wrapped__)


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


COMPILE = """
from yolov3.support.runtimes import load_keras
load_keras()
import keras
model = keras.Sequential([keras.Input((2,)), keras.layers.ReLU()])
model.compile(jit_compile=True)
print(model.predict_on_batch(keras.ops.ones((1, 2))).sum())
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in driver is a shell script")
@pytest.mark.usefixtures("driver")
@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_a_damaged_or_unwritable_xla_cache_only_costs_time(tmp_path, backend):
    def stored_after_a_run(cache):
        settings = {"KERAS_BACKEND": backend, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
        result = python("-c", COMPILE, YOLOV3_CACHE=cache, TMPDIR=str(tmp_path), **settings)
        assert (result.status, result.out) == (0, "2.0\n"), result.err
        assert not list(tmp_path.glob("yolov3-xla-*"))
        return list(tmp_path.glob(f"{cache}/xla/*"))

    stored = stored_after_a_run("my cache")
    assert stored
    for path in stored:
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 255
        path.write_bytes(content[:-9] if backend == "jax" else content)
    stored_after_a_run("my cache")
    if backend == "tensorflow":
        assert zipfile.ZipFile(*stored).testzip() is None
    write("a-file", "")
    assert not stored_after_a_run("a-file/cache")


def test_xla_compilations_come_back_only_for_the_same_gpu(monkeypatch):
    def run(gpu):
        at_exit = []
        monkeypatch.setattr(os, "environ", {"YOLOV3_CACHE": "cache"})
        monkeypatch.setattr(xla_cache, "installed_gpus", lambda: [gpu])
        monkeypatch.setattr(xla_cache.atexit, "register", lambda *call: at_exit.extend(call))
        xla_cache.keep_xla_compilations()
        entry = Path(os.environ["TF_XLA_FLAGS"].partition("=")[2], "entry.pb")
        earlier = entry.read_text() if entry.exists() else None
        entry.write_text(gpu)
        at_exit[0](*at_exit[1:])
        return earlier

    assert [run(gpu) for gpu in ("T4", "H100", "T4")] == [None, None, "T4"]


def test_a_gpus_memory_is_taken_as_it_is_needed():
    code = (
        "import os, sys; sys.modules['keras'] = os; from yolov3.support.runtimes import load_keras;"
        " load_keras(); print(os.environ['TF_FORCE_GPU_ALLOW_GROWTH'])"
    )
    assert python("-c", code).out == "true\n"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="oneDNN is turned on only there")
def test_training_from_python_gets_onednn_before_keras_loads():
    code = """
import os, sys, yolov3
del os.environ["TF_ENABLE_ONEDNN_OPTS"]
yolov3.train, yolov3.Recipe, yolov3.Callback
print("keras" in sys.modules)
sys.modules["keras"] = os
from yolov3.support.runtimes import load_keras
load_keras()
print(os.environ["TF_ENABLE_ONEDNN_OPTS"])
"""
    assert python("-c", code).out.split() == ["False", "1"]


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
