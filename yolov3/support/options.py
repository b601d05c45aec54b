"""Option types that several commands share."""

import functools
import inspect
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Literal, ParamSpec, TypeAlias, TypeVar, get_args

from cyclopts import Parameter

from utils.boxes import Size
from yolov3.support.errors import UserError
from yolov3.support.messages import suggestion

Precision: TypeAlias = Literal["auto", "fp32", "fp16", "bf16"]
# The command line gives each union's first type.
SizeOption: TypeAlias = Annotated[str | int | Size | None, Parameter(metavar="N|WxH")]
PathOption: TypeAlias = Annotated[Path | str | None, Parameter(metavar="PATH")]
ClassList: TypeAlias = Annotated[Path | str | Sequence[str] | None, Parameter(metavar="FILE")]

MAX_SIDE = 8192

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def arguments_of(
    declaration: Callable[Arguments, object],
) -> Callable[[Callable[..., Result]], Callable[Arguments, Result]]:
    """Give a function that takes `**options` the typed arguments that a dataclass declares.

    Type checkers, editors and `help` then see each keyword, and a wrong one is a `UserError`.
    """
    declared = inspect.signature(declaration)

    def decorate(function: Callable[..., Result]) -> Callable[Arguments, Result]:
        @functools.wraps(function)
        def checked(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
            for name in keywords.keys() - declared.parameters.keys():
                hint = suggestion(name, declared.parameters)
                raise UserError(f"{function.__name__}() has no option '{name}'. {hint}")
            return function(*arguments, **keywords)

        returned = inspect.signature(function).return_annotation
        vars(checked)["__signature__"] = declared.replace(return_annotation=returned)
        return checked

    return decorate


def parse_size(size: int | str | Size, multiple: int = 32) -> Size:
    """A network input size from `416`, `"640x480"` or `(640, 480)`."""
    text = "x".join(map(str, size)) if isinstance(size, tuple) else str(size)
    match = re.fullmatch(r"(\d{1,6})(?:[x\N{MULTIPLICATION SIGN}](\d{1,6}))?", text.lower())
    if match:
        sides = int(match[1]), int(match[2] or match[1])
        if all(0 < side <= MAX_SIDE and side % multiple == 0 for side in sides):
            return sides
    steps = f" in multiples of {multiple}" if multiple > 1 else ""
    side, width, height = (each // multiple * multiple for each in (416, 640, 480))
    raise UserError(
        f"The size {text} will not do: give N or WxH{steps} up to {MAX_SIDE},"
        f" such as {side} or {width}x{height}."
    )


def require_between(name: str, value: float | None, low: float, high: float = float("inf")) -> None:
    """Refuse an option's value outside a range. `None` means that it was left out."""
    if value is not None and not low <= value <= high:
        wanted = f"at least {low:g}" if high == float("inf") else f"from {low:g} to {high:g}"
        raise UserError(f"--{name} must be {wanted}, not {value}.")


def require_choice(name: str, value: str, choices: object) -> None:
    """Refuse an option's value that its `Literal` type does not list."""
    if value not in get_args(choices):
        raise UserError(f"--{name} must be one of {', '.join(get_args(choices))}, not {value}.")


def optional_path(value: str | Path | None) -> Path | None:
    """An option's value as a `Path`, since callers in Python may give it as text."""
    return None if value is None else Path(value)
