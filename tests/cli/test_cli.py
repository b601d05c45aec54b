import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.helpers import CHILD_SECONDS, ROOT, python, save_image, write
from yolov3.apps.demo import run_demo
from yolov3.cli import COMMANDS


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(command, name):
    result = command(name, "--help")
    assert (result.status, f"yolov3 {name}" in result.out) == (0, True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("annotate", "There is no data set VOCdevkit"),
        ("annotate . --annotation-mode 3", "--annotation-mode"),
        ("annotate .", "1 image and no labels"),
        ("train", "Run voc_annotation.py"),
        ("train --epochs 0", "--epochs must be at least 1"),
        ("train --epochs 2 --minutes 2", "not both"),
        ("train --size 400", "multiples of 32"),
        ("train --resume", "no unfinished run"),
        ("train --epocs 3", "--epocs"),
        ("predict", "Name an image"),
        ("predict a.jpg --model gone.keras", "There is no model gone.keras"),
        ("predict a.jpg --model a.jpg", "needs a.jpg.cfg beside it"),
        ("predict a.jpg --confidence 25", "--confidence must be from 0 to 1"),
        ("evaluate a.jpg", "is not a data set"),
        ("convert a.cfg", "Give CFG WEIGHTS OUT"),
        ("convert a.cfg a.weights a.onnx", "must end in .keras or .h5"),
        ("convert a.cfg a.weights a.h5", "There is no file a.weights"),
        ("demo --out .", "is not empty"),
        ("demo --out a.jpg/below", "a.jpg/below: Not a directory"),
    ],
)
def test_a_mistake_is_a_sentence(command, line, message):
    save_image("a.jpg")
    result = command(*line.split())
    assert (result.status > 0, result.out) == (True, "")
    assert message in result.err


@pytest.mark.slow
def test_the_demo_runs_every_step_and_keeps_out_of_logs():
    result = run_demo(images=20, epochs=1)
    assert result.scores.images == len(list(result.predictions.glob("*.jpg"))) == 2
    assert (result.model.is_file(), [path.name for path in Path().iterdir()]) == (
        True,
        ["yolov3-demo"],
    )


@pytest.mark.slow
def test_the_wheel_is_one_package_that_a_users_utils_does_not_shadow(tmp_path, trained, shapes):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True, timeout=CHILD_SECONDS)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name.split("/")[0].split("-")[0] for name in wheel.namelist()} == {
            "yolov3",
            "yolov3_keras",
        }
        wheel.extractall("site")
    for name in ("utils.py", "nets.py"):
        write(name, "raise SystemExit('shadowed')")
    code = f"""
import importlib, pkgutil, yolov3
for module in pkgutil.walk_packages(yolov3.__path__, "yolov3."):
    module.name.endswith("__main__") or importlib.import_module(module.name)
print(yolov3.__file__, yolov3.models.zoo.PRESETS["yolov3"].cfg.is_file())
print(yolov3.evaluate({str(trained.best)!r}, {str(shapes)!r}).images)
"""
    result = python("-c", code, PYTHONPATH=str(tmp_path / "site"))
    assert result.out.split() == [os.fspath(tmp_path / "site/yolov3/__init__.py"), "True", "40"], (
        result.err
    )


@pytest.mark.slow
def test_check_and_evaluate_replace_only_their_own_results(command, trained, shapes):
    names = "check.txt", "contact-sheet.jpg", "report.html", "scores.json"
    own = [write(f"out/{name}", "the user's own") for name in names]
    for _ in range(2):
        assert command("check", shapes, "--out", "out").status == 0
        assert command("evaluate", shapes, "--model", trained.best, "--out", "out").status == 0
    assert {path.read_text() for path in own} == {"the user's own"}
    results = set(Path("out").glob("[!.]*")).difference(own)
    assert results == {path.with_stem(f"{path.stem}-2") for path in own}
