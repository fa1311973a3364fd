"""Settings from two sources: the environment, and a file. A key goes only to the server that its own source names."""

import io
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from turnkeep.decoding import encoding_of
from turnkeep.errors import UsageError

OPENAI_URL = "https://api.openai.com/v1"

# A Windows `set`, or a full-width equals sign from a Chinese keyboard.
_AS_TYPED = re.compile(r"^[ \t]*(?:set +)?(\w+) *[=＝]", re.MULTILINE | re.IGNORECASE)
_REFERENCE = re.compile(r"\$\{([^}]*)\}")
_POSTGRES_WITHOUT_PASSWORD = re.compile(r"postgres[^:]*://(?![^/@:]*:[^/@]+@|[^?]*\?(.*&)?password=)", re.IGNORECASE)
_CHAT = {"OPENAI_API_KEY": "OPENAI_BASE_URL"}
_EMBEDDING = {"EMBEDDING_API_KEY": "EMBEDDING_BASE_URL", **_CHAT}

_chosen_file: "_Source | None" = None


@dataclass(frozen=True)
class Settings:
    api_key: str | None = field(default=None, repr=False)
    base_url: str | None = None
    model_name: str | None = None
    key_warning: str | None = None
    """Why a key that is set is not sent."""
    embedding_model: str | None = None
    embedding_api_key: str | None = field(default=None, repr=False)
    embedding_base_url: str | None = None
    embedding_key_warning: str | None = None
    query_prefix: str | None = None
    passage_prefix: str | None = None
    database: str = field(default="~/.turnkeep/memory.db", repr=False)  # a URL may hold a password
    vector_index: str | None = field(default=None, repr=False)
    max_prompt_tokens: int | None = None
    server_key: str | None = field(default=None, repr=False)

    @classmethod
    def load(cls) -> "Settings":
        """Read the environment and `.env`. The environment wins, and is never changed. An empty value means unset."""
        file = _chosen_file or (_read(Path(".env")) if Path(".env").is_file() else _NO_FILE)
        sources = _Sources(_environment(), file)
        get = sources.get

        budget = get("TURNKEEP_MAX_PROMPT_TOKENS")
        if budget and not budget.isdecimal():
            raise UsageError(f"TURNKEEP_MAX_PROMPT_TOKENS is {budget!r}: set it to a whole number, such as 8000")
        chat, embedding_model = sources.endpoint(_CHAT), get("EMBEDDING_MODEL")
        embedding = sources.endpoint(_EMBEDDING) if embedding_model else chat
        return cls(
            api_key=chat.key,
            base_url=chat.url,
            model_name=get("MODEL_NAME"),
            key_warning=chat.warning,
            embedding_model=embedding_model,
            embedding_api_key=embedding.key,
            embedding_base_url=get("EMBEDDING_BASE_URL") if embedding.url == chat.url else embedding.url,
            embedding_key_warning=embedding.warning,
            query_prefix=sources.as_typed("EMBEDDING_QUERY_PREFIX"),  # its spaces count, and so does an empty one
            passage_prefix=sources.as_typed("EMBEDDING_PASSAGE_PREFIX"),
            database=sources.database() or cls.database,
            vector_index=get("TURNKEEP_VECTOR_INDEX"),
            max_prompt_tokens=int(budget) if budget else None,
            server_key=get("TURNKEEP_API_KEY"),
        )


@contextmanager
def settings_file(path: str | None) -> Iterator[None]:
    """Have the whole process read this file in place of `.env`, or with None no file at all."""
    global _chosen_file
    before, _chosen_file = _chosen_file, _NO_FILE if path is None else _read(Path(os.path.expanduser(path)))
    try:
        yield
    finally:
        _chosen_file = before


def environment_names(url: str) -> bool:
    """Whether the environment's own keys and headers are meant for this server."""
    environment = _environment()
    return any(_is_same(url, environment.server(names)) for names in (_CHAT, _EMBEDDING))


class _Endpoint(NamedTuple):
    url: str | None
    key: str | None
    warning: str | None = None


class _Source(NamedTuple):
    name: str
    values: Mapping[str, str]

    def get(self, name: str) -> str | None:
        value = self.values.get(name, "").strip().strip("“”‘’")
        if re.search("[\0-\x1f]", value):
            raise UsageError(f"{name} has a control character: in .env, put a Windows path in single quotes")
        if "\ufffd" in value:
            raise UsageError(f"{name} has bytes of an unknown encoding: save .env as UTF-8")
        if self.values is not os.environ and (unknown := _REFERENCE.search(value)):
            raise UsageError(f"{name} uses {unknown[0]}, which {self.name} does not set: write the value there")
        return value or None

    def server(self, names: Mapping[str, str]) -> str:
        return next(filter(None, map(self.get, names.values())), OPENAI_URL)

    def holds_key_for(self, url: str, key_name: str, *, named_it: bool) -> bool:
        """Whether its key is meant for a URL. Another source's URL must be equal: a host may serve many accounts."""
        own = self.server(_CHAT if key_name in _CHAT else _EMBEDDING)
        return own.split("/")[:3] == url.split("/")[:3] if named_it else _is_same(own, url)


class _Sources(NamedTuple):
    environment: _Source
    file: _Source

    def of(self, name: str) -> _Source:
        return self.environment if name in self.environment.values else self.file

    def get(self, name: str) -> str | None:
        return self.of(name).get(name)

    def as_typed(self, name: str) -> str | None:
        return self.of(name).values.get(name)

    def endpoint(self, names: Mapping[str, str]) -> _Endpoint:
        """A server and its key. `names` has each key's variable with its URL's, the first choice first."""
        url_name = next(filter(self.get, names.values()), None)
        url, namer = (self.get(url_name), self.of(url_name)) if url_name else (None, None)
        warning = None
        for key_name in filter(self.get, names):
            for source in reversed(self) if namer is self.file else self:
                if not (key := source.get(key_name)):
                    continue
                if source.holds_key_for(url or OPENAI_URL, key_name, named_it=source is namer):
                    # Given no URL, the client would look for one in the environment, under names of its own.
                    return _Endpoint(url or (OPENAI_URL if source is self.file else None), key)
                if namer and source is not namer:
                    warning = warning or (
                        f"{key_name} from {source.name} is not sent to {url_name} from {namer.name}: "
                        "if that server needs a key, set both in one place"
                    )
        return _Endpoint(url, None, warning)

    def database(self) -> str | None:
        url = self.get("TURNKEEP_DB")
        would_borrow = self.of("TURNKEEP_DB") is self.file and self.environment.values.get("PGPASSWORD")
        if url and would_borrow and _POSTGRES_WITHOUT_PASSWORD.match(url):
            raise UsageError(
                f"PGPASSWORD from the environment would go to TURNKEEP_DB from {self.file.name}: "
                "put the password in that URL, or set both in the environment"
            )
        return url


_NO_FILE = _Source("no file", {})


def _environment() -> _Source:
    return _Source("the environment", os.environ)


def _is_same(url: str, other: str) -> bool:
    return url.rstrip("/") == other.rstrip("/")


def _read(path: Path) -> _Source:
    """Read a settings file. `${NAME}` is HOME or an earlier line, so that it cannot copy the environment's keys."""
    from dotenv import dotenv_values

    try:
        raw = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path.resolve()}: {error.strerror}; check its path and permissions") from error
    text = raw.decode(encoding_of([raw]), errors="replace").removeprefix("\ufeff")
    lines = dotenv_values(stream=io.StringIO(_AS_TYPED.sub(r"\1=", text), newline=None), interpolate=False)
    values = {"HOME": os.path.expanduser("~")}
    for name, value in lines.items():
        if value is not None:
            values[name.upper()] = _REFERENCE.sub(lambda used: values.get(used[1].upper(), used[0]), value)
    return _Source(str(path), values)
