"""Turns whatever a detector is given into batches of frames, read ahead on other threads."""

import io
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import cv2
import numpy as np
from PIL import Image

from utils.boxes import Array
from yolov3.media.addresses import Stream, Streams
from yolov3.media.camera import Camera
from yolov3.media.frame import Frame
from yolov3.media.images import (
    ImageLike,
    SeveralPagesError,
    as_rgb,
    decoded_bytes,
    has_several_pages,
    read_image,
    read_pages,
)
from yolov3.media.memory_file import MemoryFile
from yolov3.media.rereading import FileVersion
from yolov3.media.sources import find_sources
from yolov3.media.video import VideoOptions, VideoSource, read_video
from yolov3.support.errors import UserError
from yolov3.support.messages import log
from yolov3.support.prefetch import prefetch
from yolov3.support.threads import BYTES_AHEAD, THREADS, map_ahead

BATCH_SIZE = max(4, THREADS)
_IMAGES_A_SECOND = 30  # assumed for images that are taken as a video

Source: TypeAlias = ImageLike | int
"""An image, or anything that `predict.py` takes."""
Batches: TypeAlias = Generator[list[Frame | UserError], None, None]
"""Frames in order. An input that could not be read has an error in its place."""
_Encoded = bytes | bytearray | memoryview
_Frames: TypeAlias = Iterable[Frame | UserError]


@dataclass(frozen=True)
class Reading:
    """How sources are read."""

    bgr: bool = False
    """Whether arrays are in OpenCV's BGR order."""
    file: Callable[[Any], tuple[Array, int]] = lambda path: (read_image(path), 1)
    """Reads an image file. It returns the pixels, and the factor by which they were reduced."""
    video: VideoOptions = field(default_factory=VideoOptions)
    interrupted: Callable[[], bool] = lambda: False
    """Whether to give up waiting for a stream."""
    images_are_frames: bool = False
    """Whether each folder's images, or a run of arrays, make a video. They then get times, and the
    stride applies to them."""


class _Video(NamedTuple):
    source: VideoSource


class _Input(NamedTuple):
    position: int
    """Among the sources that the user gave."""
    source: Any
    """An image in any form, a `_Video`, or the `UserError` for a name that stands for nothing."""
    place: int | None = None
    """Among the images that make one video."""


def is_many(given: Any) -> bool:
    """Whether this is a collection of images, such as a list or a 4-D array, and not one."""
    is_one = isinstance(given, str | os.PathLike | _Encoded | io.IOBase)
    is_array = len(getattr(given, "shape", ())) in (2, 3)
    return isinstance(given, Iterable) and not is_one and not is_array


def rgb_pixels(image: ImageLike, bgr: bool) -> Array:
    """Any image as (height, width, 3) uint8 RGB. `bgr` says that an array is in OpenCV's order."""
    pixels = as_rgb(image)
    is_array = not isinstance(image, str | os.PathLike | _Encoded | Image.Image)
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if bgr and is_array else pixels


def read_frame(image: Any, reading: Reading) -> Frame:
    """A frame of one image. Its pixels are a copy, so the caller may reuse an array."""
    if isinstance(image, str | os.PathLike):
        version, (pixels, reduction) = FileVersion.of(Path(image)), reading.file(Path(image))
        return Frame(pixels, str(Path(image)), reread=version.image, reduction=reduction)
    if isinstance(image, _Encoded):
        file = MemoryFile(bytes(image))
        pixels, reduction = reading.file(file)
        return Frame(pixels, reread=partial(read_image, file), reduction=reduction)
    if image is None:
        raise UserError("The image is None. OpenCV returns that for a file that it cannot read.")
    pixels = rgb_pixels(image, reading.bgr)
    return Frame(pixels if reading.bgr or isinstance(image, Image.Image) else pixels.copy())


def image_batches(images: Iterable[Any], reading: Reading) -> Batches:
    """One frame for each image. A file of several pages is an error."""
    inputs = (_Input(position, image) for position, image in enumerate(images))
    return _batches(lambda item: [_attempt(item, reading)], inputs, images)


def source_batches(given: Any, reading: Reading) -> Batches:
    """The frames of each image, folder, glob pattern, video, camera and stream."""

    def read(item: _Input) -> _Frames:
        source = item.source
        if isinstance(source, _Video):
            return _video_frames(source.source, reading)
        frame = source if isinstance(source, UserError) else _attempt(item, reading)
        if isinstance(frame, SeveralPagesError) and isinstance(source, Path):
            stride = reading.video.stride if reading.images_are_frames else 1
            return _frames_in(source, _read_pages(source, stride), _read_pages)
        return [frame]

    sources, streams = given if is_many(given) else [given], Streams()
    inputs: Iterator[_Input] = (
        _Input(position, each)
        for position, source in enumerate(sources)
        for each in _expanded(source, streams)
    )
    if reading.images_are_frames:
        inputs = _as_frames(inputs, reading.video.stride)
    return _batches(read, inputs, sources)


def _expanded(source: Any, streams: Streams) -> list[Any]:
    """The images and videos that a name stands for."""
    if isinstance(source, Stream | Camera):
        return [_Video(source)]
    if not isinstance(source, str | os.PathLike | int):
        return [source]
    found = find_sources([str(source) if isinstance(source, int) else os.fspath(source)], streams)
    return [*map(UserError, found.failures), *found.images, *map(_Video, found.videos)]


def _as_frames(inputs: Iterator[_Input], stride: int) -> Iterator[_Input]:
    """Every `stride`-th image of each folder, with its place. All other inputs pass."""

    def folder(item: _Input) -> Path | None:
        return item.source.parent if isinstance(item.source, Path) else None

    for _, neighbours in groupby(inputs, folder):
        place = 0
        for item in neighbours:
            is_animation = isinstance(item.source, Path) and has_several_pages(item.source)
            if is_animation or isinstance(item.source, _Video | UserError):
                yield item
                continue
            if place % stride == 0:
                yield item._replace(place=place)
            place += 1


def _attempt(item: _Input, reading: Reading) -> Frame | UserError:
    """An image's frame, or why it cannot be read. An image from memory goes by its position."""
    try:
        frame = read_frame(item.source, reading)
    except UserError as error:
        is_file = isinstance(item.source, str | os.PathLike)
        return error if is_file else UserError(f"At index {item.position}: {error}")
    frame.number = None if frame.source else item.position
    if item.place is not None:
        frame.place, frame.seconds = item.place, item.place / _IMAGES_A_SECOND
    return frame


def _read_pages(path: Path, stride: int = 1) -> Generator[Frame, None, None]:
    for number, (image, seconds) in islice(enumerate(read_pages(path)), 0, None, stride):
        yield Frame(image, str(path), number, seconds)


def _video_frames(
    source: VideoSource, reading: Reading
) -> Generator[Frame | UserError, None, None]:
    """A video's frames, decoded on a thread. A live source's older frames may be skipped."""
    options, closed, taken, read = reading.video, False, 0, 0

    def is_perishable(item: Frame | UserError) -> bool:
        return isinstance(item, Frame) and item.live and not options.every_frame

    frames = read_video(source, options, lambda: closed or reading.interrupted())
    with closing(prefetch(_frames_in(source, frames, read_video), is_perishable)) as items:
        try:
            for item in items:
                if isinstance(item, Frame):
                    taken, read = taken + 1, (item.number or 0) // options.stride + 1
                yield item
        finally:
            closed = True
            if read > taken:
                log.info(
                    f"Skipped {read - taken:,} of {read:,} frames of {source}, because they came"
                    " while the model was busy. To use them all, give --every-frame."
                )


def _frames_in(
    source: VideoSource,
    frames: Generator[Frame, None, None],
    again: Callable[[Path], Iterator[Frame]],
) -> Generator[Frame | UserError, None, None]:
    """The frames, and then any error. A file's frames can be read a second time with `again`."""
    file = FileVersion.of(source) if isinstance(source, Path) and source.is_file() else None
    try:
        with closing(frames):
            for frame in frames:
                frame.reread = partial(file.frame, again, frame.number or 0) if file else None
                yield frame
    except UserError as error:
        yield error


def _batches(read: Callable[[_Input], _Frames], items: Iterator[_Input], given: object) -> Batches:
    # A Pillow image may be in a list twice, and two threads cannot both decode it.
    is_list = isinstance(given, list | tuple) and not any(isinstance(x, Image.Image) for x in given)
    if is_list or isinstance(given, np.ndarray):
        return _grouped(_chained(map_ahead(read, items, _decoded_bytes)))
    # An iterator may be live, so no frame waits for the next. It may also reuse its buffer, so
    # each image is copied before the next is asked for.
    return prefetch([frame] for frame in _chained(map(read, items)))


def _decoded_bytes(item: _Input) -> int:
    return decoded_bytes(Path(item.source)) if isinstance(item.source, str | os.PathLike) else 0


def _chained(inputs: Iterator[_Frames]) -> Generator[Frame | UserError, None, None]:
    """Unlike `itertools.chain`, this closes the file that it is in when it is closed."""
    for frames in inputs:
        yield from frames


def _grouped(items: Iterator[Frame | UserError]) -> Batches:
    """Batch a few images at a time, or fewer large ones. A video's frame ends its batch."""
    batch: list[Frame | UserError] = []
    for item in items:
        batch.append(item)
        frames = [each for each in batch if isinstance(each, Frame)]
        is_large = sum(frame.decoded.nbytes for frame in frames) > BYTES_AHEAD / 2
        if len(batch) == BATCH_SIZE or is_large or any(frame.rate for frame in frames):
            yield batch
            batch = []
    if batch:
        yield batch
