"""Tells a memory things, and looks at what it has learned."""

import json
import re
import uuid
from datetime import UTC, datetime, timedelta

from tests.fakes import StrictModel, say
from turnkeep import Policy, build_graph


def tell(memory, *texts, user="mei", **fields):
    memory.add(user, f"{user}-t", [{"role": "user", "content": text, **fields} for text in texts])


def ago(days):
    return datetime.now(UTC) - timedelta(days=days)


def current(memory, user="mei"):
    return [fact.text for fact in memory.facts(user)]


def history(memory, user="mei"):
    """Each fact, and whether it is current."""
    return [(fact.text, fact.superseded_at is None) for fact in memory.facts(user, history=True)]


def prompt_for(memory, question="ok", **policy):
    """The first prompt of a new thread."""
    model = StrictModel()
    say(build_graph(model, memory, memory_model=None, policy=Policy(**policy)), question, thread=uuid.uuid4().hex)
    return model.prompt


def recalled(memory, query):
    return memory.recall("mei", query, max_tokens=500).text


def between(prompt, tag):
    return prompt.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0].strip()


def fact(quote, text=None, kind="about", **fields):
    return {"message": 1, "quote": quote, "text": text or quote, "kind": kind, **fields}


def answering(**answer):
    """A memory model's reply. "@word" stands for the label of the known fact that has that word."""

    def reply(messages):
        def label(word):
            return re.search(rf"^(F\d+) .*{word[1]}", messages[-1].text, re.MULTILINE)[1]

        return re.sub(r"@(\w+)", label, json.dumps(answer, ensure_ascii=False))

    return reply


def read(memory, reader, said, *, sent=None, **answer):
    """Have the memory's model read some messages, and give this answer."""
    reader.reply = answering(**answer)
    tell(memory, *([said] if isinstance(said, str) else said), **({"created_at": sent} if sent else {}))
    assert memory.flush() and not reader.refusals
    return current(memory)
