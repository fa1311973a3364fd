"""A connection to Milvus that is made on first use, and again after any failure."""

import logging
import os
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from turnkeep.errors import StorageError, TurnkeepError, UsageError, missing_extra

CONNECT_SECONDS = 3.0

_FORMS = "vector_index must be http://host:19530, https://user:password@host/database, or a path that ends in .db"

_QUIET = logging.NullHandler()  # or Lite prints a traceback of each failure that we explain
_lite_users: Counter[str] = Counter()  # the process runs one server a file, for all who open it
_lite_lock = threading.Lock()


class Milvus:
    def __init__(self, address: str | os.PathLike[str]) -> None:
        if not isinstance(address, str | os.PathLike):
            raise UsageError(_FORMS)
        address = os.fspath(address).strip()
        self._is_lite = "://" not in address
        self.label, self._secrets = (_file(address), []) if self._is_lite else _server(address)
        if not find_spec("pymilvus") or (self._is_lite and not find_spec("milvus_lite")):
            raise missing_extra("Milvus", "milvus")
        self._lock = threading.Lock()
        self._client: Any = None
        self._closed = False
        with _lite_lock:
            _lite_users[self.label] += self._is_lite

    @contextmanager
    def client(self) -> Iterator[Any]:
        """A `MilvusClient`, whose failures become `StorageError`."""
        client = None
        try:
            yield (client := self._connected())
        except TurnkeepError:
            raise
        except Exception as error:
            self._disconnect(client)  # gRPC would wait ever longer before it tried the old channel again
            cause = " ".join(str(getattr(error, "message", error)).split())
            for secret in self._secrets[-1:]:
                cause = cause.replace(secret, "***")
            cure = "check that no other process has it open" if self._is_lite else "check the URI and the server"
            raise StorageError(f"Milvus at {self.label}: {cause[:200]}; {cure}") from None

    def close(self) -> None:
        was_open, self._closed = not self._closed, True
        self._disconnect(self._client)
        with _lite_lock:
            if was_open and self._is_lite:
                _lite_users[self.label] -= 1
                if not _lite_users[self.label] and (manager := _lite_manager()):
                    manager.release_server(self.label)

    def _connected(self) -> Any:
        with self._lock:
            if self._closed:
                raise UsageError("this Memory is closed: use it inside its `with` block, or open a new one")
            if self._client is None:
                if self._is_lite:
                    Path(self.label).mkdir(0o700, parents=True, exist_ok=True)
                    logging.getLogger("milvus_lite").addHandler(_QUIET)
                options = {"token": ":".join(self._secrets), "timeout": CONNECT_SECONDS, "dedicated": True}
                self._client = pymilvus().MilvusClient(self.label, **options)
            return self._client

    def _disconnect(self, client: Any) -> None:
        if client is not None and client is self._client:
            self._client = None
            with suppress(Exception):
                client.close()


def pymilvus() -> Any:
    """Importing it loads any `.env` that it finds into the environment, which is not ours to change."""
    before = None if "pymilvus" in sys.modules else set(os.environ)
    import pymilvus

    for name in set(os.environ) - before if before is not None else ():
        os.environ.pop(name, None)
    return pymilvus


def _lite_manager() -> Any:
    """None if Milvus Lite never started, in which case importing it would be a waste."""
    return getattr(sys.modules.get("milvus_lite.server_manager"), "server_manager_instance", None)


def _file(path: str) -> str:
    if not path.endswith(".db") or "\0" in path:
        raise UsageError(_FORMS)
    if (file := Path(path).expanduser().absolute()).is_file():
        raise UsageError(f"{file} is not Milvus Lite's, which is a folder: give vector_index another path")
    return os.path.normpath(file)


def _server(uri: str) -> tuple[str, list[str]]:
    """The URI without its credentials, and those: a user and a password, or an API key."""
    try:
        parts = urlsplit(uri)
        valid = parts.scheme in ("http", "https", "tcp") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or "@" in parts.path or parts.query or parts.fragment:
        raise UsageError(_FORMS)
    secrets = [unquote(part) for part in (parts.username, parts.password) if part]
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}", secrets
