"""Files and live streams, from a web server on loopback."""

import shutil
import ssl
import subprocess
import threading
import time
from contextlib import ExitStack, closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from tests.inference.test_stream import DETECTOR
from tests.media.test_video import SCENE, lines, played, save_video
from yolov3.media.addresses import Streams
from yolov3.media.video import read_video
from yolov3.support.errors import UserError

FRAGMENTS = {"movflags": "frag_keyframe+empty_moov", "frag_duration": "200000"}


@pytest.fixture
def serve():
    """Starts a server that sends `chunks()`, by default with no length, and gives its address."""

    def start(chunks, kind="video/any", tls=None, length=None):
        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_GET(self):
                self.close_connection = True
                self.send_response(200)
                self.send_header("Content-Type", kind)
                if length:
                    self.send_header("Content-Length", str(length))
                    self.end_headers()
                    self.wfile.writelines(chunks())
                    return
                self.send_header("Transfer-Encoding", "chunked")
                self.end_headers()
                with suppress(OSError):
                    for chunk in chunks():
                        self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
                    self.wfile.write(b"0\r\n\r\n")

            def log_message(self, *_):
                pass

        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        stack.callback(server.shutdown)
        return f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"

    with ExitStack() as stack:
        yield start


def paced(path, seconds, burst=0):
    """A file's chunks, spread over some seconds, but for a share that is sent at once."""
    chunks = np.array_split(np.frombuffer(path.read_bytes(), np.uint8), 100)
    for number, chunk in enumerate(chunks):
        time.sleep(0 if number < 100 * burst else seconds / 100)
        yield chunk.tobytes()


@pytest.mark.parametrize(
    "settings",
    [
        {"path": "a.ts"},
        {"path": "a.ts", "ticks": range(200), "rate": 5},
        {"path": "a.mkv", "live": "1"},
        {"path": "a.mp4", **FRAGMENTS},
        {"path": "a.flv", "flvflags": "no_duration_filesize"},
        {"path": "a.h264"},
    ],
    ids=str,
)
def test_a_finished_file_in_chunks_gives_every_frame_once(serve, settings):
    settings = {"ticks": range(40), **settings}
    path = save_video(**settings)
    frames = list(islice(read_video(Streams()[serve(lambda: paced(path, 0))]), 300))
    assert [frame.seconds for frame in frames] == [frame.seconds for frame in read_video(path)]
    assert len(frames) == len(settings["ticks"])
    assert not any(frame.live for frame in frames)


def test_a_file_whose_download_breaks_is_named(serve):
    path = save_video("a.ts", range(60))
    address = serve(lambda: islice(paced(path, 0), 70), length=path.stat().st_size)
    errors = []
    assert 20 < len(list(DETECTOR.stream(address, on_error=errors.append))) < 60
    assert "broke off" in str(*errors)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"path": "a.ts"}, {"path": "a.mp4", **FRAGMENTS}], ids=str)
def test_a_stream_that_comes_as_it_plays_is_live_despite_a_first_burst(serve, settings):
    path = save_video(ticks=range(300), rate=10, **settings)
    with closing(read_video(Streams()[serve(lambda: paced(path, 30, burst=0.3))])) as frames:
        assert next(frames).live


@pytest.mark.slow
def test_a_file_that_comes_slowly_is_not_played_twice(serve):
    path = save_video("a.ts", range(90), rate=10)
    frames = list(islice(read_video(Streams()[serve(lambda: paced(path, 9, burst=0.7))]), 100))
    assert (len(frames), frames[0].live) == (90, True)


@pytest.mark.slow
def test_an_mjpeg_camera_is_timed_by_the_clock(serve):
    def parts():
        jpeg = cv2.imencode(".jpg", SCENE)[1].tobytes()
        for _ in range(8):
            sent.append(time.monotonic())
            head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
            yield head + jpeg + b"\r\n"
            time.sleep(0.3)

    sent, camera = [], Streams()[serve(lambda: parts(), "multipart/x-mixed-replace;boundary=frame")]
    with closing(read_video(camera)) as frames:
        seconds = [frame.seconds for frame in islice(frames, 10)]  # two after it reconnects
    assert seconds == pytest.approx(np.subtract(sent[:10], sent[0]), abs=0.5)


def test_two_channels_of_one_recorder_stay_two_sources(serve, predict_colour):
    path = save_video("a.ts")
    host = serve(lambda: paced(path, 0))
    channels = [f"{host}/user=me&password=hunter2&channel={number}" for number in (1, 2)]
    names = [host] * 12 + [f"{host} (stream 2)"] * 12
    assert [found.source for found in DETECTOR.stream(iter(channels))] == names
    unclear = f"{host}/user=me&password=My@hunter2&channel=3"
    result = predict_colour(*channels, unclear, "--line", "0,9,90,9", "--csv", "--out", "out")
    assert [line["image"] for line in lines()] == names + ["stream 3"] * 12
    assert all(f'"{name}"' in Path("out/counts.json").read_text() for name in names)
    assert [len(played(video)[0]) for video in Path("out").glob("*.mp4")] == [12] * 3
    written = b"".join(path.name.encode() + path.read_bytes() for path in Path("out").iterdir())
    assert b"hunter2" not in written + (result.out + result.err).encode()


def test_an_unforeseen_error_does_not_quote_the_address(monkeypatch):
    def fail(address, **_):
        raise ValueError(address)

    monkeypatch.setattr(av, "open", fail)
    with pytest.raises(UserError, match=r"^rtsp://127.0.0.1 cannot be read .* \(ValueError\).$"):
        next(DETECTOR.stream("rtsp://me:hunter2@127.0.0.1/live"))


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_a_private_certificate_is_trusted_only_when_it_is_named(serve, monkeypatch):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj"
    names = "/CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(f"{make} {names}".split(), check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    path = save_video("a.ts")
    stream = Streams()[serve(lambda: paced(path, 0), tls=tls)]
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    with pytest.raises(UserError, match="private certificate, set SSL_CERT_FILE"):
        next(read_video(stream))
    monkeypatch.setenv("SSL_CERT_FILE", "cert.pem")
    assert len(list(read_video(stream))) == 12


def test_a_protocol_that_pyav_lacks_is_named(monkeypatch):
    def lacking(address, **_):
        raise av.ProtocolNotFoundError(0, "Protocol not found", address)

    monkeypatch.setattr(av, "open", lacking)
    with pytest.raises(UserError, match=r"built without srt://\. Use the camera's RTSP"):
        next(DETECTOR.stream("srt://127.0.0.1:9000?passphrase=hunter2"))
