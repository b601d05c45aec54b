import json
import signal
import subprocess
import threading
from fractions import Fraction
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from tests.helpers import ROOT, blotches, child_environment, python_command, write
from yolov3.data.images import read_image
from yolov3.inference.video import shown_name

SCENE = blotches((96, 64))


def save_video(path, ticks=range(12), rate=30, scene=SCENE, codec="libx264", turn=0, **options):
    Path(path).parent.mkdir(exist_ok=True)
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate, width=scene.shape[1], height=scene.shape[0])
        if turn:
            stream.set_display_rotation(turn)
        for tick in ticks:
            frame = av.VideoFrame.from_ndarray(np.roll(scene, tick, axis=1))
            frame.pts = tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return Path(path)


def played(path):
    """Frames, their seconds and the rate, as OpenCV's own decoder gives them."""
    player, frames, seconds = cv2.VideoCapture(str(path)), [], []
    while (frame := player.read()[1]) is not None:
        frames.append(frame[..., ::-1].astype(int))
        seconds.append(player.get(cv2.CAP_PROP_POS_MSEC) / 1000)
    return frames, seconds, player.get(cv2.CAP_PROP_FPS)


def lines(folder="out"):
    return [json.loads(line) for line in Path(folder, "detections.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(
    "settings",
    [
        {"path": "a.mp4", "rate": Fraction(30000, 1001)},
        {"path": "a.mp4", "ticks": [0, 1, 2, 9, 10, 30, 31]},
        {"path": "a.mov", "turn": 90},
        {"path": "a.mp4", "turn": -90},
        {"path": "a.mp4", "turn": 180},
        {"path": "a.avi", "codec": "mpeg4", "rate": 12, "scene": blotches((97, 65))},
        {"path": "a.ts"},
        {"path": "a.mkv"},
    ],
    ids=str,
)
def test_a_video_keeps_its_frames_times_and_orientation(predict, settings):
    source = save_video(**settings)
    assert predict(source, "--out", "out", "--confidence", 1).status == 0
    expected, seconds, rate = played(source)
    frames, our_seconds, our_rate = played(next(Path("out").glob("*.mp4")))
    height, width, _ = expected[0].shape
    assert [(each["frame"], each["width"]) for each in lines()] == [
        (number, width) for number in range(len(frames))
    ]
    assert our_seconds == pytest.approx(np.subtract(seconds, seconds[0]), abs=0.002)
    assert [each["seconds"] for each in lines()] == pytest.approx(our_seconds, abs=0.002)
    assert our_rate == pytest.approx(rate, rel=0.1 if "ticks" in settings else 0.001)
    for ours, theirs in zip(frames, expected, strict=True):
        assert np.abs(ours[:height, :width] - theirs).mean() < 8


def test_a_folders_videos_are_drawn_on_and_a_damaged_one_is_named(predict, photos):
    whole = save_video(
        photos / "good.mp4", scene=read_image(photos / "a.jpg"), movflags="faststart"
    )
    write(photos / "cut.mp4", whole.read_bytes()[:-300])
    write(photos / "empty.mov", "")
    write(photos / "code.ts", "let a = 1")
    result = predict(photos, "--out", "out")
    assert result.status == 1
    assert "cut.mp4 is cut short or damaged" in result.err
    assert "empty.mov cannot be opened as a video" in result.err
    assert "2 inputs could not be read" in result.err
    assert np.abs(played("out/good.mp4")[0][0] - played(whole)[0][0]).max() > 100
    cut = [line for line in lines() if line["image"].endswith("cut.mp4")]
    assert 0 < len(cut) == len(played("out/cut.mp4")[0]) < 12


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_leaves_a_video_that_plays(trained, number):
    source = save_video("long.mp4", range(3000))
    arguments = ROOT / "predict.py", source, "--model", trained.best, "--json", "-", "--out", "out"
    with subprocess.Popen(
        python_command(*arguments), stdout=subprocess.PIPE, env=child_environment()
    ) as process:
        first = [process.stdout.readline() for _ in range(5)]
        process.send_signal(number)
        written = len(first + process.stdout.readlines())
    assert process.returncode == 130
    assert 5 <= len(played("out/long.mp4")[0]) == written < 3000


def test_a_stream_is_read_and_its_secrets_are_kept_out(predict):
    save_video("served/hunter2.ts")
    handler = partial(SimpleHTTPRequestHandler, directory="served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.RequestHandlerClass.func.log_message = lambda *_: None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        good, bad = (f"http://me:hunter2@{host}/{n}?key=hunter2" for n in ("hunter2.ts", "gone"))
        result = predict(good, bad, "--out", "out", "--csv")
        server.shutdown()
    assert [line["image"] for line in lines()] == [f"http://{host}"] * 12
    assert f"http://{host} cannot be opened as a video (Server returned 404" in result.err
    written = b"".join(path.name.encode() + path.read_bytes() for path in Path("out").iterdir())
    assert b"hunter2" not in written + (result.out + result.err).encode()


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("rtsp://admin:p@ss/w#rd@camera:554/live", "rtsp://camera:554"),
        ("rtmp://host/live/secret-key", "rtmp://host"),
        ("srt://host:9000?passphrase=se@cret", "srt://host:9000"),
    ],
)
def test_an_address_goes_by_its_host(address, shown):
    assert shown_name(address) == shown


def test_a_camera_is_recorded_until_it_stops(predict, monkeypatch):
    capture, source = cv2.VideoCapture, save_video("a.mp4")
    with monkeypatch.context() as patch:
        patch.setattr(cv2, "VideoCapture", lambda n: capture(str(source if n == 1 else "gone.mp4")))
        result = predict("1", "0", "--out", "out", "--confidence", 1)
    assert "Camera 1 stopped after 12 frames" in result.err
    assert "Camera 0 cannot be opened" in result.err
    frames = played("out/camera-1.mp4")[0]
    assert len(frames) == len(lines()) == 12
    assert np.abs(frames[0] - SCENE).mean() < 12
