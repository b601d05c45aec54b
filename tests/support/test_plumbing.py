import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import child_environment, python_command, write
from yolov3.support import threads
from yolov3.support.files import replacing
from yolov3.support.outputs import own_file


def test_two_writers_in_one_process_have_their_own_temporary_files():
    with replacing(Path("a.txt")) as one, replacing(Path("b.txt")) as other:
        one.write_text("a"), other.write_text("b")
        assert one.name.startswith(".partial-")
    assert {path.name: path.read_text() for path in Path().iterdir()} == {
        "a.txt": "a",
        "b.txt": "b",
    }


def test_only_an_unchanged_file_of_ours_is_replaced():
    def save(text):
        with own_file(Path("a.txt")) as path:
            path.write_text(text)
        return path.name

    assert [save("one"), save("two")] == ["a.txt", "a.txt"]
    write("a.txt", "own")
    assert [save("one"), save("two")] == ["a-2.txt", "a-2.txt"]
    assert Path("a.txt").read_text() == "own"


@pytest.mark.parametrize(("share", "most"), [(0.01, 9), (0.3, 3), (0.6, 1), (2, 1)])
def test_reading_ahead_counts_bytes(monkeypatch, share, most):
    monkeypatch.setattr(threads, "THREADS", 8)
    submitted, submit = [], threads.ThreadPoolExecutor.submit
    monkeypatch.setattr(
        threads.ThreadPoolExecutor, "submit", lambda *call: submitted.append(1) or submit(*call)
    )
    results = threads.map_ahead(abs, range(20), lambda _: share * threads.BYTES_AHEAD)
    assert max(len(submitted) - number for number in results) == most


COMMAND = """
import os, pathlib, signal, sys, time
from yolov3 import cli
from yolov3.support.messages import log
from yolov3.support.signals import deferred_stop

def command(*_, **__):
{}

signal.signal(signal.SIGHUP, signal.{})
cli._app = lambda *_: command
cli.main()
"""


def start(body, hang_up="SIG_DFL", **settings):
    code = COMMAND.format(body, hang_up)
    return subprocess.Popen(python_command("-c", code), env=child_environment(), **settings)


@pytest.mark.parametrize(
    ("name", "hang_up", "status"),
    [("SIGTERM", "SIG_DFL", 130), ("SIGHUP", "SIG_DFL", 130), ("SIGHUP", "SIG_IGN", 0)],
)
def test_a_signal_unwinds_any_command_unless_nohup_ignores_it(name, hang_up, status):
    body = f"""
    try:
        signal.raise_signal(signal.{name})
    finally:
        signal.raise_signal(signal.SIGHUP)
        pathlib.Path("cleaned").touch()"""
    assert (start(body, hang_up).wait(60), Path("cleaned").exists()) == (status, True)


def test_work_is_saved_after_the_terminal_has_closed():
    body = """
    with deferred_stop() as stop:
        print("ready", flush=True)
        while os.isatty(2):
            time.sleep(0.01)
        log.info("The shell has not passed the signal on yet.")
        signal.raise_signal(signal.SIGHUP), signal.raise_signal(signal.SIGHUP)
        print("Saving", flush=True)
        pathlib.Path("saved").write_text(str(stop.is_set()))"""
    window, terminal = pty.openpty()
    process = start(body, stdout=terminal, stderr=terminal, start_new_session=True)
    os.close(terminal)
    said = b""
    while not said.endswith(b"\n"):
        said += os.read(window, 99)
    os.close(window)
    assert (process.wait(60), Path("saved").read_text()) == (0, "True")


def test_a_log_level_that_was_set_before_the_first_call_holds():
    code = "import logging, yolov3; logging.getLogger('yolov3').setLevel(30); yolov3.load"
    code += "; assert logging.getLogger('yolov3').level == 30"
    assert subprocess.run([sys.executable, "-c", code], env=child_environment()).returncode == 0
