"""Downloading a file into the Hugging Face cache, from where an earlier try or another process left off."""

import hashlib
import re
from pathlib import Path
from typing import BinaryIO

import huggingface_hub as hub
from filelock import FileLock
from huggingface_hub import constants
from tqdm import tqdm

from turnkeep.errors import ModelError

_SHA256 = re.compile(r"[0-9a-f]{64}")  # the ETag of every large file


def download(repository: str, name: str, revision: str | None = None) -> str:
    """Return the path of a repository's file. `hf_hub_download` never resumes, so it finds a large one in place."""
    url = hub.hf_hub_url(repository, name, revision=revision)
    remote = hub.get_hf_file_metadata(url)
    if not (remote.size and remote.etag and _SHA256.fullmatch(remote.etag)):
        return hub.hf_hub_download(repository, name, revision=revision)
    cache, folder = Path(constants.HF_HUB_CACHE), f"models--{repository.replace('/', '--')}"
    blob = cache / folder / "blobs" / remote.etag
    with FileLock(cache / ".locks" / folder / f"{remote.etag}.lock"):  # the one that the hub's library takes
        if not (blob.exists() or hub.try_to_load_from_cache(repository, name, revision=remote.commit_hash)):
            _fetch(url, remote.size, blob)
    path = hub.hf_hub_download(repository, name, revision=revision)
    if not Path(path).is_symlink():  # where there are no links, it is a copy
        blob.unlink(missing_ok=True)
    return path


def _fetch(url: str, size: int, blob: Path) -> None:
    """Write a blob, which is named by its checksum. A connection that drops is made again while that gains anything."""
    blob.parent.mkdir(parents=True, exist_ok=True)
    for abandoned in blob.parent.glob(f"{blob.name}.*.incomplete"):  # by `hf_hub_download`
        abandoned.unlink()
    part = blob.with_suffix(".incomplete")
    with part.open("a+b") as file:
        while (had := file.tell()) < size:
            try:
                _append_rest(url, size, file)
            except Exception:
                if file.tell() <= had:
                    raise
            if file.tell() <= had:
                raise ModelError(f"the hub sent only {had} of {size} bytes")
        file.seek(0)
        is_intact = hashlib.file_digest(file, "sha256").hexdigest() == blob.name
    if not is_intact:
        part.unlink()
        raise ModelError("the download does not match the hub's checksum")
    part.replace(blob)


def _append_rest(url: str, size: int, file: BinaryIO) -> None:
    headers = {"Accept-Encoding": "identity", "Range": f"bytes={file.tell()}-"}
    if not constants.HF_HUB_DISABLE_IMPLICIT_TOKEN and (token := hub.get_token()):
        headers["Authorization"] = f"Bearer {token}"  # the client drops it at a redirect to another host
    with hub.get_session().stream("GET", url, headers=headers, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT) as response:
        hub.hf_raise_for_status(response)
        if response.status_code != 206:  # a mirror that knows no ranges sends it all
            file.seek(0)
            file.truncate()
        name, is_quiet = url.rpartition("/")[2], constants.HF_HUB_DISABLE_PROGRESS_BARS or None  # None: if no terminal
        with tqdm(desc=name, initial=file.tell(), total=size, unit="B", unit_scale=True, disable=is_quiet) as progress:
            for chunk in response.iter_bytes():
                progress.update(file.write(chunk))
                file.flush()  # the process may end at any moment
