import pytest

from tests.inference.test_stream import DETECTOR


@pytest.fixture
def predict_colour(command, monkeypatch):
    """`predict`, with a detector that needs no training: it scores an image's mean colour."""
    monkeypatch.setattr("yolov3.apps.predict.open_detector", lambda *_: DETECTOR)
    return lambda *arguments: command("predict", *arguments)
