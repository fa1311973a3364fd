"""Tells a memory things, and looks at what it has learned."""

import uuid

from tests.fakes import StrictModel, say
from turnkeep import Policy, build_graph


def tell(memory, *texts, user="mei", **fields):
    memory.add(user, f"{user}-t", [{"role": "user", "content": text, **fields} for text in texts])


def current(memory, user="mei"):
    return [fact.text for fact in memory.facts(user)]


def history(memory, user="mei"):
    """Each fact, and whether it is current."""
    return [(fact.text, fact.superseded_at is None) for fact in memory.facts(user, history=True)]


def facts_shown(memory, question="ok", **policy):
    """The facts in the first prompt of a new thread."""
    model = StrictModel()
    say(build_graph(model, memory, memory_model=None, policy=Policy(**policy)), question, thread=uuid.uuid4().hex)
    return model.prompt.partition("<facts>")[2].partition("</facts>")[0].strip()
