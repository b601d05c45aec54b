"""The official models: their hashes, our cfgs for them, and getting their weights."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from yolov3.support.errors import UserError
from yolov3.support.files import SHIPPED, cache_folder, sha256
from yolov3.support.messages import log

MIRRORS = (
    "https://data.pjreddie.com/files",
    "https://github.com/hank-ai/darknet/releases/download/v2.0",
)
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Preset:
    """An official model, trained on COCO."""

    name: str
    sha256: str

    @property
    def cfg(self) -> Path:
        return SHIPPED / f"{self.name}.cfg"

    @property
    def file_name(self) -> str:
        return f"{self.name}.weights"


PRESETS = {
    preset.name: preset
    for preset in (
        Preset("yolov3", "523e4e69e1d015393a1b0a441cef1d9c7659e3eb2d7e15f793f060a21b32f297"),
        Preset("yolov3-tiny", "dccea06f59b781ec1234ddf8d1e94b9519a97f4245748a7d4db75d5b7080a42c"),
        Preset("yolov3-spp", "87a1e8c85c763316f34e428f2295e1db9ed4abcec59dd9544f8052f50de327b4"),
    )
}


def find_weights(preset: Preset) -> Path:
    """The preset's verified weights, downloaded only if they are nowhere on this machine."""
    return find_nearby(preset.file_name, preset.sha256) or _download(preset)


def find_nearby(file_name: str, digest: str) -> Path | None:
    """A file with this name and hash in `model_data/`, the working folder or the cache."""
    for folder in (Path("model_data"), Path(), cache_folder()):
        if (path := folder / file_name).is_file():
            if sha256(path) == digest:
                return path
            log.warning(f"Passing over {path}: its hash is not that of the official weights.")
    return None


def not_downloaded(file_name: str, digest: str, failures: Sequence[str]) -> UserError:
    """The error that says what was tried, and how to supply the file."""
    tried = "".join(f"  {failure}\n" for failure in failures)
    return UserError(
        f"Could not download {file_name}:\n{tried}Get it another way and put it in model_data/"
        f" under that name (SHA-256 {digest}), or name other weights with --model."
    )


def _download(preset: Preset) -> Path:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    failures = []
    for mirror in os.environ.get("YOLOV3_MIRRORS", "").split() or MIRRORS:
        url = f"{mirror.rstrip('/')}/{preset.file_name}"
        log.info(f"Downloading {url}")
        downloader = pooch.HTTPDownloader(progressbar=True, timeout=_TIMEOUT_SECONDS)
        try:
            return Path(
                pooch.retrieve(
                    url, preset.sha256, preset.file_name, cache_folder(), None, downloader
                )
            )
        except OSError as error:
            failures.append(f"{url}: {_why(error)}")
        except ValueError:
            failures.append(f"{url}: the file has the wrong hash")
    raise not_downloaded(preset.file_name, preset.sha256, failures)


def _why(error: OSError) -> str:
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answered {response.status_code}"
    return error.strerror or type(error).__name__
