"""Runs an app on a real socket, for as long as a test needs it."""

import threading
import time
from contextlib import contextmanager

from openai.lib.streaming.chat import ChatCompletionStreamState

from turnkeep.server.running import listen, origin_of, server_for

KEY = "tk-test-key"
AUTHORIZED = {"Authorization": f"Bearer {KEY}"}


@contextmanager
def serving(app, listener=None):
    """Yield the app's origin."""
    with listener or listen(0) as listener:
        server = server_for(app)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        origin = origin_of(listener)
        thread.start()
        try:
            yield origin
        finally:
            server.should_exit = True
            thread.join()


def ask(client, messages, *, stream=False, headers=None, **settings):
    """One request by OpenAI's client. A stream is put together by the client too."""
    messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
    request = {"model": "any", "user": "mei", "messages": messages, "extra_headers": headers, **settings}
    if not stream:
        return client.chat.completions.create(**request)
    state = ChatCompletionStreamState()
    for chunk in client.chat.completions.create(**request, stream=True):
        state.handle_chunk(chunk)
    return state.current_completion_snapshot


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
