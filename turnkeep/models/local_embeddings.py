"""The default embedder: a multilingual model that runs in this process, downloaded once.

Its 8-bit weights are made on first use, and cached beside the Hub's downloads. A text's vector has a cosine of about
0.99 with the full-precision one, so vectors that were stored at full precision stay in use.
"""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from turnkeep.arrays import Floats
from turnkeep.backoff import Backoff
from turnkeep.errors import ModelError
from turnkeep.models.native import native_code

if TYPE_CHECKING:
    from turnkeep.models.bert import Bert

log = logging.getLogger("turnkeep")

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"  # pinned, so that stored vectors stay comparable

_FILES = ("model.safetensors", "sentencepiece.bpe.model")
_GRAPH = f"{REVISION}-int8-v1.onnx"  # a change to `quantised_graph` needs a new name
_KEYWORD_TOKENS = 12
_PATIENCE_SECONDS = 0.2  # for each batch, so that a busy server still gets its passages embedded
_loading = threading.Lock()
_loaded: dict[tuple[str, ...], "Bert"] = {}  # one copy serves every Memory in the process


class LocalEmbedder:
    def __init__(self) -> None:
        self.space = MODEL
        self._bert: Bert | None = None
        self._downloading = threading.Lock()
        self._backoff = Backoff(first=120.0, longest=3600.0)
        self._has_warned = False
        self._queries = _Queries()

    @property
    def usable(self) -> bool:
        return self._bert is not None or self._backoff.ready

    def prepare(self) -> bool:
        with self._downloading:
            return self._load(download=True) is not None

    def documents(self, texts: Sequence[str]) -> Floats:
        bert, patience, vectors = self._prepared(), _PATIENCE_SECONDS, []
        for text in texts:
            patience -= self._queries.wait_for_none(patience)
            vectors.append(_vector(bert, text))
        return np.stack(vectors)

    def shortened(self, text: str) -> str:
        bert = self._prepared()
        with native_code():
            return bert.keywords(text, _KEYWORD_TOKENS) or text

    def query(self, text: str) -> Floats | None:
        bert = self._load(download=False)
        with self._queries.running():
            return _vector(bert, text) if bert else None

    def _prepared(self) -> "Bert":
        if not (self.prepare() and self._bert):
            raise ModelError(f"{MODEL} could not be loaded: check the connection to the Hugging Face Hub")
        return self._bert

    def _load(self, *, download: bool) -> "Bert | None":
        if self._bert is None and self.usable:
            try:
                if paths := _on_disk() or (download and _downloaded()):
                    self._bert = _shared(paths)
            except Exception as error:
                self._note_failure(error)
        return self._bert

    def _note_failure(self, error: Exception) -> None:
        with _loading:
            self._backoff.failed()
            had_warned, self._has_warned = self._has_warned, True
        if not had_warned:
            log.warning(
                "recall is using keywords alone until %s can be loaded (%s): check the connection to the "
                "Hugging Face Hub, or set HF_ENDPOINT to a mirror or EMBEDDING_MODEL to a hosted model",
                MODEL,
                type(error).__name__,
            )


class _Queries:
    """The queries that are being embedded. Someone is waiting for those, so passages give way to them."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._count = 0

    @contextmanager
    def running(self) -> Iterator[None]:
        with self._changed:
            self._count += 1
        try:
            yield
        finally:
            with self._changed:
                self._count -= 1
                self._changed.notify_all()

    def wait_for_none(self, seconds: float) -> float:
        """Wait at most this long, and return how long it was."""
        began = time.monotonic()
        with self._changed:
            self._changed.wait_for(lambda: not self._count, seconds)
        return time.monotonic() - began


def _vector(bert: "Bert", text: str) -> Floats:
    with native_code():
        return bert.encode(text)


def _on_disk() -> tuple[str, ...]:
    from huggingface_hub import try_to_load_from_cache

    found = [try_to_load_from_cache(MODEL, name, revision=REVISION) for name in _FILES]
    paths = tuple(path for path in found if isinstance(path, str))
    return paths if len(paths) == len(_FILES) else ()


def _downloaded() -> tuple[str, ...]:
    from turnkeep.models.download import download

    return tuple(download(MODEL, name, REVISION) for name in _FILES)


def _shared(paths: tuple[str, ...]) -> "Bert":
    with _loading, native_code():
        from huggingface_hub.constants import HF_ASSETS_CACHE

        from turnkeep.models.bert import Bert

        if paths not in _loaded:
            weights, tokenizer = paths
            _loaded[paths] = Bert(weights, tokenizer, Path(HF_ASSETS_CACHE, "turnkeep", _GRAPH), max_tokens=128)
        return _loaded[paths]
