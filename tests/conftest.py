import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import yolov3
from tests.helpers import MICRO_CFG, ROOT, Result
from yolov3 import cli
from yolov3.apps.demo import draw_dataset
from yolov3.models.formats.keras_file import save_model
from yolov3.models.load import open_model

os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # tests import Keras before `load_keras` can


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("YOLOV3_TEST_DATA", ROOT.parent / "shared"))
    if not (folder / "darknet").is_dir():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"no real data in {folder}; set YOLOV3_TEST_DATA")
    return (ROOT / folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def _no_real_cache_or_mirror(tmp_path_factory):
    os.environ["YOLOV3_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["YOLOV3_MIRRORS"] = "file:///no-mirror"


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command(capsys):
    """Runs `yolov3 ...` in this process."""

    def run(*arguments):
        capsys.readouterr()
        status = cli.run([str(argument) for argument in arguments])
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """A VOC folder of 40 drawn images with no split. Tests must not change it."""
    folder = tmp_path_factory.mktemp("shapes")
    draw_dataset(folder, 40)
    return folder


@pytest.fixture
def devkit(shapes):
    """A copy of `shapes` where `voc_annotation.py` looks by default."""
    return shutil.copytree(shapes, Path("VOCdevkit/VOC2007"))


@pytest.fixture(scope="session")
def micro_cfg(tmp_path_factory):
    path = tmp_path_factory.mktemp("micro") / "micro.cfg"
    path.write_text(MICRO_CFG)
    return path


@pytest.fixture(scope="session")
def trained(tmp_path_factory, shapes, micro_cfg):
    """A finished run of a very small network on `shapes`. It takes circles for squares."""
    out = tmp_path_factory.mktemp("trained") / "run"
    options = {"epochs": 12, "batch_size": 2, "learning_rate": 5e-3, "save_every": 6}
    options["precision"] = "fp32"  # so that it is about the same model on every processor
    return yolov3.train(shapes, model=micro_cfg, from_scratch=True, out=out, **options)


@pytest.fixture
def photos(shapes):
    Path("photos/more").mkdir(parents=True)
    for number, name in enumerate(["a.jpg", "more/a.jpg", "b [1].JPG"]):
        shutil.copy(shapes / f"JPEGImages/{number:04}.jpg", f"photos/{name}")
    return Path("photos")


@pytest.fixture
def predict(command, trained):
    return lambda *arguments: command("predict", *arguments, "--model", trained.best)


@pytest.fixture
def renamed(trained):
    """Saves the trained model with other names for its three classes."""

    def save(*names):
        stored = open_model(trained.best)
        # With every class for each box, so that each name shows however little it has learned.
        info = replace(stored.info, classes=names, multi_label=True)
        save_model(stored.build(), info, Path("renamed.keras"))
        return "renamed.keras"

    return save
