"""Whether a video file ends before its container says that it should.

FFmpeg reports most cuts as a clean end, and a stated duration is too rough to judge by.
"""

import mmap
from collections.abc import Callable
from pathlib import Path

_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_MATROSKA_LONGEST_ID = 4
_OGG_LAST_PAGE, _OGG_LONGEST_PAGE = 0b100, 65_307


def is_cut_short(path: Path, container_format: str) -> bool:
    """Whether the end is missing. It is False for a format, by FFmpeg's name, that has no check."""
    check = _CHECKS.get(container_format.partition(",")[0])
    if check is None or not path.is_file():
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return check(data)


def _matroska(data: mmap.mmap) -> bool:
    """An element is an id, a size and content. A recorder may leave a size open, as all ones."""
    at = 0
    while at < len(data) and (id_bytes := 9 - data[at].bit_length()) <= _MATROSKA_LONGEST_ID:
        is_segment = data[at : at + 4] == b"\x18\x53\x80\x67"
        at += id_bytes
        if at >= len(data):
            return True
        size_bytes = 9 - data[at].bit_length()
        open_size = 2 ** (7 * size_bytes) - 1
        size = int.from_bytes(data[at : at + size_bytes]) & open_size
        at += size_bytes + (0 if size == open_size else size)
        if is_segment and size != open_size:
            break
    return at > len(data)


def _mp4(data: mmap.mmap) -> bool:
    at, kind = 0, b""
    while at + 8 <= len(data):
        size, kind = int.from_bytes(data[at : at + 4]), data[at + 4 : at + 8]
        if size == 1:  # the true size follows, in 64 bits
            size = int.from_bytes(data[at + 8 : at + 16])
        if size < 8:
            return False
        at += size
    return at > len(data) and kind in (b"mdat", b"moof", b"moov")  # and not a phone's own trailer


def _avi(data: mmap.mmap) -> bool:
    at = 0
    while data[at : at + 4] == b"RIFF" and data[at + 4 : at + 8] != b"\xff" * 4:
        at += 8 + int.from_bytes(data[at + 4 : at + 8], "little")
    return at > len(data)


def _asf(data: mmap.mmap) -> bool:
    at = data.find(_ASF_FILE_PROPERTIES, 0, 2**20) + 40
    return at >= 40 and int.from_bytes(data[at : at + 8], "little") > len(data)


def _flv(data: mmap.mmap) -> bool:
    """Each tag is followed by its own size, in which its header counts for 11 bytes."""
    size = int.from_bytes(data[-4:])
    at = len(data) - 4 - size
    return at < 0 or int.from_bytes(data[at + 1 : at + 4]) + 11 != size


def _ogg(data: mmap.mmap) -> bool:
    at = data.rfind(b"OggS\0", max(0, len(data) - _OGG_LONGEST_PAGE), len(data) - 22)
    if at < 0 or not data[at + 5] & _OGG_LAST_PAGE:
        return True
    content = at + 27 + data[at + 26]
    return content + sum(data[at + 27 : content]) > len(data)


def _transport_stream(data: mmap.mmap) -> bool:
    return all(len(data) % packet_bytes for packet_bytes in (188, 192, 204))


_CHECKS: dict[str, Callable[[mmap.mmap], bool]] = {
    "matroska": _matroska,
    "mov": _mp4,
    "avi": _avi,
    "asf": _asf,
    "flv": _flv,
    "ogg": _ogg,
    "mpegts": _transport_stream,
}
