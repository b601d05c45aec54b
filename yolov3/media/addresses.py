"""Streams' addresses, and names for them that show no password."""

import re
from dataclasses import dataclass, field

STREAM = re.compile(r"(?i)(https?|rtsps?|rtmps?|rtp|srt|tcp|udp)://")

# A password may hold any character, before the host or after it. So an "@" is certain to end a
# login only if it is the last, and nothing before it could begin a path or a query.
_CERTAIN_HOST = re.compile(
    r"""(?aix)
    (?P<scheme>[a-z]+://)
    (?:[^/\\?\#;&=]*@ (?=[^@]*[.:/]))?  # a bare word after it may be the rest of the password
    (?P<host>(?:[\w.-]+ | \[[0-9a-f:.]+\]) (?::\d{1,5})?)
    (?:[/?][^@]*)?
    """
)
_SIGNS_OF_AN_ADDRESS = re.compile(
    r"""(?isx)
    :// | ^\W*(http|rtsp|rtmp)s?[:;/] | ^\d+(\.\d+){3}[:/]  # its start
    | ^.{2,}:.*@ | @[\w.-]+[:/] | @[\d.]+$  # a login, but not C:\\icon@2x.png
    | [?&]\w+= | (pass|pwd)\w*=  # a query
    """
)
MISTYPED_ADDRESS = (
    "is no file, and looks like a mistyped address. It is not shown, since it may hold a password."
    " A stream's address looks like rtsp://user:password@host/path, in quotes on a command line."
)


@dataclass(frozen=True)
class Stream:
    """A network source. It prints as its name, which is safe to show."""

    address: str = field(repr=False)
    name: str

    def __str__(self) -> str:
        return self.name


class Streams(dict[str, Stream]):
    """The streams of one run, by address. Each gets a name of its own when it is first looked up.

    The name is the scheme and host, as in `rtsp://recorder`. A second channel of that host is
    `rtsp://recorder (stream 2)`. Where the host is not certain, the name is just `stream 2`.
    """

    def __missing__(self, address: str) -> Stream:
        name = f"stream {len(self) + 1}"
        if parts := _CERTAIN_HOST.fullmatch(address):
            host = parts["scheme"] + parts["host"]
            is_taken = any(stream.name == host for stream in self.values())
            name = f"{host} ({name})" if is_taken else host
        self[address] = Stream(address, name)
        return self[address]


def may_be_address(name: str) -> bool:
    """Whether a name that is no file could hold a password, and so must not be shown."""
    return bool(_SIGNS_OF_AN_ADDRESS.search(name))
