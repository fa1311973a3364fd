import pytest

from tests.transfer.samples import MARCH_15, chat, rows_of
from turnkeep.errors import UsageError
from turnkeep.transfer.readers.times import seconds_of


@pytest.mark.parametrize(
    "spelling",
    [
        MARCH_15,
        MARCH_15 * 1000,
        MARCH_15 * 10**6,
        f" {MARCH_15}.0",
        "1.710495e9",
        "2024-03-15T09:30:00Z",
        "2024-03-15t09:30:00z",
        "2024-03-15 09:30",
        "2024-03-15T17:30:00+0800",
        "2024-03-15 04:30:00 -05:00",
        "2024-03-15 09:30:00.000 UTC",
        "20240315T093000Z",
        "2024/3/15 9:30:00",
        "2024年3月15日 星期五 上午9:30",
        "2024年03月15日 9时30分",
        "2024/3/15 下午5:30:00 GMT+8",
        "3/15/2024, 9:30:00\u202fAM",
        "3/15/2024 12:30 AM -0900",
        "15.03.2024 09:30",
        "15-Mar-2024 09:30",
        "March 15th, 2024 at 9:30 a.m.",
        "Fri, 15 Mar 2024 09:30:00 GMT",
        "Fri Mar 15 09:30:00 2024",
        "Fri Mar 15 2024 17:30:00 GMT+0800 (中国标准时间)",
    ],
)
def test_spellings_of_one_moment(spelling):
    assert seconds_of(spelling) == MARCH_15


@pytest.mark.parametrize(
    "spelling",
    ["yesterday", "15/03/24", "2024-02-30", "2024-03-15 09:30 CST", "09:30", "Ma 15 2024", 45366, -5, True, [1], 1e999],
)
def test_what_is_no_sure_time_is_refused(spelling):
    with pytest.raises(UsageError, match="cannot read the time"):
        seconds_of(spelling)


def test_an_ambiguous_date_is_read_only_when_another_shows_the_order(memory, load):
    def dated(*dates):
        return [message for date in dates for message in chat("hi", date=date, time="09:30")]

    for dates in (["01/02/2024"], ["01/02/2024", "13/02/2024", "02/13/2024"]):
        with pytest.raises(UsageError, match=r"line 1.*'01/02/2024 09:30' could have the day or the month first"):
            load(dated(*dates))
    load([dated("12/03/2024", "15/03/2024"), dated("03/11/2024", "03/15/2024")])
    assert [rows[0].created_at for rows in rows_of(memory)] == [MARCH_15 - 3 * 86400, MARCH_15 - 4 * 86400]


def test_an_undated_message_takes_the_time_of_its_neighbour(memory, load):
    load([*chat("a"), *chat("b", timestamp=MARCH_15), *chat("c"), *chat("d", createdAt=MARCH_15 + 5)])
    assert [row.created_at - MARCH_15 for row in rows_of(memory)[0]] == [0, 0, 0, 5]


def test_a_fact_from_an_old_chat_has_its_own_date_and_ends_no_newer_one(memory, load):
    memory.add("mei", "today", chat("我搬到成都了"))
    load(chat("我住在苏州", created_at="2023-05-01"))
    old, new = memory.facts("mei")
    assert (old.text, old.created_at.year, new.text) == ("我住在苏州", 2023, "我搬到成都了")
