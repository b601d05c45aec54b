"""Lets Ctrl-C and SIGTERM wait for a moment at which nothing is lost."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def deferred_stop() -> Iterator[threading.Event]:
    """An event that the first Ctrl-C or SIGTERM sets. A second one acts at once."""
    stop = threading.Event()
    on_main_thread = threading.current_thread() is threading.main_thread()
    signals = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
    usual = {number: signal.getsignal(number) for number in signals}

    def put_back() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def defer(*_: object) -> None:
        stop.set()
        put_back()

    for number in signals:
        signal.signal(number, defer)
    try:
        yield stop
    finally:
        put_back()
