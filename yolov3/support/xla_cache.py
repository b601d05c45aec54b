"""Keeps XLA's compilations for a GPU between runs. A damaged or unwritable cache only costs time.

TensorFlow ends a run if it cannot read or write an entry of its cache. So it works in a temporary
folder of its own. That folder is filled from a zip, whose checksums show any damage, and is packed
again when the process ends. JAX only warns of a bad entry, so it uses its folder directly.
"""

import atexit
import os
import shutil
import tempfile
import zipfile
import zlib
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from yolov3.support.files import MEGABYTE, cache_folder, replacing
from yolov3.support.resources import installed_gpus

_MAX_BYTES = 512 * MEGABYTE


def keep_xla_compilations() -> None:
    """Call this before Keras is imported. A user's own settings of these variables win."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache_folder() / "xla"))
    # JAX would otherwise put further caches in that folder, which XLA reads without such care.
    os.environ.setdefault("JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES", "none")
    # A space would end the flag's value.
    if "TF_XLA_FLAGS" in os.environ or " " in tempfile.gettempdir():
        return
    with suppress(metadata.PackageNotFoundError):
        # TensorFlow's own key holds neither its version nor the GPU's model.
        machine = f"{metadata.version('tensorflow')} {installed_gpus()}"
        archive = cache_folder().absolute() / "xla" / f"{zlib.crc32(machine.encode()):08x}.zip"
        folder = _unpacked(archive)
        os.environ["TF_XLA_FLAGS"] = f"--tf_xla_persistent_cache_directory={folder}"
        atexit.register(_pack, folder, set(folder.iterdir()), archive)


def _unpacked(archive: Path) -> Path:
    """A new folder with the archive's entries. It is empty if the archive is missing or damaged."""
    folder = Path(tempfile.mkdtemp(prefix="yolov3-xla-"))
    try:
        with zipfile.ZipFile(archive) as entries:
            entries.extractall(folder)
    except Exception:  # damage shows as errors of many kinds
        shutil.rmtree(folder)
        folder.mkdir(mode=0o700)
    return folder


def _pack(folder: Path, unpacked: set[Path], archive: Path) -> None:
    """Store the folder's entries if there are new ones, and remove the folder."""
    with suppress(OSError):
        entries = set(folder.glob("*.pb"))
        if sum(entry.stat().st_size for entry in entries) > _MAX_BYTES:
            entries -= unpacked  # the older ones make room
        if entries - unpacked:
            with replacing(archive) as partial, zipfile.ZipFile(partial, "w") as packed:
                for entry in entries:
                    packed.write(entry, entry.name)
    shutil.rmtree(folder, ignore_errors=True)
