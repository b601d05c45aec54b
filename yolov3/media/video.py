"""Frames from video files, streams and cameras."""

import math
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeAlias

from yolov3.media.addresses import Stream
from yolov3.media.camera import Camera
from yolov3.media.decoding import Display, decoded_frames, frame_rate, open_video, video_track
from yolov3.media.frame import Frame
from yolov3.media.liveness import is_live, may_be_file
from yolov3.media.timing import Lookahead, by_clock, by_stamps
from yolov3.media.truncation import is_cut_short
from yolov3.support.errors import UserError
from yolov3.support.messages import log
from yolov3.support.options import require_between

VideoSource: TypeAlias = Path | Stream | Camera
"""Each prints as the name that messages and results use."""

VIDEO_SUFFIXES = frozenset(
    ".mp4 .m4v .mov .avi .mkv .webm .mpg .mpeg .ts .mts .m2ts .wmv .flv .3gp .ogv"
    " .mjpeg .h264".split()
)
_RETRY_SECONDS = 0.5
_NO_TIMESTAMPS = 0x80  # the flag of a format for which FFmpeg invents 25 frames a second


@dataclass(frozen=True, kw_only=True)
class VideoOptions:
    stride: int = 1
    """Use only every N-th frame of a video, or of images that are tracked as one."""
    every_frame: bool = False
    """Use every frame of a camera or a live stream, even if the results then lag behind. By
    default, frames that arrive while the model is busy are skipped."""
    reconnect: float = 30
    """When a live stream drops, keep trying to reconnect for this many seconds."""

    def __post_init__(self) -> None:
        require_between("stride", self.stride, 1)
        require_between("reconnect", self.reconnect, 0)


def read_video(
    source: VideoSource,
    options: VideoOptions = VideoOptions(),
    stopped: Callable[[], bool] = lambda: False,
) -> Generator[Frame, None, None]:
    """The frames in order. A damaged video gives those that it has, and then raises `UserError`.

    A live stream that drops is opened again, unless `stopped()` is true. The numbers and times of
    its frames then go on from the last one's.
    """
    if isinstance(source, Camera):
        yield from islice(source.frames(), 0, None, options.stride)
        return
    reader = _Reader(source, options.stride)
    last: Frame | None = None
    last_at, deadline, failure = 0.0, 0.0, None
    while True:
        before, gap = last, 0.0
        try:
            for frame in reader.frames():
                if before:
                    gap = gap or time.monotonic() - last_at
                    _put_after(frame, before, options.stride, gap)
                last, last_at, failure = frame, time.monotonic(), None
                yield frame
        except UserError as error:
            failure = failure if last and last is before else error  # what began the silence
        if not (last and reader.live):
            break
        if last is not before and options.reconnect:
            deadline = time.monotonic() + options.reconnect
            log.warning(f"{source} has stopped. Waiting {options.reconnect:g} s for it.")
        if stopped():
            return
        if time.monotonic() >= deadline:
            break
        time.sleep(_RETRY_SECONDS)
    if failure:
        raise failure


def _put_after(frame: Frame, before: Frame, frames: int, seconds: float) -> None:
    """Count a new connection's frame on from the last frame before it, past a gap."""
    frame.number = (frame.number or 0) + (before.number or 0) + frames
    frame.seconds = (frame.seconds or 0) + (before.seconds or 0) + seconds


class _Reader:
    """Reads a file or a stream, and keeps what one connection must know of the earlier ones."""

    def __init__(self, source: Path | Stream, stride: int) -> None:
        self._source, self._stride = source, stride
        self._display = Display()
        self._beginning: tuple[int | None, bytes] | None = None
        """The first packet of the last connection, if that may have been a whole file."""
        self.live = False

    def frames(self) -> Iterator[Frame]:
        """Open the source, and read it to its end. Any failure is a `UserError`."""
        try:
            yield from self._frames()
        except UserError:
            raise
        except Exception as error:
            # The text of another library's error may quote the address.
            reason = repr(error) if isinstance(self._source, Path) else type(error).__name__
            raise UserError(f"{self._source} cannot be read as a video ({reason}).") from None

    def _frames(self) -> Iterator[Frame]:
        source, name, stride = self._source, str(self._source), self._stride
        with open_video(source) as container:
            track = video_track(container, name)
            packets, rate = Lookahead(container.demux(track)), frame_rate(track)
            kind, beginning = container.format.name, None
            if isinstance(source, Stream):
                self.live = self.live or is_live(source, track, packets, rate)
                first = packets.peek(0)
                if first and may_be_file(source, kind):
                    beginning = first.pts, bytes(first)
            if beginning and beginning == self._beginning:
                self.live = False  # it was a file that came slowly, and we have all of it
                return
            cut = isinstance(source, Path) and is_cut_short(source, kind)
            decoded = decoded_frames(track, packets, name, cut)
            uses_clock = self.live and container.format.flags & _NO_TIMESTAMPS
            timed = by_clock(decoded) if uses_clock else by_stamps(decoded, float(1 / rate))
            length = math.ceil(track.frames / stride) or None
            for number, (frame, seconds, _) in islice(enumerate(timed), 0, None, stride):
                image = self._display.image(frame, track.sample_aspect_ratio)
                yield Frame(image, name, number, seconds, rate / stride, length, live=self.live)
            self._beginning = beginning
