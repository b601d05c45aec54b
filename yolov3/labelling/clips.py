"""The moments of a video that may be labelled, and the frame at each."""

import math
import os
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from utils.boxes import Array
from yolov3.data.frame_names import frame_name
from yolov3.media.decoding import Display, frame_rate, open_video, video_track
from yolov3.support.errors import UserError
from yolov3.support.runtimes import import_library

GAP_SECONDS = 2
"""Frames that lie closer together than this are always in one part of their clip."""

_PARTS, _PART_SECONDS = 10, (6, 60)
_MOST_MOMENTS, _LEAST_STEP_SECONDS = 1500, 0.5
_LONGEST_STEM = 40
# Some containers seek to a frame that cannot be decoded, so that decoding begins too late.
_SECONDS_BACK = (0, 15)


class Clip:
    """A video file. Only the frames that are asked for are decoded."""

    def __init__(self, path: Path) -> None:
        self.path, self._display, self._lock = path, Display(), threading.Lock()
        with self._opened() as track:
            self.seconds = _length(track)
        with path.open("rb") as file:  # two cameras' files often have one name
            digest = zlib.crc32(file.read(2**20) + str(path.stat().st_size).encode())
        stem = os.fsencode(path.stem).decode(errors="ignore")[:_LONGEST_STEM].lstrip(".")
        self._name = f"{stem}-{digest % 16**6:06x}"

    def moments(self) -> Iterator[tuple[float, str]]:
        """Seconds from the start, evenly spread but for the gaps, and each one's file name."""
        part_seconds = float(np.clip(self.seconds / _PARTS, *_PART_SECONDS))
        step = max(_LEAST_STEP_SECONDS, self.seconds / _MOST_MOMENTS)
        for number in range(max(1, math.ceil(self.seconds / step))):
            part, into_part = divmod(number * step, part_seconds)
            if into_part < part_seconds - GAP_SECONDS:
                yield number * step, frame_name(self._name, int(part), number * step)

    def frame_at(self, seconds: float) -> Array:
        """What a player shows at that time, as (height, width, 3) uint8 RGB."""
        for back in _SECONDS_BACK:
            if seconds > back and (found := self._sought(seconds, seconds - back)) is not None:
                return found
        with self._opened() as track:
            if (frame := _shown_at(track, seconds, from_start=True)) is None:
                raise UserError(f"{self.path} has no frame at {seconds:.1f} s. Copy it again.")
            return self._pixels(frame, track)

    def _sought(self, seconds: float, key_frame_before: float) -> Array | None:
        with suppress(UserError), self._opened() as track:  # a raw stream cannot seek
            offset = round(key_frame_before / track.time_base) + (track.start_time or 0)
            track.container.seek(offset, stream=track)
            if (frame := _shown_at(track, seconds, from_start=False)) is not None:
                return self._pixels(frame, track)
        return None

    def _pixels(self, frame: Any, track: Any) -> Array:
        with self._lock:
            return self._display.image(frame, track.sample_aspect_ratio)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        av = import_library("av")
        try:
            with open_video(self.path) as container:
                track = video_track(container, str(self.path))
                track.codec_context.thread_type = "AUTO"
                yield track
        except av.FFmpegError as error:
            raise UserError(
                f"{self.path} cannot be read as a video ({error.strerror}). Copy it again."
            ) from None


def _length(track: Any) -> float:
    if track.duration:
        return float(track.duration * track.time_base)
    if microseconds := track.container.duration:
        return float(microseconds / 1e6)
    frames = sum(packet.size > 0 for packet in track.container.demux(track))
    return float(frames / frame_rate(track))


def _shown_at(track: Any, seconds: float, from_start: bool) -> Any:
    """The last frame to begin by that time, or None if decoding begins after it."""
    start, shown = float((track.start_time or 0) * track.time_base), None
    for number, frame in enumerate(track.container.decode(track)):
        if frame.time is None and not from_start:
            return None
        begins = number / frame_rate(track) if frame.time is None else frame.time - start
        if begins > seconds + 1e-3:
            return frame if from_start and shown is None else shown
        shown = frame
    return shown
