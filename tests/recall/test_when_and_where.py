"""What a turn in a new thread recalls: the days that were spoken of, where the talk ended, and the rule in force."""

import json
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from tests.recall.shelf import Shelf
from turnkeep.recall.days import day_terms
from turnkeep.recall.passages import spans
from turnkeep.recall.postings import hashed
from turnkeep.recall.terms import index_terms

SATURDAY = "2025-03-01T09:00Z"


@pytest.fixture
def shelf(shelf):
    """With enough else in it that a passage is not found for want of others."""
    for number in range(30):
        said = f"Something odd happened to plant {number}, so I leave it", f"第{number}盆花发生了变化，做到一半"
        shelf.say(*said, thread=f"plants {number}", at=f"2025-01-{number + 1:02}T09:00Z")
    return shelf


def in_turn(shelf, query, on="2025-06-18", **options):
    return shelf.found(query, now=datetime.fromisoformat(f"{on}T08:00Z"), selective=True, **options)


@pytest.mark.parametrize(
    ("said", "query", "on"),
    [
        ("I see the dentist tomorrow", "What did I have on March 2?", "2025-04-20"),
        ("I see the dentist tomorrow", "What's happening today?", "2025-03-02"),
        ("I see the dentist next Wednesday", "Anything on tomorrow?", "2025-03-04"),
        ("I see the dentist in three days", "What's on next week?", "2025-03-02"),
        ("I see the dentist on 9 April", "What's happening today?", "2025-04-09"),
        ("I saw the dentist yesterday", "What did I do on February 28?", "2025-04-20"),
        ("我明天去看牙医", "我3月2日有什么安排？", "2025-04-20"),
        ("我明天去看牙医", "今天有什么事？", "2025-03-02"),
        ("下週三要看牙醫", "明天有什麼安排？", "2025-03-04"),
        ("后天去看牙医", "3月3号有什么安排？", "2025-03-02"),
    ],
)
def test_a_message_is_found_by_the_day_that_it_speaks_of(shelf, said, query, on):
    shelf.say(said, at=SATURDAY)
    assert said in in_turn(shelf, query, on)[:3]


@pytest.mark.parametrize(
    ("said", "query"), [("Dentist tomorrow", "What's on today?"), ("明天看牙医", "今天有什么事？")]
)
def test_tomorrow_is_counted_in_the_users_zone(shelf, said, query):
    shelf.say(said, at="2025-03-01T20:00Z")  # which is 2 March in Shanghai
    mornings = {day: datetime(2025, 3, day, 9, tzinfo=ZoneInfo("Asia/Shanghai")) for day in (3, 4)}
    assert said in shelf.found(query, now=mornings[3], selective=True)
    assert said not in shelf.found(query, now=mornings[4], selective=True)


@pytest.mark.parametrize("text", ["31 February", "in 400 days", "每周三", "他很聪明天天读书", "2025-13-45", "十十天后"])
def test_what_names_no_single_day_is_not_indexed_as_one(text):
    assert day_terms(text) == []


def test_days_are_read_in_what_an_older_version_indexed(db):
    Shelf(db).say(said := "I see the dentist tomorrow", at=SATURDAY)
    db.query("UPDATE passages SET version = 1, terms = ?", hashed(index_terms(said)).tobytes())
    assert in_turn(Shelf(db), "What's happening today?", "2025-03-02") == [said]


@pytest.mark.parametrize(
    ("happened", "said"),
    [
        ("What happened on June fifth?", "What did I say on June fifth?"),
        ("六月五日发生了什么？", "六月五日我说了什么？"),
    ],
)
def test_what_happened_on_a_day_finds_what_was_said_on_it(shelf, happened, said):
    shelf.say(*(f"Parcel {number} came" for number in range(12)), at="2025-06-05T09:00Z")
    assert len(then := in_turn(shelf, said)) == 12
    assert set(then) <= set(in_turn(shelf, happened))


@pytest.mark.parametrize("query", ["Where did we leave off?", "Let's continue", "上次做到哪了", "我們繼續吧"])
def test_a_new_thread_can_take_up_the_last_one(shelf, query):
    shelf.say("Port the importer", "Parser first", "Now the writer", thread="work", at=SATURDAY)
    shelf.say("The writer lacks only its tests", thread="work", role="assistant", at=SATURDAY)
    shelf.say("thanks!", thread="work", at=SATURDAY)
    shelf.summarise("Porting the importer to Rust.", thread="work")
    (asked,) = shelf.say(query, thread="new", at="2025-06-18T08:00Z")
    ending = {"Porting the importer to Rust.", "Now the writer", "The writer lacks only its tests"}
    assert ending <= set(in_turn(shelf, query, window=(asked.thread, asked.key)))
    assert not ending & set(in_turn(shelf, query, thread=asked.thread, window=(asked.thread, asked.key)))


@pytest.mark.parametrize(
    ("old", "new", "query"),
    [
        (
            "Invoices are rounded to whole euros, halves upward, by the ledger job.",
            "From now the ledger job keeps cents: no whole euros, no halves upward.",
            "How are our invoices rounded?",
        ),
        (
            "发票金额由台账任务四舍五入到整数欧元。",
            "台账任务改为保留两位小数，不再四舍五入到整数欧元。",
            "我们的发票金额怎么算？",
        ),
    ],
)
def test_a_rule_comes_with_the_one_that_amends_it(shelf, old, new, query):
    shelf.say(old, thread="first", role="assistant", at=SATURDAY)
    shelf.say(*(f"{query} {number}" for number in range(2)), thread="asked", role="assistant", at="2025-02-01T09:00Z")
    shelf.say(new, thread="second", role="assistant", at="2025-05-01T09:00Z")
    found = in_turn(shelf, query)
    assert found[found.index(old) + 1] == new


@pytest.mark.parametrize(
    ("opening", "recap", "query"),
    [
        (
            "The exporter drops rows when the nightly upload times out",
            "Agreed: three tries, a minute apart, then page someone.",
            "Our nightly upload timed out again and the exporter dropped rows. Fix it the way that we settled.",
        ),
        (
            "夜间上传超时，导出程序会丢数据",
            "定了：试三回，隔一分钟，不行就叫人。",
            "我们的夜间上传又超时了，导出程序丢了数据，请修好。",
        ),
    ],
)
def test_the_assistants_recap_at_the_end_of_a_thread_is_recalled(shelf, opening, recap, query):
    shelf.say(opening, *(f"idea {number}" for number in range(8)), at=SATURDAY)
    shelf.say(recap, role="assistant", at=SATURDAY)
    assert recap in in_turn(shelf, query)


def enveloped(text, number=0):
    fields = json.dumps({"message_id": str(number), "sender": "Mei", "channel": "telegram"}, indent=2)
    return f"Conversation info (untrusted metadata):\n```json\n{fields}\n```\n\n{text}"


@pytest.mark.parametrize(
    ("said", "query", "general"),
    [
        ("My locker is number 41", "Which is my locker?", "Why is the sky blue?"),
        ("我的储物柜是41号", "我的储物柜是哪个？", "天空为何是蓝色的？"),
    ],
)
def test_a_gateways_envelope_counts_for_nothing(db, said, query, general):
    shelf = Shelf(db)
    shelf.scatter(*(enveloped(text, number) for number, text in enumerate([said, *(f"note {n}" for n in range(30))])))
    assert in_turn(shelf, enveloped(query)) == [said]
    assert in_turn(shelf, enveloped(general)) == shelf.found("telegram sender") == []


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Conversation info:\nchannel: slack\nsender: mei\n\nHello there", "Hello there"),
        ('会话信息：\n{"频道": "微信"}\n你好', "你好"),
        ('My server info:\n```json\n{"port": 80}\n```\nWhy does it fail?', None),
        ("Chat info is what I want to export", None),
    ],
)
def test_only_an_envelope_is_left_out_of_the_passages(text, kept):
    assert [text[start:stop] for start, stop in spans(text)] == [kept or text]


@pytest.mark.parametrize(
    ("said", "asked", "not_asked"),
    [
        ("I fly to Oslo on the 25th", "What do I have on March 25?", "What do I have on May 25?"),
        ("我27号去北京", "3月27日我有什么安排", "3月28日我有什么安排"),
    ],
)
def test_a_day_with_no_month_is_the_one_close_by(memory, said, asked, not_asked):
    memory.add("mei", "t", [{"role": "user", "content": said, "created_at": "2025-03-18T10:00:00Z"}])
    now = datetime(2025, 3, 20, tzinfo=UTC)
    assert said in memory.recall("mei", asked, max_tokens=200, now=now).text
    assert said not in memory.recall("mei", not_asked, max_tokens=200, now=now).text
