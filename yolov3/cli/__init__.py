"""The command line: one module a command, each of which parses, calls the library and prints."""

import gc
import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from yolov3 import __version__
from yolov3.support.errors import UserError
from yolov3.support.messages import log
from yolov3.support.runtimes import MissingLibrary
from yolov3.support.signals import stops_as_interrupts

COMMANDS = (
    "label",
    "annotate",
    "train",
    "predict",
    "evaluate",
    "export",
    "prune",
    "convert",
    "check",
    "dataset",
    "anchors",
    "demo",
)

_FAILED, _MISUSED, _INTERRUPTED = 1, 2, 130
# OpenVINO imports this if it can. No command needs it, and it takes longer than all the rest.
_OPENVINO_CONVERTER = "openvino.tools.ovc"


def main(command: str | None = None) -> NoReturn:
    """Run one script's command, or `yolov3`, and exit."""
    for stream in (sys.stdout, sys.stderr):  # a name that the console cannot show is no failure
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.modules.setdefault(_OPENVINO_CONVERTER, None)  # type: ignore[arg-type]
    status = run(sys.argv[1:], command)
    gc.freeze()  # or Python searches every module for garbage as it leaves
    sys.exit(status)


def run(arguments: Sequence[str], command: str | None = None) -> int:
    """The exit status of a command line. A user's mistake is a sentence, not a traceback."""
    try:
        with stops_as_interrupts():
            return (
                _app(command, arguments)(list(arguments), print_error=False, exit_on_error=False)
                or 0
            )
    except CycloptsError as error:
        log.error(f"Error: {error} See --help.")
        return _MISUSED
    except UserError as error:
        log.error(f"Error: {error}")
    except ModuleNotFoundError as error:
        log.error(f"Error: {MissingLibrary(error.name)}")
    except BrokenPipeError:  # whoever reads our output has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        where = f"{error.filename2 or error.filename}: " if error.filename else ""
        log.error(
            f"Error: {where}{error.strerror or error}. Check the path, its permissions and the"
            " free space."
        )
    except KeyboardInterrupt:
        return _INTERRUPTED
    return _FAILED


def _app(command: str | None, arguments: Sequence[str]) -> App:
    app = App(
        name=Path(sys.argv[0]).name if command else "yolov3",
        help=None if command else "YOLOv3, from labelled images to detections.",
        version=__version__,
        default_parameter=Parameter(negative_iterable=()),
        help_format="markdown",
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    named = [name for name in arguments[:1] if name in COMMANDS]  # the others need not load
    for order, name in enumerate([command] if command else named or COMMANDS):
        function = getattr(importlib.import_module(f"{__name__}.{name}"), name)
        if command:
            app.default(function)
        else:
            app.command(function, sort_key=order)
    return app
