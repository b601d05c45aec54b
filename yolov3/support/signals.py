"""Lets Ctrl-C, SIGTERM and a closed terminal end a command without losing anything."""

import os
import signal
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_HANG_UP = getattr(signal, "SIGHUP", None)  # Windows has none


@contextmanager
def stops_as_interrupts() -> Iterator[None]:
    """Inside, SIGTERM and SIGHUP raise `KeyboardInterrupt`, so that every clean-up runs."""

    def interrupt() -> None:
        raise KeyboardInterrupt

    with _on_first_stop(interrupt, signal.SIGTERM):
        yield


@contextmanager
def deferred_stop() -> Iterator[threading.Event]:
    """An event that Ctrl-C, SIGTERM or SIGHUP sets. A further Ctrl-C or SIGTERM acts at once."""
    stop = threading.Event()
    with _on_first_stop(stop.set, signal.SIGINT, signal.SIGTERM):
        yield stop


@contextmanager
def _on_first_stop(act: Callable[[], None], *signals: int) -> Iterator[None]:
    """Act on the first of these signals or SIGHUP, and leave the next to the previous handlers."""
    if _HANG_UP and signal.getsignal(_HANG_UP) != signal.SIG_IGN:  # as nohup leaves it
        signals += (_HANG_UP,)
    on_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.getsignal(number) for number in signals if on_main_thread}

    def handle(received: int, _: object) -> None:
        for number, handler in previous.items():
            # A terminal that closes sends SIGHUP twice, once itself and once through the shell.
            signal.signal(number, _detach_from_terminal if number == _HANG_UP else handler)
        if received == _HANG_UP:
            _detach_from_terminal()
        act()

    for number in previous:
        signal.signal(number, handle)
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _detach_from_terminal(*_: object) -> None:
    """Redirect terminal output to the null device, since writing to a closed one fails."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if stat.S_ISCHR(os.fstat(descriptor).st_mode):
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
