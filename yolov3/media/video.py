"""Frames from video files, streams and cameras."""

import math
import re
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import count, islice
from pathlib import Path
from typing import Any, TypeAlias

import cv2
import numpy as np

from utils.boxes import Array
from yolov3.media.frame import Frame
from yolov3.media.truncation import is_cut_short
from yolov3.support.errors import UserError
from yolov3.support.messages import log
from yolov3.support.options import require_between
from yolov3.support.runtimes import import_library, silenced

VideoSource: TypeAlias = Path | str | int
"""A file, a stream's address or a camera's number."""

VIDEO_SUFFIXES = frozenset(
    ".mp4 .m4v .mov .avi .mkv .webm .mpg .mpeg .ts .mts .m2ts .wmv .flv .3gp .ogv"
    " .mjpeg .h264".split()
)
STREAM = re.compile(r"(?i)(https?|rtsps?|rtmps?|rtp|srt|tcp|udp)://")

USUAL_RATE = Fraction(25)
_TIMEOUT_SECONDS, _RETRY_SECONDS = 15, 0.5
_REORDERED_FRAMES = 4


@dataclass(frozen=True, kw_only=True)
class VideoOptions:
    stride: int = 1
    """Take only every N-th frame of a video."""
    every_frame: bool = False
    """Keep every frame of a camera or a live stream, even if that falls behind it. Default: work
    on the newest."""
    reconnect: float = 30
    """For how many seconds to try again when a live stream drops."""

    def __post_init__(self) -> None:
        require_between("stride", self.stride, 1)
        require_between("reconnect", self.reconnect, 0)


def shown_name(source: VideoSource) -> str:
    """A source as messages and results name it: an address goes by its host, to keep out keys."""
    if isinstance(source, str):
        scheme, _, rest = source.partition("://")
        after_password = re.split(r"\?\w+=", rest)[0].rpartition("@")[2]
        return f"{scheme}://{re.split(r'[/?#;]', after_password)[0]}"
    return str(source) if isinstance(source, Path) else f"camera {source}"


def read_video(
    source: VideoSource,
    options: VideoOptions = VideoOptions(),
    stopped: Callable[[], bool] = lambda: False,
) -> Generator[Frame, None, None]:
    """The frames in order. A damaged video gives those that it has, and then raises `UserError`.

    A live stream that drops is opened again, until `stopped`. Its frames' numbers and times go on.
    """
    if isinstance(source, int):
        yield from islice(_read_camera(source), 0, None, options.stride)
        return
    last: Frame | None = None
    last_at, deadline, failure = 0.0, 0.0, None
    while True:
        before, gap = last, 0.0
        try:
            for frame in _read_once(source, options.stride):
                if before:
                    gap = gap or time.monotonic() - last_at
                    _put_after(frame, before, options.stride, gap)
                last, last_at, failure = frame, time.monotonic(), None
                yield frame
        except UserError as error:
            failure = failure if last and last is before else error  # what began the silence
        is_live = last is not None and last.live
        if is_live and last is not before and options.reconnect:
            deadline = time.monotonic() + options.reconnect
            log.warning(
                f"{shown_name(source)} has stopped. Waiting {options.reconnect:g} s for it."
            )
        if is_live and stopped():
            return
        if not is_live or time.monotonic() >= deadline:
            break
        time.sleep(_RETRY_SECONDS)
    if failure:
        raise failure


def _put_after(frame: Frame, before: Frame, frames: int, seconds: float) -> None:
    """Count a new connection's frame from some way after the last one's."""
    frame.number = (frame.number or 0) + (before.number or 0) + frames
    frame.seconds = (frame.seconds or 0) + (before.seconds or 0) + seconds


def _read_once(source: Path | str, stride: int) -> Iterator[Frame]:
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
        rate = stream.average_rate or stream.guessed_rate or USUAL_RATE
        cut = isinstance(source, Path) and is_cut_short(source, container.format.name)
        # A file that is served over HTTP has an end: a length or, unless it is a playlist, a size.
        is_served_file = (container.size or 0) > 0 and container.format.name not in ("hls", "dash")
        live = isinstance(source, str) and not (container.duration or is_served_file)
        length = math.ceil(stream.frames / stride) or None
        for number, seconds, image in _frames(stream, name, rate, cut, stride):
            yield Frame(image, name, number, seconds, rate / stride, length, live=live)


def _frames(
    stream: Any, name: str, rate: Fraction, cut: bool, stride: int
) -> Iterator[tuple[int, float, Array]]:
    """Numbers, times and images: upright, with square pixels, as a player shows them."""
    start, seconds = None, -1 / float(rate)
    converter = import_library("av").video.reformatter.VideoReformatter()  # slow to set up
    for number, frame in enumerate(_decoded(stream, name, cut)):
        if number == 0:
            matrix = frame.side_data.get("DISPLAYMATRIX")
        start = frame.time if start is None else start
        stamped = start is not None and frame.time is not None and frame.time - start > seconds
        seconds = frame.time - start if stamped else seconds + 1 / float(rate)
        if number % stride:
            continue
        width = round(frame.width * (stream.sample_aspect_ratio or 1))
        image = converter.reformat(frame, width, format="rgb24").to_ndarray()
        image = image if matrix is None else _displayed(image, bytes(matrix))
        yield number, seconds, np.ascontiguousarray(image)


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
        start, rate = None, Fraction(max(0, round(camera.get(cv2.CAP_PROP_FPS)))) or USUAL_RATE
        for number in count():
            working, image = camera.read()
            if not working:
                raise UserError(f"Camera {index} stopped after {number:,} frames.")
            start = start or time.monotonic()
            image = cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
            yield Frame(image, shown_name(index), number, time.monotonic() - start, rate, live=True)
    finally:
        camera.release()
