"""Opens a video with FFmpeg, and turns its packets into the images that a player shows."""

import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from errno import EIO
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from utils.boxes import Array, Size
from yolov3.media.addresses import Stream
from yolov3.media.frame import USUAL_RATE
from yolov3.media.timing import Timed, by_stamps
from yolov3.support.errors import UserError
from yolov3.support.runtimes import import_library

_TIMEOUT_SECONDS = 15
_ENCRYPTED = ("https:", "rtsps:", "rtmps:")
_REORDERED_FRAMES = 4
_BT709, _PQ, _HLG = 1, 16, 18  # FFmpeg's numbers


def open_video(source: Path | Stream) -> Any:
    """A PyAV container, for the caller to close."""
    import certifi

    av = import_library("av")
    address = f"file:{source}" if isinstance(source, Path) else source.address
    options = {
        "tls_verify": "1",
        "ca_file": os.environ.get("SSL_CERT_FILE") or certifi.where(),
        "rtsp_flags": "prefer_tcp",  # over UDP, RTSP loses whatever comes while we are busy
    }
    # PyAV 18 refuses a title that is not UTF-8. Later versions read it, and lack the argument.
    lenient = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
    try:
        return av.open(address, options=options, timeout=_TIMEOUT_SECONDS, **lenient)
    except av.FFmpegError as error:
        if isinstance(source, Path):
            advice = "Copy it again."
        elif isinstance(error, av.ProtocolNotFoundError):
            advice = (
                f"This PyAV was built without {address.partition(':')[0]}://. Use the camera's"
                " RTSP address, or relay the stream as RTSP with a server such as MediaMTX."
            )
        elif error.errno == EIO and address.lower().startswith(_ENCRYPTED):
            advice = (
                "The secure connection failed. If the server has a private certificate, set"
                " SSL_CERT_FILE to a PEM file that holds it or its issuer."
            )
        else:
            advice = "Check the address."
        raise UserError(
            f"{source} cannot be opened as a video ({error.strerror}). {advice}"
        ) from None


def video_track(container: Any, name: str) -> Any:
    """A container's main video, which PyAV calls a stream."""
    track = container.streams.best("video")
    if track is None or track.codec_context is None:
        raise UserError(f"{name} holds no video that can be decoded.")
    return track


def frame_rate(track: Any) -> Fraction:
    """The frames a second that a video track states."""
    return track.average_rate or track.guessed_rate or USUAL_RATE


def decoded_frames(
    track: Any, packets: Iterable[Any], name: str, damaged: bool = False
) -> Iterator[Any]:
    """Every frame that can be decoded. If the video is damaged, `UserError` follows them."""
    import av

    decoded, intact_after = 0, 0
    kind = track.container.format.name
    unexplained_breaks: list[int] = []
    try:
        for number, packet in enumerate(packets):
            # Joining two transport streams breaks their packet counter, just before a key frame.
            if packet.is_corrupt:
                unexplained_breaks.append(number)
            if packet.is_keyframe and kind == "mpegts":
                unexplained_breaks = [at for at in unexplained_breaks if at < number - 2]
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                damaged |= decoded > 0  # a live stream usually begins between two key frames
                continue
            if kind == "avi":  # it stores no display times, and B-frames get shuffled ones
                for frame in frames:
                    frame.pts = frame.dts
            decoded += len(frames)
            if any(frame.is_corrupt for frame in frames):  # near the end, this is a sign of a cut
                intact_after = decoded + _REORDERED_FRAMES
            yield from frames
    except av.FFmpegError as error:
        with suppress(av.FFmpegError):
            held_back = track.decode(None)
            decoded += len(held_back)
            yield from held_back
        raise UserError(f"{name} broke off after {decoded:,} frames ({error.strerror}).") from None
    if damaged or unexplained_breaks or not decoded or decoded < intact_after:
        raise UserError(f"{name} is cut short or damaged: {decoded:,} frames could be read.")


def stamped_frames(path: Path) -> Generator[Timed, None, None]:
    """A file's frames with their times, as far as it can be read. It is opened on first use."""
    with suppress(UserError), open_video(path) as container:
        track = video_track(container, str(path))
        frames = decoded_frames(track, container.demux(track), str(path))
        yield from by_stamps(frames, float(1 / frame_rate(track)))


class Display:
    """Makes RGB images of one source's frames: upright, with square pixels, and not HDR.

    Every image has the size of the first, so that regions and tracks keep their place in the scene
    when a camera changes its resolution.
    """

    def __init__(self) -> None:
        self._converter = import_library("av").video.reformatter.VideoReformatter()  # slow to make
        self._size: Size | None = None
        self._matrix = 1, 0, 0, 1

    def image(self, frame: Any, pixel_aspect: Fraction | None) -> Array:
        """(height, width, 3) uint8 RGB."""
        if self._size is None:
            self._size = round(frame.width * (pixel_aspect or 1)), frame.height
            if matrix := frame.side_data.get("DISPLAYMATRIX"):
                a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
                self._matrix = a, b, c, d
        is_hdr = frame.color_trc in (_PQ, _HLG)
        colours = {"dst_color_trc": _BT709, "dst_color_primaries": _BT709} if is_hdr else {}
        image = self._converter.reformat(frame, *self._size, "rgb24", **colours).to_ndarray()
        # The display matrix turns and mirrors: it takes x, y to ax + cy, bx + dy.
        a, b, c, d = self._matrix
        if abs(b) > abs(a):
            image, a, d = image.swapaxes(0, 1), c, b
        return np.ascontiguousarray(image[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1])
