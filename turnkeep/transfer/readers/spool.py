"""Lists kept in a temporary file, so that a conversation of any length can be checked before it is stored."""

import pickle
from array import array
from collections.abc import Iterable, Iterator
from tempfile import SpooledTemporaryFile
from typing import Generic, Self, TypeVar

_IN_MEMORY_BYTES = 4 * 2**20

T = TypeVar("T")


class Spool:
    """The file has no name, so nothing else can write what is unpickled, and a crash leaves nothing behind."""

    def __init__(self) -> None:
        self.file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self.size = 0

    def keep(self, items: Iterable[T]) -> "Spooled[T]":
        kept: Spooled[T] = Spooled(self)
        for item in items:
            kept.append(item)
        return kept

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.file.close()


class Spooled(Generic[T]):
    """One of the lists in a spool. It holds eight bytes an item in memory."""

    def __init__(self, spool: Spool) -> None:
        self.spool = spool
        self._offsets = array("q")
        self.size = 0

    def append(self, item: T) -> None:
        self._offsets.append(self._written(item))

    def __setitem__(self, index: int, item: T) -> None:
        self._offsets[index] = self._written(item)

    def _written(self, item: T) -> int:
        spool = self.spool
        if spool.file.tell() != spool.size:  # a needless seek would empty the write buffer
            spool.file.seek(spool.size)
        written = spool.file.write(pickle.dumps(item))
        spool.size += written
        self.size += written
        return spool.size - written

    def after(self, count: int) -> "Spooled[T]":
        """The list without its first items."""
        rest: Spooled[T] = Spooled(self.spool)
        rest._offsets, rest.size = self._offsets[count:], self.size
        return rest

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, index: int) -> T:
        self.spool.file.seek(self._offsets[index])
        item: T = pickle.load(self.spool.file)
        return item

    def __iter__(self) -> Iterator[T]:
        return (self[index] for index in range(len(self)))
