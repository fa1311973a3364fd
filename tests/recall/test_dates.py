from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from turnkeep.recall.dates import named_conversations, named_times
from turnkeep.recall.terms import normalised

SHANGHAI = ZoneInfo("Asia/Shanghai")
NOW = datetime(2025, 6, 18, 0, 30, tzinfo=SHANGHAI)  # a Wednesday, and still Tuesday in UTC


def days(text, now=NOW):
    periods = named_times(normalised(text), now).periods
    return [
        f"{datetime.fromtimestamp(a, now.tzinfo):%F} {datetime.fromtimestamp(b - 1, now.tzinfo):%F}" for a, b in periods
    ]


@pytest.mark.parametrize(
    ("phrases", "expected"),
    [
        ("yesterday|last night|昨天|昨晚|a day ago|on Tuesday|周二|这周二|我yesterday说的", "2025-06-17 2025-06-17"),
        ("the day before yesterday|前天|两天前|2 days ago|last Monday", "2025-06-16 2025-06-16"),
        ("大前天|三天前|３天之前|上周日|上个星期天", "2025-06-15 2025-06-15"),
        ("today|this morning|今天|earlier today|just now|ten minutes ago|刚才", "2025-06-18 2025-06-18"),
        ("last week|上周|上个礼拜|一周前|上周一共花了多少", "2025-06-09 2025-06-15"),
        ("two weeks ago|上上周|两个星期前", "2025-06-02 2025-06-08"),
        ("last weekend|上周末", "2025-06-14 2025-06-15"),
        ("last Wednesday|上周三", "2025-06-11 2025-06-11"),
        ("last month|上个月|一个月前|last May|今年五月", "2025-05-01 2025-05-31"),
        ("上个月5号|May 5th, 2025|5 May 2025|2025-05-05|2025/5/5|2025年5月5日", "2025-05-05 2025-05-05"),
        ("in May 2023|May, 2023|2023年5月|二〇二三年五月|前年5月份|2023-05", "2023-05-01 2023-05-31"),
        ("去年三月|March last year|in March of 2024", "2024-03-01 2024-03-31"),
        ("去年十二月|last December|six months ago", "2024-12-01 2024-12-31"),
        ("last year|去年|in 2024|2024年|a year ago", "2024-01-01 2024-12-31"),
        ("last summer|去年夏天|summer of 2024", "2024-06-01 2024-08-31"),
        ("in the past three days|最近三天|过去3天", "2025-06-15 2025-06-18"),
        ("July fifth, 2024|the fifth of July 2024|July the 5th last year|去年七月五號", "2024-07-05 2024-07-05"),
        ("May twenty-eighth, 2025|twenty-one days ago", "2025-05-28 2025-05-28"),
        ("上個月初|今年5月上旬", "2025-05-01 2025-05-10"),
        ("今年二月底", "2025-02-21 2025-02-28"),
        ("去年下半年|2024年下半年", "2024-07-01 2024-12-31"),
        ("去年年底|去年底", "2024-11-01 2024-12-31"),
        ("on the 5th?|on the 5th about tea|5号我说了什么|我五號那天|the 5th of this month", "2025-06-05 2025-06-05"),
        ("on the 31st|31号聊了什么|the 31st of last month", "2025-05-31 2025-05-31"),
        ("a few days ago|几天前", "2025-06-13 2025-06-16"),
    ],
)
def test_a_named_time_is_read_in_the_users_zone(phrases, expected):
    assert {phrase: days(phrase) for phrase in phrases.split("|")} == {p: [expected] for p in phrases.split("|")}


def test_a_month_without_a_year_may_be_in_any_recent_year():
    assert days("in July")[:2] == days("七月")[:2] == ["2024-07-01 2024-07-31", "2023-07-01 2023-07-31"]
    assert days("February 29") == ["2024-02-29 2024-02-29"]


@pytest.mark.parametrize(
    "text",
    [
        *(
            "May I ask?",
            "you may first ask",
            "the first may be wrong",
            "明年年底",
            "this may help",
            "we march on",
            "order 2023",
            "on the 5th floor",
            "on the 45th",
            "I'd go on the second",
            "February 31",
            "13月",
            "version 2024.77",
        ),
        *(
            "每周三",
            "5号线",
            "下个月5号我出差",
            "我选3号你呢",
            "下周三",
            "下下周五",
            "下个月",
            "三个月",
            "目前天气",
            "999 years ago",
            "马上周转",
            "如今天气",
            "十十十月",
        ),
    ],
)
def test_other_words_are_not_dates(text):
    assert days(text) == []


@pytest.mark.parametrize(
    ("phrases", "expected"),
    [
        ("last time we talked|what did you say last time?|in our previous session|上次你推荐的书|上回说到哪", [-1]),
        ("not the last discussion, but the one before that|two chats ago|上上次聊的", [-2]),
        ("our twenty-fourth conversation|the 24th session|第二十四次对话", [23]),
        ("the last time I flew|my first session|the first session of therapy|上次那家店|第一次去北京", []),
    ],
)
def test_a_conversation_is_named_by_its_place(phrases, expected):
    for phrase in phrases.split("|"):
        assert named_conversations(normalised(phrase))[0] == expected, phrase


def test_a_day_follows_the_clock_change():
    now = datetime(2025, 3, 31, 9, tzinfo=ZoneInfo("Europe/Berlin"))
    ((start, stop),) = named_times("yesterday", now).periods
    assert timedelta(seconds=stop - start) == timedelta(hours=23)
