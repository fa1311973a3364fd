"""Working out which texts must go when a fact, a message or a thread is forgotten."""

import re
from collections.abc import Iterable, Iterator, Sequence

from turnkeep.archive.writer import SEARCH_TOOL
from turnkeep.forgetting.matcher import TextMatcher, folded
from turnkeep.forgetting.redaction import Redaction
from turnkeep.forgetting.targets import Target
from turnkeep.learning.learner import Learner
from turnkeep.learning.rules.reader import claim_of
from turnkeep.stores.archive import Archive, StoredMessage
from turnkeep.stores.threads import StoredThread
from turnkeep.text import FORGOTTEN, HAN, sentences

_YEAR = re.compile(r"(19|20)\d\d")
_CODE = re.compile(r"(?<![A-Za-z0-9])[A-Za-z0-9]+(?:[-_@.][A-Za-z0-9]+)*")
_ENDS = " .!?。！？，,；;：:"


def redaction_for(
    archive: Archive,
    learner: Learner,
    owner: int,
    threads: Sequence[StoredThread],
    target: Target,
    deleted: Sequence[StoredMessage],
) -> Redaction:
    """What to cut from the user's threads, given the messages that are `deleted` whole."""
    everywhere = [target.text] if target.text else []
    first_said: dict[str, int] = {}
    if target.text and len(sentences(target.text)) > 1:  # recall may have repeated it a sentence at a time
        first_said |= dict.fromkeys(_spellings(distinctive_parts(target.text)), 0)
    recalled, searched = _shown_elsewhere(archive, threads, target)
    for row in sorted(deleted, reverse=True):
        found = _spellings(distinctive_parts(row.text))
        # Replies resemble each other by chance, so those of a whole thread count only once they have been shown.
        if row.role == "assistant" and row.key not in target.message_keys and row.key not in recalled:
            found = {text for text in found if text in searched}
        first_said |= dict.fromkeys(found, row.key)

    deleted_keys, values = {row.key for row in deleted}, set()
    for fact in learner.facts(owner, history=True):
        sources = learner.sources(owner, fact.id)
        if fact.id in target.fact_ids:
            everywhere += [fact.text, *(quote for _, quote in sources if quote != FORGOTTEN)]
        elif not sources or any(key not in deleted_keys for key, _ in sources):
            continue
        named = _spellings(value for value in [claim_of(fact.text, fact.text).named] if len(value) > 1)
        values |= named - first_said.keys()
        first_said |= dict.fromkeys(named | _spellings([fact.text]), min((key for key, _ in sources), default=0))

    spared, candidates, echoes = TextMatcher(everywhere), TextMatcher(first_said, whole_words=True), set(first_said)
    for row in _survivors(archive, threads, deleted_keys) if echoes else ():
        # What the user also said elsewhere, or what was said before, did not come from the erased words.
        found = candidates.found_in(spared.cut_from(row.text))
        echoes -= {text for text in found if row.role == "user" or row.key < first_said.get(text, 0)}
    mentions = {text for text in echoes if text in values or is_common(text)}
    return Redaction(spared, TextMatcher(echoes - mentions, whole_words=True), TextMatcher(mentions, whole_words=True))


def _spellings(texts: Iterable[str]) -> set[str]:
    return TextMatcher(texts).texts


def _survivors(archive: Archive, threads: Sequence[StoredThread], deleted: set[int]) -> Iterator[StoredMessage]:
    return (row for thread in threads for row in archive.everything(thread.key) if row.key not in deleted)


def _shown_elsewhere(archive: Archive, threads: Sequence[StoredThread], target: Target) -> tuple[set[int], str]:
    """What the surviving threads were shown: the keys that recall fetched, and the search tool's results."""
    keys, results = set(), []
    for thread in threads if target.thread_keys else ():
        if thread.key not in target.thread_keys:
            rows = list(archive.everything(thread.key))
            contexts = archive.contexts([row.key for row in rows]).values()
            keys |= {key for context in contexts for kind, key, *_ in context.get("hits", ()) if kind == "message"}
            results += [folded(row.text) for row in rows if row.name == SEARCH_TOOL]
    return keys, "\n".join(results)


def distinctive_parts(text: str) -> Iterator[str]:
    """Its sentences, since recall and summaries repeat those, and the codes and numbers in it."""
    for sentence in sentences(text.replace(FORGOTTEN, "\n")):
        # "Thanks a lot" is in many conversations by chance; a longer phrase is not.
        if len(sentence := sentence.strip(_ENDS)) >= 16 or len(HAN.findall(sentence)) >= 4 or _is_code(sentence):
            yield sentence
    yield from filter(_is_code, _CODE.findall(text))


def is_common(part: str) -> bool:
    """Whether a short number, such as 1500, could as well stand for something else."""
    return part.replace(".", "").isdigit() and len(part) < 6


def _is_code(text: str) -> bool:
    has_digit = any(character.isdigit() for character in text)
    return len(text) >= 4 and (has_digit or "@" in text) and not _YEAR.fullmatch(text)
