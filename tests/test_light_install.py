"""What works with only the libraries that `light/pyproject.toml` lists."""

import json
import re
import tomllib
from importlib.metadata import packages_distributions

import cv2
import numpy as np
import pytest

import yolov3
from tests.helpers import MICRO_CFG, ROOT, blotches, python, write, write_seeded_weights
from yolov3.models.formats.darknet_cfg import read_cfg

LIGHT, WHOLE = (
    tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"]
    for folder in ("light", "")
)
REQUIREMENTS = (ROOT / "requirements.txt").read_text().splitlines()


def test_the_two_installs_agree():
    assert set(LIGHT["dependencies"]) < set(REQUIREMENTS)
    for key in "name", "license", "requires-python", "scripts":
        assert LIGHT[key] == WHOLE[key]


@pytest.fixture(scope="module")
def missing():
    left_out = {re.split("[<>=]", line)[0] for line in {*REQUIREMENTS} - {*LIGHT["dependencies"]}}
    return [
        module
        for module, sources in packages_distributions().items()
        if {source.replace("_", "-") for source in sources} & left_out
    ]


@pytest.fixture
def light(missing):
    """Runs command lines in one process, on an empty cache, and gives what it printed."""
    assert {"keras", "tensorflow", "openvino"} < set(missing)

    def run(*lines):
        code = f"""
import sys
sys.modules.update(dict.fromkeys({missing}))
from yolov3 import cli
sys.exit(max(cli.run(line) for line in {[list(map(str, line)) for line in lines]}))
"""
        return python("-c", code, YOLOV3_CACHE="empty")

    return run


@pytest.mark.slow
def test_every_kind_of_model_predicts_and_exports(light, trained, photos):
    models = trained.best, "m.weights", "m.onnx"
    result = light(
        *(["export", trained.best, "--format", name, "--out", "m"] for name in ("darknet", "onnx")),
        *(["predict", photos / "a.jpg", "--model", model, "--json", "-"] for model in models),
    )
    assert result.status == 0, result.err
    expected = yolov3.load(trained.best, engine="keras", precision="fp32").predict(photos / "a.jpg")
    found = [json.loads(line) for line in result.out.splitlines() if line.startswith("{")]
    assert len(found) == len(models)
    for each in found[::2]:  # Darknet's files have no room for the model's threshold
        scores = [detection["score"] for detection in each["detections"]]
        np.testing.assert_allclose(scores, expected.scores, atol=1e-3)
    assert len(expected)


def test_whatever_needs_more_says_what_to_install(light, trained):
    lines = (
        ["train", "not-even-read"],
        ["convert", trained.best, "a.h5"],
        ["export", trained.best, "--format", "savedmodel", "--out", "m"],
    )
    result = light(*lines)
    assert ['"pip install ."' in line for line in result.err.splitlines()] == [True] * len(lines)


@pytest.mark.slow
def test_a_video_or_openvino_asks_for_its_one_library(light):
    write("a.names", "one\ntwo\n")
    weights = write_seeded_weights(read_cfg(write("a.cfg", MICRO_CFG)), "a.weights")
    clip = cv2.VideoWriter("clip.avi", cv2.VideoWriter.fourcc(*"MJPG"), 5, (64, 48))
    clip.write(blotches())
    clip.release()
    result = light(
        ["predict", "clip.avi", "--model", weights],
        ["export", weights, "--format", "openvino", "--out", "m"],
    )
    assert re.findall(r"pip install (\S+)", result.err) == ["av", "openvino"]


def test_importing_the_package_leaves_the_process_alone():
    code = """
import os, sys, cv2
for name in [name for name in os.environ if name.startswith(("TF_", "ORT_", "HF_"))]:
    del os.environ[name]
before = dict(os.environ)
import yolov3
print(dict(os.environ) == before, [name for name, module in sys.modules.items() if not module])
from yolov3.support.runtimes import import_library
import_library("onnxruntime"), import_library("openvino")
print(os.environ["ORT_DISABLE_TELEMETRY"], "openvino_telemetry" in sys.modules)
"""
    assert python("-c", code).out.splitlines() == ["True []", "1 False"]
