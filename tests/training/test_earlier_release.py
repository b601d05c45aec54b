"""What earlier releases stored opens whole. Each release's own code writes the files."""

import io
import json
import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest

import yolov3
from tests.helpers import ROOT, python
from tests.training.runs import history
from yolov3.media.images import read_image
from yolov3.training.checkpoint import load_checkpoint

RELEASES = {"0.3.0": "a0a5568", "0.5.0": "424ac3a"}
WRITE = """
import json, os, signal, sys
import yolov3
from yolov3 import cli
from yolov3.training.learner import Learner

assert yolov3.__version__ == sys.argv[3]
cli.run(["annotate"])
options = dict(model=sys.argv[1], from_scratch=True, epochs=3, batch_size=4, precision="fp32")
options |= dict(learning_rate=4e-3, flip=False)
run = yolov3.train(out="whole", **options)
found = yolov3.load(run.last, precision="fp32").predict(sys.argv[2], confidence=0.02)
print(json.dumps([found.boxes.tolist(), found.scores.tolist(), found.labels.tolist()]))

step, steps = Learner.step, []
def step_then_stop(*arguments):
    steps.append(1)
    if len(steps) == 10:
        os.kill(os.getpid(), signal.SIGINT)
    return step(*arguments)
Learner.step = step_then_stop
yolov3.train(out="stopped", **options)
"""


@pytest.fixture(params=RELEASES)
def version(request):
    return request.param


@pytest.fixture
def release(tmp_path, version):
    commit = RELEASES[version]
    line = ["git", "-C", ROOT, "archive", commit, "yolov3", "nets", "utils", "model_data"]
    if (
        not shutil.which("git")
        or (done := subprocess.run(line, capture_output=True, timeout=60)).returncode
    ):
        pytest.skip(f"commit {commit} is not in this checkout")
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        archive.extractall(tmp_path / "release", filter="data")
    return tmp_path / "release"


@pytest.mark.slow
def test_its_model_predicts_the_same_and_its_checkpoint_resumes(
    version, release, devkit, micro_cfg
):
    image = devkit / "JPEGImages/0000.jpg"
    written = python("-c", WRITE, micro_cfg, image, version, PYTHONPATH=str(release))
    assert "Saved at step 10" in written.err, written.err
    whole = yolov3.Run(Path("whole"))

    boxes, scores, labels = json.loads(written.out.splitlines()[-1])
    pixels = read_image(image) if version == "0.3.0" else image  # which decoded it whole
    found = yolov3.load(whole.last, precision="fp32").predict(pixels, confidence=0.02)
    assert found.labels.tolist() == labels != []
    np.testing.assert_allclose(found.scores, scores, atol=1e-5)
    np.testing.assert_allclose(found.boxes, boxes, atol=0.01)

    stopped = yolov3.Run(Path("stopped"))
    (position, state), first_epoch = load_checkpoint(stopped.checkpoint), history(stopped)

    class AsItWas(yolov3.Callback):
        def on_start(self, now):
            assert now.step == position.step == 10
            for weight in now.model.get_weights():
                assert any(np.array_equal(weight, each) for each in state)
            assert (now.recipe.learning_rate, now.recipe.flip) == (4e-3, False)

    resumed = yolov3.train(resume=True, out="stopped", callbacks=[AsItWas()])
    rows = history(resumed)
    assert rows[0] == first_epoch[0]
    assert rows["step"].tolist() == history(whole)["step"].tolist()
    if version != "0.3.0":  # which had another loss
        assert rows["loss"] == pytest.approx(history(whole)["loss"], rel=0.01)
    assert yolov3.load(resumed.last).info.heads == yolov3.load(whole.last).info.heads
