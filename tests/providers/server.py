"""An OpenAI-compatible chat server on loopback that refuses what the real ones are documented or reported to refuse.

    with Provider(DEEPSEEK) as provider:
        provider.script = [Reply(calls=[("weather", {"city": "Oslo"})]), Failure(429)]
        provider.model().invoke("hello")

`requests` holds every body received, and `refusals` every broken rule.
"""

import json
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from turnkeep.prompt.tokens import count_tokens

KEY = "Zq7.unshaped/Key+0042"

OVERFLOWS = {
    "openai": {"message": "Your input is too large.", "code": "context_length_exceeded"},
    "dashscope": {
        "message": "<400> InternalError.Algo.InvalidParameter: Range of input length should be [1, {window}]"
    },
    "deepseek": {
        "message": "This model's maximum context length is {window} tokens. However, you requested {total} tokens "
        "({prompt} in the messages, {output} in the completion). Please reduce the length of the messages."
    },
}


@dataclass(frozen=True)
class Rules:
    """Beyond those that always hold: the key, the order of messages, tool pairs, names and JSON mode's keyword."""

    window: int = 1_000_000
    overflow: str = "openai"
    thinks_in: str | None = None
    needs_reasoning: bool = False
    only_streams: bool = False
    reports_usage: bool = True
    unknown_fields: tuple[str, ...] = ()


DEEPSEEK = Rules(overflow="deepseek", thinks_in="reasoning_content", needs_reasoning=True)
QWEN_THINKING = Rules(overflow="dashscope", thinks_in="reasoning_content", only_streams=True)
OLLAMA = Rules(thinks_in="reasoning")


@dataclass
class Reply:
    text: str = "Noted, thank you."
    calls: list = field(default_factory=list)
    reasoning: str = "Let me think this over."
    delay: float = 0
    finish_reason: str | None = None
    breaks_off: bool = False
    then_error: str | None = None
    """Sent inside a stream that has already begun."""


@dataclass
class Failure:
    status: int
    message: str = "It went wrong."
    code: str | None = None
    headers: dict = field(default_factory=dict)


def prompt_tokens(body):
    """By o200k, with the four tokens a message that chat templates add."""
    parts = [json.dumps(body["tools"], ensure_ascii=False)] if body.get("tools") else []
    for message in body["messages"]:
        parts += [str(message.get("content") or ""), message.get("reasoning_content") or message.get("reasoning") or ""]
        parts += [call["function"]["name"] + call["function"]["arguments"] for call in message.get("tool_calls", [])]
    return sum(map(count_tokens, parts)) + 4 * len(body["messages"])


class Provider:
    def __init__(self, rules=None, answer=lambda body: Reply()):
        self.rules, self.answer = rules or Rules(), answer
        self.script, self.requests, self.refusals, self.times = [], [], [], []
        self._thoughts = {}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def model(self, **settings):
        """A stock ChatOpenAI for this server."""
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(**{"model": "some-model", "base_url": self.url, "api_key": KEY, **settings})

    def outcome(self, body, key):
        self.requests.append(body)
        self.times.append(time.monotonic())
        if key != KEY:
            return Failure(401, f"The token {key} is not valid.", headers={"x-echo": key})
        if refusal := self._broken_rule(body) or self._overflow(body):
            self.refusals.append(refusal.message)
            return refusal
        outcome = self.script.pop(0) if self.script else self.answer(body)
        if isinstance(outcome, Reply):
            self._thoughts.setdefault(outcome.text, set()).add(outcome.reasoning)
        return outcome

    def _broken_rule(self, body):
        return next((Failure(400, message) for message in self._broken_rules(body)), None)

    def _broken_rules(self, body):
        messages = body["messages"]
        roles = [message["role"] for message in messages]
        if "system" in roles[1:]:
            yield "System message must be at the beginning."
        if "user" not in roles:
            yield "no user query found in messages"
        yield from broken_tool_pairs(messages)
        if any(not re.fullmatch(r"[^\s<|\\/>]+", message.get("name", "_")) for message in messages):
            yield "Invalid 'name': string does not match pattern."
        for name in self.rules.unknown_fields:
            if name in body or any(name in message for message in messages):
                cure = " Use 'max_completion_tokens' instead." if name == "max_tokens" else ""
                yield f"Unsupported parameter: '{name}' is not supported with this model.{cure}"
        if self.rules.only_streams and not body.get("stream"):
            yield "This model only support stream mode, please enable the stream parameter to access the model."
        if form := body.get("response_format"):
            if form["type"] != "json_object":
                yield "This response_format type is unavailable now"
            if "json" not in json.dumps(messages).lower():
                yield "Prompt must contain the word 'json' in some form to use 'response_format' of type 'json_object'."
        if self.rules.needs_reasoning and not all(self._has_its_reasoning(message, body) for message in messages):
            yield "The `reasoning_content` in the thinking mode must be passed back to the API."

    def _has_its_reasoning(self, message, body):
        if message["role"] != "assistant" or not (body.get("tools") or message.get("tool_calls")):
            return True
        sent, own = message.get("reasoning_content"), self._thoughts.get(message.get("content") or "")
        return sent is not None and (own is None or bool(sent))

    def _overflow(self, body):
        prompt, window = prompt_tokens(body), self.rules.window
        output = body.get("max_tokens", 0) if self.rules.overflow == "deepseek" else 0
        if prompt + output <= window:
            return None
        error = OVERFLOWS[self.rules.overflow]
        words = error["message"].format(window=window, prompt=prompt, output=output, total=prompt + output)
        return Failure(400, words, error.get("code"))


def broken_tool_pairs(messages):
    waiting = []
    for message in [*messages, {"role": "end"}]:
        if message["role"] != "tool":
            if waiting:
                yield "An assistant message with 'tool_calls' must be followed by tool messages for each of them."
            waiting = [call["id"] for call in message.get("tool_calls", [])]
        elif message["tool_call_id"] in waiting:
            waiting.remove(message["tool_call_id"])
        else:
            yield "Messages with role 'tool' must be a response to a preceding message with 'tool_calls'."


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path != "/v1/chat/completions":
            return self._send(404, "404 page not found", "text/plain")
        outcome = self.server.provider.outcome(body, self.headers["Authorization"].removeprefix("Bearer "))
        if isinstance(outcome, Failure):
            error = {"error": {"message": outcome.message, "code": outcome.code}}
            return self._send(outcome.status, json.dumps(error), "application/json", outcome.headers)
        time.sleep(outcome.delay)
        return self._reply(body, outcome, self.server.provider.rules)

    def _reply(self, body, reply, rules):
        number = len(self.server.provider.requests)
        calls = [
            {"index": at, "id": f"call_{number}_{at}", "type": "function", "function": _function(*call)}
            for at, call in enumerate(reply.calls)
        ]
        head = {"id": f"chat-{number}", "model": body["model"], "created": 0}
        finish = reply.finish_reason or ("tool_calls" if calls else "stop")
        used = prompt_tokens(body)
        usage = (
            {"prompt_tokens": used, "completion_tokens": 5, "total_tokens": used + 5} if rules.reports_usage else None
        )
        texts = {**({rules.thinks_in: reply.reasoning} if rules.thinks_in else {}), "content": reply.text}
        if not body.get("stream"):
            message = {"role": "assistant", **texts, "tool_calls": calls or None}
            whole = {**head, "choices": [{"index": 0, "message": message, "finish_reason": finish}], "usage": usage}
            return self._send(200, json.dumps(whole), "application/json")
        deltas = [{"role": "assistant"}]
        deltas += [{name: text[at : at + 7]} for name, text in texts.items() for at in range(0, len(text), 7)]
        deltas += [{"tool_calls": [call]} for call in calls]
        events = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        if reply.then_error:
            events.append({"error": {"message": reply.then_error}})
        events.append({"choices": [{"index": 0, "delta": {}, "finish_reason": None if reply.breaks_off else finish}]})
        if usage and body.get("stream_options", {}).get("include_usage"):
            events.append({"choices": [], "usage": usage})
        lines = [json.dumps({**head, "object": "chat.completion.chunk", **event}) for event in events]
        return self._send(200, "".join(f"data: {line}\n\n" for line in [*lines, "[DONE]"]), "text/event-stream")

    def _send(self, status, text, content_type, headers=None):
        try:
            self.send_response(status)
            for name, value in {"Content-Type": content_type, **(headers or {})}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text.encode())
        except ConnectionError:  # the client timed out
            pass

    def log_message(self, *_):
        pass


def _function(name, arguments):
    return {"name": name, "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments)}
