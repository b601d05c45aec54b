import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from yolov3.models.keras_file import save_model
from yolov3.models.locate import open_model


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
        save_model(stored.build(), replace(stored.info, classes=names), Path("renamed.keras"))
        return "renamed.keras"

    return save
