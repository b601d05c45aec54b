"""Drawn frames back into a video, with the sound of the file that they came from."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import cv2

from utils.boxes import Array
from yolov3.media.video import USUAL_RATE
from yolov3.support.errors import UserError
from yolov3.support.messages import log

_TICK = Fraction(1, 90_000)
_BT601 = 6
# Written in fragments that play by themselves, and made a plain MP4 when it is closed.
_SURVIVES_A_KILL = {
    "movflags": "hybrid_fragmented",
    "frag_duration": "100000",
    "flush_packets": "1",
}
_ENCODING = {"preset": "veryfast", "tune": "zerolatency"}  # holds no frames back
_SOUND_RATE = 48_000


@contextmanager
def video_writer(
    path: Path, rate: Fraction | None, sound_of: Path | None = None
) -> Iterator[Callable[[Array, float], None]]:
    """A function that adds an RGB frame at a time in seconds. However it ends, the file plays."""
    import av

    with _naming_failure(path), ExitStack() as stack:
        container = av.open(f"file:{path}", "w", format="mp4", container_options=_SURVIVES_A_KILL)
        stack.enter_context(container)
        stream = container.add_stream("libx264", rate or USUAL_RATE, _ENCODING, time_base=_TICK)
        stream.codec_context.colorspace = _BT601
        sound = (
            _Sound(stack.enter_context(av.open(f"file:{sound_of}")), container)
            if sound_of
            else None
        )
        last_tick = -1

        def finish() -> None:
            container.mux(stream.encode(None))
            if sound:
                sound.copy_until(float(last_tick * _TICK + 1 / (rate or USUAL_RATE)))

        def add(image: Array, seconds: float) -> None:
            nonlocal last_tick
            # The colour format that every player knows needs even sides.
            if any(odd := [side % 2 for side in image.shape[:2]]):
                image = cv2.copyMakeBorder(image, 0, odd[0], 0, odd[1], cv2.BORDER_REPLICATE)
            if last_tick < 0:
                stream.height, stream.width = image.shape[:2]
                stack.callback(finish)
            planes: Array = cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420)  # faster than FFmpeg's
            frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
            frame.pts = last_tick = max(last_tick + 1, round(seconds / _TICK))
            frame.time_base = _TICK
            container.mux(stream.encode(frame))
            if sound:
                sound.copy_until(seconds)

        yield add


class _Sound:
    """A file's main sound, as AAC, timed from its first frame as the drawn frames are."""

    def __init__(self, source: Any, target: Any) -> None:
        self._target, self._name = target, source.name.removeprefix("file:")
        self._packets: Iterator[Any] = iter(())
        self._encoder: Any = None
        self._seconds = 0.0
        sound, video = source.streams.best("audio"), source.streams.best("video")
        if sound is None or sound.codec_context is None:
            return
        start = (video.start_time or 0) * video.time_base
        # Raw AAC, as in a transport stream, lacks the header that an MP4 starts with.
        if sound.codec_context.name == "aac" and sound.codec_context.extradata:
            self._packets = self._copied(sound, target.add_stream_from_template(sound), start)
        else:
            self._encoder = target.add_stream("aac", _SOUND_RATE, layout="stereo")
            self._packets = self._encoded(sound, start)

    def copy_until(self, seconds: float) -> None:
        import av

        while self._seconds < seconds:
            try:
                packet = next(self._packets)
            except StopIteration:
                return
            except av.FFmpegError as error:
                log.warning(f"The sound of {self._name} breaks off ({error.strerror}).")
                return
            self._seconds = float((packet.pts + (packet.duration or 0)) * packet.time_base)
            self._target.mux(packet)

    def _copied(self, sound: Any, copy: Any, start: Fraction) -> Iterator[Any]:
        shift, last = round(start / sound.time_base), -1
        for packet in sound.container.demux(sound):
            if packet.pts is not None and packet.pts - shift > last:
                packet.pts = packet.dts = last = packet.pts - shift
                packet.stream = copy
                yield packet

    def _encoded(self, sound: Any, start: Fraction) -> Iterator[Any]:
        import av

        resampler, at = av.AudioResampler("fltp", "stereo", _SOUND_RATE), None
        for decoded in sound.container.decode(sound):
            if at is None:
                at = round(((decoded.time or 0) - start) * _SOUND_RATE)
            for frame in resampler.resample(decoded):
                frame.pts, frame.time_base, at = at, Fraction(1, _SOUND_RATE), at + frame.samples
                yield from (each for each in self._encoder.encode(frame) if each.pts >= 0)
        yield from (each for each in self._encoder.encode(None) if each.pts >= 0)


@contextmanager
def _naming_failure(path: Path) -> Iterator[None]:
    import av

    try:
        yield
    except av.FFmpegError as error:
        raise UserError(f"{path} cannot be written ({error.strerror}).") from None
