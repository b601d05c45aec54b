from fractions import Fraction

import av
import numpy as np
import pytest

from tests.media.test_video import SCENE, played


def save_with_beep(path, codec, rate):
    """Two seconds of video, with a beep from the middle on."""
    with av.open(path, "w") as container:
        video = container.add_stream("libx264", 10, width=96, height=64)
        sound = container.add_stream(codec, rate, layout="mono")
        wave = (
            np.sin(np.arange(2 * rate) * 2 * np.pi * 440 / rate) * (np.arange(2 * rate) > rate) / 2
        )
        for tenth, part in enumerate(np.split(np.float32(wave), 20)):
            frame = av.AudioFrame.from_ndarray(part[None], "flt", "mono")
            frame.rate, frame.pts, frame.time_base = rate, tenth * len(part), Fraction(1, rate)
            container.mux([*video.encode(av.VideoFrame.from_ndarray(SCENE)), *sound.encode(frame)])
        container.mux([*video.encode(None), *sound.encode(None)])


@pytest.mark.parametrize(
    ("name", "codec", "rate"),
    [
        ("a.mp4", "aac", 44100),
        ("a.ts", "aac", 48000),
        ("a.mov", "pcm_s16le", 8000),
        ("a.mkv", "libopus", 48000),
    ],
)
@pytest.mark.parametrize("stride", [1, 2])
def test_the_sound_is_kept_in_step(predict, name, codec, rate, stride):
    save_with_beep(name, codec, rate)
    assert predict(name, "--out", "out", "--stride", stride).status == 0
    drawn = f"out/{name.removesuffix('.mp4')}.mp4"
    with av.open(drawn) as container:
        loud = [each.time for each in container.decode(audio=0) if each.to_ndarray().max() > 0.1]
    assert (loud[0], loud[-1]) == pytest.approx((1, 2), abs=0.06)
    assert played(drawn)[1] == pytest.approx(np.arange(0, 2, stride / 10), abs=0.002)
