import dataclasses

import pytest

from tests.fakes import StrictModel, request_tokens, say, text_in, texts
from turnkeep import Policy, UsageError, build_graph

TALK = ["My name is Quillon.", "The sky is grey.", "Lunch was soup.", "What is my name?"]


def last_request(memory, policy, /, talk=TALK, **options):
    model = StrictModel()
    graph = build_graph(model, memory, policy=policy, memory_model=None)
    for text in talk:
        say(graph, text, **options)
    return model.requests[-1]


def numbered(size):
    return [f"Turn {number}: " + "and so on " * 10 for number in range(size)]


def test_the_default_still_has_a_name_that_left_the_window(memory):
    request = last_request(memory, Policy(max_turns=1))
    assert "Quillon" in request[0].text and "Quillon" in request[-1].text and len(request) == 4


def test_window_has_the_last_turns_and_nothing_else(memory):
    request = last_request(memory, Policy.window(1))
    assert texts(request[1:]) == ["Lunch was soup.", "ok", "What is my name?"]
    assert "Quillon" not in text_in(request)


def test_buffer_has_all_that_fits(memory):
    assert texts(last_request(memory, Policy.buffer())[1::2]) == TALK
    request = last_request(memory, Policy.buffer(max_prompt_tokens=500), numbered(30), thread="t2")
    assert 450 < request_tokens(request) <= 500


def test_token_window_has_the_last_tokens(memory):
    request = last_request(memory, Policy.token_window(150), numbered(12))
    assert 100 < request_tokens(request[1:-1]) <= 153 and "Turn 0" not in text_in(request)


def test_summary_has_no_window(memory):
    system, question = last_request(memory, Policy.summary())
    assert "Quillon" in system.text and "soup" in system.text and question.text == TALK[-1]


def test_summary_buffer_has_both(memory):
    request = last_request(memory, Policy.summary_buffer(150), [TALK[0], *numbered(8)])
    assert "Quillon" in request[0].text and "Turn 6" in request[-3].text and request[-1].text.startswith("Turn 7")


def test_retrieval_has_only_what_bears_on_the_question(memory):
    system, question = last_request(memory, Policy.retrieval())
    assert "Quillon" in question.text and "Quillon" not in system.text


@pytest.mark.parametrize(
    ("limits", "sizes"),
    [
        ({"max_messages": 6, "keep_messages": 2}, [0, 2, 4, 6, 2, 4, 6, 2]),
        ({"max_turns": 3, "keep_turns": 2}, [0, 2, 4, 6, 4, 6, 4, 6]),
        ({"max_window_tokens": 150, "keep_tokens": 50}, [0, 2, 4, 6, 2, 4, 6, 2]),
    ],
)
def test_a_cut_goes_back_to_the_kept_tail(memory, limits, sizes):
    model = StrictModel()
    graph = build_graph(model, memory, policy=Policy(**limits), memory_model=None)
    for text in numbered(8):
        say(graph, text)
    assert [len(request) - 2 for request in model.requests] == sizes


def test_a_run_overrides_the_policy(memory):
    assert len(last_request(memory, Policy.window(5), policy={"max_turns": 2})) == 6
    assert len(last_request(memory, Policy(), thread="t2", policy=Policy.window(0))) == 2
    assert request_tokens(last_request(memory, Policy(), numbered(9), thread="t3", max_prompt_tokens=200)) <= 200
    with pytest.raises(UsageError, match="no field 'max_turn'"):
        last_request(memory, Policy(), policy={"max_turn": 2})


def test_a_users_own_counter_sets_the_budget(memory):
    request = last_request(memory, Policy(max_prompt_tokens=700, token_counter=len), numbered(9))
    assert 400 < sum(map(len, texts(request))) <= 700


@pytest.mark.parametrize(
    "values",
    [
        {"max_prompt_tokens": 0},
        {"max_prompt_tokens": "8000"},
        {"max_prompt_tokens": None},
        {"max_turns": -1},
        {"max_turns": True},
        {"max_turns": 2, "keep_turns": 3},
        {"recall": "no"},
        {"recall_scope": "everyone"},
        {"token_counter": "o200k"},
    ],
)
def test_a_policy_is_validated(values):
    with pytest.raises(UsageError, match=next(iter(values))):
        Policy(**values)


def test_a_policy_is_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        Policy().max_turns = 1
