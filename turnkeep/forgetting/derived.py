"""Working out which texts must go when a fact, a message or a thread is forgotten."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from turnkeep.archive.writer import SEARCH_TOOL
from turnkeep.forgetting.echoes import distinctive_parts, is_common
from turnkeep.forgetting.matcher import TextMatcher, folded
from turnkeep.forgetting.redaction import Redaction
from turnkeep.forgetting.targets import Target
from turnkeep.learning.rules.reader import claim_of
from turnkeep.results import Fact
from turnkeep.stores.archive import StoredMessage
from turnkeep.stores.threads import StoredThread
from turnkeep.text import FORGOTTEN, sentences

if TYPE_CHECKING:
    from turnkeep.parts import Parts


def redaction_for(
    parts: "Parts", owner: int, target: Target, doomed: Sequence[StoredMessage], facts: Sequence[Fact]
) -> Redaction:
    """`doomed` are the messages that go whole, and `facts` all the user's facts."""
    threads = parts.threads.for_user(owner)
    everywhere = [target.text] if target.text else []
    first_said: dict[str, int] = {}
    if target.text and len(sentences(target.text)) > 1:  # recall may have repeated it a sentence at a time
        first_said |= dict.fromkeys(_spellings(distinctive_parts(target.text)), 0)
    recalled, searched = _shown_elsewhere(parts, threads, target)
    for row in sorted(doomed, reverse=True):
        found = _spellings(distinctive_parts(row.text))
        # Replies resemble each other by chance, so those of a whole thread count only once they have been shown.
        if row.role == "assistant" and row.key not in target.message_keys and row.key not in recalled:
            found = {text for text in found if text in searched}
        first_said |= dict.fromkeys(found, row.key)

    doomed_keys, values = {row.key for row in doomed}, set()
    for fact in facts:
        sources = parts.learner.sources(owner, fact.id)
        if fact.id in target.fact_ids:
            everywhere += [fact.text, *(quote for _, quote in sources if quote != FORGOTTEN)]
        elif not sources or any(key not in doomed_keys for key, _ in sources):
            continue
        named = _spellings(value for value in [claim_of(fact.text, fact.text).named] if len(value) > 1)
        values |= named - first_said.keys()
        first_said |= dict.fromkeys(named | _spellings([fact.text]), min((key for key, _ in sources), default=0))

    spared, candidates, echoes = TextMatcher(everywhere), TextMatcher(first_said, whole_words=True), set(first_said)
    for row in _survivors(parts, threads, doomed_keys) if echoes else ():
        # What the user also said elsewhere, or what was said before, did not come from the erased words.
        found = candidates.found_in(spared.cut_from(row.text))
        echoes -= {text for text in found if row.role == "user" or row.key < first_said.get(text, 0)}
    mentions = {text for text in echoes if text in values or is_common(text)}
    return Redaction(spared, TextMatcher(echoes - mentions, whole_words=True), TextMatcher(mentions, whole_words=True))


def _spellings(texts: Iterable[str]) -> set[str]:
    return TextMatcher(texts).texts


def _survivors(parts: "Parts", threads: Sequence[StoredThread], doomed: set[int]) -> Iterator[StoredMessage]:
    return (row for thread in threads for row in parts.archive.everything(thread.key) if row.key not in doomed)


def _shown_elsewhere(parts: "Parts", threads: Sequence[StoredThread], target: Target) -> tuple[set[int], str]:
    """What the surviving threads were shown: the keys that recall fetched, and the search tool's results."""
    keys, results = set(), []
    for thread in threads if target.thread_keys else ():
        if thread.key not in target.thread_keys:
            rows = list(parts.archive.everything(thread.key))
            contexts = parts.archive.contexts([row.key for row in rows]).values()
            keys |= {key for context in contexts for kind, key, *_ in context.get("hits", ()) if kind == "message"}
            results += [folded(row.text) for row in rows if row.name == SEARCH_TOOL]
    return keys, "\n".join(results)
