import signal
import subprocess
from pathlib import Path

import pytest

import yolov3
from tests.helpers import child_environment, python_command
from yolov3.exporting.export import staged

STALLED_EXPORT = """
import time
from yolov3 import cli
from dataclasses import replace
from yolov3.exporting.formats import FORMATS

def stall(job, path):
    path.write_text("half")
    print("writing", flush=True)
    time.sleep(60)

FORMATS["onnx"] = replace(FORMATS["onnx"], write=stall)
cli.main()
"""


def stop_an_export(model, number):
    line = python_command("-c", STALLED_EXPORT, "export", model, "--format", "onnx", "--out", "m")
    with subprocess.Popen(line, stdout=subprocess.PIPE, env=child_environment()) as process:
        assert process.stdout.readline() == b"writing\n"
        process.send_signal(number)
        process.wait(timeout=30)


@pytest.mark.slow
def test_sigterm_leaves_nothing(trained):
    stop_an_export(trained.best, signal.SIGTERM)
    assert not list(Path().iterdir())


@pytest.mark.slow
def test_the_next_export_removes_a_killed_ones_folder_and_no_running_ones(trained):
    stop_an_export(trained.best, signal.SIGKILL)
    (abandoned,) = Path().iterdir()
    with staged([Path("running.onnx")]) as running:
        running.write_text("whole")
        assert not abandoned.exists()
        yolov3.export(trained.best, format="onnx", out="m")
    assert sorted(path.name for path in Path().iterdir()) == ["m.onnx", "running.onnx"]


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux's list of mappings")
@pytest.mark.parametrize("name", ["openvino", "litert"])
def test_no_exported_file_is_mapped_since_windows_could_not_rename_it(trained, tmp_path, name):
    detector = yolov3.load(yolov3.export(trained.best, format=name, out="m").files[0])
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
    assert detector.classes
