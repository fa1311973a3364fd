"""Choosing and fetching a file. The two network calls are replaced; the hub's cache is the real one."""

import errno
import sys

import huggingface_hub
import pytest

from turnkeep.errors import ModelError, UsageError
from turnkeep.models.gguf_files import gguf_file
from turnkeep.models.local_chat import local_model

FILES = ["README.md", "mmproj-Q4_K_M.gguf", "m-F16.gguf", "m-Q8_0.gguf", "m-Q4_K_M.gguf"]
SPLIT = ["big/m-Q6_K-00001-of-00002.gguf", "big/m-Q6_K-00002-of-00002.gguf"]


class Hub:
    def __init__(self, cache):
        self.snapshot = cache / "models--maker--m-GGUF" / "snapshots" / ("a" * 40)
        self.files, self.fetched, self.failure = FILES + SPLIT, [], None

    def list_repo_files(self, repository):
        if self.failure:
            raise self.failure
        return self.files

    def download(self, repository, name):
        self.fetched.append(name)
        path = self.snapshot / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"GGUF")
        return str(path)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub, scan = Hub(tmp_path / "cache"), huggingface_hub.scan_cache_dir
    monkeypatch.setattr(huggingface_hub, "scan_cache_dir", lambda: scan(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub, "list_repo_files", hub.list_repo_files)
    monkeypatch.setattr("turnkeep.models.download.download", hub.download)
    return hub


@pytest.mark.parametrize(
    ("suffix", "fetched"),
    [("", ["m-Q4_K_M.gguf"]), (":q8_0", ["m-Q8_0.gguf"]), (":m-F16.gguf", ["m-F16.gguf"]), (":Q6_K", SPLIT)],
)
def test_one_model_is_fetched_and_then_needs_no_network(hub, suffix, fetched):
    assert gguf_file(f"maker/m-GGUF{suffix}") == hub.snapshot / fetched[0]
    hub.failure = ConnectionError()
    assert gguf_file(f"maker/m-GGUF{suffix}") == hub.snapshot / fetched[0]
    assert hub.fetched == fetched


def test_a_split_model_that_was_half_fetched_is_finished(hub):
    hub.download("maker/m-GGUF", SPLIT[0])
    gguf_file("maker/m-GGUF:Q6_K")
    assert SPLIT[1] in hub.fetched


@pytest.mark.parametrize(
    ("failure", "cure"),
    [(ConnectionError(), "HF_ENDPOINT"), (OSError(errno.ENOSPC, "No space left"), "No space left; set HF_HOME")],
)
def test_a_failed_download_names_the_cure(hub, failure, cure):
    hub.failure = failure
    with pytest.raises(ModelError, match=f"cannot download maker/m-GGUF: .*{cure}"):
        gguf_file("maker/m-GGUF")


def test_a_repository_without_the_file(hub):
    with pytest.raises(UsageError, match=r"try maker/m-GGUF:m-Q4_K_M\.gguf"):
        gguf_file("maker/m-GGUF:Q2")
    hub.files = ["model.safetensors"]
    with pytest.raises(UsageError, match="has no GGUF file"):
        gguf_file("maker/m-GGUF")


@pytest.mark.parametrize("name", ["models/typo.gguf", "qwen3", ".", "~nobody-of-this-name/m.gguf"])
def test_a_wrong_path_is_not_sent_to_the_hub(hub, name):
    with pytest.raises(UsageError, match="cannot read"):
        gguf_file(name)
    assert not hub.fetched


def test_another_kind_of_file():
    with pytest.raises(UsageError, match="not a GGUF file"):
        gguf_file(__file__)


def test_the_missing_extra_is_named_before_any_download(hub, monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(UsageError, match="'local' extra"), local_model(None):
        pass
    assert not hub.fetched
