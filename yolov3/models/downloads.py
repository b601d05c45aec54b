"""Published weights: found on this machine by their hash, or else downloaded once."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from yolov3.support.errors import UserError
from yolov3.support.files import cache_folder, sha256
from yolov3.support.messages import log
from yolov3.support.runtimes import import_library

MIRRORS = (
    "https://data.pjreddie.com/files",
    "https://github.com/hank-ai/darknet/releases/download/v2.0",
)
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class DetectorWeights:
    """A whole detector, trained on COCO: Darknet weights, or an ONNX file."""

    file_name: str
    sha256: str
    mirrors: Sequence[str] = MIRRORS

    def download(self) -> Path:
        import pooch

        pooch.get_logger().setLevel("WARNING")
        failures = []
        for mirror in os.environ.get("YOLOV3_MIRRORS", "").split() or self.mirrors:
            url = f"{mirror.rstrip('/')}/{self.file_name}"
            log.info(f"Downloading {url}")
            downloader = pooch.HTTPDownloader(progressbar=True, timeout=_TIMEOUT_SECONDS)
            target = self.sha256, self.file_name, cache_folder()
            try:
                return Path(pooch.retrieve(url, *target, downloader=downloader))
            except OSError as error:
                failures.append(f"{url}: {_cause(error)}")
            except ValueError:
                failures.append(f"{url}: the file has the wrong hash")
        raise _not_downloaded(self, failures)


@dataclass(frozen=True)
class TimmWeights:
    """A backbone, trained on ImageNet, by its name among timm's models on Hugging Face."""

    tag: str
    sha256: str

    @property
    def file_name(self) -> str:
        return f"{self.tag}.safetensors"

    def download(self) -> Path:
        hub = import_library("huggingface_hub")
        source = f"timm/{self.tag}", "model.safetensors"
        where = f"model.safetensors of timm/{self.tag}"
        path = hub.try_to_load_from_cache(*source)
        if not isinstance(path, str):
            log.info(f"Downloading {source[0]} from Hugging Face.")
            try:
                path = hub.hf_hub_download(*source)
            except Exception as error:  # its HTTP library's errors share no class with its own
                cause = str(error).partition("\n")[0]
                raise _not_downloaded(self, [f"{where}: {cause}"]) from error
        if sha256(Path(path)) != self.sha256:
            raise _not_downloaded(self, [f"{where}: {path} has the wrong hash"])
        return Path(path)


def find_weights(weights: DetectorWeights | TimmWeights) -> Path:
    """The path of a file with the right hash. It is downloaded if it is not on this machine.

    It is looked for in `model_data/`, the working folder and the cache.
    """
    for folder in (Path("model_data"), Path(), cache_folder()):
        if (path := folder / weights.file_name).is_file():
            if sha256(path) == weights.sha256:
                return path
            log.warning(f"Passing over {path}: its hash is not that of the official weights.")
    return weights.download()


def _not_downloaded(weights: DetectorWeights | TimmWeights, failures: Sequence[str]) -> UserError:
    tried = "".join(f"  {failure}\n" for failure in failures)
    return UserError(
        f"Could not download {weights.file_name}:\n{tried}Get it another way and put it in"
        f" model_data/ under that name (SHA-256 {weights.sha256}), or name other weights with"
        " --model."
    )


def _cause(error: OSError) -> str:
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answered {response.status_code}"
    return error.strerror or type(error).__name__
