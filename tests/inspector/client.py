"""An inspector on a free loopback port, and a client for it."""

import json
from contextlib import ExitStack

import httpx

from tests.server.serving import serving
from turnkeep import Policy, build_graph
from turnkeep.inspector.server import Inspector
from turnkeep.server.running import listen

_ACTIONS = ("stop", "markdown", "search", "save_fact", "forget", "save_draft")


class Client:
    """`graph` is an application's, on the same memory and models."""

    def __init__(self, memory, model, user, *, memory_model=None, policy=Policy(), tools=()):  # noqa: B008
        models = {"policy": policy, "memory_model": memory_model}
        self.graph = build_graph(model, memory, tools=tools, **models)
        self.listener, self._running = listen(0), ExitStack()
        self.port = self.listener.getsockname()[1]
        self.inspector = Inspector(memory, user, self.listener, model=model, **models)
        origin = self._running.enter_context(serving(self.inspector, self.listener))
        headers = {"Authorization": f"Bearer {self.inspector.token}"}
        self.http = self._running.enter_context(httpx.Client(base_url=origin, headers=headers, timeout=30))

    def stop(self):
        self._running.close()

    def ask(self, route, **arguments):
        if route in _ACTIONS:
            return self.http.post(f"/inspector/{route}", json=arguments)
        return self.http.get(f"/inspector/{route}", params=arguments)

    def call(self, route, **arguments):
        answer = self.ask(route, **arguments)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def begin_chat(self, text, thread="t1", **fields):
        body = {"messages": [{"role": "user", "content": text, **fields}], "stream": True}
        headers = {"X-Thread-Id": thread, "X-Transcript": "false"}
        return self.http.stream("POST", "/v1/chat/completions", json=body, headers=headers)

    def chat(self, text, thread="t1", **fields):
        with self.begin_chat(text, thread, **fields) as answer:
            answer.read()
        return answer

    def messages(self, thread="t1", **where):
        return self.call("thread", thread_id=thread, **where)["messages"]


def error(answer):
    return answer.json()["error"]["message"]


def streamed(answer):
    chunks = (json.loads(line[6:]) for line in answer.text.splitlines() if line.startswith("data: {"))
    return "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks)


def numbered(size):
    roles = ("user", "assistant")
    return [{"id": f"m{number}", "role": roles[number % 2], "content": f"line {number}"} for number in range(size)]
