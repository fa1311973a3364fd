"""Whatever is forgotten from whatever history: it is nowhere, and nothing else has changed."""

import json
import re
from datetime import UTC, datetime, timedelta
from random import Random
from typing import Annotated, NotRequired

import pytest
from langchain.agents import AgentState, create_agent
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langgraph.channels import DeltaChannel
from langgraph.types import Command

from tests.fakes import StrictModel, calling, config, summarising, text_in
from tests.forgetting.stored import everything_in, tables_in
from turnkeep import Memory, Policy, build_graph, search_memory
from turnkeep.middleware import MemoryMiddleware

SECRET = re.compile(r"(?<![a-z0-9])zq\d{3}x(?![a-z0-9])")
STATEMENTS = [
    "The parcel number is {}.",
    "My cat is called {}.",
    "包裹的编号是{}。",
    "I bake marzipan for locker {}. It needs sha256 and python3.",
    'Keep this: {{"door": "{}", "floor": 3}}',
    "Fix it:\n```python\nimport numpy as np\nlabel = np.array(['{}'])\n```",
]
QUESTIONS = [
    "Which parcel number?",
    "包裹编号是多少？",
    "What is my cat called?",
    "Tell me about the locker and the door",
]
REPLIES = ["I have {}.", "记得是 {}。", '{{"found": "{}"}}', '```python\nimport numpy as np\nprint("{}")\n```']
SMALL_TALK = [
    "Sure, I can help with that.",
    "好的，没问题。",
    "Run python3 and check the sha256.",
    "import numpy as np",
]
THREADS = ["t1", "t2", "delta"]


class WithNotes(AgentState):
    notes: NotRequired[Annotated[list, DeltaChannel(lambda notes, writes: sum(writes, notes), snapshot_frequency=2)]]


def look_up(code: str) -> str:
    """Look a code up."""
    return json.dumps({"log": f"找到\n{code}"})


def note(code: str, runtime: ToolRuntime) -> Command:
    """Keep a note."""
    return Command(
        update={"notes": [{code: "noted"}], "messages": [ToolMessage("ok", tool_call_id=runtime.tool_call_id)]}
    )


class History:
    """Chats at random, with a model that repeats some of the secrets that it is shown."""

    def __init__(self, memory, random):
        self.memory, self.random, self.secrets, self.said = memory, random, {}, 0
        model, policy = StrictModel(reply=self.reply), Policy(max_turns=2)
        summariser = StrictModel(reply=summarising(self.summary)) if random.random() < 0.5 else None
        self.graph = build_graph(
            model, memory, tools=[look_up, search_memory(memory)], policy=policy, memory_model=summariser
        )
        middleware = [MemoryMiddleware(memory, policy=policy, memory_model=summariser)]
        self.agent = create_agent(
            model, [note], middleware=middleware, state_schema=WithNotes, checkpointer=memory.checkpointer
        )

    def reply(self, messages):
        random, shown = self.random, SECRET.findall(text_in(messages))
        if not shown or random.random() < 0.2:
            return random.choice(SMALL_TALK)
        if messages[-1].type == "human" and random.random() < 0.5:
            if self.thread != "delta" and random.random() < 0.4:
                return calling("search_memory", {"query": "parcel cat locker door 包裹"})
            return calling("note" if self.thread == "delta" else "look_up", {"code": random.choice(shown)})
        return random.choice(REPLIES).format(random.choice(shown))

    def summary(self, messages):
        return '{"facts": []}' if "JSON" in messages[0].text else re.sub(r"</?\w+>", "", messages[-1].text)[-600:]

    def turn(self):
        random = self.random
        self.thread, self.said = random.choice(THREADS), self.said + 1
        secret, text = f"zq{self.said:03}x", random.choice(QUESTIONS)
        if random.random() < 0.65:
            text, self.secrets[secret] = random.choice(STATEMENTS).format(secret), (self.thread, f"m{self.said}")
        message = {"role": "user", "content": text, "id": f"m{self.said}"}
        (self.agent if self.thread == "delta" else self.graph).invoke({"messages": [message]}, config(self.thread))
        # Longer words that overlap the secret, and a rare word from a reply that was shown nothing.
        lookalikes = [("user", f"Neither azq{self.said:03}xy nor {self.said:03}"), ("assistant", "Try marzipan.")]
        self.memory.add("mei", "imported", lookalikes)

    def target(self):
        """Something to forget, and the secrets that must go with it."""
        secret = self.random.choice(sorted(self.secrets))
        thread, message = self.secrets[secret]
        targets = [{"text": secret.upper()}, {"message_id": message}, {"thread_id": thread}]
        targets += [{"fact_id": fact.id} for fact in self.memory.facts("mei", history=True) if secret in fact.text] * 2
        target = self.random.choice(targets)
        gone = {each for each, (where, _) in self.secrets.items() if each == secret or where == target.get("thread_id")}
        self.secrets = {each: source for each, source in self.secrets.items() if each not in gone}
        return {**target, "related": True}, gone


def messages_in(url):
    """Each row as it is stored, by key, with its thread's id."""
    tables = tables_in(url)
    threads = {key: thread_id for key, _, thread_id, *_ in tables["threads"]}
    return {row[0]: (threads[row[1]], row) for row in tables["messages"]}


def holds(row, secrets):
    return not secrets.isdisjoint(SECRET.findall(re.sub(r"\\+n", " ", str(row))))


@pytest.mark.parametrize("seed", range(4))
def test_the_target_is_nowhere_and_everything_else_is_unchanged(url, seed):
    then = (datetime.now(UTC) - timedelta(100)).isoformat()
    with Memory(url, embeddings=None) as memory:
        history, forgotten = History(memory, Random(seed)), set()
        old = "The parcel number is zq900x, from Quuxville. It needs sha256 and python3."
        memory.add("mei", "old", [{"role": "user", "content": old, "created_at": then}])
        memory.add("li", "theirs", [("user", "My cat is called Tom."), ("assistant", "Try marzipan.")])
        for _ in range(4):
            for _ in range(6):
                history.turn()
            memory.flush()
            (target, gone), before = history.target(), messages_in(url)
            preview = memory.forget("mei", dry_run=True, **target)
            assert messages_in(url) == before
            assert memory.forget("mei", **target) == preview
            forgotten |= gone
            left, after = everything_in(url), messages_in(url)
            assert not [each for each in forgotten if re.search(f"{each}(?!y)", left)], target
            related = {(each.thread_id, each.message_id) for each in preview.related}
            for key, (thread, row) in before.items():
                if thread != target.get("thread_id") and not holds(row, gone) and (thread, row[2]) not in related:
                    assert after[key][1] == row, target
        before = messages_in(url)

    with Memory(url, embeddings=None, thread_ttl=timedelta(90)) as memory:
        memory.flush()
        assert messages_in(url) == {key: each for key, each in before.items() if each[0] != "old"}
        quoted = any("Quuxville" in str(row) for thread, row in before.values() if thread != "old")  # by a search
        assert quoted or "Quuxville" not in everything_in(url)
        for secret, (thread, message_id) in history.secrets.items():
            assert any(secret in each.text for each in memory.history("mei", thread) if each.id == message_id)
