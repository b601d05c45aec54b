"""Runs a generator on a thread, one item ahead of its consumer."""

import sys
import threading
from collections.abc import Generator
from contextlib import closing
from queue import SimpleQueue
from typing import NamedTuple, TypeVar

Item = TypeVar("Item")

# A generator may wait for ever, on a queue or a dead stream. Its thread ends when it next yields.
_PATIENCE_SECONDS = 2


class _Raised(NamedTuple):
    error: BaseException


def prefetch(items: Generator[Item, None, None]) -> Generator[Item, None, None]:
    """The same items and errors. Closing this closes `items` and ends the thread."""
    wanted: SimpleQueue[bool] = SimpleQueue()
    ready: SimpleQueue[Item | _Raised] = SimpleQueue()

    def produce() -> None:
        with closing(items):
            try:
                while wanted.get():
                    ready.put(next(items))
            except BaseException as error:  # StopIteration too
                ready.put(_Raised(error))

    thread = threading.Thread(target=produce, name="yolov3 prefetch", daemon=True)
    thread.start()
    try:
        wanted.put(True)
        while not isinstance(item := ready.get(), _Raised):
            wanted.put(True)
            yield item
        if not isinstance(item.error, StopIteration):
            raise item.error
    finally:
        wanted.put(False)
        if not sys.is_finalizing():
            thread.join(_PATIENCE_SECONDS)
