"""Settings from the environment and from a `.env` file in the working directory."""

import io
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from turnkeep.decoding import encoding_of
from turnkeep.errors import UsageError

# A Windows `set`, or a full-width equals sign from a Chinese keyboard.
_AS_TYPED = re.compile(r"^[ \t]*(?:set +)?(\w+) *[=＝]", re.MULTILINE | re.IGNORECASE)


@dataclass(frozen=True)
class Settings:
    api_key: str | None = field(default=None, repr=False)
    base_url: str | None = None
    model_name: str | None = None
    embedding_model: str | None = None
    embedding_api_key: str | None = field(default=None, repr=False)
    embedding_base_url: str | None = None
    query_prefix: str | None = None
    passage_prefix: str | None = None
    database: str = field(default="~/.turnkeep/memory.db", repr=False)  # a URL may hold a password
    vector_index: str | None = field(default=None, repr=False)
    max_prompt_tokens: int | None = None

    @classmethod
    def load(cls) -> "Settings":
        """The environment wins over `.env`, and is never changed. An empty value counts as unset."""
        values = {**_read_dotenv(Path(".env")), **os.environ}

        def get(name: str) -> str | None:
            value = (values.get(name) or "").strip().strip("“”‘’")
            if re.search("[\0-\x1f]", value):
                raise UsageError(f"{name} has a control character: in .env, put a Windows path in single quotes")
            if "\ufffd" in value:
                raise UsageError(f"{name} has bytes of an unknown encoding: save .env as UTF-8")
            return value or None

        budget = get("TURNKEEP_MAX_PROMPT_TOKENS")
        if budget and not budget.isdecimal():
            raise UsageError(f"TURNKEEP_MAX_PROMPT_TOKENS is {budget!r}: set it to a whole number, such as 8000")
        return cls(
            api_key=get("OPENAI_API_KEY"),
            base_url=get("OPENAI_BASE_URL"),
            model_name=get("MODEL_NAME"),
            embedding_model=get("EMBEDDING_MODEL"),
            embedding_api_key=get("EMBEDDING_API_KEY"),
            embedding_base_url=get("EMBEDDING_BASE_URL"),
            query_prefix=values.get("EMBEDDING_QUERY_PREFIX"),  # as typed: its spaces count, and so does an empty one
            passage_prefix=values.get("EMBEDDING_PASSAGE_PREFIX"),
            database=get("TURNKEEP_DB") or cls.database,
            vector_index=get("TURNKEEP_VECTOR_INDEX"),
            max_prompt_tokens=int(budget) if budget else None,
        )


def _read_dotenv(path: Path) -> dict[str, str | None]:
    from dotenv import dotenv_values

    if not path.is_file():
        return {}
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path.resolve()}: {error.strerror}; check its permissions") from error
    text = raw.decode(encoding_of([raw]), errors="replace").removeprefix("\ufeff")
    values = dotenv_values(stream=io.StringIO(_AS_TYPED.sub(r"\1=", text), newline=None))
    return {name.upper(): value for name, value in values.items()}
