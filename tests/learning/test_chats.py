"""Long chats as people type them. They are model-written and model-labelled. Run with `-s` for the counts.

    > a message from the user (⏎ is a line break)     < a reply     = a new thread

Under a message:

    + quotation | a right fact
    - quotation | an invented fact | the words that belie it, or "?" where only an earlier message does
    ~ a word of a fact that this message, taken at its word, ends
"""

import json
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from tests.fakes import StrictModel, say
from turnkeep import Memory, build_graph

CHATS = sorted((Path(__file__).parent / "chats").glob("*.txt"))
pytestmark = pytest.mark.parametrize("chat", CHATS, ids=lambda path: path.stem)


@dataclass
class Line:
    id: str
    thread: int
    role: str
    text: str
    right: list = field(default_factory=list)
    invented: list = field(default_factory=list)
    ends: list = field(default_factory=list)

    def add_to(self, memory, user="u"):
        memory.add(user, f"{user}{self.thread}", [{"role": self.role, "content": self.text, "id": self.id}])


def lines_of(chat):
    lines, thread = [], 0
    for number, row in enumerate(chat.read_text(encoding="utf-8").splitlines()):
        mark, text = row[0], row[2:].replace("⏎", "\n")
        if mark == "=":
            thread += 1
        elif mark in "><":
            lines.append(Line(str(number), thread, "user" if mark == ">" else "assistant", text))
        else:
            {"+": lines[-1].right, "-": lines[-1].invented, "~": lines[-1].ends}[mark].append(text.split(" | "))
    return lines


def proposing(labels):
    facts = [{"quote": quote, "text": text} for quote, text, *_ in labels]
    return StrictModel(reply=lambda messages: json.dumps({"facts": facts}))


@pytest.fixture
def memory():
    with Memory(":memory:", embeddings=None) as memory:
        yield memory


def test_with_rules_alone_no_false_fact_supersedes_a_true_one(memory, chat):
    lines, wrongly_ended = lines_of(chat), []
    truthful = {line.id for line in lines if line.right}
    for line in lines:
        before = [fact for fact in memory.facts("u") if fact.message_id in truthful]
        line.add_to(memory)
        left = {fact.id for fact in memory.facts("u")}
        wrongly_ended += [(fact.text, line.text) for fact in before if fact.id not in left and not line.ends]
    facts = memory.facts("u")
    said = sum(line.role == "user" for line in lines)
    changes = [word for line in lines if line.right for (word,) in line.ends]
    stale = [fact.text for fact in facts for word in changes if word in fact.text and fact.message_id in truthful]
    false = [fact.text for fact in facts if fact.message_id not in truthful]
    print(f"\n{said} messages, {len(facts)} facts; unlabelled {false}; stale {stale}")
    assert len(facts) >= 4 and wrongly_ended == []


def test_a_model_that_proposes_rightly_has_its_facts_kept(memory, chat):
    proposed, dropped = 0, []
    for line in lines_of(chat):
        build_graph(None, memory, memory_model=proposing(line.right))
        line.add_to(memory)
        assert memory.flush()
        learned = [fact for fact in memory.facts("u", history=True) if fact.message_id == line.id]
        for quote, text in line.right:  # the rules may have had it first, from the same words
            proposed += 1
            if not any(fact.text == text or fact.quote in quote or quote in fact.quote for fact in learned):
                dropped.append(text)
    print(f"\n{proposed - len(dropped)} of {proposed} kept; dropped {dropped}")
    assert proposed >= 15 and len(dropped) <= 0.05 * proposed, dropped


def test_no_invention_reaches_the_prompt_without_the_words_that_belie_it(memory, chat):
    lines, shown, model = lines_of(chat), {}, StrictModel()
    inventions = [(index, label) for index, line in enumerate(lines) for label in line.invented]
    for number, (index, label) in enumerate(inventions):
        user, (_, text, belying) = f"u{number}-", label
        graph = build_graph(model, memory, memory_model=proposing([label]))
        for line in lines[max(index - 2, 0) : index + 1]:
            line.add_to(memory, user)
        assert memory.flush()
        say(graph, "ok", thread=f"{user}new", user=user)
        facts = model.prompt.partition("<facts>")[2].partition("</facts>")[0].splitlines()
        for fact in facts:
            if fact[11:].startswith(text):
                assert label[0] in fact.partition("(said: ")[2]
                shown[fact] = None if belying == "?" else belying in fact.partition(text)[2]
    belied = list(shown.values()).count(True)
    print(f"\n{len(inventions)} inventions, {len(shown)} shown with their sentence, {belied} belied by it")
    assert belied and False not in shown.values(), shown
