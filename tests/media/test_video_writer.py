from pathlib import Path

import av
import numpy as np
import pytest

import yolov3
from tests.inference.test_stream import DETECTOR
from tests.media.test_sound import loud_times, save_with_beep
from tests.media.test_video import SCENE, played, save_video

TICKS = [0, 1, 2, 9, 10, 30, 31]


@pytest.mark.parametrize(
    ("stride", "arguments"),
    [
        (1, lambda found: [found.draw()]),
        (2, lambda found: [found.draw()]),
        (1, lambda found: [found.image]),
        (3, lambda found: [found.image, found.seconds]),
    ],
)
def test_each_frame_has_the_time_that_it_had_in_the_source(stride, arguments):
    with yolov3.VideoWriter("out.mp4", like=save_video("a.mp4", TICKS)) as video:
        for found in DETECTOR.stream("a.mp4", stride=stride):
            video.write(*arguments(found))
    assert played("out.mp4")[1] == pytest.approx(np.divide(TICKS[::stride], 30), abs=0.002)


def test_the_sound_of_the_source_is_kept():
    save_with_beep("a.mp4", "aac", 44100)
    with yolov3.VideoWriter("out.mp4", like="a.mp4") as video:
        for found in DETECTOR.stream("a.mp4"):
            video.write(found.draw())
    assert loud_times("out.mp4")[[0, -1]] == pytest.approx((1, 2), abs=0.06)


def test_a_rate_spaces_frames_evenly_and_a_second_video_follows_the_first():
    save_video("a.mp4", TICKS), save_video("b.mp4", range(2), rate=25)
    with yolov3.VideoWriter("even.mp4", rate=5) as even, yolov3.VideoWriter("both.mp4") as both:
        for found in DETECTOR.stream(["a.mp4", "b.mp4"]):
            even.write(found.draw()), both.write(found.draw())
    assert played("even.mp4")[1] == pytest.approx(np.arange(9) / 5)
    assert np.diff(played("both.mp4")[1][-3:]) == pytest.approx([0.04, 0.04], abs=0.002)


def test_a_reused_buffer_and_other_sizes_and_colour_orders_give_the_same_scene():
    video, buffer = yolov3.VideoWriter("out.mp4"), SCENE.copy()
    video.write(buffer)
    buffer[:] = 0
    video.write(SCENE[..., ::-1], bgr=True)
    video.write(SCENE.repeat(2, axis=0).repeat(2, axis=1))
    video.close(), video.close()
    assert np.abs(np.array(played("out.mp4")[0]) - [SCENE] * 3).mean(axis=(1, 2, 3)).max() < 12
    with pytest.raises(yolov3.UserError, match="cannot be written"):
        video.write(SCENE)


def test_a_pause_of_a_night_is_kept():
    with yolov3.VideoWriter("out.mp4") as video:
        for seconds in (0, 1, 36_000, 36_001):
            video.write(SCENE, seconds)
    with av.open("out.mp4") as container:
        assert [frame.time for frame in container.decode()][-2:] == [36_000, 36_001]


def test_a_failing_program_leaves_a_whole_video():
    with pytest.raises(KeyError), yolov3.VideoWriter("out.mp4") as video:
        video.write(SCENE), video.write(SCENE)
        raise KeyError
    with av.open("out.mp4") as container:
        assert container.streams.video[0].frames == 2


@pytest.mark.parametrize(
    ("path", "settings", "message"),
    [
        ("./a.mp4", {"like": "a.mp4"}, "is the video that is being read"),
        ("a.mp4", {"like": "gone.mp4"}, "gone.mp4"),
        ("a.mp4", {"rate": 0}, "rate is over 0"),
        ("out.avi", {}, "must end in .mp4"),
        ("gone/out.mp4", {}, "cannot be written"),
    ],
)
def test_a_mistake_gets_a_message_and_loses_nothing(path, settings, message):
    before = save_video("a.mp4").read_bytes()
    with pytest.raises(yolov3.UserError, match=message), yolov3.VideoWriter(path, **settings) as v:
        v.write(SCENE)
    assert Path("a.mp4").read_bytes() == before
