"""NumPy helpers for the in-memory index."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


class Growing:
    """An array that is appended to in amortised constant time."""

    def __init__(self, dtype: DTypeLike, *row_shape: int) -> None:
        self._room: NDArray[Any] = np.empty((0, *row_shape), dtype)
        self.values = self._room

    @property
    def nbytes(self) -> int:
        return self._room.nbytes

    def reserve(self, more: int) -> None:
        size = len(self.values)
        if size + more > len(self._room):
            self._room = np.empty(((size + more) * 5 // 4 + 16, *self._room.shape[1:]), self._room.dtype)
            self._room[:size] = self.values
            self.values = self._room[:size]

    def extend(self, rows: ArrayLike) -> None:
        added, size = np.asarray(rows, self._room.dtype), len(self.values)
        self.reserve(len(added))
        self._room[size : size + len(added)] = added
        self.values = self._room[: size + len(added)]


def best(scores: Floats, limit: int) -> Ints:
    """The positions of the highest scores, best first. Of equals, the later one wins."""
    if len(scores) <= 2 * limit + 200:
        return scores.argsort(kind="stable")[::-1][:limit]
    least = np.sort(scores)[-limit]  # faster than a partition, which is slow on the many ties at zero
    positions: Ints = (scores >= least).nonzero()[0]
    return positions[scores[positions].argsort(kind="stable")[::-1][:limit]]


def ranges(starts: Ints, stops: Ints) -> Ints:
    """`arange(start, stop)` for each pair, end to end."""
    sizes = stops - starts
    joined: Ints = (stops - sizes.cumsum()).repeat(sizes)
    joined += np.arange(len(joined))
    return joined
