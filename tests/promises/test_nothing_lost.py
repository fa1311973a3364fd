"""Random use of a memory, against a plain record of what each thread should hold and who may see it.

Each message has a word of its own, and every model repeats the words that it is shown, so any leak spreads.
For more seeds: TURNKEEP_TEST_SEEDS=200 pytest tests/promises/test_nothing_lost.py
"""

import json
import os
import re
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import count
from random import Random

import pytest
from langchain.agents import create_agent

from tests.backends.servers import fresh_postgres
from tests.fakes import StrictModel, config, say, text_in, texts
from turnkeep import Memory, Policy, build_graph
from turnkeep.learning.request import INSTRUCTIONS
from turnkeep.middleware import MemoryMiddleware

SEEDS, STEPS = int(os.environ.get("TURNKEEP_TEST_SEEDS", 2)), 60
TTL, JUMP = timedelta(days=30), timedelta(days=12)
SYSTEM = "Repeat what you see."
WORD = re.compile(r"zq\d{4}x")
FORMS = (
    *("I live in {}", "I'm allergic to {}", "Remember that the boat is {}", "I'm interested in {}"),
    *("What of the boat, {}?", "  the boat\n\t{} ", "我住在 {}", "船叫 {} 吗？"),
)


class OutageError(Exception):
    pass


@dataclass
class Chat:
    id: str
    user: str
    space: str | None
    private: bool
    messages: list = field(default_factory=list)
    """What the archive must hold, as (id, role, text)."""
    on_screen: list = field(default_factory=list)
    """The client's own copy, which knows of no forgetting."""
    has_place: bool = False
    used_at: float = 0

    @property
    def place(self):
        return self.user, self.space, self.private and self.id


class World:
    def __init__(self, seed, url, new_url, folder):
        self.random, self.numbers, self.new_url, self.folder = Random(seed), count(), new_url, folder
        self.ahead, self.is_down, self.requests, self.log = 0, False, [], []
        places = [("mei", None, False)] * 3 + [("mei", "clinic", False), ("raj", None, False)] * 2
        places += [("mei", None, True), ("mei", "clinic", True), ("raj", "clinic", False)]
        self.chats = [Chat(f"t{number}", *place) for number, place in enumerate(places)]
        self.models = {name: self.model(name) for name in ("a", "b", "c", "d", "own", "never run")}
        self.own = self.random.choice(["own", None])
        self.fact_ttl = self.random.choice([None, 2 * TTL])
        self.place_of, self.erased = {}, set()
        self.chosen = defaultdict(set)
        """The models that the turns of each place have named."""
        self.readers = defaultdict(set)
        """The models that may read each word's message for facts."""
        self.open(url)

    def open(self, url):
        options = {"thread_ttl": TTL, "fact_ttl": self.fact_ttl, "memory_model": self.models.get(self.own)}
        self.url, self.memory = url, Memory(url, embeddings=None, **options)
        build_graph(self.models["never run"], self.memory)

    def model(self, name):
        def reply(messages):
            self.requests.append((name, messages))
            if messages[0].text == INSTRUCTIONS:
                said = re.findall(rf"^(\d+)U:.*?({WORD.pattern})", messages[-1].text, re.MULTILINE)
                facts = [{"message": n, "quote": word, "text": f"Has {word}", "kind": "about"} for n, word in said]
                profile = [{"text": facts[0]["text"], "facts": ["N1"]}] if facts else []
                return json.dumps({"facts": facts, "profile": profile})
            if self.is_down and messages[0].text.startswith(SYSTEM):
                raise OutageError
            words = list(dict.fromkeys(WORD.findall(text_in(messages))))
            answer = f"The user spoke of the boat, and of {' '.join(words[:3] + words[3:][-3:])}."
            if messages[0].text.startswith(SYSTEM):
                self.replied = answer
            return answer

        return StrictModel(reply=reply)

    def sentence(self, chat):
        self.place_of[word := f"zq{next(self.numbers):04}x"] = chat.place
        return self.random.choice(FORMS).format(word)

    def question(self, chat):
        """Mostly a new text, but people do repeat themselves, and say again what they had forgotten."""
        earlier = [text for _, role, text in chat.on_screen if role == "human"]
        is_waiting = chat.messages and chat.messages[-1][1] == "human"  # a repeat would then be a retry
        return (
            self.random.choice([*earlier, "yes"])
            if self.random.random() < 0.2 and not is_waiting
            else self.sentence(chat)
        )

    def send(self, chat, texts, reader):
        self.chosen[chat.place].add(reader)
        for word in WORD.findall(" ".join(texts)):
            self.readers[word].add(reader)

    def stored(self, chat):
        return [(each.id, each.type, each.text) for each in self.memory.history(chat.user, chat.id)]

    def expect(self, chat, new, *, may_repeat=False):
        """Check that a thread has gained `new`. A stale transcript may be stored again before it."""
        stored, known = self.stored(chat), len(chat.messages)
        assert stored[:known] == chat.messages, "a message was lost"
        gained = [(role, text) for _, role, text in stored[known:]]
        assert gained[-len(new) :] == new, "a new message was not stored"
        assert len(gained) == len(new) or may_repeat, "a message was stored twice"
        self.erased -= set(WORD.findall(" ".join(text for role, text in gained if role == "human")))
        self.erased -= set(WORD.findall(" ".join(text for _, text in gained[: -len(new)])))
        chat.messages, chat.on_screen = stored, chat.on_screen + stored[-len(new) :]
        chat.has_place, chat.used_at = True, time.time()

    def turn(self, chat):
        random, question = self.random, self.question(chat)
        front, name = random.choice(["graph", "middleware", "sdk"]), random.choice("abcd")
        reader = random.choice([..., None, random.choice("abcd")] if front != "sdk" else [..., random.choice("abcd")])
        options = {} if reader is ... else {"memory_model": self.models.get(reader)}
        options["policy"] = Policy(max_turns=random.choice([1, 3, None]))
        reader = reader if reader is not ... else self.own if front == "sdk" else name
        resent = random.choice([[], [], chat.messages, chat.on_screen])
        with_ids = random.random() < 0.5
        given = [{"role": role, "content": text} | ({"id": id} if with_ids else {}) for id, role, text in resent]
        given.append({"role": "human", "content": question} | ({"id": f"m{next(self.numbers)}"} if with_ids else {}))
        place = {"space": chat.space} if chat.space else {}
        place = {} if chat.has_place and random.random() < 0.6 else place | {"private": chat.private}
        self.is_down = random.random() < 0.12
        self.log[-1] += f" {front} {name} {reader} ids={with_ids} down={self.is_down} {place} {given}"
        is_stale = resent != chat.messages[: len(resent)] or any("[…]" in text for *_, text in resent)
        self.chosen[chat.place].add(name)
        self.send(chat, [question, *(text for *_, text in resent if is_stale)], reader)
        model, start = self.models[name], len(self.requests)
        with suppress(OutageError):
            if front == "sdk":
                with self.memory.turn(chat.user, chat.id, given, system_prompt=SYSTEM, **options, **place) as turn:
                    turn.add(model.invoke(turn.messages))
            else:
                self.agent(front, model, options).invoke({"messages": given}, config(chat.id, chat.user, **place))
        ((asked, request),) = [each for each in self.requests[start:] if each[1][0].text.startswith(SYSTEM)]
        assert asked == name and question in request[-1].text, "the model was not asked the question"
        self.expect(chat, [("human", question), *([] if self.is_down else [("ai", self.replied)])], may_repeat=is_stale)
        shown = set(WORD.findall(text_in(request)))
        assert {self.place_of[word] for word in shown} <= {chat.place}, "text left its place"
        assert not shown & self.erased, "forgotten text was shown"

    def agent(self, front, model, options):
        if front == "graph":
            return build_graph(model, self.memory, system_prompt=SYSTEM, **options)
        stores = {"checkpointer": self.memory.checkpointer, "store": self.memory.store}
        return create_agent(
            model, system_prompt=SYSTEM, middleware=[MemoryMiddleware(self.memory, **options)], **stores
        )

    def add(self, chat):
        if chat.has_place or not chat.private:
            new, extract = [("human", self.sentence(chat)), ("ai", "Noted")], self.random.random() < 0.7
            self.send(chat, [new[0][1]], self.own if extract else None)
            self.memory.add(chat.user, chat.id, new, extract=extract, space=None if chat.has_place else chat.space)
            self.expect(chat, new)

    def forget(self, chat, **target):
        """Forget something, and at times what is related to it, which is never the user's own words."""
        related = self.random.random() < 0.3
        self.log[-1] += f" {target} {related=}"
        erasure = self.memory.forget(chat.user, **target, related=related)
        named = {(each.thread_id, each.message_id) for each in erasure.related if related and not each.fact_id}
        for each in self.chats:
            each.messages = [it for it in each.messages if it[1] == "human" or (each.id, it[0]) not in named]
        return erasure

    def forget_text(self, chat):
        if words := WORD.findall(str(chat.messages)):
            self.forget(chat, text=(word := self.random.choice(words)))
            self.erased.add(word)
            for each in self.chats:
                each.messages = [(id, role, text.replace(word, "[…]")) for id, role, text in each.messages]

    def forget_message(self, chat):
        if chat.messages:
            chat.messages.remove(message := self.random.choice(chat.messages))
            self.forget(chat, thread_id=chat.id, message_id=message[0])

    def forget_fact(self, chat):
        self.flush(chat)
        if facts := self.memory.facts(chat.user, space=chat.space):
            fact = self.random.choice(facts)
            left = {(it.thread_id, it.message_id): it.remainder for it in self.forget(chat, fact_id=fact.id).messages}
            for each in self.chats:
                stating = {id for id, role, text in each.messages if role == "human" and fact.quote in text}
                edited = [
                    (id, role, left.get((each.id, id), text) if id in stating else text)
                    for id, role, text in each.messages
                ]
                each.messages = [message for message in edited if message[2] is not None]

    def forget_thread(self, chat):
        if self.random.random() < 0.5:
            self.forget(chat, thread_id=chat.id)
        else:
            self.memory.checkpointer.delete_thread(chat.id)
        self.clear([chat])

    def forget_space_or_user(self, chat):
        self.forget(chat, **({"space": chat.space} if chat.space else {"everything": True}))
        self.clear(each for each in self.chats if each.user == chat.user and chat.space in (None, each.space))

    def clear(self, chats):
        for chat in chats:
            chat.messages, chat.on_screen, chat.has_place = [], [], False

    def wait(self, _):
        self.ahead += JUMP.total_seconds()
        for chat in self.chats:
            if chat.used_at < time.time() - TTL.total_seconds():
                chat.messages, chat.on_screen = [], []

    def flush(self, _):
        assert self.memory.flush()

    def restart(self, _, url=None):
        """What is still unread then falls to the `Memory`'s own model, unless its turn had none."""
        self.memory.close()
        self.check_models()
        for word, readers in self.readers.items():
            if readers - {None}:
                readers.add(self.own)
                self.chosen[self.place_of[word]].add(self.own)
        self.open(url or self.url)

    def restore(self, chat):
        for user in ("mei", "raj"):
            self.memory.export(user, self.folder / user)
        self.restart(chat, self.new_url())
        for user in ("mei", "raj"):
            self.memory.import_file(user, self.folder / user)

    def check_models(self):
        while self.requests:
            name, request = self.requests.pop(0)
            places = {self.place_of[word] for word in WORD.findall(text_in(request))}
            assert len(places) <= 1, "text left its place"
            assert all(name in self.chosen[place] for place in places), f"text went to the model {name}"
            if request[0].text == INSTRUCTIONS:
                assert not any(private for *_, private in places), "a private thread was read for facts"
                for word in WORD.findall(" ".join(re.findall(r"^\d+U:.*", request[-1].text, re.MULTILINE))):
                    assert name in self.readers[word], f"a message went to the model {name}"

    def check(self):
        for chat in self.chats:
            assert self.stored(chat) == chat.messages, "a message was lost"
        for user, space in dict.fromkeys((chat.user, chat.space) for chat in self.chats):
            found = self.memory.recall(user, "boat 船 live allergic", max_tokens=2000, space=space).text
            found += f"{self.memory.facts(user, space=space, history=True)} {self.memory.profile(user, space=space)}"
            shared = WORD.findall(str(self.memory.preferences(user)))  # those of the default space show in all
            assert {self.place_of[word] for word in shared} <= {(user, None, False)}, "text left its place"
            assert {self.place_of[word] for word in WORD.findall(found)} <= {(user, space, False)}, (
                "text left its place"
            )
        self.check_models()

    def step(self):
        weights = {self.turn: 30, self.add: 5, self.wait: 4, self.flush: 3, self.restart: 1, self.restore: 1.5}
        weights |= {self.forget_text: 3, self.forget_message: 3, self.forget_fact: 3, self.forget_thread: 2}
        weights |= {self.forget_space_or_user: 0.6}
        (action,), chat = self.random.choices(list(weights), list(weights.values())), self.random.choice(self.chats)
        self.log.append(f"{action.__name__} {chat.id}")
        action(chat)
        if action not in (self.turn, self.add):  # those check their own thread, and any harm to others lasts
            self.check()


@pytest.mark.parametrize("seed", range(SEEDS))
def test_nothing_is_lost_and_nothing_leaks(url, seed, tmp_path, monkeypatch):
    def new_url():
        return stack.enter_context(fresh_postgres()) if "://" in url else tmp_path / f"{next(world.numbers)}.db"

    with ExitStack() as stack:
        world, now = World(seed, url, new_url, tmp_path), time.time
        monkeypatch.setattr(time, "time", lambda: now() + world.ahead)
        try:
            for _ in range(STEPS):
                world.step()
            world.flush(None)
            world.check()
        finally:
            print(*world.log, sep="\n")
            world.memory.close()


@pytest.mark.parametrize(("fact_days", "kept"), [(None, 1), (365, 2), (45, 0)])
def test_a_fact_expires_by_its_own_time_or_else_with_its_thread_unless_it_was_asked_for(url, fact_days, kept):
    then = (datetime.now(UTC) - timedelta(60)).isoformat()
    said = ["Remember that the spare key is with Mrs Ito", "I live in Leeds"]
    with Memory(url, embeddings=None, thread_ttl=TTL, fact_ttl=fact_days and timedelta(fact_days)) as memory:
        memory.add("mei", "old", [{"role": "user", "content": text, "created_at": then} for text in said])
        memory.add("mei", "new", [("ai", "Mrs Ito of Leeds has the spare key")])
        assert [fact.text for fact in memory.facts("mei")] == said[:kept]
        assert not memory.history("mei", "old")
        assert texts(memory.history("mei", "new")) == ["Mrs Ito of Leeds has the spare key"]


def test_a_private_thread_that_expires_is_still_private_and_in_its_space(build, url, monkeypatch):
    with Memory(url, embeddings=None, thread_ttl=TTL) as memory:
        agent, now = build(StrictModel(), memory), time.time
        say(agent, "Hello", space="clinic", private=True)
        monkeypatch.setattr(time, "time", lambda: now() + 2 * TTL.total_seconds())
        assert not memory.history("mei", "t1")
        say(agent, "I'm allergic to walrus")
        assert [(each.id, each.private) for each in memory.threads("mei", space="clinic")] == [("t1", True)]
        for space in (None, "clinic"):
            assert not memory.facts("mei", space=space)
            assert not memory.recall("mei", "walrus", max_tokens=99, space=space).hits


@pytest.mark.parametrize("is_read", [False, True], ids=["quoted", "read by a model"])
def test_interests_stay_in_their_space(build, memory, is_read):
    fact = {"message": 1, "quote": "interested in IVF", "text": "Asks about IVF", "kind": "about", "interest": "IVF"}
    nickname = {"message": 1, "quote": "Call me Captain", "name": "nickname", "value": "Captain"}
    reader = StrictModel(reply=lambda messages: json.dumps({"facts": [fact], "preferences": [nickname]}))
    agent = build(model := StrictModel(), memory, memory_model=reader if is_read else None)
    say(agent, "Call me Captain. I'm interested in IVF", space="clinic")
    assert memory.flush()
    for thread, place in enumerate([{"space": "shop"}, {}, {"space": "clinic"}]):
        say(agent, "What am I interested in?", f"other{thread}", **place)
        assert "Captain" in model.prompt and ("IVF" in model.prompt) == (place == {"space": "clinic"})
