"""Working out which texts must go when a fact, a message or a thread is forgotten."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from turnkeep.context.echoes import distinctive_parts, is_distinctive
from turnkeep.context.redaction import Needles, Redaction
from turnkeep.memory.erasure import Target
from turnkeep.profile.facts import Fact
from turnkeep.profile.rules import claim_of
from turnkeep.stores.archive import StoredMessage
from turnkeep.stores.threads import StoredThread
from turnkeep.text import FORGOTTEN

if TYPE_CHECKING:
    from turnkeep.memory.parts import Parts


def redaction_for(
    parts: "Parts", owner: int, target: Target, doomed: Sequence[StoredMessage], facts: Sequence[Fact]
) -> Redaction:
    """`doomed` are the messages that go whole, and `facts` all the user's facts."""
    threads = parts.threads.of(owner)
    everywhere = [target.text] if target.text else []
    everywhere += [row.text for row in doomed if row.key in target.message_keys and _is_own_statement(row)]

    first_said: dict[str, int] = {}
    recalled = _recalled_elsewhere(parts, threads, target) if target.thread_keys else set()
    for row in sorted(doomed, reverse=True):
        # Replies resemble each other by chance, so those of a whole thread count only once they have been recalled.
        if row.role != "assistant" or row.key in target.message_keys or row.key in recalled:
            first_said |= dict.fromkeys(Needles(distinctive_parts(row.text)).texts, row.key)

    doomed_keys = {row.key for row in doomed}
    for fact in facts:
        sources = parts.learner.sources(owner, fact.id)
        if fact.id in target.fact_ids:
            everywhere += [fact.text, *(quote for _, quote in sources if quote != FORGOTTEN)]
        elif not sources or any(key not in doomed_keys for key, _ in sources):
            continue
        wordings = [fact.text, *(value for value in [claim_of(fact.text, fact.text).named] if len(value) > 1)]
        first_said |= dict.fromkeys(Needles(wordings).texts, min((key for key, _ in sources), default=0))

    spared = Needles(everywhere)
    candidates = Needles(first_said)
    echoes = set(first_said)
    for row in _survivors(parts, threads, doomed_keys) if echoes else ():
        # What the user also said elsewhere, or what was said before, did not come from the erased words.
        found = candidates.found_in(spared.cut_from(row.text))
        echoes -= {text for text in found if row.role == "user" or row.key < first_said.get(text, 0)}
    return Redaction(spared, Needles(echoes))


def _is_own_statement(row: StoredMessage) -> bool:
    return row.role == "user" and is_distinctive(row.text)


def _survivors(parts: "Parts", threads: Sequence[StoredThread], doomed: set[int]) -> Iterator[StoredMessage]:
    return (row for thread in threads for row in parts.archive.everything(thread.key) if row.key not in doomed)


def _recalled_elsewhere(parts: "Parts", threads: Sequence[StoredThread], target: Target) -> set[int]:
    contexts = (each for thread in threads if thread.key not in target.thread_keys for each in _contexts(parts, thread))
    return {key for context in contexts for kind, key, *_ in context if kind == "message"}


def _contexts(parts: "Parts", thread: StoredThread) -> Iterator[list[tuple[str, int]]]:
    replies = [row.key for row in parts.archive.everything(thread.key) if row.role == "assistant"]
    return (context.get("hits", []) for context in parts.archive.contexts(replies).values())
