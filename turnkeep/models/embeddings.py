"""Embedders: what recall needs from an embedding model, whoever serves it."""

import logging
import re
from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import Any, NamedTuple, Protocol

import numpy as np
from langchain_core.embeddings import Embeddings
from pydantic import SecretStr

from turnkeep.arrays import Floats
from turnkeep.backoff import Backoff
from turnkeep.errors import ModelError, UsageError
from turnkeep.models.failures import explain, is_outage, retry_after, status_of
from turnkeep.models.local_embeddings import LocalEmbedder
from turnkeep.models.secrets import NO_KEY, keep_secret, overriding_headers
from turnkeep.settings import Settings
from turnkeep.waiting import within

log = logging.getLogger("turnkeep")

BATCH = 10
"""The most texts that DashScope takes in a request."""

QUERY_SECONDS = 3.0
REQUEST_SECONDS = 60.0


class _Prefixes(NamedTuple):
    query: str
    passage: str


_NO_PREFIXES = _Prefixes("", "")
_TRAINED_PREFIXES = {
    r"\be5-(small|base|large)(?!.*instruct)": _Prefixes("query: ", "passage: "),
    "nomic-embed-text": _Prefixes("search_query: ", "search_document: "),
}


class Embedder(Protocol):
    space: str
    """Names the model. Vectors are only ever compared within one space."""

    @property
    def usable(self) -> bool:
        """False for a while after the model could not be had."""

    def prepare(self) -> bool:
        """Wait until the model can embed documents, however long that takes. False if it cannot be had."""

    def documents(self, texts: Sequence[str]) -> Floats:
        """A unit vector for each of at most `BATCH` passages."""

    def shortened(self, text: str) -> str:
        """What to embed in place of a passage of little weight."""

    def query(self, text: str) -> Floats | None:
        """A unit vector, or None if there is none to be had promptly. Never raises."""


def open_embedder(embeddings: Embeddings | EllipsisType | None, settings: Settings) -> Embedder | None:
    """The embedder that `Memory`'s `embeddings` argument asks for: the default, none, or the application's own."""
    if embeddings is ...:
        return default_embedder(settings)
    return None if embeddings is None else embedder_for(embeddings)


def default_embedder(settings: Settings) -> Embedder | None:
    """The hosted `EMBEDDING_MODEL` if one is set, or else the local model. With "none", there is none."""
    if (settings.embedding_model or "").lower() == "none":
        return None
    if settings.embedding_model:
        return _hosted_embedder(settings.embedding_model, settings)
    if settings.embedding_base_url:
        raise UsageError("EMBEDDING_BASE_URL needs EMBEDDING_MODEL: name the model, or unset both to embed locally")
    return LocalEmbedder()


def _hosted_embedder(model: str, settings: Settings) -> Embedder:
    """Embed with a hosted model, on the chat's server unless it has one of its own."""
    url, key = settings.embedding_base_url or settings.base_url, settings.embedding_api_key
    if settings.embedding_key_warning:
        log.warning(settings.embedding_key_warning)
    if not (key or url):
        raise UsageError(
            "EMBEDDING_MODEL needs a key or a server: set EMBEDDING_API_KEY, EMBEDDING_BASE_URL or OPENAI_API_KEY, "
            "or unset it to embed locally"
        )

    def connect() -> Embeddings:
        from langchain_openai import OpenAIEmbeddings

        sent = key or NO_KEY
        options = {"extra_headers": overriding_headers(url, sent)}
        return _portable(OpenAIEmbeddings(model=model, base_url=url, api_key=SecretStr(sent), model_kwargs=options))

    prefixes = _prefixes(model, settings)
    space = f"OpenAIEmbeddings {model} {prefixes.passage}".strip()
    has_own_endpoint = bool(settings.embedding_base_url) or key != settings.api_key
    return _LangChainEmbedder(space, connect, prefixes, has_own_endpoint=has_own_endpoint)


def _prefixes(model: str, settings: Settings) -> _Prefixes:
    """Those that are set, or else those that the model's family was trained with."""
    usual = next((known for name, known in _TRAINED_PREFIXES.items() if re.search(name, model.lower())), _NO_PREFIXES)
    given = (settings.query_prefix, settings.passage_prefix)
    chosen = (default if own is None else own for own, default in zip(given, usual, strict=True))
    return _Prefixes(*(f"{each} " if each.endswith(":") else each for each in chosen))  # .env drops a last space


def embedder_for(embeddings: Embeddings | LocalEmbedder) -> Embedder:
    if isinstance(embeddings, LocalEmbedder):
        return embeddings
    if not all(callable(getattr(embeddings, method, None)) for method in ("embed_documents", "embed_query")):
        raise UsageError(f"embeddings must be a LangChain Embeddings or None, not {type(embeddings).__name__}")
    return _LangChainEmbedder(_space(embeddings), lambda: _portable(embeddings))


def _unit_vectors(given: Any, expected: int) -> Floats:
    try:
        vectors = np.array(given, np.float32)
    except (TypeError, ValueError):
        vectors = np.empty(0, np.float32)
    if vectors.ndim != 2 or len(vectors) != expected or not vectors.size or not np.isfinite(vectors).all():
        raise ModelError(f"the embedding model did not return {expected} vectors of numbers: check its name and server")
    scaled: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return scaled


class _LangChainEmbedder:
    usable = True

    def __init__(
        self,
        space: str,
        connect: Callable[[], Embeddings],
        prefixes: _Prefixes = _NO_PREFIXES,
        *,
        has_own_endpoint: bool = False,
    ) -> None:
        self.space = space
        self._connect, self._prefixes, self._has_own_endpoint = connect, prefixes, has_own_endpoint
        self._connected: Embeddings | None = None
        self._backoff = Backoff()

    def prepare(self) -> bool:
        return True

    def shortened(self, text: str) -> str:
        """The whole text: only the local model's speed, and how well it reads keywords, are known."""
        return text

    def documents(self, texts: Sequence[str]) -> Floats:
        try:
            vectors = self._model().embed_documents([self._prefixes.passage + text for text in texts])
        except Exception as error:
            raise ModelError(self._explained(error)) from error
        return _unit_vectors(vectors, len(texts))

    def query(self, text: str) -> Floats | None:
        if not self._backoff.ready:
            return None
        try:
            model = self._model()
            vector = _unit_vectors([_promptly(lambda: model.embed_query(self._prefixes.query + text))], 1).ravel()
        except Exception as error:
            if status_of(error) and not is_outage(error):  # one user's query says nothing about the next
                log.warning("this recall is using keywords alone: %s", self._explained(error))
                return None
            pause = self._backoff.failed(retry_after=retry_after(error))
            log.warning("recall is using keywords alone for %d seconds: %s", pause, self._explained(error))
            return None
        self._backoff.succeeded()
        return vector

    def _explained(self, error: Exception) -> str:
        """The cause and the cure, with the names of the embedding model's settings in place of the chat's."""
        line = re.sub("MODEL_NAME( or EMBEDDING_MODEL)?", "EMBEDDING_MODEL", explain(error))
        return line.replace("OPENAI_", "EMBEDDING_") if self._has_own_endpoint else line

    def _model(self) -> Embeddings:
        if self._connected is None:
            self._connected = self._connect()
        return self._connected


def _promptly(call: Callable[[], list[float]]) -> list[float]:
    try:
        return within(QUERY_SECONDS, call)
    except TimeoutError:
        raise ModelError(f"the embedding model did not answer within {QUERY_SECONDS:g} seconds") from None


def _space(embeddings: object) -> str:
    """The class and whatever names its model and size. Not the URL: a model stays the same when its server moves."""
    fields = ("model", "model_name", "model_id", "model_path", "deployment", "dimensions", "size", "space")
    values = [getattr(embeddings, field, None) for field in fields if field != "deployment" or _is_azure(embeddings)]
    names = [str(value) for value in values if value and isinstance(value, str | int)]
    if wrapped := getattr(embeddings, "underlying_embeddings", None):
        names.append(_space(wrapped))
    return " ".join([type(embeddings).__name__, *names])


def _is_azure(embeddings: object) -> bool:
    return hasattr(embeddings, "azure_endpoint")


def _portable(embeddings: Any) -> Embeddings:
    """An OpenAI client that sends text, as only OpenAI itself takes token ids, and that gives up in time."""
    if hasattr(embeddings, "check_embedding_ctx_length"):
        if isinstance(key := embeddings.openai_api_key, SecretStr):
            keep_secret(key.get_secret_value())
        changes: dict[str, Any] = {"check_embedding_ctx_length": False}
        if embeddings.request_timeout is None:
            changes["model_kwargs"] = {"timeout": REQUEST_SECONDS, **embeddings.model_kwargs}
        embeddings = embeddings.model_copy(update=changes)
    portable: Embeddings = embeddings
    return portable
