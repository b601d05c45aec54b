"""Times for a video's frames that always go forward, whatever the frames are stamped with."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

Item = TypeVar("Item")

_LOOK_AHEAD = 4  # frames that are asked whether a jump in time is real
_SHORTEST_STEP, _SHORTEST_JUMP = 1e-6, 0.5  # seconds


class Lookahead(Generic[Item]):
    """An iterator that can be read ahead. An error that is met there is raised in its turn."""

    def __init__(self, items: Iterable[Item]) -> None:
        self._items, self._waiting = iter(items), deque[Item]()
        self._error: Exception | None = None

    def peek(self, index: int) -> Item | None:
        """A coming item, where 0 is the next, or None if the items end before it."""
        while len(self._waiting) <= index and not self._error:
            try:
                self._waiting.append(next(self._items))
            except Exception as error:  # StopIteration too
                self._error = error
        return self._waiting[index] if index < len(self._waiting) else None

    def __iter__(self) -> Iterator[Item]:
        while self.peek(0) is not None:
            yield self._waiting.popleft()
        if self._error and not isinstance(self._error, StopIteration):
            raise self._error


class Timed(NamedTuple):
    """One of PyAV's frames, of video or of sound, with its time."""

    frame: Any
    seconds: float
    """Since the first frame."""
    zero: float = 0
    """The stamp that stands for time 0. It changes where the stamps start again."""


def by_clock(frames: Iterable[Any]) -> Iterator[Timed]:
    """Time the frames by when they arrive."""
    start = None
    for frame in frames:
        now = time.monotonic()
        start = start or now
        yield Timed(frame, now - start)


def by_stamps(frames: Iterable[Any], interval: float) -> Iterator[Timed]:
    """Time the frames by their stamps. `interval` is the usual seconds between two frames.

    A pause that the following frames confirm is kept. A stray stamp, which they contradict, is
    replaced. Where the stamps start again, as in files joined end to end, the times go on.
    """
    ahead, zero, step = Lookahead(frames), None, interval
    last = -interval
    for number, frame in enumerate(ahead):
        seconds = expected = last + min(step, interval)
        if frame.time is not None:
            zero = frame.time - expected if zero is None else zero
            seconds = frame.time - zero
        is_steady = _SHORTEST_STEP < seconds - last < max(_SHORTEST_JUMP, 3 * step)
        if zero is not None and not is_steady:
            following = filter(None, map(ahead.peek, range(_LOOK_AHEAD)))
            later = [each.time - zero for each in following if each.time is not None]
            if seconds - last > _SHORTEST_STEP:
                is_stray = any(last < each < seconds for each in later)
                # Only one side can speak for the first frame's stamp, or for the last one's.
                restarts = (number == 1 or not later) and seconds - last > max(60, 100 * interval)
            else:
                is_stray, restarts = any(each - last > _SHORTEST_STEP for each in later), True
            if restarts and not is_stray:
                zero = frame.time - expected
            if restarts or is_stray:
                seconds = expected
        step, last = seconds - last, seconds
        yield Timed(frame, seconds, zero or 0)
