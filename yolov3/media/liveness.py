"""Tells a live stream from a finished file that a server sends."""

import time
from fractions import Fraction
from typing import Any

from yolov3.media.addresses import Stream
from yolov3.media.timing import Lookahead

_MAY_SERVE_FILES = ("http:", "https:", "tcp:")
_MJPEG_CAMERA, _PLAYLISTS = "mpjpeg", ("hls", "dash")
# A live server may begin with a burst of its last few seconds, but never with more than this.
_LONGEST_BURST_SECONDS = 30
_WINDOW_SECONDS, _WINDOWS = 1, 3
_FILE_SPEED = 2  # times as fast as it plays


def is_live(stream: Stream, track: Any, packets: Lookahead[Any], rate: Fraction) -> bool:
    """Whether a stream has no end. If it states no length, this watches it for a second or so."""
    container = track.container
    kind = container.format.name
    # A fragmented MP4 has no count of frames, and its duration is that of the fragments so far.
    has_duration = container.duration and (track.frames or "mp4" not in kind)
    has_size = (container.size or 0) > 0 and kind not in _PLAYLISTS
    if has_duration or has_size:
        return False
    return not may_be_file(stream, kind) or _arrives_as_it_plays(packets, rate)


def may_be_file(stream: Stream, container_format: str) -> bool:
    """Whether a stream that states no length could still be a finished file."""
    is_for_live = container_format in (_MJPEG_CAMERA, *_PLAYLISTS)
    return not is_for_live and stream.address.lower().startswith(_MAY_SERVE_FILES)


def _arrives_as_it_plays(packets: Lookahead[Any], rate: Fraction) -> bool:
    """A file comes as fast as the network allows, but a camera cannot send the future."""
    read = 0
    for _ in range(_WINDOWS):
        start, before = time.monotonic(), read
        while time.monotonic() - start < _WINDOW_SECONDS:
            if read / rate > _LONGEST_BURST_SECONDS or packets.peek(read) is None:
                return False
            read += 1
        if (read - before) / rate < _FILE_SPEED * (time.monotonic() - start):
            return True
    return False
