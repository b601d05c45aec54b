"""Images that are tracked as the frames of a video."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.helpers import save_image
from tests.inference.test_stream import DETECTOR, IMAGES
from tests.media.test_video import save_video
from yolov3.media.sources import in_name_order


@pytest.fixture
def frames():
    return [str(save_image(f"in/frame{number}.jpg")) for number in range(1, 13)]


@pytest.fixture
def predict(predict_colour):
    return lambda *arguments: predict_colour(*arguments, "--json", "-")


def sources(result):
    return [json.loads(line)["image"] for line in result.out.splitlines()]


def test_numbers_in_names_count_by_value_and_a_folder_stays_together():
    names = "9.png 10.png a².png b2_9.png b2_10.png b10_1.png 01/2.png 1/1.png 2/b.png 10/a.png"
    paths = list(map(Path, names.split()))
    assert in_name_order(np.random.default_rng(0).permutation(paths)) == paths


@pytest.mark.parametrize("stride", [1, 5])
def test_frames_are_tracked_in_order_and_by_the_stride(frames, predict, stride):
    for given in (["in"], ["in/*.jpg"], sorted(frames)):  # the last as a shell expands it
        assert sources(predict(*given, "--track", "--stride", stride)) == frames[::stride]
    results = list(DETECTOR.stream("in", track=True, stride=stride))
    assert [found.source for found in results] == frames[::stride]
    assert [found.seconds for found in results] == pytest.approx(np.arange(0, 12, stride) / 30)


def test_the_stride_skips_frames_but_never_a_whole_video_or_a_still(frames, predict):
    first, *others = map(Image.fromarray, IMAGES[:3])
    for name in ("a.gif", "b.gif"):
        first.save(name, save_all=True, append_images=others, duration=100)
    given = ["a.gif", "b.gif", save_video("a.mp4", range(3)), save_video("b.mp4", range(3))]
    assert [found.frame for found in DETECTOR.stream(given, track=True, stride=2)] == [0, 2] * 4
    assert [found.frame for found in DETECTOR.stream(IMAGES, track=True, stride=4)] == [0, 4, 8]
    result = predict("in", "--stride", 2)
    assert sources(result) == frames
    assert "--stride applies to images only with --track" in result.err


def test_whatever_one_input_raises_the_others_go_on(frames, predict, monkeypatch):
    def fail(*_):
        raise KeyError("unforeseen")

    save_video("a.mp4", range(2)), save_video("b.mp4", range(2))
    for target in ("media.video.is_cut_short", "media.video_writer.Sound"):
        with monkeypatch.context() as patch:
            patch.setattr(f"yolov3.{target}", fail)
            result = predict("a.mp4", "b.mp4", "--out", "out")
        assert (result.status, result.err.count("KeyError('unforeseen')")) == (1, 2)
    monkeypatch.setattr("yolov3.detections.draw_boxes", fail)
    assert sources(predict("in", "--out", "out")) == frames
