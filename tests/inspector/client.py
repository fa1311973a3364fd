"""An inspector on a free loopback port, and a client for it."""

import http.client
import json
import threading
from typing import NamedTuple

from turnkeep.inspector.server import Inspector


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def error(self):
        return json.loads(self.body)["error"]


class Client:
    def __init__(self, memory, graph, user):
        self.graph, self.server = graph, Inspector(memory, graph, user)
        self.access, self.port = self.server.access, self.server.server_address[1]
        threading.Thread(target=self.server.serve_forever, args=(0.005,), daemon=True).start()

    def stop(self):
        self.server.shutdown()
        self.server.server_close()

    def open(self, method, path, body=None, headers=None):
        """A header given as None is left out."""
        headers = {"Authorization": f"Bearer {self.access.token}", **(headers or {})}
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=20)
        connection.request(method, path, body, {name: value for name, value in headers.items() if value is not None})
        return connection.getresponse()

    def request(self, *arguments, **options):
        with self.open(*arguments, **options) as response:
            return Answer(response.status, response.headers, response.read())

    def post(self, route, **arguments):
        return self.request("POST", f"/api/{route}", json.dumps(arguments))

    def call(self, route, **arguments):
        answer = self.post(route, **arguments)
        assert answer.status == 200, answer.body
        return json.loads(answer.body)

    def chat(self, text, thread="t1"):
        answer = self.post("chat", thread_id=thread, text=text)
        assert answer.status == 200, answer.body
        return [json.loads(line) for line in answer.body.splitlines()]

    def messages(self, thread="t1", **where):
        return self.call("thread", thread_id=thread, **where)["messages"]


def numbered(size):
    roles = ("user", "assistant")
    return [{"id": f"m{number}", "role": roles[number % 2], "content": f"line {number}"} for number in range(size)]
