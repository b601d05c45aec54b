"""Copies the sound of a video file into the video that is being written."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np

from yolov3.media.decoding import stamped_frames
from yolov3.media.timing import Lookahead, Timed, by_stamps
from yolov3.support.messages import log

_RATE = 48_000
_AUDIBLE_SHIFT = 0.04  # seconds


class Sound:
    """A file's main sound, as stereo AAC. Its time counts from the file's first frame."""

    def __init__(self, path: Path, source: Any, target: Any) -> None:
        """`source` is the open container of `path`. `target` is the container to write to."""
        self._path, self._target = path, target
        self._packets: Iterator[Any] = iter(())
        self._seconds, self._video = 0.0, stamped_frames(path)
        sound, video = source.streams.best("audio"), source.streams.best("video")
        if sound is None or sound.codec_context is None:
            return
        # Even AAC is encoded anew: a copy would keep its gaps, which many players close up.
        timed = _timed(sound, float((video.start_time or 0) * video.time_base), self._video)
        self._packets = _encoded(timed, target.add_stream("aac", _RATE, layout="stereo"))

    def copy_until(self, seconds: float) -> None:
        """Write the sound up to this time. If it is damaged, the video goes on without it."""
        import av

        while self._seconds < seconds:
            try:
                packet = next(self._packets)
            except StopIteration:
                return
            except av.FFmpegError as error:
                log.warning(f"The sound of {self._path} breaks off ({error.strerror}).")
                return
            self._seconds = float((packet.pts + (packet.duration or 0)) * packet.time_base)
            self._target.mux(packet)

    def close(self) -> None:
        self._video.close()


def _encoded(frames: Iterator[tuple[Any, float]], encoder: Any) -> Iterator[Any]:
    """AAC packets from time 0 on. A gap is filled with silence, and an overlap is dropped."""
    import av

    written = 0  # samples

    def encode(frame: Any) -> Iterator[Any]:
        nonlocal written
        frame.rate, frame.pts, frame.time_base = _RATE, written, Fraction(1, _RATE)
        written += frame.samples
        return (packet for packet in encoder.encode(frame) if packet.pts >= 0)

    def kind(timed: tuple[Any, float]) -> tuple[str, str, int]:
        return timed[0].format.name, timed[0].layout.name, timed[0].rate

    for _, alike in groupby(frames, kind):  # a resampler takes one kind, and broadcasts change
        resampler = av.AudioResampler("fltp", "stereo", _RATE)
        for frame, seconds in alike:
            if seconds - written / _RATE < -_AUDIBLE_SHIFT:
                continue
            if seconds - written / _RATE > _AUDIBLE_SHIFT:
                while (missing := round(seconds * _RATE) - written) > 0:
                    silence = np.zeros((2, min(missing, _RATE)), np.float32)
                    yield from encode(av.AudioFrame.from_ndarray(silence, "fltp", "stereo"))
            frame.pts = None
            for resampled in resampler.resample(frame):
                yield from encode(resampled)
    yield from (packet for packet in encoder.encode(None) if packet.pts >= 0)


def _timed(sound: Any, zero: float, video: Iterator[Timed]) -> Iterator[tuple[Any, float]]:
    """The decoded sound, with each frame's seconds since the video's stamp `zero`.

    Where files were joined, the stamps of sound and video both start again. The sound then takes
    the video's new zero, or else the two would drift apart at each join.
    """
    frames = Lookahead(_decoded(sound))
    first = frames.peek(0)
    if first is None:
        return
    later_zeros = islice((each for each, _ in groupby(video, lambda timed: timed.zero)), 1, None)
    parts = groupby(by_stamps(frames, first.samples / first.rate), lambda timed: timed.zero)
    for number, (own_zero, part) in enumerate(parts):
        zero = next(later_zeros, own_zero) if number else zero
        yield from ((each.frame, each.seconds + own_zero - zero) for each in part)


def _decoded(sound: Any) -> Iterator[Any]:
    import av

    for packet in sound.container.demux(sound):
        with suppress(av.InvalidDataError):  # a bad packet leaves a short silence
            yield from packet.decode()
