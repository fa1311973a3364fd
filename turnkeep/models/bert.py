"""A BERT sentence encoder in NumPy, which spares the install torch and the process a gigabyte."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, cast

import numpy as np
from safetensors import safe_open
from sentencepiece import SentencePieceProcessor

from turnkeep.arrays import Floats

_WORDS = "embeddings.word_embeddings.weight"
_START, _END, _UNKNOWN = 0, 2, 3
_TOKENS_AT_ONCE = 256  # keeps a layer's activations in the processor's cache
# erf(x / √2) = tanh(x · P(x²)), fitted by least squares, highest power first. NumPy has no erf.
_ERF = (1.12426906e-06, -3.06511171e-05, -1.24653893e-04, 3.64689289e-02, 7.97827551e-01)


class Bert:
    """With XLM-R's vocabulary, and mean-pooled as in sentence-transformers."""

    def __init__(self, weights_path: str, tokenizer_path: str, *, layers: int, heads: int, max_tokens: int) -> None:
        self._layers, self._heads, self._max_tokens = layers, heads, max_tokens
        self._tokenizer = SentencePieceProcessor(model_file=tokenizer_path)  # `tokenizers` takes 300 MB more
        self._file = cast(Any, safe_open(weights_path, "np"))  # its stubs have no types
        self._words = self._file.get_slice(_WORDS)  # four fifths of the file: only the rows in use are read
        names = set(self._file.keys()) - {_WORDS}
        self._weights: dict[str, Floats] = {name: self._file.get_tensor(name) for name in names}

    def encode(self, texts: Sequence[str]) -> Floats:
        return np.concatenate([self._forward(group) for group in _groups([self._ids(text) for text in texts])])

    def _ids(self, text: str) -> list[int]:
        """XLM-R numbers each piece one higher than SentencePiece does, and its special tokens differently."""
        pieces = self._tokenizer.encode(text)[: self._max_tokens - 2]
        return [_START, *(piece + 1 if piece else _UNKNOWN for piece in pieces), _END]

    def _forward(self, texts: list[list[int]]) -> Floats:
        """The texts lie end to end, with no padding; only attention and pooling tell them apart."""
        spans = [slice(*ends) for ends in pairwise(np.cumsum([0, *map(len, texts)]))]
        positions = [position for ids in texts for position in range(len(ids))]
        x: Floats = np.concatenate([self._words[token : token + 1] for ids in texts for token in ids])
        x += self._weights["embeddings.position_embeddings.weight"][positions]
        x += self._weights["embeddings.token_type_embeddings.weight"][0]
        x = self._norm(x, "embeddings")
        for number in range(self._layers):
            layer = f"encoder.layer.{number}"
            q, k, v = (self._dense(x, f"{layer}.attention.self.{part}") for part in ("query", "key", "value"))
            attended = np.concatenate([self._attend(q[span], k[span], v[span]) for span in spans])
            x = self._norm(x + self._dense(attended, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
            widened = _gelu(self._dense(x, f"{layer}.intermediate.dense"))
            x = self._norm(x + self._dense(widened, f"{layer}.output.dense"), f"{layer}.output")
        return np.stack([x[span].mean(axis=0) for span in spans])

    def _attend(self, *qkv: Floats) -> Floats:
        q, k, v = (part.reshape(len(part), self._heads, -1).transpose(1, 0, 2) for part in qkv)
        weights = k @ (q.transpose(0, 2, 1) * q.shape[-1] ** -0.5)
        weights -= weights.max(axis=1, keepdims=True)
        np.exp(weights, out=weights)
        weights /= weights.sum(axis=1, keepdims=True)
        mixed: Floats = (weights.transpose(0, 2, 1) @ v).transpose(1, 0, 2).reshape(qkv[0].shape)
        return mixed

    def _dense(self, x: Floats, name: str) -> Floats:
        y = (self._weights[f"{name}.weight"] @ x.T).T  # a quarter faster this way round, on a short query
        y += self._weights[f"{name}.bias"]
        return y

    def _norm(self, x: Floats, name: str) -> Floats:
        x -= x.mean(axis=1, keepdims=True)
        x /= np.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-12)
        x *= self._weights[f"{name}.LayerNorm.weight"]
        x += self._weights[f"{name}.LayerNorm.bias"]
        return x


def _gelu(x: Floats) -> Floats:
    squared = x * x
    y = squared * _ERF[0]
    for coefficient in _ERF[1:-1]:
        y += coefficient
        y *= squared
    y += _ERF[-1]
    y *= x
    np.tanh(y, out=y)
    y += 1
    y *= x
    y *= 0.5
    return y


def _groups(texts: list[list[int]]) -> Iterator[list[list[int]]]:
    group: list[list[int]] = []
    for ids in texts:
        if sum(map(len, group)) >= _TOKENS_AT_ONCE:
            yield group
            group = []
        group.append(ids)
    yield group
