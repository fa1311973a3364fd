"""The public surface, as released. The snapshot may gain lines and keywords; none may go."""

import dataclasses
import inspect
import warnings
from pathlib import Path

import turnkeep
from turnkeep import Erasure, Fact, Hit, ImportReport, Recall, Stats, Thread, TurnContext, User
from turnkeep.cli import commands
from turnkeep.graph.compiled import MemoryGraph
from turnkeep.middleware import MemoryMiddleware
from turnkeep.results import ErasedMessage, ReadingCost, RelatedMessage

RESULTS = (Recall, Hit, Fact, Thread, TurnContext, Erasure, ErasedMessage, RelatedMessage, ImportReport, ReadingCost)
RESULTS += (User, Stats)
SNAPSHOT = Path(__file__).with_name("public_api.txt")


def signature(name, function):
    """Names, kinds and plain defaults: annotations are free to change."""
    parameters = [
        each.replace(annotation=each.empty, default=each.default if is_plain(each.default) else ...)
        for each in inspect.signature(function).parameters.values()
    ]
    return f"{name}{inspect.Signature(parameters)}".replace("Ellipsis", "...")


def is_plain(default):
    return default is inspect.Parameter.empty or len(repr(default)) < 12


def python_surface():
    with warnings.catch_warnings(action="ignore"):
        from turnkeep.history import ChatHistory
    for name in turnkeep.__all__:
        thing = getattr(turnkeep, name)
        if thing in RESULTS:
            continue
        if name.endswith(("Error", "State")):
            yield f"{name}: {', '.join(base.__name__ for base in thing.__bases__)}"
            continue
        yield signature(name, thing)
        for member in vars(thing) if inspect.isclass(thing) else ():
            value = getattr(thing, member)
            if not member.startswith("_") and (callable(value) or isinstance(value, property)):
                yield signature(f"{name}.{member}", value) if callable(value) else f"{name}.{member}"
    yield from (signature(kind.__name__, kind) for kind in (MemoryMiddleware, ChatHistory))
    yield from (signature(f"graph.{name}", getattr(MemoryGraph, name)) for name in ("compact", "for_server"))
    for kind in RESULTS:
        yield f"{kind.__name__}: {', '.join(field.name for field in dataclasses.fields(kind))}"


def command_surface():
    for name, command in commands.commands.items():
        flags = ["|".join(each.opts) if each.opts[0].startswith("-") else each.name.upper() for each in command.params]
        yield f"turnkeep {name} {' '.join(flags)}"


def test_the_public_surface_is_as_released():
    assert [*python_surface(), *command_surface()] == SNAPSHOT.read_text().splitlines()
