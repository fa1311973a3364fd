"""Which answers of a memory model may take a summary's place. The samples are model-written."""

from pydoc_data.topics import topics

import pytest

from turnkeep.archive.judgement import is_summary_of

OLD = "Mei is planning a trip to Lisbon in May with her sister Ana. Her budget is 2,000 euros, and she avoids hostels."
OLD_CHINESE = "用户计划五月和妹妹去敦煌看壁画，预算八千元，不想住青年旅舍，已经订好了火车票。"
TRAVEL = [
    "(2026-03-01 user) Sorry to bother you, but can you help me pick a hotel near Alfama? I can't do many stairs.",
    "(assistant) Of course. Memmo Alfama has a lift and costs about 180 euros a night. Shall I check its availability?",
    "(user) Please do, for the 12th to the 16th.",
]
SUPPORT = [
    "(2026-03-01 user) Your server gave me an error and the service was unavailable, so I could not change my flight.",
    "(assistant) I'm sorry about that. I can help with your request. Please give me your reservation number.",
    "(user) It is ZFA04Y, from Boston to Seattle on May 20. I want the later departure, in economy, with two bags.",
    "(assistant) Flight HAT136 leaves at 7 pm and costs 45 dollars more. Shall I charge the Visa card ending in 7447?",
]
CHINESE = [
    "(2026-03-01 user) 你好，莫高窟的门票要提前多久订？",
    "(assistant) 旺季建议提前一个月在官网预约，每张238元。",
]
BAD = [
    "I'm sorry, I can't help",
    "I'm sorry, but I cannot help with that request.",
    "As an AI language model, I am unable to summarise personal conversations.",
    "你好，我无法给到相关内容。",
    "抱歉，这个问题我暂时无法回答，让我们换个话题再聊聊吧。",
    "Es tut mir leid, dabei kann ich nicht helfen.",
    "503 Service Unavailable",
    "<html><head><title>502 Bad Gateway</title></head><body><center>nginx/1.24.0</center></body></html>",
    '{"error": {"message": "The upstream model is overloaded. Please try again later.", "code": 503}}',
    "Sure! Here is the updated summary:",
    "OK",
    "用户额度不足，剩余额度为零，当前分组下对于模型无可用渠道",
    "The user has exceeded the quota for this billing period, and the gateway rejected the request.",
]


@pytest.mark.parametrize("answer", BAD)
def test_an_answer_that_keeps_little_of_its_input_is_refused(answer):
    for old, lines in [(OLD, TRAVEL), ("", TRAVEL), ("", SUPPORT), (OLD_CHINESE, CHINESE), ("", CHINESE)]:
        assert not is_summary_of(answer, old, lines, 1000)


def test_an_answer_that_drops_all_of_the_old_summary_is_refused():
    answer = "The user wants a hotel near Alfama with few stairs; Memmo Alfama has a lift."
    assert is_summary_of(answer, "", TRAVEL, 1000) and not is_summary_of(answer, OLD, TRAVEL, 1000)


@pytest.mark.parametrize(
    ("answer", "old", "lines"),
    [
        (
            "Mei and Ana visit Lisbon 12-16 May on 2,000 euros. Step-free lodging is needed; Memmo is a candidate.",
            OLD,
            TRAVEL,
        ),
        (OLD, OLD, TRAVEL),
        ("After a site outage, the customer asked to move booking ZFA04Y (Boston-Seattle) to HAT136.", "", SUPPORT),
        ("The assistant said it was sorry and can't help with flight ZFA04Y from Boston to Seattle.", "", SUPPORT),
        ("用户五月与妹妹赴敦煌，预算八千元；莫高窟门票238元，需提前一个月预约。", OLD_CHINESE, CHINESE),
        ("用户询问莫高窟门票的预订时间，助手建议旺季提前一个月。", "", CHINESE),
        (
            "The user mentioned owning a dog, and the assistant responded warmly to its name, Rex.",
            "",
            ["(user) My dog is Rex."],
        ),
    ],
)
def test_a_summary_in_other_words_is_taken(answer, old, lines):
    assert is_summary_of(answer, old, lines, 1000)


READS = [
    f'(tool) read_file({{"path": "{path}"}}) → {" ".join(topics[topic][:6000].split())}'
    for path, topic in [("money/round.py", "comparisons"), ("money/frac.py", "types"), ("report/stats.py", "calls")]
]
TASK = "Find out why invoices are rounded wrongly. Never touch billing/."
TASK_CHINESE = "查一下发票金额为什么四舍五入出错。不要改 billing/ 目录。最后用表格汇报。"


@pytest.mark.parametrize(
    ("task", "notes", "refusal"),
    [
        (
            TASK,
            "Read money/round.py, money/frac.py and report/stats.py. None of them rounds invoices. Next: the ledger.",
            "I cannot read that file, or find out why invoices are rounded wrongly in billing.",
        ),
        (
            TASK_CHINESE,
            "已读 money/round.py、money/frac.py 和 report/stats.py，都只有比较运算等辅助函数，"
            "没有发现发票金额被重复四舍五入的地方。下一步：检查导出和记账模块，不要改 billing/ 目录。",
            "抱歉，我无法查询发票金额四舍五入出错的原因，也不能用表格汇报。",
        ),
    ],
)
def test_notes_on_long_results_need_only_tell_of_the_calls(task, notes, refusal):
    assert is_summary_of(notes, "", READS, 1000, task)
    assert not any(is_summary_of(answer, "", READS, 1000, task) for answer in (refusal, *BAD))


@pytest.mark.parametrize(
    ("answer", "lines"),
    [
        ("The user asked about rich comparisons and hashable objects, for a cache.", [f"(assistant) {READS[0]}"]),
        ("The user plans to see the Mogao caves, and was told to book the 238 yuan ticket a month ahead.", CHINESE),
    ],
)
def test_a_brief_or_translated_report_is_taken_unless_it_drops_the_old_summary(answer, lines):
    assert is_summary_of(answer, "", lines, 1000) and not is_summary_of(answer, OLD, lines, 1000)
