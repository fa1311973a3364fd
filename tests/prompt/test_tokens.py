from random import Random

import pytest
import tiktoken
from bpe_openai import registry

from tests.talk import words
from turnkeep.prompt.excerpts import excerpt
from turnkeep.prompt.tokens import count_tokens, counter_for


@pytest.mark.parametrize(("model", "vocabulary"), [("gpt-4o-mini", "o200k_base"), ("gpt-4", "cl100k_base")])
def test_counts_equal_tiktokens_for_short_and_sliced_texts(model, vocabulary):
    reference, random = tiktoken.Encoding(**getattr(registry, vocabulary)()), Random(0)
    samples = [words(random) for _ in range(300)]
    pieces = ["\n", "\r\n", " ", "/", ".", "a", "Z", "7", "花", "。", "'s", "\t", "\u3000", "\x1c"]
    samples += ["".join(random.choices(pieces, k=12)) for _ in range(3000)]
    samples += ["".join(random.choices([*pieces, ",", "，", "½", "é", "\u0301"], k=90)) for _ in range(1000)]
    for text in (*samples, " ".join(samples * 3), "<|endoftext|>", "I'm here, they'll say."):
        assert counter_for(model)(text) == len(reference.encode_ordinary(text))


def test_an_unknown_model_gets_a_margin_and_a_token_for_each_digit():
    prose = "the harbour at dawn " * 50
    assert counter_for("qwen-plus")(prose) >= 1.2 * count_tokens(prose)
    assert counter_for("qwen-plus")("314159265" * 10) >= 90
    chinese = "窗外的梧桐叶落了一地，" * 20
    assert counter_for("qwen-plus")(chinese) < count_tokens(chinese, "cl100k_base") <= counter_for(None)(chinese)


def test_an_excerpt_fits_and_is_marked():
    random = Random(0)
    for _ in range(200):
        text, room = words(random, 300), random.randint(8, 200)
        short = excerpt(text, room, count_tokens, message_id="m1")
        assert count_tokens(short) <= room
        assert short == text if count_tokens(text) <= room else "[shortened" in short


@pytest.mark.parametrize("run", [" ", "a", "\n", "\ud800"])
def test_a_very_long_run_of_one_character_is_counted(run):
    assert 1000 < count_tokens(run * 1_000_000) <= 1_000_000
