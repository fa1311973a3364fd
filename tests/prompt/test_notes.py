"""What progress notes keep without a model, when a thousand rounds compete for their room."""

from random import Random
from uuid import UUID

import pytest

from turnkeep.archive.notes import last_result, with_progress
from turnkeep.archive.summary import SummaryLine, is_extracts
from turnkeep.prompt.tokens import exact_counter

NARRATION = [
    "Reading {}/{}.py to see how it treats the {}.",
    "I'll check {} and {} for any use of {}.",
    "Nothing about {} in {}; it only wraps {}.",
    "文件 {} 里没有 {}，接下来看 {}。",
]


@pytest.mark.parametrize(
    "finding",
    [
        "The port is 8443.",
        "FINDING: invoice totals are rounded twice.",
        "Timestamps from the warehouse feed arrive in local time, so they are eight hours off.",
        "订单表缺少索引，查询才这么慢。",
    ],
)
def test_an_early_finding_outlasts_varied_narration(finding):
    random, count, notes = Random(0), exact_counter(), ""
    for cut in range(100):
        said = []
        for number in range(cut * 10, cut * 10 + 10):
            names = ["".join(random.choices("bcdfgklmnprtaeiou", k=7)) for _ in range(3)]
            words = finding if number == 5 else random.choice(NARRATION).format(*names)
            said.append(SummaryLine(0, "assistant", "", words))
            said.append(SummaryLine(0, "tool", "", "secret output", f"result{number}", f"read({names[0]})"))
        notes = with_progress(notes, said, 800, count)
        assert finding in notes and count(notes) <= 800 and last_result(notes) == f"result{cut * 10 + 9}"
    assert "secret output" not in notes and is_extracts(notes)


def notes_after(calls, max_tokens):
    notes = ""
    for start in range(0, len(calls), 5):
        said = []
        for number, call in enumerate(calls[start : start + 5], start):
            said.append(SummaryLine(0, "assistant", "", f"That module defines {chr(97 + number % 26) * 4}() only."))
            said.append(SummaryLine(0, "tool", "", "output", str(UUID(int=Random(number).getrandbits(128))), call))
        notes = with_progress(notes, said, max_tokens, exact_counter())
        assert exact_counter()(notes) <= max_tokens and is_extracts(notes)
    return notes


def test_the_notes_name_every_file_read_before_they_keep_narration():
    notes = notes_after([f'read({{"path": "src/m{number}.py"}})' for number in range(50)], 1000)
    assert all(notes.count(f"src/m{number}.py") == 1 for number in range(50))


@pytest.mark.parametrize("max_tokens", [600, 4000])
def test_a_rare_call_keeps_its_id_among_hundreds_of_others(max_tokens):
    reads = [f'read({{"path": "m{number}.py", "line": 1}})' for number in range(300)]
    notes = notes_after(['ask({"question": "Which currency?"})', *reads], max_tokens)
    assert 'Called ask({"question": "Which currency?"}) → id=' in notes and "m290.py" in notes


def test_many_findings_in_the_same_words_outlast_narration():
    random, notes, findings = Random(0), "", []
    for cut in range(20):
        findings.append(f"Service {chr(97 + cut) * 3} has a timeout of {1000 + 37 * cut} ms.")
        names = (["".join(random.choices("bcdfgklmnprtaeiou", k=7)) for _ in range(3)] for _ in range(9))
        said = [findings[-1], *(random.choice(NARRATION).format(*each) for each in names)]
        notes = with_progress(notes, [SummaryLine(0, "assistant", "", words) for words in said], 800, exact_counter())
    assert all(finding in notes for finding in findings)
