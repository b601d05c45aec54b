"""Videos as recorders and phones really save them."""

from pathlib import Path
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest

from tests.helpers import blotches, write
from tests.media.test_video import SCENE, frames_of, save_video
from yolov3.media.timing import by_stamps
from yolov3.media.video import read_video
from yolov3.support.errors import UserError


def joined(*parts):
    return write("joined.ts", b"".join(part.read_bytes() for part in parts))


def seconds_of(path):
    return [frame.seconds for frame in read_video(path)]


def times(stamps, interval=0.1):
    frames = [SimpleNamespace(time=stamp) for stamp in stamps]
    return [each.seconds for each in by_stamps(frames, interval)]


@pytest.mark.parametrize("size", [(48, 32), (192, 128), (128, 128)])
def test_frames_keep_the_first_size(size):
    first = save_video("a.ts", [0, 1])
    second = save_video("b.ts", [0, 1], scene=cv2.resize(SCENE, size))
    frames = frames_of(joined(first, second))
    assert [frame.shape for frame in frames] == [SCENE.shape] * 4
    assert np.abs(np.int16(frames[2]) - SCENE).mean() < 15


@pytest.mark.parametrize("first_tick", [0, 25])
@pytest.mark.parametrize("codec", ["libx264", "mpeg2video"])
def test_joined_transport_streams_are_one_whole_video(codec, first_tick):
    first = save_video("a.ts", range(25), codec=codec)
    second = save_video("b.ts", range(first_tick, first_tick + 25), codec=codec)
    seconds = seconds_of(joined(first, second, first))
    assert seconds == pytest.approx(np.arange(75) / 30, abs=0.07)


def test_a_transport_stream_with_lost_packets_is_still_called_damaged():
    data = save_video("a.ts", range(60), scene=blotches((320, 240))).read_bytes()
    middle = len(data) // 188 * 3 // 4 * 188
    with pytest.raises(UserError, match="damaged"):
        frames_of(write("lossy.ts", data[:middle] + data[middle + 3 * 188 :]))


@pytest.mark.parametrize("seed", range(40))
def test_a_few_wrong_stamps_anywhere_change_no_time(seed):
    random = np.random.default_rng(seed)
    interval = random.choice([1 / 30, 0.1, 0.5])
    true = np.arange(12) * interval
    stamps, first = true + 50_000, random.integers(12)
    length = random.integers(1, 4) if 0 < first < 9 else 1  # at an end, two would make a pause
    stamps[first : first + length] += random.choice([-36_000, -90, 90, 36_000])
    assert times(stamps, interval) == pytest.approx(true, abs=1e-6)


@pytest.mark.parametrize(
    ("stamps", "expected"),
    [
        ([5, 5.1, 605, 605.1], [0, 0.1, 600, 600.1]),  # a recorder that waits for motion
        ([0, 0.1, 0.2, 9], [0, 0.1, 0.2, 9]),  # a screen recording that ends on a still
        ([0, 2, 4, 6], [0, 2, 4, 6]),  # slower than the video says
        ([0, 0.1, 3, 0.3, 0.4], [0, 0.1, 0.2, 0.3, 0.4]),
        ([0, 0.1, 0.1, 0.3], [0, 0.1, 0.2, 0.3]),
        ([None, None, 7, None, 7.2], [0, 0.1, 0.2, 0.3, 0.4]),
    ],
)
def test_real_pauses_are_kept_and_missing_stamps_filled_in(stamps, expected):
    assert times(stamps) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(20))
def test_times_go_forward_whatever_the_stamps(seed):
    random = np.random.default_rng(seed)
    stamps = random.choice([None, 0, 0.1, 0.15, 0.2, 0.3, 5, -3, 9999], 50)
    assert np.diff(times(stamps)).min() > 0


def test_one_frame_stamped_ten_hours_ahead_changes_no_time():
    source = save_video("a.ts", range(40), rate=10, codec="mpeg2video")
    data = bytearray(source.read_bytes())
    header = [at for at in range(len(data)) if data[at : at + 4] == b"\0\0\1\xe0"][20]
    data[header + 9] |= 0b0110  # the top bits of its presentation time
    with av.open(write("bad.ts", bytes(data))) as container:
        assert max(frame.time for frame in container.decode()) > 35_000
    assert seconds_of(Path("bad.ts")) == pytest.approx(np.arange(40) / 10)


@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
def test_an_avi_file_s_frames_come_evenly(codec):
    path = save_video("a.avi", range(30), rate=10, codec=codec)
    assert seconds_of(path) == pytest.approx(np.arange(30) / 10)


def test_a_title_that_is_not_utf_8_is_no_obstacle(predict_colour):
    with av.open("a.avi", "w") as container:
        container.metadata["title"] = "Caf?"
        track = container.add_stream("mpeg4", 10, width=96, height=64)
        container.mux([*track.encode(av.VideoFrame.from_ndarray(SCENE)), *track.encode(None)])
    write("a.avi", Path("a.avi").read_bytes().replace(b"Caf?", "Café".encode("latin-1")))
    assert predict_colour("a.avi", "--out", "out").status == 0
    assert len(frames_of(Path("out/a.avi.mp4"))) == 1


def hdr_signal(image, transfer):
    """An ordinary image as BT.2100 signals, with its white at BT.2408's 203 cd/m²."""
    to_bt2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
    nits = 203 * (image / 255) ** 2.4 @ np.transpose(to_bt2020)
    if transfer == "smpte2084":
        power = (nits / 10_000) ** 0.1593017578125
        return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    luminance = np.maximum(nits @ [0.2627, 0.6780, 0.0593] / 1000, 1e-9)[..., None]
    scene = nits / 1000 * luminance ** (-0.2 / 1.2)
    bright = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)


def save_hdr(path, image, transfer):
    red, green, blue = np.moveaxis(hdr_signal(image, transfer), -1, 0)
    luma = 0.2627 * red + 0.6780 * green + 0.0593 * blue
    planes = 64 + 876 * luma, 512 + 896 * (blue - luma) / 1.8814, 512 + 896 * (red - luma) / 1.4746
    frame = av.VideoFrame(image.shape[1], image.shape[0], "yuv444p10le")
    for plane, values in zip(frame.planes, planes, strict=True):
        plane.update(values.round().astype("<u2"))
    tags = {"color_trc": transfer, "color_primaries": "bt2020", "colorspace": "bt2020nc"}
    with av.open(path, "w") as container:
        track = container.add_stream("ffv1", 10, tags, width=frame.width, height=frame.height)
        track.codec_context.pix_fmt = "yuv444p10le"
        container.mux([*track.encode(frame), *track.encode(None)])
    return Path(path)


@pytest.mark.slow
@pytest.mark.parametrize("transfer", ["arib-std-b67", "smpte2084"], ids=["HLG", "PQ"])
def test_hdr_looks_like_the_same_scene_in_ordinary_video(transfer):
    scene = np.uint8(0.5 * SCENE + 0.5 * SCENE.mean(axis=2, keepdims=True))  # natural saturation
    path = save_hdr("a.mkv", scene, transfer)
    with av.open(path) as container:
        washed_out = next(container.decode()).to_ndarray(format="rgb24")
    assert np.abs(np.int16(washed_out) - scene).mean() > 10
    assert np.abs(np.int16(*frames_of(path)) - scene).mean() < 3
