"""How many tokens Qwen counts for each o200k token: the measurement behind `SAFETY_MARGIN`.

Needs Alibaba's `dashscope` package, which ships Qwen's vocabulary. Run: python benchmarks/token_margin.py DATA_FOLDER
"""

import gzip
import json
import sys
from pathlib import Path

import numpy as np
from dashscope import get_tokenizer

from turnkeep.prompt.tokens import SAFETY_MARGIN, count_tokens

PROMPT_TOKENS = 2000


def load(path):
    return json.loads(gzip.decompress(path.read_bytes()))


def chats(path):
    threads = (thread for user in load(path)["users"] for thread in user["threads"])
    return [message["content"] for thread in threads for message in thread["messages"]]


def tool_use(path):
    for transcript in load(path):
        for message in transcript["messages"] if isinstance(transcript, dict) else transcript:
            if message["role"] != "system":
                yield message.get("content") or ""
                yield from (call["function"]["arguments"] for call in message.get("tool_calls") or [])


def ratios(texts, tokenizer):
    """One for each run of consecutive messages that would fill a small prompt."""
    ours = theirs = 0
    for text in texts:
        ours += count_tokens(text)
        theirs += len(tokenizer.encode(text))
        if ours >= PROMPT_TOKENS:
            yield theirs / ours
            ours = theirs = 0


def main(data):
    tokenizer = get_tokenizer("qwen-turbo")
    sets = {name: chats(data / "recall" / f"{name}.json.gz") for name in ("locomo", "beam", "memdaily")}
    sets["tau-bench"] = tool_use(data / "tool_transcripts.json.gz")
    for name, texts in sets.items():
        found = np.fromiter(ratios(texts, tokenizer), float)
        print(
            f"{name:10} {len(found):5} runs  median {np.median(found):.2f}  highest {found.max():.2f}  "
            f"over {SAFETY_MARGIN}: {np.mean(found > SAFETY_MARGIN):.1%}"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
