"""Writes images as an H.264 video, with the times and the sound of the file that they came from."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, Self

import cv2
from PIL import Image

from utils.boxes import Array
from yolov3.media.decoding import frame_rate, open_video, stamped_frames, video_track
from yolov3.media.frame import SECONDS_KEY, USUAL_RATE
from yolov3.media.images import ImageLike
from yolov3.media.reading import rgb_pixels
from yolov3.media.sound import Sound
from yolov3.media.sources import find_sources
from yolov3.support.errors import UserError
from yolov3.support.runtimes import import_library

_TICK = Fraction(1, 90_000)
_LONGEST_FRAME = 2**30  # ticks, over three hours. MP4 cannot store twice that
_BT601 = 6
# Written in fragments that play by themselves, and made a plain MP4 when it is closed.
_SURVIVES_A_KILL = {
    "movflags": "hybrid_fragmented",
    "frag_duration": "100000",
    "flush_packets": "1",
}
# The next slower preset takes up to twice as long, for a file that is a tenth smaller.
_ENCODING = {"preset": "superfast", "tune": "zerolatency"}  # this tune holds no frames back


class VideoWriter:
    """Writes an MP4 file, frame by frame. The file plays even if the program is killed.

    Use it in a `with` block, or call `close()` at the end.

    Args:
        path: The `.mp4` file to write. It is replaced if it exists.
        like: The source that the frames come from. If it is a video file, the new video gets its
            sound, and each frame gets the time that it has there.
        rate: Frames a second, to space the frames evenly instead.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        like: str | os.PathLike[str] | int | None = None,
        rate: float | Fraction | None = None,
    ) -> None:
        self._path, self._av = Path(path), import_library("av")
        if self._path.suffix.lower() != ".mp4":
            raise UserError(f"{path} must end in .mp4, since the video is written as MP4.")
        if rate is not None and not 0 < rate <= 1000:
            raise UserError(f"A video's rate is over 0 and at most 1000, not {rate}.")
        file = None if like is None else _video_file(like)
        if file and self._path.exists() and self._path.samefile(file):
            raise UserError(f"{path} is the video that is being read. Write to another file.")
        self._is_even, self._last_tick = rate is not None, -1
        self._rate = Fraction(rate or USUAL_RATE).limit_denominator(1001)
        self._source_times: Iterator[float] = iter(())
        self._sound: Sound | None = None
        self._last_frame: Any = None
        self._is_closed = False
        with self._naming_failure(), ExitStack() as stack:
            if file:
                source = stack.enter_context(open_video(file))
                self._rate = self._rate if rate else frame_rate(video_track(source, str(file)))
                stamped = stack.enter_context(closing(stamped_frames(file)))
                self._source_times = (each.seconds for each in stamped)
            self._container = stack.enter_context(
                self._av.open(f"file:{path}", "w", format="mp4", container_options=_SURVIVES_A_KILL)
            )
            self._track = self._container.add_stream(
                "libx264", self._rate, _ENCODING, time_base=_TICK
            )
            self._encoder = self._track.codec_context
            self._encoder.colorspace = _BT601
            if file:
                self._sound = stack.enter_context(closing(Sound(file, source, self._container)))
            stack.callback(self._finish)
            self._open = stack.pop_all()

    def write(self, image: ImageLike, seconds: float | None = None, *, bgr: bool = False) -> None:
        """Add a frame. All frames are scaled to the size of the first.

        Args:
            image: A Pillow image, such as `found.draw()`, or a (height, width, 3) uint8 RGB array.
            seconds: When the frame is shown. An image from `found.draw()` knows its own time. Any
                other image is taken to be the next frame of `like`.
            bgr: Whether the array is in OpenCV's BGR order.
        """
        if self._is_closed:
            raise UserError(f"{self._path} cannot be written, since it has been closed.")
        if seconds is None and not self._is_even:
            own = image.info.get(SECONDS_KEY) if isinstance(image, Image.Image) else None
            seconds = next(self._source_times, None) if own is None else own
        tick = -1 if seconds is None else round(seconds / _TICK)
        if tick <= self._last_tick:  # it has no time, or another video has begun
            tick = 0 if self._last_tick < 0 else self._last_tick + round(1 / self._rate / _TICK)
        with self._naming_failure():
            frame = self._yuv_frame(rgb_pixels(image, bgr))
            if self._last_tick < 0:
                self._encoder.width, self._encoder.height = frame.width, frame.height
            while self._last_frame and tick - self._last_tick > _LONGEST_FRAME:
                self._add(self._last_frame, self._last_tick + _LONGEST_FRAME)
            self._add(frame, tick)

    def close(self) -> None:
        """Finish the file."""
        self._is_closed = True
        with self._naming_failure():
            self._open.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _yuv_frame(self, image: Array) -> Any:
        odd_height, odd_width = image.shape[0] % 2, image.shape[1] % 2
        if odd_height or odd_width:  # the colour format that every player knows needs even sides
            image = cv2.copyMakeBorder(image, 0, odd_height, 0, odd_width, cv2.BORDER_REPLICATE)
        planes = cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420)  # faster than FFmpeg's
        return self._av.VideoFrame.from_numpy_buffer(planes, "yuv420p")

    def _add(self, frame: Any, tick: int) -> None:
        frame.pts, frame.time_base = tick, _TICK
        self._container.mux(self._track.encode(frame))
        self._last_frame, self._last_tick = frame, tick
        if self._sound:
            self._sound.copy_until(float(tick * _TICK))

    def _finish(self) -> None:
        if self._last_tick >= 0:
            self._container.mux(self._track.encode(None))
            if self._sound:
                self._sound.copy_until(float(self._last_tick * _TICK + 1 / self._rate))

    @contextmanager
    def _naming_failure(self) -> Iterator[None]:
        try:
            yield
        except self._av.FFmpegError as error:
            raise UserError(f"{self._path} cannot be written ({error.strerror}).") from None


def _video_file(source: str | os.PathLike[str] | int) -> Path | None:
    """The source as a file, or None if it is a camera, a stream or images, which have no sound."""
    found = find_sources([str(source)])
    if found.failures:
        raise UserError(found.failures[0])
    files = [video for video in found.videos if isinstance(video, Path)]
    return files[0] if len(files) == 1 else None
