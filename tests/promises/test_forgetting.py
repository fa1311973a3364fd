"""Promise 5: forgotten means gone, and everything else survives."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from random import Random

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.tools import tool
from langgraph.types import Command, interrupt

from tests.fakes import StrictModel, bytes_of, calling, config, say, script, summarising, texts
from turnkeep import Memory, Policy, UsageError, search_memory
from turnkeep.memory import services_of


def parrot(messages):
    """Repeats the live question and all that was recalled for it."""
    return "You said: " + messages[-1].text


def everything_in(memory, url):
    """Each checkpoint and row as text, and for SQLite the files' bytes too."""
    found = [repr(list(memory.checkpointer.list(None))), repr(memory.store.search(("users",), limit=1000))]
    for table in ("users", "threads", "messages", "statements", "preference_changes", "tombstones", "turns"):
        found.append(repr(services_of(memory).db.query(f"SELECT * FROM {table}")))
    return "".join(found) + ("" if "://" in url else bytes_of(url).decode(errors="ignore"))


def test_a_text_goes_from_every_thread_summary_fact_preference_and_checkpoint(build, url):
    with Memory(url, embeddings=DeterministicFakeEmbedding(size=8)) as memory:
        model = StrictModel(reply=parrot)
        agent = build(
            model, memory, memory_model=StrictModel(reply=summarising("小梅对花生过敏，住在苏州。")), max_turns=1
        )
        for text in ("我对花生过敏", "我住在苏州", "今天不错", "再见"):
            say(agent, text)
        say(agent, "我对什么过敏？", "t2")
        memory.set_preference("mei", "interests", ["花生", "围棋"])
        memory.add("other", "theirs", [("user", "I sell walnuts")])
        memory.flush()

        before = everything_in(memory, url)
        preview = memory.forget("mei", text="花生", dry_run=True)
        assert "花生" in memory.recall("mei", "花生", max_tokens=300).text and "花生" in before
        erased = memory.forget("mei", text="花生")
        assert erased == preview and erased.summaries == ("t1",) and erased.preferences == ("interests",)
        assert "花生" not in everything_in(memory, url)
    with Memory(url, embeddings=None) as memory:
        say(build(model, memory), "我对什么过敏？住在哪里？")
        memory.flush()
        assert "花生" not in model.prompt + everything_in(memory, url)
        assert "住在苏州" in memory.threads("mei")[0].summary
        assert [fact.text for fact in memory.facts("mei")] == ["我住在苏州"]
        assert memory.preferences("mei")["interests"] == ["围棋"]
        assert texts(memory.history("other", "theirs")) == ["I sell walnuts"]


@pytest.mark.parametrize("by", ["fact_id", "message_id", "thread_id"])
def test_replies_that_repeated_it_in_other_threads_go_too_on_request(build, memory, url, by):
    model = StrictModel(reply=parrot)
    agent = build(model, memory, max_turns=1)
    say(agent, "I am allergic to quinoa.")
    for text in ("What am I allergic to?", "The ferry leaves at nine.", "Thanks", "Bye"):
        say(agent, text, "t2")
    assert "quinoa" in memory.history("mei", "t2")[1].text
    ids = {"fact_id": memory.facts("mei")[0].id, "message_id": memory.history("mei", "t1")[0].id, "thread_id": "t1"}
    assert memory.forget("mei", **{by: ids[by]}, related=True)
    assert "quinoa" not in everything_in(memory, url)
    assert not memory.forget("mei", **{by: ids[by]})
    assert [each.text for each in memory.history("mei", "t2") if each.type == "human"] == [
        "What am I allergic to?",
        "The ferry leaves at nine.",
        "Thanks",
        "Bye",
    ]
    for thread in ("t1", "t2"):
        say(agent, "What am I allergic to?", thread)
        assert "quinoa" not in model.prompt


def test_forgetting_a_thread_spares_replies_that_only_look_alike(build, memory):
    agent = build(StrictModel(reply=lambda _: "Thank you for telling me about that."), memory, recall=False)
    say(agent, "The roof is leaking badly.")
    say(agent, "The cellar is dry.", "t2")
    memory.forget("mei", thread_id="t1")
    assert texts(memory.history("mei", "t2")) == ["The cellar is dry.", "Thank you for telling me about that."]


def test_a_summary_that_paraphrases_a_forgotten_message_is_written_again(build, memory, url):
    summariser = StrictModel(
        reply=summarising(
            script("They fear heights, ladders too.", "They fear heights and like tea.", "They like tea.")
        )
    )
    agent = build(StrictModel(), memory, memory_model=summariser, policy=Policy.summary())
    for text in ("Ladders terrify me.", "Tea is lovely.", "Bye"):
        say(agent, text)
    assert "heights" in memory.threads("mei")[0].summary
    memory.forget("mei", message_id=memory.history("mei", "t1")[0].id)
    assert "heights" not in everything_in(memory, url) and "Tea is lovely." in memory.threads("mei")[0].summary
    say(agent, "Hello again")
    assert "Tea is lovely." in summariser.prompt and "Ladders" not in summariser.prompt


def test_everything_goes_with_the_users_id(build, memory, url):
    agent = build(StrictModel(reply=parrot), memory, max_turns=0)
    for text in ("Call me Captain Zed.", "I live in Tromsø."):
        say(agent, text, "voyage-log", "zed@example.com")
    memory.store.put(memory.namespace("zed@example.com", "notes"), "boat", {"name": "Zed II"})
    say(agent, "I live in Lima.")
    memory.forget("zed@example.com", everything=True)
    left = everything_in(memory, url)
    assert not [text for text in ("Zed", "zed@example", "Tromsø", "voyage-log") if text in left]
    assert "Lima" in left
    say(agent, "Hello", "voyage-log", "someone-else")


@pytest.mark.parametrize("target", [{"text": "HELIOTROPE"}, {"thread_id": "t1"}, {"everything": True}])
@pytest.mark.parametrize("slow", ["reply", "summary"])
def test_work_in_flight_does_not_bring_it_back(build, memory, url, target, slow):
    started, release = threading.Event(), threading.Event()

    def stalling(name):
        def reply(messages):
            if name == slow and armed:
                started.set()
                release.wait(30)
            return "The code is heliotrope." if any("heliotrope" in each.text for each in messages) else "A code."

        return StrictModel(reply=summarising(reply))

    armed = False
    agent = build(stalling("reply"), memory, memory_model=stalling("summary"), max_turns=1, learn=False)
    say(agent, "The code is heliotrope.")
    say(agent, "Say it")
    memory.flush()  # the work that stalls must be the next turn's
    armed = True
    with ThreadPoolExecutor() as pool, Memory(url, embeddings=None) as elsewhere:
        turn = pool.submit(say, agent, "Say it again")
        assert started.wait(30)
        elsewhere.forget("mei", **target)
        release.set()
        turn.result()
    assert "heliotrope" not in everything_in(memory, url)
    memory.add("mei", "later", [("user", "Heliotrope is a flower.")])
    assert texts(memory.history("mei", "later")) == ["Heliotrope is a flower."]


@pytest.mark.langgraph
def test_tool_calls_are_redacted_and_a_waiting_interrupt_still_resumes(build, memory, url):
    @tool
    def lookup(name: str) -> str:
        """Look a name up."""
        return json.dumps({"found": name})

    @tool
    def confirm(name: str) -> str:
        """Ask the user."""
        return str(interrupt(f"Call {name}?"))

    replies = script(calling("lookup", {"name": "云杉书局"}), calling("confirm", {"name": "云杉书局"}))
    agent = build(StrictModel(reply=replies), memory, tools=[lookup, confirm])
    agent.invoke({"messages": "Find the shop"}, config())
    memory.forget("mei", text="云杉书局")
    left = everything_in(memory, url)
    assert "云杉" not in left and "u4e91" not in left
    assert agent.invoke(Command(resume="yes"), config())["messages"][-2].text == "yes"


def test_expired_threads_and_facts_are_never_shown(build, url):
    def said(days_ago, text):
        return [{"role": "user", "content": text, "created_at": (datetime.now(UTC) - timedelta(days_ago)).isoformat()}]

    with Memory(url, embeddings=None) as memory:
        memory.add("mei", "stale", said(100, "The walrus is blue."))
        memory.add("mei", "fresh", said(40, "I live in Oslo. The walrus is grey.") + said(1, "I am a nurse."))
        memory.add("idle", "theirs", said(100, "The narwhal is pale."))
    with Memory(url, embeddings=None, thread_ttl=timedelta(90), fact_ttl=timedelta(30)) as memory:
        model = StrictModel()
        say(build(model, memory), "What colour is the walrus, and where do I live?", "stale")
        assert "grey" in model.prompt and "blue" not in model.prompt
        assert [fact.text for fact in memory.facts("mei")] == ["I am a nurse"]
        memory.flush()
        assert texts(memory.history("mei", "fresh"))[0] == "I live in Oslo. The walrus is grey."
        assert not [text for text in ("is blue", "narwhal") if text in everything_in(memory, url)]


@pytest.mark.parametrize("seed", range(3))
def test_random_chat_compaction_forgetting_and_restarts(build, url, seed):
    random, kept, forgotten = Random(seed), {}, set()
    # In the file a reply follows its time's raw bytes, which could complete a secret that the cut has split.
    model = StrictModel(reply=lambda messages: "- " + parrot(messages)[-400:], limit=900)
    summariser = StrictModel(reply=summarising(lambda messages: messages[-1].text), limit=900) if seed % 2 else None
    memory = Memory(url, embeddings=None)
    for step in range(45):
        agent = build(model, memory, memory_model=summariser, max_prompt_tokens=900, learn=not summariser)
        thread, roll = random.choice(["t1", "t2", "t3"]), random.random()
        if roll < 0.6 or not kept:
            secret = f"zq{step:03}x"
            text = random.choice(
                [f"The parcel number is {secret}.", f"包裹的编号是{secret}。", f"My cat is called {secret}."]
            )
            agent.invoke({"messages": [{"role": "user", "content": text, "id": f"m{step}"}]}, config(thread))
            kept[secret] = (thread, f"m{step}")
        elif roll < 0.7:
            say(agent, "Which parcel number, which cat? 包裹编号？", thread, policy={"max_turns": 0})
        elif roll < 0.8:
            memory.close()
            memory = Memory(url, embeddings=None)
        else:
            secret = random.choice(sorted(kept))
            thread, message_id = kept[secret]
            target = random.choice([{"text": secret.upper()}, {"message_id": message_id}, {"thread_id": thread}])
            memory.forget("mei", **target, related=True)
            forgotten |= {each for each in kept if each == secret or kept[each][0] == target.get("thread_id")}
            kept = {each: source for each, source in kept.items() if each not in forgotten}
            left = everything_in(memory, url)
            assert not [each for each in forgotten if each in left]
    with memory:
        left = everything_in(memory, url)
        assert forgotten and not [each for each in forgotten if each in left]
        for secret, (thread, message_id) in kept.items():
            assert secret in next(message.text for message in memory.history("mei", thread) if message.id == message_id)
            assert secret in memory.recall("mei", secret, max_tokens=500).text


def test_an_erased_message_is_not_added_again(memory):
    messages = [{"id": 1, "role": "user", "content": "I live in Oslo."}]
    memory.add("mei", "t1", messages)
    memory.forget("mei", message_id=1)
    assert memory.add("mei", "t1", messages) == 0
    assert memory.history("mei", "t1") == memory.facts("mei") == []


@pytest.mark.parametrize(
    "target", [{}, {"text": " "}, {"text": "…"}, {"text": "a", "everything": True}, {"message_id": 1}]
)
def test_an_unclear_target_erases_nothing(memory, target):
    for thread in ("t1", "t2"):
        memory.add("mei", thread, [{"id": 1, "role": "user", "content": "a … b"}])
    with pytest.raises(UsageError):
        memory.forget("mei", **target)
    assert texts(memory.history("mei", "t1")) == ["a … b"]


def test_a_text_of_several_sentences_goes_from_extracts_too(build, memory, url):
    text = "I live in Lisbon. My locker code is zx884213."
    agent = build(StrictModel(reply=parrot), memory, max_turns=0)
    for each in (text, "Tea is lovely.", "Bye"):
        say(agent, each)
    memory.forget("mei", text=text)
    assert "zx884213" not in everything_in(memory, url) and "Tea is lovely." in memory.threads("mei")[0].summary


@pytest.mark.parametrize("by", ["thread_id", "message_id"])
def test_chance_likenesses_and_the_users_own_repeats_survive(build, memory, by):
    answer = "Quicksort is a comparison sort; it takes 1500 or 215000 steps. The capital of France is Paris. "
    agent = build(StrictModel(reply=script("Paris, lovely.", answer + "You live in Paris.")), memory)
    agent.invoke(
        {"messages": {"id": "m", "role": "user", "content": "I live in Paris. Rent is 1500. I am a nurse."}}, config()
    )
    say(agent, "I am a nurse. Explain quicksort.", "t2")
    memory.forget("mei", **{by: {"thread_id": "t1", "message_id": "m"}[by]})
    assert texts(memory.history("mei", "t2")) == ["I am a nurse. Explain quicksort.", answer + "You live in Paris."]
    assert texts(memory.history("mei", "t1")) == ([] if by == "thread_id" else ["Paris, lovely."])


@pytest.mark.langgraph
def test_numbers_and_ids_in_tool_arguments_and_interrupts_go(build, memory, url):
    @tool
    def dial(phone: int, id: str) -> str:
        """Ring a number."""
        return interrupt({"id": id, "phone": phone})

    model = StrictModel(reply=script(calling("dial", {"phone": 13812345678, "id": "E13812345678"})))
    build(model, memory, tools=[dial]).invoke({"messages": "Ring home"}, config())
    memory.forget("mei", text="13812345678")
    assert "13812345678" not in everything_in(memory, url)


def test_a_threads_replies_go_from_search_results_elsewhere(build, memory, url):
    memory.add("mei", "clinic", [("user", "Results?"), ("assistant", "The biopsy shows a benign lipoma.")])
    model = StrictModel(reply=script(calling("search_memory", {"query": "biopsy"})))
    say(build(model, memory, tools=[search_memory(memory)], recall=False), "Look it up")
    assert "lipoma" in model.prompt
    memory.forget("mei", thread_id="clinic", related=True)
    assert "lipoma" not in everything_in(memory, url)


@pytest.mark.langgraph
def test_a_partly_forgotten_message_can_still_be_edited(build, memory):
    agent = build(StrictModel(), memory)
    agent.invoke({"messages": {"id": "m", "role": "user", "content": "code zx884213, meet on Monday"}}, config())
    memory.forget("mei", text="zx884213")
    agent.update_state(config(), {"messages": [{"id": "m", "role": "user", "content": "meet on Friday"}]})
    assert memory.history("mei", "t1")[0].text == "meet on Friday"


@pytest.mark.langgraph
def test_a_forget_just_after_a_run_has_read_its_checkpoint(build, path, monkeypatch):
    with Memory(path, embeddings=None) as memory, Memory(path, embeddings=None) as other:
        agent = build(StrictModel(), memory, max_turns=5, learn=False)
        say(agent, "The code is heliotrope.")
        read = type(agent.checkpointer).get_tuple

        def read_and_forget(*args):
            monkeypatch.setattr(type(agent.checkpointer), "get_tuple", read)
            saved = read(*args)
            other.forget("mei", text="heliotrope")
            return saved

        monkeypatch.setattr(type(agent.checkpointer), "get_tuple", read_and_forget)
        say(agent, "again")
        assert memory.flush() and "heliotrope" not in everything_in(memory, path)
