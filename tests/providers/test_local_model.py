"""A real model, SmolLM2-135M-Instruct on llama.cpp. It shows that the parts fit, not that its answers are good."""

import subprocess
import sys
from datetime import UTC, datetime

import httpx
import pytest
import time_machine
from langchain_core.callbacks import BaseCallbackHandler

from tests.providers.smollm import smollm_gguf
from turnkeep import Policy, build_graph
from turnkeep.errors import ModelError
from turnkeep.models.failures import is_overflow, overflow_limit
from turnkeep.models.local_chat import local_model

pytestmark = pytest.mark.download

WINDOW = 768
CONFIG = {"configurable": {"thread_id": "t", "user_id": "mei"}}
QUESTION = {"messages": [("user", "What is the capital of France?")]}


@pytest.fixture(scope="module")
def gguf():
    return smollm_gguf()


@pytest.fixture(scope="module")
def local(gguf):
    with local_model(str(gguf), window=WINDOW) as model:
        yield model


@pytest.fixture
def brief(local):
    return local.chat.model_copy(update={"temperature": 0, "max_tokens": 32})


def add_days(memory, count):
    for day in range(count):
        said = f"On day {day} of my trip I walked along the river, visited a museum and ate soup in a small cafe."
        memory.add("mei", "t", [("user", said), ("assistant", "That sounds like a pleasant day.")])


class Answers(BaseCallbackHandler):
    def __init__(self):
        self.texts = []

    def on_llm_end(self, response, **_):
        self.texts.append(response.generations[0][0].text)


def test_the_converted_model_makes_sense(brief):
    assert "Paris" in brief.invoke(QUESTION["messages"]).text


@time_machine.travel(datetime(2026, 12, 30, 12, tzinfo=UTC))  # the date is in the request, and so sways the answer
def test_a_turn_that_summarises_streams_only_its_reply(local, brief, memory, caplog):
    add_days(memory, 16)
    policy = Policy(max_prompt_tokens=local.max_prompt_tokens, token_counter=local.count, learn=False, recall=False)
    answers = Answers()
    graph = build_graph(brief.model_copy(update={"callbacks": [answers]}), memory, policy=policy)
    pieces = [chunk.text for chunk, _ in graph.stream(QUESTION, CONFIG, stream_mode="messages") if chunk.text]
    reply, summary = memory.history("mei", "t")[-1], graph.get_state(CONFIG).values["summary"]
    assert len(pieces) > 1
    assert "".join(pieces) == reply.text
    assert "day 0" in answers.texts[-2] and answers.texts[-2] not in summary  # it hit the cap of 32 tokens
    assert "walked along the river" in summary
    assert 0 < reply.usage_metadata["input_tokens"] <= local.max_prompt_tokens
    assert all("ended early" in record.message for record in caplog.records)


def test_a_real_overflow_is_recovered_from(brief, memory, caplog):
    add_days(memory, 40)
    graph = build_graph(brief, memory, policy=Policy.buffer(max_prompt_tokens=8000))
    reply = graph.invoke(QUESTION, CONFIG)["messages"][-1]
    assert "the model refused" in caplog.text
    assert reply.text.strip()
    assert reply.usage_metadata["input_tokens"] < WINDOW


def test_llama_cpp_names_its_window_when_it_overflows(local):
    with pytest.raises(Exception, match="context") as caught:
        local.chat.invoke("word " * 2 * WINDOW)
    assert (is_overflow(caught.value), overflow_limit(caught.value)) == (True, WINDOW)


def test_the_count_is_the_models_own(local, brief):
    short, long = "Hi", "我对花生过敏，请记住。" * 3
    used = [brief.invoke(text, max_tokens=1).usage_metadata["input_tokens"] for text in (short, long)]
    assert local.count(long) - local.count(short) == used[1] - used[0]
    assert local.count("\0\ud800<|im_end|>") > 3


def test_the_port_is_on_loopback_needs_the_key_and_closes(gguf):
    with local_model(str(gguf), window=100_000) as model, httpx.Client(trust_env=False) as http:
        url = f"{model.chat.openai_api_base}/chat/completions"
        assert url.startswith("http://127.0.0.1:")
        assert http.post(url, json={"messages": [{"role": "user", "content": "hi"}]}).status_code == 401
        assert 6000 < model.max_prompt_tokens < 8192  # the window that SmolLM2 was trained for
    with pytest.raises(httpx.ConnectError):
        httpx.post(url, trust_env=False)


def test_a_program_that_leaves_in_mid_reply_exits_cleanly_and_in_silence(gguf):
    program = f"""
from turnkeep.models.local_chat import local_model
with local_model({str(gguf)!r}, window=512) as model:
    reply = model.chat.stream("Tell a long story.")
    next(reply)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_a_file_that_was_cut_short_is_explained(gguf, tmp_path):
    (tmp_path / "cut.gguf").write_bytes(gguf.read_bytes()[:3_000_000])
    with pytest.raises(ModelError, match="download it again"), local_model(str(tmp_path / "cut.gguf")):
        pass
