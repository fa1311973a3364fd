"""A chat model that runs in this process, on llama.cpp, behind a loopback port that only this process can use."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel

from turnkeep.errors import ModelError, missing_extra
from turnkeep.models.chat import adapted
from turnkeep.models.gguf_files import gguf_file
from turnkeep.text import Count, cached, encodable

DEFAULT_MODEL = "Qwen/Qwen3-1.7B-GGUF:Q8_0"
WINDOW = 8192
"""A larger one costs memory, and minutes of reading on a CPU. llama.cpp lowers it to what the model was trained for."""

_MAX_REPLY_TOKENS = 1024
_TEMPLATE_TOKENS = 128  # a chat template adds words of its own, most of all around tools
_TIMEOUT_SECONDS = 900
_SLICE = 4000


@dataclass(frozen=True)
class LocalModel:
    name: str
    chat: BaseChatModel
    max_prompt_tokens: int
    count: Count
    """By the model's own tokenizer. Like `chat`, it works until the `with` block ends."""


@contextmanager
def local_model(name: str | None = None, *, window: int = WINDOW) -> Iterator[LocalModel]:
    """Load a GGUF file, or one from the hub (see `gguf_file`), and release it at the end."""
    try:
        import xllamacpp
    except ImportError:
        raise missing_extra("a local model", "local") from None
    import openai
    from langchain_openai import ChatOpenAI
    from pydantic import SecretStr

    path, key = gguf_file(name or DEFAULT_MODEL), secrets.token_urlsafe(32)
    try:
        server = xllamacpp.Server(_configured(xllamacpp.CommonParams(), path, key, window))
    except RuntimeError:
        raise ModelError(
            f"llama.cpp cannot load {path}: if it is incomplete, delete it and download it again; "
            "otherwise upgrade xllamacpp, or choose a smaller model"
        ) from None
    try:
        # With trust_env, a proxy named in the environment would be sent the conversation.
        options: dict[str, Any] = {
            "base_url": server.listening_address,
            "headers": {"Authorization": f"Bearer {key}"},
            "trust_env": False,
        }
        with openai.DefaultHttpxClient(**options) as http:
            window = http.get("/props").raise_for_status().json()["default_generation_settings"]["n_ctx"]
            reply_tokens = min(_MAX_REPLY_TOKENS, window // 4)
            chat = ChatOpenAI(
                model=path.stem,
                base_url=f"{server.listening_address}/v1",
                api_key=SecretStr(key),
                http_client=http,
                http_async_client=openai.DefaultAsyncHttpxClient(**options),
                openai_proxy=None,
                http_socket_options=(),
                max_completion_tokens=reply_tokens,
                max_retries=0,
                timeout=_TIMEOUT_SECONDS,
                stream_chunk_timeout=_TIMEOUT_SECONDS,
                use_responses_api=False,
                require_finish_signal=True,
                extra_body={"chat_template_kwargs": {"enable_thinking": False}},  # it would use up the reply's tokens
            )
            yield LocalModel(path.stem, adapted(chat), window - reply_tokens - _TEMPLATE_TOKENS, _counter(http))
    finally:
        del server  # it has no close(): its destructor stops it


def _configured(params: Any, path: Path, key: str, window: int) -> Any:
    params.model.path = str(path)
    params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [key]
    params.ui = params.endpoint_slots = False
    params.verbosity = -1
    params.n_ctx, params.n_parallel = window, 1
    params.cache_ram_mib = 1024  # keeps the chat's prefix while a summary is written; the default is 8 GB
    # Its threads spin while they wait for each other, so it crawls if it has to share a core.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 2
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = max(1, cores // 2)
    return params


def _counter(http: Any) -> Count:
    def count_piece(text: str) -> int:
        answer = http.post("/tokenize", json={"content": encodable(text), "parse_special": False})
        return len(answer.raise_for_status().json()["tokens"])

    def count(text: str) -> int:
        return sum(count_piece(text[start : start + _SLICE]) for start in range(0, len(text), _SLICE))

    return cached(count)
