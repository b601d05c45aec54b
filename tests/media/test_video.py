import json
import signal
import socket
import struct
import subprocess
import threading
from fractions import Fraction
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest

from tests.helpers import ROOT, blotches, child_environment, python_command, write
from yolov3.media.addresses import Streams
from yolov3.media.images import read_image
from yolov3.media.video import read_video
from yolov3.support.errors import UserError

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
    if ticks := settings.get("ticks"):  # the source's own figure is skewed by its B-frames
        rate = 30 * len(ticks) / (ticks[-1] + 1)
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


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_stopped_run_leaves_a_video_that_plays(predict, trained, number):
    source = save_video("long.mp4", range(3000))
    arguments = ROOT / "predict.py", source, "--model", trained.best, "--json", "-", "--out", "out"
    with subprocess.Popen(
        python_command(*arguments),
        stdout=subprocess.PIPE,
        env=child_environment(),
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as process:
        first = [process.stdout.readline() for _ in range(20)]
        process.send_signal(number)
        written = len(first + process.stdout.readlines())
    lost = written - len(played("out/long.mp4")[0])
    assert 20 <= written < 3000
    if number == signal.SIGKILL:
        assert -1 <= lost <= 4
        assert predict(save_video("a.mp4"), "--out", "out").status == 0  # the lock is free
    else:
        assert (process.returncode, lost) == (130, 0)


def frames_of(path):
    return [frame.image for frame in read_video(path)]


@pytest.mark.parametrize(
    ("a", "b", "c", "d"),
    [m for x in (1, -1) for y in (1, -1) for m in ((x, 0, 0, y), (0, x, y, 0))],
)
def test_each_display_matrix_moves_pixels_as_the_mp4_standard_says(a, b, c, d):
    plain = save_video("plain.mp4", [0], movflags="faststart")
    data = bytearray(plain.read_bytes())
    matrix = [each << 16 for each in (a, b, 0, c, d, 0, 0, 0, 1 << 14)]
    struct.pack_into(">9i", data, data.index(b"tkhd") + 44, *matrix)
    (stored,), (shown,) = frames_of(plain), frames_of(write("a.mp4", bytes(data)))
    ys, xs = np.indices(stored.shape[:2])
    xs, ys = a * xs + c * ys, b * xs + d * ys
    np.testing.assert_array_equal(shown[ys - ys.min(), xs - xs.min()], stored)


@pytest.mark.parametrize(
    "settings",
    [
        {"path": "a.mkv"},
        {"path": "a.mkv", "live": "1"},
        {"path": "a.webm", "codec": "libvpx"},
        {"path": "a.mp4", "movflags": "faststart"},
        {"path": "a.mp4", "movflags": "frag_keyframe+empty_moov"},
        {"path": "a.avi", "codec": "mpeg4"},
        {"path": "a.wmv", "codec": "wmv2"},
        {"path": "a.flv"},
        {"path": "a.ogv", "codec": "libvpx"},
        {"path": "a.ts"},
    ],
    ids=str,
)
def test_a_cut_video_is_named_and_a_whole_one_is_not(settings):
    whole = save_video(ticks=[*range(39), 90], scene=blotches((320, 240)), **settings)
    assert len(frames_of(whole)) >= 40
    data = whole.read_bytes()
    with av.open(whole) as container:
        start_of_last = max(packet.pos or 0 for packet in container.demux())
    cuts = [len(data) * 7 // 10 | 1, start_of_last + 1]
    for cut in cuts if whole.suffix in (".flv", ".ts") else [*cuts, start_of_last]:
        with pytest.raises(UserError, match=r"cut short|broke off"):
            frames_of(write(f"cut{whole.suffix}", data[:cut]))


def test_rtsp_is_asked_for_over_tcp():
    def serve():
        connection, _ = server.accept()
        with connection, connection.makefile("rw", newline="\r\n") as talk:
            for number in (1, 2, 3):  # OPTIONS, DESCRIBE, SETUP
                requests.append("".join(iter(lambda: talk.readline().strip(), "")))
                body = "m=video 0 RTP/AVP 26" if number == 2 else ""
                status = "200 OK" if number < 3 else "404 Not Found"
                talk.write(f"RTSP/1.0 {status}\nCSeq: {number}\nContent-Length: {len(body)}\n\n")
                talk.write(body), talk.flush()

    requests = []
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        with pytest.raises(UserError, match="cannot be opened"):
            frames_of(Streams()[f"rtsp://127.0.0.1:{server.getsockname()[1]}/live"])
    assert "Transport: RTP/AVP/TCP" in requests[2]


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
    assert (
        f"http://{host} (stream 2) cannot be opened as a video (Server returned 404" in result.err
    )
    written = b"".join(path.name.encode() + path.read_bytes() for path in Path("out").iterdir())
    assert b"hunter2" not in written + (result.out + result.err).encode()


def test_a_camera_is_recorded_until_it_stops(predict, monkeypatch):
    capture, source = cv2.VideoCapture, save_video("a.mp4")
    with monkeypatch.context() as patch:
        patch.setattr(cv2, "VideoCapture", lambda n: capture(str(source if n == 1 else "gone.mp4")))
        result = predict("1", "0", "--out", "out", "--confidence", 1, "--every-frame")
    assert "Camera 1 stopped after 12 frames" in result.err
    assert "Camera 0 cannot be opened" in result.err
    frames = played("out/camera-1.mp4")[0]
    assert len(frames) == len(lines()) == 12
    assert np.abs(frames[0] - SCENE).mean() < 12


def test_macos_is_asked_for_the_camera_on_the_main_thread(predict_colour, monkeypatch):
    def opened(_):
        threads.append(threading.current_thread())
        return capture(str(source))

    capture, source, threads = cv2.VideoCapture, save_video("a.mp4"), []
    monkeypatch.setattr(cv2, "VideoCapture", opened)
    monkeypatch.setattr("yolov3.media.camera.platform", SimpleNamespace(system=lambda: "Darwin"))
    assert '"image": "camera 0"' in predict_colour("0", "--json", "-").out
    assert threads[0] is threading.main_thread()
