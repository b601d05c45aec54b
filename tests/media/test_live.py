"""Live streams, from a real RTSP server on loopback."""

import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import closing, suppress
from itertools import count, islice

import av
import numpy as np
import pytest

from tests.helpers import write
from tests.inference.test_stream import DETECTOR
from tests.media.test_video import SCENE, lines, played
from yolov3 import ObjectCounter
from yolov3.support.errors import UserError
from yolov3.support.prefetch import prefetch

RATE = 25


class Camera:
    """MediaMTX, and a thread that publishes to it."""

    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.address = f"rtsp://127.0.0.1:{self.port}/camera"

    def start(self):
        others = "".join(f"{name}: no\n" for name in ("rtmp", "hls", "webrtc", "srt"))
        own = f"rtspAddress: 127.0.0.1:{self.port}\nrtspTransports: [tcp]\npaths: {{camera: }}\n"
        self.server = subprocess.Popen(
            ["mediamtx", write("server.yml", own + others)], stdout=subprocess.PIPE
        )
        next(line for line in self.server.stdout if b"listener opened" in line)
        self.publisher = threading.Thread(target=self.publish, daemon=True)
        self.publisher.start()
        next(line for line in self.server.stdout if b"is publishing" in line)

    def publish(self):
        with (
            suppress(av.FFmpegError),
            av.open(self.address, "w", "rtsp", {"rtsp_transport": "tcp"}) as out,
        ):
            stream = out.add_stream(
                "libx264", RATE, {"tune": "zerolatency", "g": "5"}, width=96, height=64
            )
            start = time.monotonic()
            for number in count():
                time.sleep(max(0, start + number / RATE - time.monotonic()))
                out.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(SCENE, number, axis=1))))

    def stop(self):
        self.server.kill()
        self.server.communicate()
        self.publisher.join()


@pytest.fixture
def camera():
    if not shutil.which("mediamtx"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the RTSP server mediamtx")
    (camera := Camera()).start()
    yield camera
    if camera.server.poll() is None:
        camera.stop()


@pytest.mark.slow
@pytest.mark.parametrize("every_frame", [False, True])
def test_a_slow_reader_gets_the_newest_frame_or_on_request_every_one(camera, capsys, every_frame):
    numbers = []
    with closing(DETECTOR.stream(camera.address, every_frame=every_frame)) as results:
        for found in islice(results, 6):
            numbers.append(found.frame)
            time.sleep(5 / RATE)
    assert numbers == [*range(6)] if every_frame else numbers[-1] > 15
    skipped = f"Skipped {numbers[-1] - 5} of {numbers[-1] + 1} frames of rtsp://127.0.0.1"
    assert (skipped in capsys.readouterr().err) != every_frame


@pytest.mark.slow
def test_a_dropped_stream_is_taken_up_again_and_in_the_end_given_up(camera, capsys):
    results = DETECTOR.stream(camera.address, reconnect=4)
    seen = list(islice(results, 3))
    camera.stop()
    time.sleep(0.5)
    camera.start()
    seen += islice(results, 10)
    camera.stop()
    with suppress(UserError):  # whether a dead server is an error or an end depends on the moment
        seen += results
    assert len(seen) >= 13
    assert np.all(np.diff([each.frame for each in seen]) > 0)
    assert 0 < min(gaps := np.diff([each.seconds for each in seen])) < 0.5 <= max(gaps)
    assert capsys.readouterr().err.count("has stopped. Waiting 4 s") == 2


@pytest.mark.slow
def test_a_stream_is_tracked_and_recorded_until_it_ends(camera, predict, monkeypatch):
    def stop_at_the_tenth(counter, found):
        update(counter, found)
        if next(calls) == 10:
            camera.stop()

    update, calls = ObjectCounter.update, count(1)
    monkeypatch.setattr(ObjectCounter, "update", stop_at_the_tenth)
    result = predict(camera.address, "--line", "0,30,90,30", "--reconnect", 0, "--out", "out")
    assert f"tracked over {len(lines())} frames" in result.out
    assert len(played("out/stream.mp4")[0]) == len(lines()) >= 10


def test_only_perishable_items_give_way():
    def items():
        yield from (1, 2, 3, "error", 4)
        finished.set()

    finished = threading.Event()
    taken = []
    for item in prefetch(items(), lambda each: isinstance(each, int)):
        taken.append(item)
        finished.wait(0.05)
    assert taken[-3:] == [3, "error", 4]
