"""Runs a generator on a thread, one item ahead of its consumer."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from typing import NamedTuple, TypeVar

Item = TypeVar("Item")

# A generator may wait for ever, on a queue or a dead stream. Its thread ends when it next yields.
_PATIENCE_SECONDS = 2


class _Raised(NamedTuple):
    error: BaseException


def prefetch(
    items: Generator[Item, None, None], is_perishable: Callable[[Item], bool] = lambda _: False
) -> Generator[Item, None, None]:
    """Yield the items, and raise their errors. Closing this closes `items` and ends the thread.

    The thread does not wait for a perishable item, such as a camera's frame, to be taken. If the
    next one arrives first, the older one is dropped.
    """
    waiting: deque[Item | _Raised] = deque()
    changed, closed = threading.Condition(), False

    def gives_way() -> bool:
        return bool(waiting) and not isinstance(waiting[-1], _Raised) and is_perishable(waiting[-1])

    def produce() -> None:
        with closing(items):
            try:
                while not closed:
                    item = next(items)
                    with changed:
                        if is_perishable(item) and gives_way():
                            waiting.pop()
                        waiting.append(item)
                        changed.notify()
                        changed.wait_for(lambda: closed or not waiting or gives_way())
            except BaseException as error:  # StopIteration too
                with changed:
                    waiting.append(_Raised(error))
                    changed.notify()

    thread = threading.Thread(target=produce, name="yolov3 prefetch", daemon=True)
    thread.start()
    try:
        while True:
            with changed:
                changed.wait_for(lambda: waiting)
                item = waiting.popleft()
                changed.notify()
            if not isinstance(item, _Raised):
                yield item
            elif isinstance(item.error, StopIteration):
                return
            else:
                raise item.error
    finally:
        with changed:
            closed = True
            changed.notify()
        if not sys.is_finalizing():
            thread.join(_PATIENCE_SECONDS)
