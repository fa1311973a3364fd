"""Each provider's own SDK, with a loopback server that enforces that provider's documented rules.

A server calls `look` twice at once in each of its `rounds`, and then answers. `converse` is the loop that an
application would write.
"""

import base64
import json
import re

import anthropic
import openai
from google import genai
from google.genai import types

from tests.providers import signing
from tests.providers.server import broken_tool_pairs
from tests.providers.signing import sealed

SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}}}
LOOK = {"name": "look", "description": "Look something up."}
FOUND = "a line of the file " * 20


def unknown(fields, known):
    return [f"Unknown field {name!r} in {fields!r:.200}" for name in fields if name not in known.split()]


class Chat(signing.SigningServer):
    format = "openai"
    tools = ({"type": "function", "function": {**LOOK, "parameters": SCHEMA}},)

    def broken_rules(self, body):
        yield from broken_tool_pairs(body["messages"])
        for message in body["messages"]:
            yield from unknown(message, "role content name tool_calls tool_call_id")
            for call in message.get("tool_calls", ()):
                yield from unknown(call, "id type function custom")
                if len(call["id"]) > 40:
                    yield "A tool call's id is too long."
            known = "text image_url file input_audio" if message["role"] == "user" else "text"
            blocks = [] if isinstance(message["content"], str) else message["content"]
            yield from unknown([block["type"] for block in blocks], known)

    def reply(self, body, number, arguments):
        function = {"name": "look", "arguments": json.dumps(arguments)}
        calls = [{"id": f"call.{number}:{at}", "type": "function", "function": function} for at in range(2)]
        message = {
            "role": "assistant",
            **({"content": None, "tool_calls": calls} if arguments else {"content": "Done."}),
        }
        return {"id": f"chat-{number}", "choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}

    def connect(self):
        return openai.OpenAI(base_url=self.url, api_key="key")

    def step(self, client, turn):
        message = client.chat.completions.create(model="m", tools=self.tools, **turn.request).choices[0].message
        return message, [{"role": "tool", "tool_call_id": it.id, "content": FOUND} for it in message.tool_calls or ()]


class Responses(signing.Responses):
    format = "responses"
    tools = ({"type": "function", **LOOK, "parameters": SCHEMA},)
    connect = Chat.connect

    def broken_rules(self, body):
        yield from super().broken_rules(body)
        fields = {
            "message": "type role content id status phase",
            "reasoning": "type id summary encrypted_content",
            "function_call": "type id call_id name arguments status",
            "function_call_output": "type call_id output",
        }
        for item in body["input"]:
            yield from unknown(item, fields.get(item["type"], ""))
            if not isinstance(content := item.get("content", item.get("output", "")), str):
                known = "output_text" if item.get("role") == "assistant" else "input_text input_image input_file"
                yield from unknown([block["type"] for block in content], known)

    def reply(self, body, number, arguments):
        response = super().reply(body, number, arguments)
        if arguments:
            response["output"].append({**response["output"][1], "id": f"fc2_{number}", "call_id": f"call_{number}b"})
        return response

    def step(self, client, turn):
        output = client.responses.create(model="m", tools=self.tools, store=False, **turn.request).output
        calls = [item for item in output if item.type == "function_call"]
        return output, [{"type": "function_call_output", "call_id": it.call_id, "output": FOUND} for it in calls]


class Claude(signing.Claude):
    format = "anthropic"
    tools = ({**LOOK, "input_schema": SCHEMA},)

    def broken_rules(self, body):
        yield from super().broken_rules(body)
        fields = {
            "text": "text citations",
            "thinking": "thinking signature",
            "tool_use": "id name input",
            "tool_result": "tool_use_id content is_error",
            "image": "source",
            "document": "source title context citations",
        }
        if json.dumps(body).count('"cache_control"') > 4:
            yield "A maximum of 4 blocks with cache_control may be provided."
        if body["messages"][0]["role"] != "user" or body["messages"][-1]["role"] != "user":
            yield "The messages must begin and end with the user's."
        for message in body["messages"]:
            yield from unknown(message, "role content")
            blocks = [] if isinstance(message["content"], str) else message["content"]
            is_result = [block["type"] == "tool_result" for block in blocks]
            if is_result != sorted(is_result, reverse=True):
                yield "`tool_result` blocks must come first."
            for block in blocks:
                kind = block["type"]
                yield from unknown(block, f"type {fields.get(kind)} {'' if kind == 'thinking' else 'cache_control'}")
                if kind == "text" and not block["text"].strip():
                    yield "Text content blocks must contain non-whitespace text."
                if kind == "tool_use" and not re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]):
                    yield "tool_use.id: String should match pattern."
        ids = re.findall(r'"id": "([^"]+)"', json.dumps(body["messages"]))
        if len(ids) != len(set(ids)):
            yield "`tool_use` ids must be unique."

    def reply(self, body, number, arguments):
        message = super().reply(body, number, arguments)
        if arguments and not body.get("stream"):
            message["content"].append({**message["content"][-1], "id": f"toolu_{number}b"})
        return message

    def connect(self):
        return anthropic.Anthropic(base_url=self.url, api_key="key")

    def step(self, client, turn):
        content = client.messages.create(model="m", max_tokens=1000, tools=self.tools, **turn.request).content
        results = [
            {"type": "tool_result", "tool_use_id": it.id, "content": FOUND} for it in content if it.type == "tool_use"
        ]
        return {"role": "assistant", "content": content}, [{"role": "user", "content": results}] if results else []


class Gemini(signing.SigningServer):
    """Gemini's own API. Its calls have ids only in every other reply, and the first of a round is signed."""

    format = "gemini"
    tools = (types.Tool(function_declarations=[types.FunctionDeclaration(**LOOK, parameters_json_schema=SCHEMA)]),)

    def broken_rules(self, body):
        contents = body["contents"]
        own = {_bytes(sealed(number)) for number in range(len(self.requests))}
        skip = _bytes("skip_thought_signature_validator")
        for before, content in zip([{"role": None, "parts": []}, *contents], [*contents, None], strict=True):
            parts = content["parts"] if content else []
            calls, results = _named(before["parts"], "functionCall"), _named(parts, "functionResponse")
            if calls != results:
                yield "The function response parts must match the function call parts of the turn before."
            if content and (not parts or content["role"] not in ("user", "model")):
                yield "A content needs parts, and the role user or model."
            if called := [part for part in parts if "functionCall" in part]:
                if before["role"] != "user":
                    yield "A function call turn must come right after a user turn or a function response turn."
                if "thoughtSignature" not in called[0]:
                    yield "Function call is missing a thought_signature."
            if any(
                _bytes(part["thoughtSignature"]) not in (*own, skip) for part in parts if "thoughtSignature" in part
            ):
                yield "Corrupted thought signature."

    def reply(self, body, number, arguments):
        ids = [{"id": f"g{number}-{at}"} if number % 4 < 2 else {} for at in range(2)]
        parts = [{"functionCall": {"name": "look", "args": arguments, **each}} for each in ids]
        first, *rest = parts if arguments else [{"text": "Done."}]
        parts = [{"text": self.thought, "thought": True}, {**first, "thoughtSignature": sealed(number)}, *rest]
        return {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}

    def connect(self):
        return genai.Client(vertexai=False, api_key="key", http_options={"base_url": self.url})

    def step(self, client, turn):
        request = turn.request
        request["config"]["tools"] = list(self.tools)
        response = client.models.generate_content(model="m", **request)
        calls = response.function_calls or ()
        parts = [types.Part.from_function_response(name=call.name, response={"found": FOUND}) for call in calls]
        return response.candidates[0].content, [types.Content(role="user", parts=parts)] if parts else []


def _bytes(signature):
    return base64.urlsafe_b64decode(signature)


def _named(parts, kind):
    return [(part[kind]["name"], part[kind].get("id")) for part in parts if kind in part]


SERVERS = (Chat, Responses, Claude, Gemini)


class EveryProvider(signing.SigningServer):
    """All four at one address, for the docs' examples."""

    def __init__(self):
        super().__init__()
        self._servers = {"contents": Gemini(), "input": Responses(), "system": Claude(rounds=1), "messages": Chat()}

    def __enter__(self):
        for server in self._servers.values():
            server.__enter__()
        return super().__enter__()

    def __exit__(self, *_):
        for server in self._servers.values():
            server.__exit__()
        super().__exit__()

    def answer(self, body):
        return next(server for field, server in self._servers.items() if field in body).answer(body)


def converse(memory, server, client, question, thread="t1", **options):
    with memory.turn("mei", thread, question, format=server.format, tools=server.tools, **options) as turn:
        while True:
            reply, results = server.step(client, turn)
            turn.add(reply)
            if not results:
                return
            turn.add(results)
