"""Loopback servers that sign their reasoning, and refuse a request that does not send it back as their docs require.

Each calls the tool `look` until it has done so `rounds` times since it last answered, and then answers.
"""

import base64
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def sealed(*values, length=6000):
    """As long as a real signature, which would fill a small budget if it were counted as text."""
    return base64.b64encode(hashlib.shake_256(json.dumps(values, sort_keys=True).encode()).digest(length)).decode()


class SigningServer:
    def __init__(self, rounds=0, arguments="a file", thought="Let me think."):
        self.rounds, self.arguments, self.thought = rounds, arguments, thought
        self.requests, self.refusals, self._calls = [], [], 0
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, body):
        self.requests.append(body)
        if refusal := next(self.broken_rules(body), None):
            self.refusals.append(refusal)
            return 400, {"type": "error", "error": {"type": "invalid_request_error", "message": refusal}}
        calls = bool(body.get("tools")) and self._calls < self.rounds
        self._calls = self._calls + 1 if calls else 0
        return 200, self.reply(body, len(self.requests), {"query": self.arguments} if calls else None)


class Claude(SigningServer):
    """A thinking block is valid only unchanged, after the system prompt, tools and messages that it first followed."""

    def model(self, **settings):
        from langchain_anthropic import ChatAnthropic

        return ChatAnthropic(model="claude-opus-5-5", base_url=self.url, api_key="key", max_tokens=1000, **settings)

    def broken_rules(self, body):
        for at, message in enumerate(body["messages"]):
            blocks = _blocks(message["content"])
            if not blocks or blocks[-1]["type"] == "thinking":
                yield f"messages.{at}: content is empty or ends in thinking"
            for block in blocks:
                if block["type"] == "thinking" and block["signature"] != self._signature(body, at, block["thinking"]):
                    yield f"messages.{at}: Invalid `signature` in `thinking` block"
            following = [block for later in body["messages"][at + 1 : at + 2] for block in _blocks(later["content"])]
            if [it["id"] for it in blocks if it["type"] == "tool_use"] != [
                it["tool_use_id"] for it in following if it["type"] == "tool_result"
            ]:
                yield f"messages.{at}: each `tool_use` needs its `tool_result`"

    def _signature(self, body, position, thought):
        earlier = [(message["role"], _blocks(message["content"])) for message in body["messages"][:position]]
        return sealed(_blocks(body.get("system", "")), _blocks(body.get("tools", [])), earlier, thought)

    def reply(self, body, number, arguments):
        signature = self._signature(body, len(body["messages"]), self.thought)
        last = {"type": "tool_use", "id": f"toolu_{number}", "name": "look", "input": arguments}
        content = [{"type": "thinking", "thinking": self.thought, "signature": signature}]
        content.append(last if arguments else {"type": "text", "text": "Done."})
        head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": body["model"]}
        head["usage"] = {"input_tokens": 1, "output_tokens": 1}
        stop = {"stop_reason": "tool_use" if arguments else "end_turn"}
        if not body.get("stream"):
            return {**head, **stop, "content": content}
        events = [{"type": "message_start", "message": {**head, "content": []}}]
        for index, block in enumerate(content):
            streamed = [name for name in ("thinking", "signature", "text") if name in block]
            deltas = [{"type": f"{name}_delta", name: block[name]} for name in streamed]
            start = {**block, **dict.fromkeys(streamed, "")} if streamed else {**block, "input": {}}
            events.append({"type": "content_block_start", "index": index, "content_block": start})
            for delta in deltas or [{"type": "input_json_delta", "partial_json": json.dumps(arguments)}]:
                events.append({"type": "content_block_delta", "index": index, "delta": delta})
            events.append({"type": "content_block_stop", "index": index})
        return [*events, {"type": "message_delta", "delta": stop, "usage": head["usage"]}, {"type": "message_stop"}]


def _blocks(content):
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [{key: value for key, value in block.items() if key != "cache_control"} for block in blocks]


class Responses(SigningServer):
    """OpenAI's Responses API: a reasoning item and the item that followed it come back together or not at all."""

    only_reasons = False

    def model(self, **settings):
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(model="gpt-5.4", base_url=self.url, api_key="key", **{"use_responses_api": True, **settings})

    def broken_rules(self, body):
        ids = [item.get("id", "") for item in body["input"]]
        for item, before, after in zip(body["input"], ["", *ids], [*ids[1:], ""], strict=False):
            kind, _, number = item.get("id", "").partition("_")
            if kind == "rs" and after not in (f"fc_{number}", f"msg_{number}"):
                yield f"Item 'rs_{number}' of type 'reasoning' was provided without its required following item."
            if kind == "rs" and item.get("encrypted_content") != sealed(number):
                yield "The encrypted content could not be verified."
            if kind in ("fc", "msg") and before != f"rs_{number}":
                yield f"Item '{item['id']}' was provided without its required 'reasoning' item."
        calls, results = (
            [it["call_id"] for it in body["input"] if it["type"] == kind]
            for kind in ("function_call", "function_call_output")
        )
        if calls != results:
            yield "No tool output found for function call."

    def reply(self, body, number, arguments):
        summary = [{"type": "summary_text", "text": self.thought}]
        reasoning = {
            "type": "reasoning",
            "id": f"rs_{number}",
            "summary": summary,
            "encrypted_content": sealed(str(number)),
        }
        call = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}", "name": "look"}
        text = [{"type": "output_text", "text": "Done.", "annotations": []}]
        message = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": text}
        output = [reasoning, {**call, "arguments": json.dumps(arguments)} if arguments else message]
        head = {"id": f"resp_{number}", "object": "response", "created_at": 0, "model": body["model"]}
        return {**head, "status": "completed", "output": output[: 1 if self.only_reasons else 2]}


class Gemini(SigningServer):
    """The compatible endpoint: each call of the live turn must come back with its `extra_content`."""

    def model(self, **settings):
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(model="some-model", base_url=self.url, api_key="key", **settings)

    def broken_rules(self, body):
        for call in (call for message in body["messages"] for call in message.get("tool_calls", [])):
            if call.get("extra_content") != {"google": {"thought_signature": sealed(call["id"])}}:
                yield "Function call is missing a thought_signature."

    def deltas(self, body, call):
        signature = {"google": {"thought_signature": sealed(call["id"])}} if call else None
        return [{"tool_calls": [{**call, "extra_content": signature}]} if call else {"content": "Done."}]

    def reply(self, body, number, arguments):
        function = {"name": "look", "arguments": json.dumps(arguments)}
        call = arguments and {"index": 0, "id": f"call_{number}", "type": "function", "function": function}
        head, deltas = {"id": f"chat-{number}", "model": body["model"], "created": 0}, self.deltas(body, call)
        if not body.get("stream"):
            message = {"role": "assistant", "content": None, **deltas[-1], **self.whole(body)}
            return {**head, "choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}
        choices = [{"delta": delta} for delta in ({"role": "assistant"}, *deltas)] + [
            {"delta": {}, "finish_reason": "stop"}
        ]
        return [{**head, "choices": [{"index": 0, **choice}]} for choice in choices]

    def whole(self, body):
        return {}


class OpenRouter(Gemini):
    """Claude behind OpenRouter: its thinking comes as `reasoning_details`, in pieces when streamed."""

    def broken_rules(self, body):
        for at, message in enumerate(body["messages"]):
            if message.get("reasoning_details", [self._detail(body, at)]) != [self._detail(body, at)]:
                yield "Invalid `signature` in `thinking` block"

    def _detail(self, body, position):
        signature = sealed(body["messages"][:position], body.get("tools"))
        kind = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
        return {**kind, "text": self.thought, "signature": signature}

    def whole(self, body):
        return {"reasoning": self.thought, "reasoning_details": [self._detail(body, len(body["messages"]))]}

    def deltas(self, body, call):
        detail = self._detail(body, len(body["messages"]))
        pieces = [{**detail, "text": text, "signature": ""} for text in (self.thought[:4], self.thought[4:])]
        thinking = [{"reasoning": it["text"], "reasoning_details": [it]} for it in (*pieces, {**detail, "text": ""})]
        return [*thinking, {"tool_calls": [call]} if call else {"content": "Done."}]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        status, answer = self.server.owner.answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        streams = isinstance(answer, list)
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
        self.end_headers()
        for event in answer if streams else ():
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        if not streams:
            self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass
