"""An agent that works for many tool rounds in one turn keeps its task, its findings and a way back to every result."""

import re
from datetime import UTC, datetime
from itertools import pairwise
from random import Random
from typing import Annotated

import pytest
import time_machine
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.types import Command, interrupt

from tests.fakes import StrictModel, calling, config, say, script, summarising, text_in, texts, tokens
from tests.snapshots import assert_snapshot
from tests.talk import ENGLISH
from turnkeep import Memory, Policy, build_graph, search_memory

TASK = (
    "Find out why invoices are rounded wrongly. " + "Work through the files in order. " * 10 + "Never touch billing/."
)
FINDING = "The rounding happens twice, once in ledger.py and again on export."
NARRATION = ["Let me open file {}.", "Nothing relevant so far, so on to file {}.", "", "Checking file {} now."]
BUDGET = 3000


def contents(number):
    return f"marker{number}x " + " ".join(Random(number).choices(ENGLISH, k=300))


@tool
def read_file(number: int) -> str:
    """Read a file."""
    return contents(number)


class Worker:
    """Reads `rounds` files, `parallel` at a time, and reports one finding in round 3."""

    def __init__(self, rounds, parallel=1, finding=FINDING, narration=NARRATION):
        self.rounds, self.parallel, self.finding, self.narration, self.done = rounds, parallel, finding, narration, 0

    def __call__(self, messages):
        if self.done >= self.rounds:
            return "All read."
        self.done += 1
        numbers = range(self.done * self.parallel, (self.done + 1) * self.parallel)
        calls = [{"name": "read_file", "args": {"number": number}, "id": f"call_{number}"} for number in numbers]
        words = self.narration[self.done % len(self.narration)].format(self.done)
        return AIMessage(self.finding if self.done == 3 else words, tool_calls=calls)


def taking_notes(messages):
    """Keeps the old notes, and the calls and markers that it is shown."""
    return " ".join(dict.fromkeys(re.findall(r"read_file\S+ \d+\S+ → marker\d+x", messages[-1].text)[-8:]))


def failing(messages):
    raise RuntimeError("Error code: 503")


MEMORY_MODELS = {
    "none": None,
    "notes": summarising(taking_notes),
    "echoing": summarising(lambda messages: messages[-1].text),
    "failing": failing,
    "refusing": lambda messages: "I'm sorry, I can't help with that.",
}


def cuts_in(requests):
    """The requests that are not the one before with more at its end."""
    return [new for old, new in pairwise(requests) if texts(new[: len(old)]) != texts(old)]


@pytest.mark.langgraph
@pytest.mark.parametrize("kind", MEMORY_MODELS)
def test_the_task_and_the_finding_are_in_every_request(build, memory, kind):
    model = StrictModel(reply=Worker(30), limit=BUDGET)
    summariser = MEMORY_MODELS[kind] and StrictModel(reply=MEMORY_MODELS[kind], limit=BUDGET)
    agent = build(model, memory, tools=[read_file], memory_model=summariser, max_prompt_tokens=BUDGET, learn=False)
    assert say(agent, TASK) == "All read."
    assert all(request[1].text == TASK for request in model.requests)
    assert all(FINDING in text_in(request) for request in model.requests[3:])
    assert all(request[-1].text == contents(number) for number, request in enumerate(model.requests[1:], 1))
    assert 3 <= len(cuts_in(model.requests)) <= 10 and "sorry" not in model.prompt
    assert len(agent.get_state(config()).values["messages"]) < 16 and len(memory.history("mei", "t1")) == 62
    if kind == "notes":
        assert "marker" in model.requests[-1][0].text and all(TASK in text_in(it) for it in summariser.requests)
    if summariser:
        assert not summariser.refusals and len(summariser.requests) <= 2 * len(cuts_in(model.requests))


def test_a_finding_in_chinese_outlasts_the_narration_and_a_full_summary(build, memory):
    finding = "金额被四舍五入了两次，一次在记账时，一次在导出时。"
    chat = [
        ("user", f"我第{n}次去{city}是和同事老王一起，住了{n + 2}天。") for n in range(60) for city in ("成都", "西安")
    ]
    memory.add("mei", "t1", chat)
    worker = Worker(25, finding=finding, narration=["我来看看第{}个文件。", "第{}个文件没有问题，继续。"])
    model = StrictModel(reply=worker, limit=BUDGET)
    say(build(model, memory, tools=[read_file], max_prompt_tokens=BUDGET), "查一下发票金额为什么不对，不要动计费目录。")
    assert all(finding in text_in(request) and "不要动计费目录" in text_in(request) for request in model.requests[3:])


@pytest.mark.langgraph
def test_a_result_that_left_can_be_found_and_read_back(build, memory):
    model = StrictModel(reply=Worker(12), limit=BUDGET)
    agent = build(model, memory, tools=[read_file, search_memory(memory)], max_prompt_tokens=BUDGET)
    say(agent, TASK)
    system = model.requests[-1][0].text
    assert "marker2x" not in model.prompt and "read_message(id=" in system and "read_message(query=" in system
    number, noted = re.findall(r'read_file\({"number": (\d+)}\) → id=(\S+)', system)[-1]
    stored = next(message.id for message in memory.history("mei", "t1") if message.text == contents(2))
    for name, arguments, expected in [
        ("read_message", {"id": noted}, contents(int(number))),
        ("read_message", {"query": "marker2x"}, stored),
        ("search_memory", {"query": "marker2x"}, stored),
        ("read_message", {"id": stored}, contents(2)),
    ]:
        model.reply = script(calling(name, arguments))
        say(agent, "Look again.")
        assert expected in model.requests[-1][-1].text


@pytest.mark.langgraph
def test_parallel_calls_an_interrupt_and_a_restart_carry_on_from_the_notes(build, url):
    @tool("read_file")
    def guarded(number: int) -> str:
        """Read a file."""
        return interrupt("May I?") if number == 21 else contents(number)

    model = StrictModel(reply=Worker(16, parallel=2), limit=BUDGET)
    for given in (
        {"messages": [("user", TASK)]},
        Command(resume="Allowed."),
        {"messages": [("user", "So why is it?")]},
    ):
        with Memory(url, embeddings=None) as memory:
            build(model, memory, tools=[guarded], max_prompt_tokens=BUDGET).invoke(given, config())
            history = texts(memory.history("mei", "t1"))
    assert all(FINDING in text_in(request) and TASK in text_in(request) for request in model.requests[3:])
    assert texts(model.requests[-1][-2:])[0] == "All read." and len(model.requests) == 18
    assert all(history.count(contents(number)) == (number != 21) for number in range(2, 34)) and "Allowed." in history


def test_a_second_long_turn_keeps_the_findings_of_the_first(build, memory):
    model = StrictModel(reply=Worker(12), limit=BUDGET)
    agent = build(model, memory, tools=[read_file], max_prompt_tokens=BUDGET)
    say(agent, TASK)
    model.reply = Worker(12, finding="The tests of the export pass.")
    say(agent, "Carry on.")
    assert all(FINDING in text_in(it) and "Never touch billing/." in text_in(it) for it in model.requests[3:])


@pytest.mark.parametrize(("share", "is_whole"), [(0.4, True), (0.7, False)])
def test_a_task_is_shortened_only_if_it_alone_passes_half_the_room(build, memory, share, is_whole):
    task = "Sort these: " + " ".join(f"item{number}" for number in range(int(BUDGET * share / 2)))
    model = StrictModel(reply=Worker(10), limit=BUDGET)
    say(build(model, memory, tools=[read_file], max_prompt_tokens=BUDGET), task)
    assert abs(tokens(task) / BUDGET - share) < 0.05 and model.requests[0][1].text == task
    assert all(task in request[1].text for request in model.requests) == is_whole
    assert all(tokens(request[1].text) > BUDGET * 0.35 for request in model.requests)


@pytest.mark.langgraph
@pytest.mark.parametrize("seed", range(4))
def test_rounds_of_any_size_leave_the_task_whole_and_stream_only_what_is_new(build, path, seed):
    random = Random(seed)
    budget = random.choice([900, 1500, 3000])

    def fetch(words: int, note: str) -> str:
        """Fetch a text."""
        return " ".join(Random(words).choices(ENGLISH, k=words))

    def reply(messages):
        if len(model.requests) % 9 == 0:
            return "Done."
        sizes = random.choices([3, 100, budget // 2, budget * 2], [4, 4, 1, 1], k=random.choice([1, 1, 2, 4]))
        return calling("fetch", *({"words": size, "note": "why " * random.choice([1, 1, 1, budget])} for size in sizes))

    model = StrictModel(reply=reply, limit=budget)
    with Memory(path, embeddings=None) as memory:
        agent = build(model, memory, tools=[fetch], max_prompt_tokens=budget)
        for task in (TASK, "Now do it again for the receipts."):
            events = agent.stream({"messages": [("user", task)]}, config(), stream_mode="messages")
            assert {message.type for message, _ in events} == {"AIMessageChunk", "tool"}
            assert all(task in text_in(request[1:]) for request in model.requests[-9:])
        assert texts(memory.history("mei", "t1")).count("Done.") == 2


@pytest.mark.langgraph
def test_without_summaries_a_long_turn_is_cut_all_the_same(build, memory):
    model = StrictModel(reply=Worker(20), limit=BUDGET)
    agent = build(model, memory, tools=[read_file], policy=Policy.buffer(max_prompt_tokens=BUDGET))
    say(agent, TASK)
    assert all(request[1].text == TASK for request in model.requests) and "read_message(query=" in model.prompt
    assert len(cuts_in(model.requests)) <= 4 and not memory.threads("mei")[0].summary


@pytest.mark.langgraph
def test_forgetting_and_edits_reach_the_notes(build, memory):
    model = StrictModel(reply=Worker(12), limit=BUDGET)
    agent = build(model, memory, tools=[read_file], max_prompt_tokens=BUDGET)
    say(agent, TASK)
    memory.forget("mei", text="ledger.py")
    say(agent, "Go on.")
    assert "ledger" not in model.prompt + memory.threads("mei")[0].summary and "Called read_file" in model.prompt
    task = agent.get_state(config()).values["messages"][0]
    agent.update_state(config(), {"messages": [task.model_copy(update={"content": "Count the files."})]})
    say(agent, "And now?")
    assert "billing" not in model.prompt and model.requests[-1][1].text == "Count the files."


def test_forgetting_reaches_an_argument_that_the_notes_hold_only_the_start_of(path):
    secret = "zanzibar " + " ".join(f"k{number}q" for number in range(30))

    def store(text: str) -> str:
        """Store a text."""
        return contents(0)

    model = StrictModel(reply=script(*(calling("store", {"text": secret}) for _ in range(10))))
    with Memory(path, embeddings=None) as memory:
        say(build_graph(model, memory, tools=[store], policy=Policy(max_prompt_tokens=BUDGET), memory_model=None), TASK)
        assert "zanzibar" in memory.threads("mei")[0].summary and secret not in memory.threads("mei")[0].summary
        memory.forget("mei", text=secret)
        assert "zanzibar" not in memory.threads("mei")[0].summary


def test_a_restored_thread_carries_on_from_its_notes(build, memory, tmp_path):
    model = StrictModel(reply=Worker(12), limit=BUDGET)
    say(build(model, memory, tools=[read_file], max_prompt_tokens=BUDGET), TASK)
    memory.export("mei", tmp_path / "backup.jsonl")
    with Memory(str(tmp_path / "other.db"), embeddings=None) as other:
        other.import_file("mei", tmp_path / "backup.jsonl")
        say(build(model, other, tools=[read_file], max_prompt_tokens=BUDGET), "So why is it?")
        noted = re.findall(r"→ id=(\S+)", model.prompt)
        assert noted and set(noted) <= {message.id for message in other.history("mei", "t1")}
    assert FINDING in model.requests[-1][0].text and model.requests[-1][1].text == TASK


def test_a_sub_agents_long_turn_keeps_its_task_and_stores_nothing(build, memory):
    inner_model = StrictModel(reply=Worker(20), limit=BUDGET)
    inner = build(inner_model, memory, tools=[read_file], max_prompt_tokens=BUDGET)

    @tool
    def investigate() -> str:
        """Hand the question to a specialist."""
        return inner.invoke({"messages": [("user", TASK)]}, {"recursion_limit": 200})["messages"][-1].text

    say(build(StrictModel(reply=script(calling("investigate", {}))), memory, tools=[investigate]), "Why?")
    assert all(TASK in text_in(request) and FINDING in text_in(request) for request in inner_model.requests[3:])
    assert len(inner_model.requests) == 21 and len(cuts_in(inner_model.requests)) <= 6
    assert (
        texts(memory.history("mei", "t1")) == ["Why?", "", "All read.", "ok"] and not memory.threads("mei")[0].summary
    )


@time_machine.travel(datetime(2026, 3, 2, 12, tzinfo=UTC))
def test_what_the_model_sees_after_sixty_rounds(path):
    @tool("read_file")
    def with_fixed_ids(number: int, call_id: Annotated[str, InjectedToolCallId]) -> ToolMessage:
        """Read a file."""
        return ToolMessage(f"The text of file {number}. {contents(number)}", tool_call_id=call_id, id=f"r{number}")

    def shown(message):
        text = f"{message.text.partition('marker')[0]}…" if message.type == "tool" else message.text
        calls = (f"[calls {call['name']}({call['args']})]" for call in getattr(message, "tool_calls", ()))
        return message.model_copy(update={"content": " ".join(filter(None, [text, *calls]))})

    model = StrictModel(reply=Worker(60))
    with Memory(path, embeddings=None) as memory:
        policy = Policy(max_prompt_tokens=1400)
        graph = build_graph(model, memory, tools=[with_fixed_ids], policy=policy, memory_model=None)
        say(graph, "Find out why invoices are rounded wrongly. Never touch billing/.")
    assert_snapshot("long_turn", map(shown, model.requests[-1]))


@pytest.mark.langgraph
def test_a_search_finds_a_result_by_its_call_or_its_words_and_lists_nothing_else(build, memory):
    def fetch(path: str) -> str:
        """Read a file."""
        return contents(len(path)) + "\nGATEWAY_TIMEOUT = 47  # 网关超时" * (path == "src/tax_7.py")

    steps = [calling("fetch", {"path": f"src/tax_{number}.py"}) for number in range(12)]
    narrated = [step.model_copy(update={"content": "Nothing so far, on to the next file."}) for step in steps]
    model = StrictModel(reply=script(*narrated), limit=BUDGET)
    agent = build(model, memory, tools=[fetch], max_prompt_tokens=BUDGET)
    say(agent, TASK)

    def read(**arguments):
        model.reply = script(calling("read_message", arguments))
        say(agent, "Look again.")
        return model.requests[-1][-1].text

    for query in ("src/tax_7.py", "gateway timeout", "网关超时", '"GATEWAY_TIMEOUT"'):
        (line,) = read(query=query).splitlines()
        assert '(result of fetch({"path": "src/tax_7.py"}))' in line
    id, offset = re.match(r"id=(\S+) offset=(\d+)", line).groups()
    assert "= 47" in line and "= 47" in read(id=id, offset=int(offset))
    assert "= 47" in read(query="What were the gateways' timeouts?")
    assert "more: add a word" in read(query="fetch") and "Nothing was found" in read(query="zebra")


def test_the_notes_name_the_file_of_a_call_with_a_long_argument(build, memory):
    def write(content: str, path: str) -> str:
        """Write a file."""
        return "Written."

    calls = (calling("write", {"content": contents(number), "path": f"out{number}.txt"}) for number in range(10))
    model = StrictModel(reply=script(*calls), limit=BUDGET)
    say(build(model, memory, tools=[write], max_prompt_tokens=BUDGET), TASK)
    assert "out2.txt" in model.requests[-1][0].text


@pytest.mark.langgraph
def test_a_resumed_turn_does_not_recall_its_own_task_and_steps(build, path):
    @tool("read_file")
    def guarded(number: int) -> str:
        """Read a file."""
        return interrupt("May I?") if number == 12 else contents(number)

    model = StrictModel(reply=Worker(14), limit=BUDGET)
    for given in ({"messages": [("user", TASK)]}, Command(resume="Allowed.")):
        with Memory(path, embeddings=None) as memory:
            build(model, memory, tools=[guarded], max_prompt_tokens=BUDGET, learn=False).invoke(given, config())
    assert len(model.requests) == 15 and all(request[1].text == TASK for request in model.requests)


def test_forgetting_reaches_the_list_of_earlier_calls(path):
    def look_up(name: str) -> str:
        """Look up a customer."""
        return contents(0)

    names = ["Zoe Quill", *(f"Customer {number}" for number in range(20))]
    model = StrictModel(reply=script(*(calling("look_up", {"name": name}) for name in names)))
    with Memory(path, embeddings=None) as memory:
        policy = Policy(max_prompt_tokens=BUDGET)
        say(build_graph(model, memory, tools=[look_up], policy=policy, memory_model=None), TASK)
        assert 'include: "Zoe Quill"' in memory.threads("mei")[0].summary
        memory.forget("mei", text="Zoe Quill")
        assert "Zoe" not in (summary := memory.threads("mei")[0].summary) and "Customer 3" in summary
