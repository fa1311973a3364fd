"""Writes a database and an export as this version would. Run it once for each new format, and keep the old files.

Run from the checkout: python -m tests.stores.formats.write NUMBER
"""

import gzip
import json
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langgraph.types import interrupt

from tests.fakes import StrictModel, calling, config, say, script
from turnkeep import Memory, Policy, build_graph, memory_tools

USER = "mei@example.com"


@tool
def book(place: str) -> str:
    """Book a table."""
    return f"{place}: {interrupt('Sure?')}"


def opened(path):
    return Memory(path, embeddings=DeterministicFakeEmbedding(size=8))


def write_spaces(memory):
    memory.add(USER, "visit", ["I have diabetes."], space="clinic")
    memory.update_thread(USER, "visit", title="Check-up", metadata={"pinned": True})
    memory_tools(memory)[1].invoke({"text": "The next visit is in May"}, config("visit", USER))
    with memory.turn(USER, "gift", "The present is a walrus.", space="clinic", private=True) as turn:
        turn.add({"role": "assistant", "content": "ok"})


def write_kinds(memory):
    """Facts that a model read, with kinds, dates and a profile, and messages that are hidden."""

    def fact(quote, text, kind, **fields):
        return {"message": 1, "quote": quote, "text": text, "kind": kind, **fields}

    facts = [
        fact("a nurse", "Is a nurse", "about", id="N1"),
        fact("no latex", "Is allergic to latex", "safety"),
        fact("Use metric", "Use metric units", "instruction", asked=True),
        fact("Oslo in May 2020", "Goes to Oslo", "plan", **{"from": "2020-05-01", "until": "2020-05-31"}),
    ]
    answer = json.dumps({"facts": facts, "profile": [{"text": "Works as a nurse.", "facts": ["N1"]}]})
    graph = build_graph(StrictModel(), memory, memory_model=StrictModel(reply=lambda messages: answer))
    say(graph, "I'm a nurse, so no latex. Use metric. I'm off to Oslo in May 2020.", "shift", USER, space="work")
    memory.flush()
    memory.add_fact(USER, "The ward is shut", space="work", kind="event", valid_until=datetime(2200, 1, 1, tzinfo=UTC))
    graph = build_graph(StrictModel(reply=script("A narwhal, how nice.")), memory, memory_model=None)
    for text in ("I saw a narwhal.", "Don't remember this. I saw an okapi."):
        say(graph, text, "zoo", USER, space="work")
    memory.forget(USER, message_id=memory.history(USER, "zoo")[0].id)


def write(number):
    folder = Path(__file__).parent
    with tempfile.TemporaryDirectory() as scratch:
        with opened(path := Path(scratch) / "memory.db") as memory:
            graph = build_graph(StrictModel(), memory, policy=Policy(max_turns=2), memory_model=None)
            for text in (
                "我住在苏州，对花生过敏",
                "以后叫我老周",
                "My code is 884213.",
                "我搬到成都了",
                "The kayak is red.",
            ):
                state = graph.invoke({"messages": text}, config("talk", USER))
            graph.update_state(
                config("talk", USER), {"messages": HumanMessage("The kayak is blue.", id=state["messages"][-2].id)}
            )
            model = StrictModel(reply=script(calling("book", {"place": "Harbour"})))
            build_graph(model, memory, tools=[book], memory_model=None).invoke(
                {"messages": "Book it"}, config("waiting", USER)
            )
            say(graph, "I keep bees.", "theirs", "other")
            memory.add(
                USER, "old", [{"id": 1, "role": "user", "content": "Hello", "created_at": "2023-05-08T10:00:00Z"}]
            )
            memory.add_fact(USER, "I play the cello")
            memory.store.put(memory.namespace(USER, "notes"), "boat", {"length": 4})
            if number >= 2:
                write_spaces(memory)
            if number >= 3:
                write_kinds(memory)
            memory.flush()
            memory.forget(USER, text="884213")
            memory.export(USER, folder / f"{number}.jsonl")
        (folder / f"{number}.db.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))


if __name__ == "__main__":
    write(int(sys.argv[1]))
