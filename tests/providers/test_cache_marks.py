"""Claude's prompt cache is hit from turn to turn, though each turn's recalled block goes."""

import json
import re

import pytest

from tests.fakes import say
from tests.providers.caching import WAYS, look, relative_cost, requests_of
from tests.providers.sdks import Claude, converse
from turnkeep import UsageError, build_graph

HOUR = {"type": "ephemeral", "ttl": "1h"}


def marks(request):
    return json.dumps(request).count('"cache_control"')


@pytest.mark.parametrize("way", WAYS)
def test_turns_with_recall_cost_a_third_of_the_uncached_price(way, path):
    assert relative_cost(requests_of(way, path, max_prompt_tokens=60_000)) <= 0.35


def test_a_model_that_asks_for_no_caching_gets_no_marks(memory):
    with Claude() as server:
        graph = build_graph(server.model(), memory, memory_model=None)
        say(graph, "One"), say(graph, "Two")
    assert not any(map(marks, server.requests))


@pytest.mark.parametrize("settings", [{}, {"output_version": "v1"}], ids=["native", "standard content"])
def test_a_mark_lasts_as_long_as_the_callers(memory, settings):
    with Claude() as server:
        graph = build_graph(server.model(**settings).bind(cache_control=HOUR), memory, memory_model=None)
        say(graph, "One"), say(graph, "Two")
    assert json.dumps(server.requests[-1]["messages"][:2]).count(json.dumps(HOUR)) == 1


def test_a_bound_mark_is_kept_beside_tools(memory):
    with Claude() as server:
        graph = build_graph(server.model().bind(cache_control=HOUR), memory, tools=[look], memory_model=None)
        say(graph, "One"), say(graph, "Two")
    assert marks(server.requests[-1]) == 2


def test_the_marks_on_past_questions_do_not_pile_up(memory):
    with Claude(rounds=1) as server, server.connect() as client:
        for number in range(7):
            block = {"type": "text", "text": f"Question {number}", "cache_control": HOUR}
            converse(memory, server, client, {"role": "user", "content": [block]})
    assert block in server.requests[-1]["messages"][-3]["content"]
    assert max(map(marks, server.requests)) == 4 and not server.refusals


def test_a_turn_of_many_rounds_does_not_lose_the_cache(path):
    requests = requests_of("sdk", path, rounds=5, max_prompt_tokens=200_000)
    *_, last_turn, this_turn = (it for it in requests if it["messages"][-1]["content"][-1]["type"] == "text")
    assert relative_cost([last_turn, this_turn]) < 0.75  # one write and one read


@pytest.mark.parametrize(
    ("on_tool", "on_questions", "expected"),
    [
        (None, ["5m", "1h"], {"1h"}),
        (None, ["5m", "1h", None], {"1h"}),
        (None, ["1h", "5m"], {"1h", "5m"}),
        ("5m", ["1h", None], {"5m"}),
        ("1h", [None, None], {"1h"}),
    ],
)
def test_a_stored_mark_gives_way_to_keep_one_hour_marks_first(memory, on_tool, on_questions, expected):
    def mark(ttl):
        return {"cache_control": {"type": "ephemeral", "ttl": ttl}} if ttl else {}

    tools = [{"name": "look", "input_schema": {"type": "object"}, **mark(on_tool)}]
    for ttl in on_questions:
        question = {"role": "user", "content": [{"type": "text", "text": "Well?", **mark(ttl)}]}
        with memory.turn("mei", "t1", question, format="anthropic", tools=tools) as turn:
            sent = re.findall(r'"ephemeral"(?:, "ttl": "(..)")?', json.dumps([tools, turn.request]))
            turn.add({"role": "assistant", "content": "Yes."})
    lives = [ttl or "5m" for ttl in sent]
    assert lives == sorted(lives) and set(lives) == expected


def test_a_system_prompt_may_be_text_blocks_with_a_mark(memory):
    block = {"type": "text", "text": "Be brief.", "cache_control": HOUR}
    with memory.turn("mei", "t1", "Hello", system_prompt=[block], format="anthropic") as turn:
        assert turn.request["system"][0] == block
    for format in ("openai", "responses", "gemini"):
        with memory.turn("mei", "t1", "Hello", system_prompt=[block], format=format) as turn:
            assert "Be brief." in str(turn.request)
    with pytest.raises(UsageError, match="system_prompt must be"):
        memory.turn("mei", "t1", "Hello", system_prompt=[{"type": "image"}])
