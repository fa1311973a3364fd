"""Finding a GGUF file on disk, in the hub's cache or on the hub."""

import errno
import os
import re
from collections.abc import Iterable
from pathlib import Path

from turnkeep.errors import ModelError, UsageError
from turnkeep.models.failures import status_of

_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::([\w./-]+))?", re.ASCII)
_PART = re.compile(r"-(\d{5})-of-(\d{5})\.gguf$")
_PREFERRED = ("q4_k_m", "q5_k_m", "q8_0", "q4_0")


def gguf_file(name: str) -> Path:
    """`name` is a path, `owner/repository`, or that with `:Q8_0` or another part of a file's name."""
    path = Path(os.path.expanduser(name))
    on_hub = _HUB_NAME.fullmatch(name)
    try:
        if on_hub and not path.exists() and not on_hub[1].lower().endswith(".gguf"):
            path = _cached(on_hub[1], on_hub[2]) or _downloaded(on_hub[1], on_hub[2])
        with path.open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        cure = "name a .gguf file, or a hub repository such as Qwen/Qwen3-4B-GGUF"
        raise UsageError(f"cannot read {name!r}: {error.strerror}; {cure}") from None
    if magic != b"GGUF":
        raise UsageError(f"{name!r} is not a GGUF file: download the model in GGUF form")
    return path


def _cached(repository: str, wanted: str | None) -> Path | None:
    """Asked first, so that a second start needs no network."""
    from huggingface_hub import scan_cache_dir
    from huggingface_hub.errors import CacheNotFound

    try:
        repositories = [cached for cached in scan_cache_dir().repos if cached.repo_id == repository]
    except CacheNotFound:
        return None
    for revision in (revision for cached in repositories for revision in cached.revisions):
        names = [file.file_path.relative_to(revision.snapshot_path).as_posix() for file in revision.files]
        if (parts := _chosen(names, wanted)) and set(parts) <= set(names):
            return revision.snapshot_path / parts[0]
    return None


def _downloaded(repository: str, wanted: str | None) -> Path:
    from huggingface_hub import list_repo_files

    from turnkeep.models.download import download

    try:
        names = list_repo_files(repository)
        paths = [download(repository, part) for part in _chosen(names, wanted)]
    except Exception as error:
        raise ModelError(f"cannot download {repository}: {_why_not(error)}, or name a .gguf file on disk") from error
    if paths:
        return Path(paths[0])
    if offered := _chosen(names, None):
        raise UsageError(f"{repository} has no model file with {wanted!r} in its name: try {repository}:{offered[0]}")
    raise UsageError(f"{repository} has no GGUF file: name a repository that has, which usually ends in -GGUF")


def _why_not(error: Exception) -> str:
    if (status := status_of(error)) in (401, 403, 404):
        return f"the hub answered HTTP {status}; check the name, and HF_TOKEN if the model is gated"
    if isinstance(error, ModelError):
        return f"{error}; try again"
    if isinstance(error, OSError) and (error.filename or error.errno == errno.ENOSPC):
        return f"{error.strerror}; set HF_HOME to a writable folder with room"
    return f"the hub did not deliver it ({type(error).__name__}); check the network, set HF_ENDPOINT to a mirror"


def _chosen(names: Iterable[str], wanted: str | None) -> list[str]:
    """The files of one model: several, if it is split. An mmproj file is only a model's vision encoder."""

    def rank(name: str) -> tuple[int, int, str]:
        place = next((place for place, kind in enumerate(_PREFERRED) if kind in name.lower()), len(_PREFERRED))
        return place, len(name), name

    models = [name for name in names if name.endswith(".gguf") and "mmproj" not in name]
    best = min((name for name in models if (wanted or "").lower() in name.lower()), key=rank, default=None)
    if best and (split := _PART.search(best)):
        return [f"{best[: split.start()]}-{part:05}-of-{split[2]}.gguf" for part in range(1, int(split[2]) + 1)]
    return [best] if best else []
