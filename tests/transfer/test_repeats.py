"""Importing again adds what is new and nothing else."""

import random
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.transfer.samples import FORMATS, MARCH_15, chat, chatgpt, dumped, lines, texts_of, threads_of
from turnkeep.errors import UsageError


@pytest.mark.parametrize("name", FORMATS)
def test_again_grown_older_and_saved_otherwise(memory, load, name):
    texts = ["ok", "ok", "ok", "café 你好", "ok"]
    write = FORMATS[name]
    assert load(write(*texts[:4])).added == 4
    for copy in (write(*texts[:4]).encode("utf-16"), unicodedata.normalize("NFD", write(*texts[:4])), write("ok")):
        assert load(copy).added == 0
    report = load(write(*texts))
    assert (report.threads, report.added, report.already_there) == (1, 1, 4)
    assert texts_of(memory) == [texts]


@pytest.mark.parametrize("name", FORMATS)
def test_two_users_import_one_file_into_threads_of_their_own(memory, load, name):
    content = FORMATS[name]("hello", "hi")
    assert [load(content, user).added for user in ("mei", "bo", "bo")] == [2, 2, 0]
    assert threads_of(memory)[0].id != threads_of(memory, "bo")[0].id
    memory.forget("mei", everything=True)
    assert load(content, "bo").added == 0
    assert texts_of(memory, "bo") == [["hello", "hi"]]


@pytest.mark.parametrize("name", ["langchain", "langchain-js", "openai"])
def test_files_that_only_open_alike_stay_apart(memory, load, name):
    chats = [["hi", "Hello!", "dogs"], ["hi", "Hello!", "cats"]]
    assert [load(FORMATS[name](*texts)).added for texts in chats * 2] == [3, 3, 0, 0]
    assert texts_of(memory) == chats


def test_the_same_words_on_another_day_are_another_chat(load):
    assert [load(chat("hi", "Hello!", timestamp=MARCH_15 + day * 86400)).added for day in (0, 1, 0)] == [2, 2, 0]


def test_ids_that_agree_by_chance_lose_nothing(memory, load):
    for texts in (["hi", "dogs"], ["hi", "cats"]):
        load({"id": 1, "messages": [{**message, "id": number} for number, message in enumerate(chat(*texts))]})
    load(chat("a", "b", "a", id="same"))
    assert texts_of(memory) == [["hi", "dogs"], ["hi", "cats"], ["a", "b"]]


def test_a_live_thread_of_the_same_name_is_left_alone(memory, load):
    memory.add("mei", "c1", chat("live"))
    load([chatgpt("c1", "imported")])
    assert texts_of(memory) == [["live"], ["imported"]]


def test_forgetting_neither_comes_undone_nor_causes_copies(memory, load):
    first, second = chat("hi", "Hello!", "my PIN is 493817"), chat("hi", "Hello!", "the door code is 775533", "noted")
    load([first, second])
    memory.forget("mei", thread_id=threads_of(memory)[0].id)
    memory.forget("mei", text="775533")
    memory.forget("mei", message_id=memory.history("mei", threads_of(memory)[0].id)[1].id)
    assert load([second]).added == 0
    assert "775533" not in str(texts_of(memory))


@pytest.mark.parametrize("seed", range(8))
def test_any_set_of_similar_chats_is_kept_once_whatever_the_interruption_or_order(memory, load, seed):
    chance = random.Random(seed)
    chats = [chance.choices(["hi", "ok"], k=chance.randint(1, 4)) for _ in range(12)]
    with pytest.raises(UsageError):
        load(lines(chat(*texts) for texts in chats[: chance.randrange(12)]) + "[{")
    load([chat(*texts) for texts in chats])
    assert sorted(texts_of(memory)) == sorted(chats)
    chance.shuffle(chats)
    assert load([chat(*texts) for texts in chats]).added == 0
    grown = [[*texts, f"more {number}"] if number % 2 else texts for number, texts in enumerate(chats)]
    assert load([chat(*texts) for texts in grown]).added == 6
    assert sorted(texts_of(memory)) == sorted(grown)


def test_importing_again_adds_a_title_but_changes_none(memory, load):
    for title, shown in ((None, "hello"), ("Trip", "Trip"), ("Renamed there", "Trip")):
        load([{**chatgpt("c1", "hello", "hi"), "title": title}])
        assert [(thread.title, thread.message_count) for thread in memory.threads("mei")] == [(shown, 2)]


def test_a_title_cannot_bring_back_forgotten_text(memory, load):
    record = chatgpt("c1", "the door code is 775533")
    load([{**record, "title": None}])
    memory.forget("mei", text="775533")
    load([{**record, "title": "Code 775533"}])
    assert "775533" not in str(memory.threads("mei"))


def test_a_reply_that_was_stored_with_its_marks_is_not_stored_again(memory, load):
    reply, record = "Tall.【4†source】", chatgpt("c1", "How tall?", "Tall.【4†source】")
    times = ("2024-03-15T09:30:00Z", "2024-03-15T09:31:00Z")
    stored = chat("How tall?", reply)
    memory.add("mei", "c1", [{**each, "id": str(n + 1), "created_at": times[n]} for n, each in enumerate(stored)])
    assert (load([record]).added, [thread.title for thread in memory.threads("mei")]) == (0, ["A chat"])


def test_two_imports_at_once_make_one_copy(memory, load):
    content = dumped([chat(f"question {number}", "answer") for number in range(30)])
    with ThreadPoolExecutor(2) as pool:
        assert sorted(report.added for report in pool.map(load, [content] * 2)) == [0, 60]


def test_made_up_ids_are_those_of_the_first_release(memory, load):
    load([*chat("你好 ok", created_at=MARCH_15), {"role": "assistant", "content": "ok"}])
    (thread,) = memory.threads("mei")
    ids = [thread.id, *(message.id for message in memory.history("mei", thread.id))]
    assert ids == ["import-09b71a4feec08cb2~915e4a31", "import-09b71a4feec08cb2", "import-d68523208dbc7164"]
