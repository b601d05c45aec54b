from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from tests.helpers import write
from tests.media.test_video import SCENE, played


def save_with_beep(path, codec, rate, layout="mono", missing=()):
    """Two seconds of video, with a beep from the middle on. Some tenths may lack their sound."""
    with av.open(path, "w") as container:
        video = container.add_stream("libx264", 10, width=96, height=64)
        sound = container.add_stream(codec, rate, layout=layout)
        wave = (
            np.sin(np.arange(2 * rate) * 2 * np.pi * 440 / rate) * (np.arange(2 * rate) > rate) / 2
        )
        for tenth, part in enumerate(np.split(np.float32(wave), 20)):
            frame = av.AudioFrame.from_ndarray(part[None], "flt", "mono")
            frame.rate, frame.pts, frame.time_base = rate, tenth * len(part), Fraction(1, rate)
            container.mux(video.encode(av.VideoFrame.from_ndarray(SCENE)))
            if tenth not in missing:
                container.mux(sound.encode(frame))
        container.mux([*video.encode(None), *sound.encode(None)])
    return Path(path)


def loud_times(path):
    """When the beep sounds, for a player that plays each sample after the one before."""
    with av.open(path) as container:
        frames = list(container.decode(audio=0))
    wave = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    return frames[0].time + np.flatnonzero(wave > 0.1) / frames[0].rate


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
def test_the_sound_is_kept_in_step(predict_colour, name, codec, rate, stride):
    save_with_beep(name, codec, rate)
    assert predict_colour(name, "--out", "out", "--stride", stride).status == 0
    drawn = f"out/{name.removesuffix('.mp4')}.mp4"
    assert loud_times(drawn)[[0, -1]] == pytest.approx((1, 2), abs=0.06)
    assert played(drawn)[1] == pytest.approx(np.arange(0, 2, stride / 10), abs=0.002)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mkv", "pcm_s16le"), ("a.mkv", "libopus"), ("a.mkv", "aac"), ("a.ts", "ac3")],
)
def test_sound_after_a_gap_stays_in_step(predict_colour, name, codec):
    save_with_beep(name, codec, 48000, missing=range(2, 8))
    assert predict_colour(name, "--out", "out").status == 0
    assert loud_times(f"out/{name}.mp4")[[0, -1]] == pytest.approx((1, 2), abs=0.06)


def test_sound_stays_in_step_through_joins_and_changes_of_its_kind(predict_colour):
    kinds = [(48000, "5.1"), (48000, "stereo"), (32000, "mono")] * 3
    parts = [save_with_beep("a.ts", "ac3", *kind).read_bytes() for kind in kinds]
    assert predict_colour(write("a.ts", b"".join(parts)), "--out", "out").status == 0
    loud = loud_times("out/a.ts.mp4")
    beginnings = loud[np.diff(loud, prepend=0) > 0.5]
    assert beginnings == pytest.approx(np.arange(1, 18, 2), abs=0.06)
    assert played("out/a.ts.mp4")[1] == pytest.approx(np.arange(180) / 10, abs=0.002)
