"""The pure diff of a state against the archive."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage

from turnkeep.archive.diff import diff
from turnkeep.stores.archive import ACTIVE, ERASED, REPLACED, StoredMessage


def message(spec):
    """ "q1" is a question with that id, "a1" an answer; "q1*" has other words, and "a1+" has feedback."""
    kind = HumanMessage if spec[0] == "q" else AIMessage
    return kind(spec.rstrip("+"), id=spec[:2], additional_kwargs={"stars": 5} if "+" in spec else {})


STORED = ["q1", "a1", "q2", "a2"]
CASES = {
    # state, cursor's last message, cause, changes to stored rows -> window start, new, amended, annotated
    "nothing changed": ("q1 a1 q2 a2", "a2", "turn", {}, (1, "", {}, "")),
    "a new question": ("q1 a1 q2 a2 q3", "a2", "turn", {}, (1, "q3", {}, "")),
    "no cursor": ("q3", None, "turn", {}, (1, "q3", {}, "")),
    "a stale state": ("q1 a1 q3", "a1", "turn", {}, (1, "q3", {}, "")),
    "a fork": ("q1 a1 q3", "a1", "fork", {}, (1, "q3", {"q2": REPLACED, "a2": REPLACED}, "")),
    "a fork spares added rows": ("q1 a1", "a1", "fork", {"q2": {"from_turn": 0}}, (1, "", {"a2": REPLACED}, "")),
    "others' trimming": ("q2 a2 q3", "a2", "turn", {}, (3, "q3", {}, "")),
    "a cleared window": ("q3", "a2", "turn", {}, (5, "q3", {}, "")),
    "a removal": ("q1 a1 a2", "a2", "turn", {}, (1, "", {"q2": REPLACED}, "")),
    "removing the oldest by hand": ("a1 q2 a2", "a2", "edit", {}, (1, "", {"q1": REPLACED}, "")),
    "an edit": ("q1* a1 q2 a2", "a2", "edit", {}, (1, "", {"q1": ACTIVE}, "")),
    "feedback": ("q1 a1+ q2 a2", "a2", "edit", {}, (1, "", {}, "a1")),
    "an erased message": ("q1 a1 q2 a2", "a2", "edit", {"q1": {"status": ERASED}}, (1, "", {}, "")),
    "forgotten words": ("q1* a1 q2 a2", "a2", "turn", {"q1": {"redacted": 1}}, (1, "", {}, "")),
    "a replaced row, held": ("q1 a1 q2 a2", "a2", "turn", {"a2": {"status": REPLACED}}, (1, "", {}, "")),
    "a replaced row, sent": ("q1 a1 q2 a2", "q2", "turn", {"a2": {"status": REPLACED}}, (1, "", {"a2": ACTIVE}, "")),
    "back on a branch": ("q1 a1 q2 a2", "a2", "fork", {"a2": {"status": REPLACED}}, (1, "", {"a2": ACTIVE}, "")),
    "a question stored early": ("q1", None, "turn", {"a1": {"role": "user"}}, (1, "q1", {}, "")),
}


@pytest.mark.parametrize("case", CASES)
def test_diff(case):
    state, last, cause, changed, expected = CASES[case]
    rows = [
        StoredMessage.of(message(id), 1, from_turn=True)._replace(key=key, **changed.get(id, {}))
        for key, id in enumerate(STORED, start=1)
    ]
    cursor = last and {"thread": 1, "start": 1, "seen": STORED.index(last) + 1, "id": last}
    window = [row for row in rows if row.status == ACTIVE]
    found = diff([*map(message, state.split())], cursor, cause, 1, window, {row.id: row for row in rows})
    new, annotated = (" ".join(each.id for each in group) for group in (found.new, found.annotated))
    assert (found.window_start, new, {row.id: row.status for row in found.amended}, annotated) == expected
