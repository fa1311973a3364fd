"""A BERT sentence encoder on ONNX Runtime, with 8-bit weights. It needs no torch, and runs in the calling thread."""

import math
import os
import unicodedata
import uuid
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numpy as np
from safetensors import safe_open
from sentencepiece import SentencePieceProcessor

from turnkeep.arrays import Floats

_START, _END, _UNKNOWN = 0, 2, 3
_SPACE = "▁"  # how SentencePiece marks the start of a word
_LONGEST_WORD = 4  # in tokens; it splits the scripts that have no spaces


class Bert:
    """With XLM-R's vocabulary, and mean-pooled as in sentence-transformers."""

    def __init__(self, weights_path: str, tokenizer_path: str, graph_path: Path, *, max_tokens: int) -> None:
        """`graph_path` caches the quantised layers, which take a second to make."""
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # its only full off switch, and read on import
        import onnxruntime

        self._max_tokens = max_tokens
        self._tokenizer = SentencePieceProcessor(model_file=tokenizer_path)  # `tokenizers` takes 300 MB more
        self._weights = cast(Any, safe_open(weights_path, "np"))  # its stubs have no types
        # Four fifths of the file, so it stays on disk and only the rows in use are read.
        self._words = self._weights.get_slice("embeddings.word_embeddings.weight")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # more threads cost more CPU, take it from the turn, and do not survive a fork
        self._session = onnxruntime.InferenceSession(self._graph(graph_path), options, ["CPUExecutionProvider"])

    def encode(self, text: str) -> Floats:
        """A text's unit vector. Texts are never batched: the 8-bit scale of one would shift the others' vectors."""
        pieces = self._tokenizer.encode(text)[: self._max_tokens - 2]
        tokens = [_START, *(piece + 1 if piece else _UNKNOWN for piece in pieces), _END]  # XLM-R's numbering
        words = np.concatenate([self._words[token : token + 1] for token in tokens])
        [[states]] = self._session.run(None, {"words": words[np.newaxis]})
        mean: Floats = states.mean(axis=0)
        return mean / float(np.linalg.norm(mean))

    def keywords(self, text: str, max_tokens: int) -> str:
        """The words that say most about a text, in their order: those that are rare in general and frequent in it."""
        counts = Counter(_words(self._tokenizer.encode(text, out_type=str)))

        def weight(word: tuple[str, ...]) -> float:
            rarity: float = max(-self._tokenizer.get_score(self._tokenizer.piece_to_id(piece)) for piece in word)
            return rarity + 2 * math.log(counts[word])

        kept, room = set(), max_tokens
        for word in sorted(counts, key=weight, reverse=True):
            if len(word) <= room:
                kept.add(word)
                room -= len(word)
        return "".join(_spaced("".join(word)) for word in counts if word in kept).strip()

    def _graph(self, path: Path) -> bytes:
        if path.exists():
            return path.read_bytes()
        from turnkeep.models.bert_graph import quantised_graph

        graph = quantised_graph(self._weights.get_tensor)
        with suppress(OSError):  # with a read-only cache, each process makes its own
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_suffix(f".{uuid.uuid4().hex}")
            draft.write_bytes(graph)
            draft.replace(path)
        return graph


def _words(pieces: list[str]) -> list[tuple[str, ...]]:
    """Group a text's tokens into words, leaving out punctuation."""
    words: list[list[str]] = [[]]
    for piece in pieces:
        is_word = any(character.isalnum() for character in piece)
        if not is_word or piece[0] == _SPACE or _is_wide(piece[0]) or len(words[-1]) == _LONGEST_WORD:
            words.append([])
        if is_word:
            words[-1].append(piece)
    return [tuple(word) for word in words if word]


def _spaced(word: str) -> str:
    return word if _is_wide(word[0]) else " " + word.removeprefix(_SPACE)


def _is_wide(character: str) -> bool:
    return unicodedata.east_asian_width(character) == "W"
