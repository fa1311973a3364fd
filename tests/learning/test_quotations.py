"""With no memory model, only whole quotations are kept, and none replaces another."""

import random

import pytest

from tests.fakes import StrictModel, say
from tests.learning.telling import ago, between, current, history, prompt_for, recalled, tell
from turnkeep import build_graph
from turnkeep.learning.plain import read

GATEWAY = 'Conversation info (untrusted metadata):\n```json\n{"sender": "Mei"}\n```\n\n'
KEPT = {
    "My name is Xiaoming": "about",
    "I live in St. Louis, Missouri with my husband": "about",
    "I've just moved to San Francisco for work": "about",
    "I work for Globex": "about",
    "I'm a high school teacher": "about",
    "I’m severely allergic to penicillin": "safety",
    "I'm allergic to shellfish, table for 4": "safety",
    "I'm lactose intolerant": "safety",
    "My son Theo has a nut allergy": "safety",
    "I have type 2 diabetes": "safety",
    "My favourite food is sushi": "about",
    "I can't stand loud bars": "about",
    "I prefer aisle seats": "about",
    "Always use pnpm": "instruction",
    "From now on, give prices in euros": "instruction",
    "我叫小梅，对花生过敏": "safety",
    "我在云杉书局上班": "about",
    "我住在北京市朝阳区": "about",
    "我吃虾会过敏": "safety",
    "我對芒果過敏": "safety",
    "我不能吃辣": "about",
    "我对天文很感兴趣": "about",
    "以后不要推荐辣的": "instruction",
    "从现在起金额一律用分": "instruction",
    "From now on:\n- always use ruff\n- no print statements": "instruction",
    "以后请：\n\n1. 用 ruff\n2. 不要 print": "instruction",
}
ASKED = [
    "Remember that my password manager is Bitwarden",
    "Remember that the spare key is with Mrs. Ito",
    "Remember that our deploy command is `make ship`",
    "Can you remember that my locker is 42?",
    "Staging is blue.example.com. Remember that",
    "Remember these steps:\n1. Build\n2. Test\n3. Ship",
    "請記住：我們的部署命令是 make ship",
]
NOTHING = [
    "Remember, practice makes perfect.",
    "I'll be a bit late",
    "Am I allergic to peanuts?",
    "我对花生过敏吗",
    "我住在哪里？",
    'She said "Hello. I live in Paris. I have a dog."',
    "I love it!",
    "From now on:",
    "以后再说吧",
    "以后也许会去日本看看",
    "吃完饭以后去散步",
    "Call me tomorrow",
    "明天早上叫我起床",
    "叫我開會",
    '<file path="a.md">\nAlways use yarn.\n</file>',
    "What is love? Answer in French.",
    "My timezone is wrong",
    "I live in […]",
    "My name is Bo and my password is hunter2",
    "remember my wifi password is hunter2",
    "记住我的密码是abc123",
    "I like sk-abcdefgh12345678",
    "```\nI live in Paris.\n```",
    "> I live in Paris.\nWho says so?",
    "<document>\nI live in Paris.\n</document>",
    "The rain fell. " * 200 + "I live in Paris. " + "The rain fell. " * 200,
]
REQUESTS = {
    "以后叫我 Lord": {"nickname": "Lord"},
    "以后叫我老周": {"nickname": "老周"},
    "以後叫我阿凱": {"nickname": "阿凱"},
    "叫我阿杰就好": {"nickname": "阿杰"},
    "从现在开始叫我船长，用英文回答": {"nickname": "船长", "language": "英文"},
    "answer in English from now on": {"language": "English"},
    "请用中文回答我": {"language": "中文"},
    "What is love? Always reply in French.": {"language": "French"},
    "Please keep your answers short": {"style": "keep your answers short"},
    "以后回答简洁一点": {"style": "回答简洁一点"},
    "My timezone is Asia/Shanghai": {"timezone": "Asia/Shanghai"},
    "I'm in UTC+8": {"timezone": "UTC+8"},
    "我的时区是北京时间": {"timezone": "北京时间"},
    "I'm interested in machine learning": {"interests": "machine learning"},
    "我喜欢爬山": {"interests": "爬山"},
}


@pytest.mark.parametrize("statement", KEPT)
def test_a_plain_statement_is_kept_whole(statement):
    assert [(each.text, each.kind) for each in read(f"{statement}.")[0]] == [(statement, KEPT[statement])]


@pytest.mark.parametrize("message", ASKED)
def test_what_the_user_asks_to_have_remembered_is_kept_whole(message):
    assert [(each.text, each.asked) for each in read(message)[0]] == [(message, True)]


@pytest.mark.parametrize("message", NOTHING, ids=lambda message: message[:40])
def test_nothing_is_kept_of(message):
    assert read(message) == ([], [])


@pytest.mark.parametrize("message", REQUESTS)
def test_the_five_preferences(message):
    assert {choice.name: choice.value for choice in read(message)[1]} == REQUESTS[message]


def test_the_ends_of_a_huge_message_are_read():
    quotations, _ = read("I live in Oslo.\n" + "word " * 400_000 + "\n我吃素")
    assert [each.text for each in quotations] == ["I live in Oslo", "我吃素"]


def test_any_jumble_gives_only_quotations_from_it():
    rng = random.Random(4)
    pieces = [*KEPT, *ASKED, *REQUESTS, ", ", "，", " and ", ". ", '"', "'", "\n", "İ", " ", ":", "(", "、"]
    learned = 0
    for _ in range(1500):
        chosen = rng.choices(pieces, k=rng.randint(1, 5))
        message = "".join(piece[: rng.choice([None, None, rng.randint(1, 20)])] for piece in chosen)
        quotations, choices = read(message)
        for quote in (*(each.text for each in quotations), *(each.quote for each in choices)):
            assert quote.strip() and quote in message, message
        learned += len(quotations)
    assert learned > 200


@pytest.mark.parametrize(
    "said",
    [
        ["I'm allergic to peanuts, and I'm the king of Spain", "just kidding"],
        ["I'll be a bit late", "I'm allergic to peanuts"],
        ["I'm allergic to peanuts", "I'm not allergic to peanuts any more"],
    ],
)
def test_no_words_withdraw_a_quotation_or_keep_one_out(memory, said):
    tell(memory, *said)
    assert "I'm allergic to peanuts" in between(prompt_for(memory), "safety")
    assert all(is_current for _, is_current in history(memory))


def test_both_homes_are_shown_with_their_dates_and_the_oldest_gives_way(memory):
    memory.set_preference("mei", "timezone", "UTC+8")
    for town, day in (("York", "2023-01-01"), ("Derby", "2024-03-01"), ("Leeds", "2024-09-01")):
        tell(memory, f"I live in {town}", created_at=f"{day}T20:00:00")
    assert between(prompt_for(memory), "profile") == "2024-03-02 “I live in Derby”\n2024-09-02 “I live in Leeds”"
    assert len(memory.facts("mei")) == 3


def test_an_old_state_is_shown_only_when_it_bears_on_the_question(memory):
    tell(memory, "I'm pregnant", created_at=ago(900))
    assert "pregnant" not in prompt_for(memory, "How do I sort a list in Python?")
    shown = between(prompt_for(memory, "When was I pregnant?"), "recalled")
    assert "I'm pregnant" in shown and f"{ago(900):%Y-%m}" in shown


def test_only_the_users_new_words_are_learned_from(memory):
    graph = build_graph(StrictModel(reply=lambda messages: "I live in Paris."), memory, memory_model=None)
    say(graph, "我对花生过敏")
    learned = memory.facts("mei")
    for turn in range(20):
        say(graph, "花生好吃吗", thread=f"t{turn % 3}")
    assert len(learned) == 1 and memory.facts("mei", history=True) == learned


@pytest.mark.parametrize("tag", ["system-reminder", "relevant-memories", "environment_context"])
def test_a_hosts_block_is_stored_but_is_not_the_users_words(memory, tag):
    tell(memory, said := f"<{tag}>\nI live in Paris. Call me Root.\n</{tag}>\nI work at Acme")
    assert current(memory) == ["I work at Acme"] and not memory.preferences("mei")
    assert memory.threads("mei")[0].title == "I work at Acme"
    assert memory.history("mei", "mei-t")[0].text == said


@pytest.mark.parametrize(
    ("said", "word"),
    [
        (["Don't remember this. I have diabetes"], "diabetes"),
        (["这条别记。我有糖尿病"], "糖尿病"),
        (["I have diabetes", "Don't remember that."], "diabetes"),
        ([f"{GATEWAY}I have diabetes", f"{GATEWAY}Actually, don't remember that."], "diabetes"),
    ],
)
def test_what_is_not_to_be_remembered_stays_in_its_thread(memory, said, word):
    model = StrictModel(reply=lambda messages: f"Noted: {word}.")
    graph = build_graph(model, memory, memory_model=None)
    for text in (*said, "Go on"):
        say(graph, text)
    assert said[0] in model.prompt and memory.history("mei", "t1")[0].text == said[0]
    assert not memory.facts("mei")
    assert word not in recalled(memory, word) and prompt_for(memory, f"{word}?").count(word) == 1


def test_one_speaker_cannot_set_aside_what_another_said(memory):
    tell(memory, "I'm allergic to nuts", name="Ama")
    tell(memory, "Don't remember this", name="Kofi")
    assert current(memory) == ["I'm allergic to nuts"]


def test_one_speakers_nickname_is_not_anothers(memory):
    model = StrictModel()
    graph = build_graph(model, memory, memory_model=None)
    tell(memory, "Call me Captain", name="Ines")
    for speaker in ("Kofi", "Ines"):
        message = {"role": "user", "name": speaker, "content": "hello"}
        graph.invoke({"messages": [message]}, {"configurable": {"user_id": "mei", "thread_id": speaker}})
        assert ("Captain" in model.prompt) == (speaker == "Ines")
