"""The real `langgraph dev`, on loopback, on the same file as a script."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
from langgraph_sdk import get_sync_client

from tests.fakes import texts
from tests.providers.server import KEY, Provider
from turnkeep import Memory, build_graph

ROOT = Path(__file__).parents[2]


@contextmanager
def server(path, **environment):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [Path(sys.executable).with_name("langgraph"), "dev", "--no-browser", "--no-reload", "--port", str(port)]
    environment = {**os.environ, "TURNKEEP_DB": path, "LANGSMITH_TRACING": "false", **environment}
    with open("server.log", "a") as log:
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log, start_new_session=True)
    try:
        deadline = time.monotonic() + 120
        while not is_up(url := f"http://127.0.0.1:{port}"):
            assert process.poll() is None and time.monotonic() < deadline, Path("server.log").read_text()
            time.sleep(0.2)
        yield url
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def is_up(url):
    try:
        return httpx.get(f"{url}/ok", trust_env=False).is_success
    except httpx.TransportError:
        return False


def ask(client, thread, text, **run):
    client.threads.create(thread_id=thread, if_exists="do_nothing")
    state = client.runs.wait(thread, "agent", input={"messages": [{"role": "user", "content": text}]}, **run)
    return [message["content"] for message in state["messages"]]


def test_memory_crosses_threads_restarts_and_scripts(path):
    shutil.copy(ROOT / "langgraph.json", ".")
    first, second, third = (str(uuid.uuid4()) for _ in range(3))
    mei = {"context": {"user_id": "mei@example.com"}}
    with server(path) as url:
        client = get_sync_client(url=url)
        ask(client, first, "我叫小梅，对花生过敏", **mei)
        assert "花生" in ask(client, second, "我对什么过敏？", config={"configurable": mei["context"]})[-1]
        assert "花生" not in ask(client, third, "我对什么过敏？", context={"user_id": "other"})[-1]
        with pytest.raises(Exception, match="user_id is missing"):
            ask(client, str(uuid.uuid4()), "hi")
        with pytest.raises(Exception, match="another user"):
            ask(client, first, "hi", context={"user_id": "other"})
        client.threads.delete(third)

    with Memory(path, embeddings=None) as memory:
        assert {thread.id for thread in memory.threads("mei@example.com")} == {first, second}
        assert memory.threads("other") == []
        memory.set_preference("mei@example.com", "nickname", "老周")

    with Provider() as provider, server(path, OPENAI_BASE_URL=provider.url, OPENAI_API_KEY=KEY, MODEL_NAME="m") as url:
        client = get_sync_client(url=url)
        assert ask(client, first, "还在吗？", **mei)[::2] == ["我叫小梅，对花生过敏", "还在吗？"]
        assert "老周" in provider.requests[-1]["messages"][0]["content"]
        question = {"messages": [{"role": "user", "content": "再说一遍"}]}
        modes, cutting = ["messages-tuple", "updates", "values"], {**mei["context"], "policy": {"max_turns": 1}}
        events = list(client.runs.stream(first, "agent", input=question, stream_mode=modes, context=cutting))
        assert "".join(each.data[0]["content"] for each in events if each.event == "messages") == "Noted, thank you."
        assert client.threads.get_state(first)["values"]["summary"]
    with Memory(path, embeddings=None) as memory:
        assert texts(memory.history("mei@example.com", first))[::2] == ["我叫小梅，对花生过敏", "还在吗？", "再说一遍"]


def saved_records(thread):
    """The server's files, once it has written them with this thread, as it does every ten seconds."""
    deadline = time.monotonic() + 60
    while True:
        with suppress(FileNotFoundError):  # it renames a temporary file
            saved = b"".join(each.read_bytes() for each in Path(".langgraph_api").glob("*.pckl"))
            if thread.encode() in saved:
                return saved
        assert time.monotonic() < deadline
        time.sleep(0.2)


def routes(client, thread):
    """Ways to ask the server's API about a thread."""
    return [
        lambda: client.threads.search(extract={"first": "values.messages[0].content"}),
        lambda: client.threads.get(thread),
        lambda: client.threads.create(thread_id=thread, if_exists="do_nothing"),
        lambda: [(run, client.runs.join(thread, run["run_id"])) for run in client.runs.list(thread)],
        lambda: client.threads.get_history(thread),
    ]


def shown(client, thread):
    return str([route() for route in routes(client, thread)])


def test_forgetting_reaches_the_servers_own_records(path):
    shutil.copy(ROOT / "langgraph.json", ".")
    thread, other, last = (str(uuid.uuid4()) for _ in range(3))
    mei, words = {"context": {"user_id": "mei"}}, ["walrus", "narwhal", "dugong", "manatee"]
    with Memory(path, embeddings=None) as memory:
        with server(path) as url:
            client = get_sync_client(url=url)
            ask(client, thread, f"The zoo has a {', a '.join(words)} and an otter.", **mei)
            ask(client, other, "The pelican is pink.", **mei)
            for word, route in zip(words[:3], routes(client, thread), strict=False):
                assert word in str(client.threads.get(thread)["values"])
                memory.forget("mei", text=word)
                answer = route()
                assert word not in str(answer) and "otter" in str(answer)
            assert not re.search("walrus|narwhal|dugong", shown(client, thread))

            memory.forget("mei", thread_id=other)
            assert "pelican" not in shown(client, other)
            client.threads.create(metadata={"marker": last})
            assert not re.search(b"walrus|manatee|otter|pelican", saved_records(last))

        memory.forget("mei", text="manatee")
        with server(path) as url:
            client = get_sync_client(url=url)
            assert "otter" in str(client.threads.get(thread)["values"])
            assert "manatee" not in shown(client, thread)
            assert len(client.runs.list(thread)) == 1 and len(ask(client, thread, "And now?", **mei)) == 4


OWN_GRAPH = """
from datetime import timedelta
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from turnkeep.graph import server_records

server_records.REPLAY_TIME = timedelta(seconds=3)

def confirm(state):
    return {"messages": [("assistant", interrupt("Send " + state["messages"][-1].text))]}

graph = StateGraph(MessagesState).add_node(confirm).add_edge(START, "confirm").compile()
"""


def test_interrupts_answers_and_replayed_streams_are_forgotten_too(path):
    config = json.loads((ROOT / "langgraph.json").read_text())
    Path("langgraph.json").write_text(json.dumps({**config, "graphs": {"agent": "./own.py:graph"}}))
    Path("own.py").write_text(OWN_GRAPH)
    thread, mei = str(uuid.uuid4()), {"config": {"configurable": {"user_id": "mei"}}}
    with Memory(path, embeddings=None) as memory, server(path) as url:
        memory.add("mei", thread, "Hello")
        client = get_sync_client(url=url)
        client.threads.create(thread_id=thread)
        run = client.runs.create(thread, "agent", input={"messages": "a walrus"}, stream_resumable=True, **mei)
        assert "Send a walrus" in str(client.runs.join(thread, run["run_id"]))

        def replayed():
            return str(list(client.runs.join_stream(thread, run["run_id"], last_event_id="0")))

        assert "walrus" in replayed() and "Send a walrus" in str(client.threads.get(thread)["interrupts"])
        memory.forget("mei", text="walrus")
        assert "Send a" in str(client.threads.get(thread)["interrupts"])
        assert "walrus" not in shown(client, thread)
        assert "narwhal" in str(client.runs.wait(thread, "agent", command={"resume": "a narwhal"}, **mei))
        memory.forget("mei", text="narwhal")
        assert "narwhal" not in shown(client, thread)
        time.sleep(3)
        assert "walrus" not in replayed()


def test_the_server_keeps_the_shells_key_from_the_server_that_dotenv_names(path):
    shutil.copy(ROOT / "langgraph.json", ".")
    with Provider() as provider:
        Path(".env").write_text(f"OPENAI_BASE_URL={provider.url}\nMODEL_NAME=m")
        with server(path, OPENAI_API_KEY=KEY) as url, pytest.raises(Exception, match="Authentication"):
            ask(get_sync_client(url=url), str(uuid.uuid4()), "hi", context={"user_id": "mei"})
        assert provider.requests


def test_the_auth_example_keeps_threads_memory_and_the_store_apart(path):
    shutil.copytree(ROOT / "examples" / "auth", ".", dirs_exist_ok=True)
    own, scripted, theirs = (str(uuid.uuid4()) for _ in range(3))
    with Memory(path, embeddings=None) as memory:
        run = {"configurable": {"thread_id": scripted, "user_id": "mei@example.com"}}
        build_graph(None, memory).invoke({"messages": "The walrus is blue."}, run)
    prefs = Memory.namespace("mei@example.com", "prefs")
    with server(path, API_TOKENS=json.dumps({"token-m": "mei@example.com", "token-e": "eve"})) as url:
        mei, eve = (get_sync_client(url=url, headers={"Authorization": f"Bearer token-{who}"}) for who in "me")
        assert "blue" in ask(mei, own, "What colour is the walrus?")[-1]
        assert "blue" not in ask(eve, theirs, "What colour is the walrus?", context={"user_id": "mei@example.com"})[-1]
        assert "blue" in str(mei.threads.get(own)["values"]) and "blue" not in str(eve.threads.search())
        mei.store.put_item(prefs, "nickname", {"data": "May"})
        assert mei.store.get_item(prefs, "nickname")["value"] == {"data": "May"}
        for refused in (
            lambda: get_sync_client(url=url).threads.create(),
            lambda: eve.threads.get_state(own),
            lambda: eve.store.get_item(prefs, "nickname"),
            lambda: eve.store.put_item(prefs, "nickname", {"data": "x"}),
            lambda: eve.store.search_items(["users"]),
            lambda: eve.store.list_namespaces(),
        ):
            with pytest.raises(httpx.HTTPStatusError) as refusal:
                refused()
            assert refusal.value.response.status_code in (401, 403, 404)
        # The server's own list does not know a thread that a script began.
        for attempt in (
            lambda: eve.threads.create(thread_id=scripted),
            lambda: eve.threads.get_state(scripted),
            lambda: eve.threads.get_history(scripted),
            lambda: eve.threads.delete(scripted),
        ):
            with pytest.raises(httpx.HTTPStatusError):
                attempt()
    with Memory(path, embeddings=None) as memory:
        assert [thread.id for thread in memory.threads("eve")] == [theirs]
        assert memory.history("mei@example.com", scripted)
