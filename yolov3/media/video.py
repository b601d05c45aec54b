"""Frames from video files, streams and cameras, and drawn frames back into a video."""

import re
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import Any, TypeAlias

import cv2
import numpy as np

from utils.boxes import Array
from yolov3.media.frame import Frame
from yolov3.media.truncation import is_cut_short
from yolov3.support.errors import UserError
from yolov3.support.runtimes import import_library, silenced

VideoSource: TypeAlias = Path | str | int
"""A file, a stream's address or a camera's number."""

VIDEO_SUFFIXES = frozenset(
    ".mp4 .m4v .mov .avi .mkv .webm .mpg .mpeg .ts .mts .m2ts .wmv .flv .3gp .ogv"
    " .mjpeg .h264".split()
)
STREAM = re.compile(r"(?i)(https?|rtsps?|rtmps?|rtp|srt|tcp|udp)://")

_USUAL_RATE = Fraction(25)
_TICK = Fraction(1, 90_000)
_TIMEOUT_SECONDS = 15
_BT601 = 6
# Written in fragments that play by themselves, and made a plain MP4 when it is closed.
_SURVIVES_A_KILL = {
    "movflags": "hybrid_fragmented",
    "frag_duration": "100000",
    "flush_packets": "1",
}
_ENCODING = {"preset": "veryfast", "tune": "zerolatency"}  # holds no frames back
_REORDERED_FRAMES = 4


def shown_name(source: VideoSource) -> str:
    """A source as messages and results name it: an address goes by its host, to keep out keys."""
    if isinstance(source, str):
        scheme, _, rest = source.partition("://")
        after_password = re.split(r"\?\w+=", rest)[0].rpartition("@")[2]
        return f"{scheme}://{re.split(r'[/?#;]', after_password)[0]}"
    return str(source) if isinstance(source, Path) else f"camera {source}"


def read_video(source: VideoSource) -> Generator[Frame, None, None]:
    """Every frame. A damaged video gives those that it has, and then raises `UserError`."""
    if isinstance(source, int):
        yield from _read_camera(source)
        return
    import certifi

    av = import_library("av")
    name = shown_name(source)
    address = f"file:{source}" if isinstance(source, Path) else source
    # Over UDP, which FFmpeg tries first, RTSP loses whatever comes while we are busy.
    options = {"tls_verify": "1", "ca_file": certifi.where(), "rtsp_flags": "prefer_tcp"}
    try:
        container = av.open(address, options=options, timeout=_TIMEOUT_SECONDS)
    except av.FFmpegError as error:
        way_out = "Copy it again" if isinstance(source, Path) else "Check the address"
        raise UserError(
            f"{name} cannot be opened as a video ({error.strerror}). {way_out}."
        ) from None
    with container:
        stream: Any = container.streams.best("video")
        if stream is None or stream.codec_context is None:
            raise UserError(f"{name} holds no video that can be decoded.")
        rate = stream.average_rate or stream.guessed_rate or _USUAL_RATE
        cut = isinstance(source, Path) and is_cut_short(source, container.format.name)
        yield from _frames(stream, name, rate, cut)


@contextmanager
def video_writer(path: Path, rate: Fraction | None) -> Iterator[Callable[[Array, float], None]]:
    """A function that adds an RGB frame at a time in seconds. However it ends, the file plays."""
    import av

    with _naming_failure(path), ExitStack() as stack:
        container = av.open(f"file:{path}", "w", format="mp4", container_options=_SURVIVES_A_KILL)
        stack.enter_context(container)
        stream = container.add_stream("libx264", rate or _USUAL_RATE, _ENCODING, time_base=_TICK)
        stream.codec_context.colorspace = _BT601
        last_tick = -1

        def add(image: Array, seconds: float) -> None:
            nonlocal last_tick
            # The colour format that every player knows needs even sides.
            image = np.pad(image, [(0, side % 2) for side in image.shape[:2]] + [(0, 0)], "edge")
            if last_tick < 0:
                stream.height, stream.width = image.shape[:2]
                stack.callback(lambda: container.mux(stream.encode(None)))
            frame = av.VideoFrame.from_ndarray(image)
            frame.pts = last_tick = max(last_tick + 1, round(seconds / _TICK))
            frame.time_base = _TICK
            container.mux(stream.encode(frame))

        yield add


@contextmanager
def _naming_failure(path: Path) -> Iterator[None]:
    import av

    try:
        yield
    except av.FFmpegError as error:
        raise UserError(f"{path} cannot be written ({error.strerror}).") from None


def _frames(stream: Any, name: str, rate: Fraction, cut: bool) -> Iterator[Frame]:
    """Upright, with square pixels, as a player shows them."""
    start, seconds = None, -1 / float(rate)
    for number, frame in enumerate(_decoded(stream, name, cut)):
        if number == 0:
            matrix = frame.side_data.get("DISPLAYMATRIX")
        start = frame.time if start is None else start
        stamped = start is not None and frame.time is not None and frame.time - start > seconds
        seconds = frame.time - start if stamped else seconds + 1 / float(rate)
        width = round(frame.width * (stream.sample_aspect_ratio or 1))
        image = frame.to_ndarray(format="rgb24", width=width)
        image = image if matrix is None else _displayed(image, bytes(matrix))
        yield Frame(np.ascontiguousarray(image), name, number, seconds, rate, stream.frames or None)


def _displayed(image: Array, matrix: bytes) -> Array:
    """Turned and mirrored by a display matrix, which takes x, y to ax + cy, bx + dy."""
    a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
    if abs(b) > abs(a):
        image, a, d = image.swapaxes(0, 1), c, b
    return image[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]


def _decoded(stream: Any, name: str, damaged: bool) -> Iterator[Any]:
    """Every frame that can be decoded."""
    import av

    decoded, intact_after = 0, 0
    try:
        for packet in stream.container.demux(stream):
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                damaged |= decoded > 0  # a stream is usually joined between two key frames
                continue
            damaged |= packet.is_corrupt
            decoded += len(frames)
            if any(frame.is_corrupt for frame in frames):  # near the end, this is a sign of a cut
                intact_after = decoded + _REORDERED_FRAMES
            yield from frames
    except av.FFmpegError as error:
        with suppress(av.FFmpegError):
            yield from (frames := stream.decode(None))  # what the decoder still held
            decoded += len(frames)
        raise UserError(f"{name} broke off after {decoded:,} frames ({error.strerror}).") from None
    if damaged or not decoded or decoded < intact_after:
        raise UserError(f"{name} is cut short or damaged: {decoded:,} frames could be read.")


def _read_camera(index: int) -> Iterator[Frame]:
    with silenced():
        camera = cv2.VideoCapture(index)
    try:
        if not camera.isOpened():
            raise UserError(
                f"Camera {index} cannot be opened. Is it there, allowed, and not in use?"
            )
        start, rate = None, Fraction(max(0, round(camera.get(cv2.CAP_PROP_FPS)))) or _USUAL_RATE
        for number in count():
            working, image = camera.read()
            if not working:
                raise UserError(f"Camera {index} stopped after {number:,} frames.")
            start = start or time.monotonic()
            image = cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
            yield Frame(image, shown_name(index), number, time.monotonic() - start, rate)
    finally:
        camera.release()
