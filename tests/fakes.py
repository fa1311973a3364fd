"""A chat model that refuses what real providers refuse, counting with tiktoken rather than with turnkeep."""

import json
import re
import time
from functools import cache
from pathlib import Path
from typing import Any

import tiktoken
from bpe_openai.registry import o200k_base
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, convert_to_openai_messages
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field


@cache
def encoding():
    return tiktoken.Encoding(**o200k_base())


def tokens(text):
    return len(encoding().encode_ordinary(text))


def request_tokens(messages, tools=()):
    total = 3 + sum(tokens(json.dumps(tool, ensure_ascii=False)) for tool in tools)
    for original, sent in zip(messages, convert_to_openai_messages(messages), strict=True):
        content = sent["content"] or ""
        blocks = [{"text": content}] if isinstance(content, str) else content
        total += 4 + sum(tokens(block["text"]) if "text" in block else 765 for block in blocks)
        total += tokens(sent.get("name") or "") + tokens(sent.get("tool_call_id", ""))
        total += tokens(original.additional_kwargs.get("reasoning_content", ""))
        total += sum(
            tokens(call["function"]["name"] + call["function"]["arguments"]) + 8 for call in sent.get("tool_calls", ())
        )
    return total


def check_shape(messages):
    kinds = [message.type for message in messages]
    assert kinds[0] == "system" and "system" not in kinds[1:], "one system message, first"
    assert "human" in kinds, "no user message"
    owed, used = [], set()
    for message in messages:
        if message.type == "tool":
            assert message.tool_call_id in owed, "a result without its call"
            owed.remove(message.tool_call_id)
        else:
            assert not owed, "a call without its result"
        if message.type == "ai":
            assert not message.invalid_tool_calls, "arguments that are not JSON"
            owed = [call["id"] for call in message.tool_calls]
            assert all(owed) and len(set(owed) - used) == len(owed), "a tool-call id used twice"
            used.update(owed)
        assert message.content or owed, "an empty message"
        assert not re.search(r"[\s<|\\/>]", message.name or ""), "a name that OpenAI refuses"
        message.text.encode()
    assert not owed, "a call without its result"


class StrictModel(BaseChatModel):
    """`reply` maps a request to a text or an AIMessage, or raises. Refusals are kept too, in case they are caught."""

    reply: Any = Field(default=lambda messages: "ok")
    limit: int | None = None
    model_name: str = "gpt-4o"
    requests: list = Field(default_factory=list)
    refusals: list = Field(default_factory=list)

    @property
    def _llm_type(self):
        return "strict"

    @property
    def prompt(self):
        """The text of the latest request."""
        return text_in(self.requests[-1])

    def bind_tools(self, tools, **options):
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _generate(self, messages, stop=None, run_manager=None, tools=(), **options):
        self.requests.append(messages)
        try:
            check_shape(messages)
            if self.limit:
                assert (size := request_tokens(messages, tools)) <= self.limit, f"{size} tokens, over {self.limit}"
        except AssertionError as refusal:
            self.refusals.append(refusal)
            raise
        reply = self.reply(messages)
        return ChatResult(generations=[ChatGeneration(message=AIMessage(reply) if isinstance(reply, str) else reply)])

    def _stream(self, messages, stop=None, run_manager=None, **options):
        reply = self._generate(messages, **options).generations[0].message
        for word in re.findall(r"\S+\s*|\s+", reply.text):
            yield ChatGenerationChunk(message=AIMessageChunk(word))
        rest = AIMessageChunk("", tool_calls=reply.tool_calls, additional_kwargs=reply.additional_kwargs)
        yield ChatGenerationChunk(message=rest)


def text_in(messages):
    return "\n".join(message.text for message in messages)


def script(*replies):
    """Replies in order, then "ok". An exception is raised."""
    remaining = list(replies)

    def reply(messages):
        answer = remaining.pop(0) if remaining else "ok"
        if isinstance(answer, BaseException):
            raise answer
        return answer

    return reply


def summarising(reply):
    """Answers with a text or a `reply` function, inside the tags if the request is for a summary."""

    def tagged(messages):
        answer = reply(messages) if callable(reply) else reply
        if isinstance(answer, str) and "<summary></summary>" in messages[0].text:
            return f"<summary>{re.sub('</?summary>', '', answer)}</summary>"
        return answer

    return tagged


def calling(name, *arguments, **fields):
    calls = [{"name": name, "args": args, "id": f"call_{number}"} for number, args in enumerate(arguments)]
    return AIMessage("", tool_calls=calls, **fields)


def config(thread="t1", user="mei", **options):
    return {"configurable": {"thread_id": thread, "user_id": user, **options}}


def say(graph, text, thread="t1", user="mei", **options):
    return graph.invoke({"messages": [("user", text)]}, config(thread, user, **options))["messages"][-1].text


def texts(messages):
    return [message.text for message in messages]


def eventually(holds, *, seconds=90, every=0.02):
    """Whether a condition comes to hold."""
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            return False
        time.sleep(every)
    return True


def bytes_of(url):
    """The database and its WAL, read by another process: closing the file here would drop SQLite's locks."""
    import subprocess
    import sys

    paths = [str(path) for path in Path(url).parent.glob(Path(url).name + "*")]
    code = "import sys; [sys.stdout.buffer.write(open(path, 'rb').read()) for path in sys.argv[1:]]"
    return subprocess.run([sys.executable, "-S", "-c", code, *paths], capture_output=True, check=True).stdout
