"""Finds a backbone's published weights: in a folder, in the Hugging Face cache, or by one download."""

import errno
import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file

from tellapart.errors import DownloadError, ModelError, OptionError
from tellapart.progress import Note, OnProgress, Progress

WEIGHTS_FILE = "model.safetensors"
DISK_ERRORS = (errno.EACCES, errno.EROFS, errno.ENOSPC, errno.ENOTDIR)
PUBLISHED = {
    f"dinov2-{size}{suffix}": f"timm/vit_{size}_patch14{infix}_dinov2.lvd142m"
    for size in ("small", "base", "large", "giant")
    for suffix, infix in (("", ""), ("-reg4", "_reg4"))
}
# As the model cards say. Their config.json files still name the licence of DINOv2's first release.
PUBLISHED_LICENCE = "Apache-2.0"


@dataclass(frozen=True)
class Weights:
    """`name` goes into the model file, so for a folder it is not the path."""

    name: str
    licence: str
    tensors: dict[str, NDArray[np.float32]]


def load_weights(backbone: str, on_progress: OnProgress) -> Weights:
    for name, repository in PUBLISHED.items():
        if backbone in (name, repository, repository.removeprefix("timm/")):
            return Weights(name, PUBLISHED_LICENCE, _read(_fetch(repository, on_progress)))
    file = Path(os.path.expanduser(backbone), WEIGHTS_FILE)
    if not os.path.isfile(file):
        raise OptionError(
            f'Backbone "{backbone}" is not one of {", ".join(PUBLISHED)}, '
            f"nor a readable folder that holds {WEIGHTS_FILE}."
        )
    return Weights("local weights", "that of the local weights", _read(file))


def _read(file: Path) -> dict[str, NDArray[np.float32]]:
    try:
        return {name: tensor.astype(np.float32, copy=False) for name, tensor in load_file(file).items()}
    except (SafetensorError, OSError, TypeError) as error:
        raise ModelError(
            f"Cannot read the weights in {file} ({error}). Delete it and fetch it again."
        ) from error


def _fetch(repository: str, on_progress: OnProgress) -> Path:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache
    from tqdm import tqdm

    # The hub would otherwise be asked for news on every run.
    if isinstance(cached := try_to_load_from_cache(repository, WEIGHTS_FILE), str):
        return Path(cached)

    class Relay(tqdm):  # type: ignore[misc]
        def __init__(self, **options: Any) -> None:
            super().__init__(
                total=options.get("total"), initial=options.get("initial", 0), file=io.StringIO()
            )

        def update(self, n: int = 1) -> None:
            super().update(n)
            on_progress(Progress("Downloading the backbone", int(self.n), self.total))

    on_progress(Note(f"Downloading {repository} from huggingface.co. This happens once."))
    try:
        # Without a network this fails at once, where the download would retry for half a minute.
        get_hf_file_metadata(hf_hub_url(repository, WEIGHTS_FILE))
        return Path(hf_hub_download(repository, WEIGHTS_FILE, tqdm_class=Relay))
    # The hub raises its HTTP client's errors as they are, and that client differs between its versions.
    except Exception as error:
        if isinstance(error, OSError) and error.errno in DISK_ERRORS:
            raise DownloadError(
                f"Cannot save the weights in the Hugging Face cache ({error}). "
                "Set HF_HOME to a folder that you can write to and that has room."
            ) from error
        raise DownloadError(
            f"Cannot download {repository} from huggingface.co ({type(error).__name__}). The first run "
            f"needs the internet. Connect and try again, or copy {WEIGHTS_FILE} from "
            f"https://huggingface.co/{repository} into a folder and pass --backbone FOLDER."
        ) from error
