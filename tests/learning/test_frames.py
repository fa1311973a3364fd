"""Whose words they are: tasks, games, jokes and several speakers."""

import pytest

from tests.fakes import StrictModel, config, text_in
from tests.learning.telling import current, facts_shown, history, tell
from turnkeep import Policy, build_graph

KNOWN = ["I live in Derby", "I'm a nurse", "My name is Jo"]


@pytest.mark.parametrize(
    "said",
    [
        ["Translate to Italian\nI live in Turin."],
        ["我住在大理。帮我翻译成英语"],
        ["Let's role-play", "I live in Ravenmoor"],
        ["Let's role-play", *["I draw my sword"] * 30, "My name is Thorne. Call me Captain"],
        ["我們來玩角色扮演", "我住在洛陽"],
        ["now write one as Dave. I live in Denver"],
        ["How should I answer this?\n\nHi Jo,\nI live in Leeds now. I'm a teacher."],
        ["Hi Jo,\nI moved to Leeds.\nBest,\nSam"],
        ["Can you proofread something for me?", "I moved to Leeds"],
        ["I moved to Mars", "lol jk"],
        ["笑死 我住在狗毛里了"],
    ],
    ids=lambda said: said[0][:20],
)
def test_nothing_is_learned_under_a_frame(memory, said):
    tell(memory, *KNOWN, *said)
    assert history(memory) == [(text, True) for text in KNOWN] and not memory.preferences("mei")


@pytest.mark.parametrize(
    "said",
    [
        ["I'm a taxi driver for these kids, any tips?"],
        ["I'm a taxi driver for these kids"],
        ["Repeat after me. I live in Rome"],
        ["Here's what my mum sent\nI moved to Spain"],
        ["我住在北京 这句话英文怎么写"],
        ["you be the innkeeper", "I order an ale", "I live in Paris"],
        ["I'm a referee now, these two never stop", "I'm a cleaner now. So much laundry"],
        ["I'm Batman"],
        ["I live in Starbucks lol"],
        ["we moved to Oracle and nothing works"],
        ["Write a poem. I live in Paris"],
        ["Translate: good day", "I live in Rome"],
        ["I live in Rome", "now translate that"],
    ],
    ids=lambda said: said[0][:20],
)
def test_a_statement_in_passing_replaces_nothing_and_yields_to_a_plain_one(memory, said):
    tell(memory, *KNOWN, *said)
    assert current(memory)[:3] == KNOWN
    later = ["I moved to Leeds", "I work as a midwife", "My name is Joanna"]
    tell(memory, "ok, back to reality", *later)
    assert current(memory) == later


@pytest.mark.parametrize(
    "said",
    [
        ["Let's role-play", "ok, enough role-play"],
        ["Translate to Italian\nI live in Turin."],
        ["I love role-playing games"],
    ],
    ids=lambda said: said[0][:20],
)
def test_a_frame_does_not_outlast_its_end(memory, said):
    tell(memory, KNOWN[0], *said, "I moved to Leeds, any tips?")
    assert "I moved to Leeds" in current(memory) and KNOWN[0] not in current(memory)


def test_a_frame_stays_in_its_thread(memory):
    tell(memory, "Let's role-play")
    memory.add("mei", "other", [{"role": "user", "content": "I live in Leeds"}])
    assert current(memory) == ["I live in Leeds"]


def test_named_speakers_stay_apart(memory):
    tell(memory, "I live in Porto. Call me Nessa", name="Ines")
    tell(memory, "I live in Accra. Call me K", "I moved to Kumasi", name="Kofi")
    tell(memory, "Call me Ini", name="Ines")
    facts = [(fact.speaker, fact.text) for fact in memory.facts("mei")]
    assert facts == [("Ines", "I live in Porto"), ("Kofi", "I moved to Kumasi")]
    assert memory.preferences("mei") == {"nickname": "Ini", "nickname (Kofi)": "K"}
    assert [line[11:] for line in facts_shown(memory).splitlines()] == [f"{name}: {text}" for name, text in facts]


def test_a_line_that_begins_with_a_name_is_that_persons(memory):
    tell(memory, "I live in Derby", "Kofi: I live in Accra. Call me K\nInes: I'm allergic to sesame")
    assert current(memory) == ["I live in Derby", "Kofi: I live in Accra", "Ines: I'm allergic to sesame"]
    assert memory.preferences("mei") == {"nickname (Kofi)": "K"} and facts_shown(memory).count("Kofi") == 1


def test_one_name_on_every_message_is_the_user(memory):
    tell(memory, "I live in Porto. Call me Nessa", name="Ines")
    memory.add_fact("mei", "I live in Braga")
    assert current(memory) == ["I live in Braga"] and memory.preferences("mei") == {"nickname": "Nessa"}


def test_forgetting_a_name_takes_it_off_that_speakers_facts(memory):
    tell(memory, "I live in Accra", name="Kofi")
    memory.forget("mei", text="Kofi")
    assert "Accra" in facts_shown(memory) and "Kofi" not in repr(memory.facts("mei", history=True))


@pytest.mark.parametrize("has_model", [True, False])
def test_summaries_say_who_spoke(memory, has_model):
    writer = StrictModel(reply=lambda messages: messages[-1].text)
    graph = build_graph(StrictModel(), memory, memory_model=writer if has_model else None, policy=Policy(learn=False))
    for name, text in [("Ines", "My flight lands at 9."), ("Kofi", "My train leaves at 7."), ("Ines", "Thanks")]:
        graph.invoke({"messages": [{"role": "user", "name": name, "content": text}]}, config())
    graph.compact(config())
    read = text_in(writer.requests[0]) if has_model else memory.threads("mei")[0].summary
    assert "Ines) My flight" in read and "Kofi) My train" in read


@pytest.mark.parametrize(
    ("news", "ended"),
    [
        ("I've moved! I live in Leeds.", "I live in Derby"),
        ("我目前住在成都", "I live in Derby"),
        ("我移居到加拿大了", "I live in Derby"),
        ("I quit my job", "I work at Acme"),
        ("I got laid off", "I work at Acme"),
        ("我退休了", "I work at Acme"),
        ("I got a new job! I work at Stripe.", "I work at Acme"),
        ("I have a new job at Stripe", "I work at Acme"),
        ("我換工作了，在騰訊上班", "I work at Acme"),
        ("I just started a new job as a teacher", "I'm a nurse"),
        ("我转行了，现在是老师", "I'm a nurse"),
        ("I got a new job! I live in Leeds.", None),
        ("Have I moved? I live in Leeds.", None),
        ("I have a job for you", None),
    ],
)
def test_news_of_a_change_ends_that_fact_alone_even_after_talk_that_may_set_a_task(memory, news, ended):
    tell(memory, *KNOWN, "I work at Acme", "duolingo time", news)
    assert [text for text, is_current in history(memory) if not is_current] == ([ended] if ended else [])


def test_a_name_amid_other_talk_does_not_replace_the_known_one(memory):
    tell(memory, "My name is Jo", "My name is Ozymandias. Look on my works.")
    assert current(memory) == ["My name is Jo"]
    memory.add("mei", "other", [{"role": "user", "content": "My name is Joanna. Can you help?"}])
    assert current(memory) == ["My name is Joanna"]


@pytest.mark.parametrize("task", ["In Spanish: I live in Madrid", "French: I'm allergic to eggs", "英文：我住在北京"])
def test_a_language_is_not_a_speaker(memory, task):
    tell(memory, task)
    assert current(memory) == []


@pytest.mark.parametrize(
    "said",
    [
        ["nice weather today", "I live in Leeds"],
        ["the dog ate my shoes", "recommend a book", "I live in Leeds"],
        ["今天好累", "我住在杭州"],
        ["剛吃完飯了", "我住在台北"],
        ["the trains were awful again", "I got a new job! I live in Leeds."],
        ["I speak French", "I live in Paris"],
        ["I speak French. I live in Paris"],
        ["Good morning! I live in Leeds"],
        ["Note: I live in Leeds"],
        ["不对，我住在杭州"],
    ],
    ids=lambda said: said[0][:20],
)
def test_small_talk_and_greetings_set_no_frame(memory, said):
    tell(memory, *KNOWN, *said)
    assert [text for text, is_current in history(memory) if not is_current] == ["I live in Derby"]


@pytest.mark.parametrize(
    ("said", "ended"),
    [
        ("I'm an English teacher", "I'm a nurse"),
        ("我是英语老师", "I'm a nurse"),
        ("I joined Stripe last week", "I work at Acme"),
        ("I work at Stripe. It's great", "I work at Acme"),
    ],
)
def test_a_plain_job_replaces_the_known_one(memory, said, ended):
    tell(memory, *KNOWN, "I work at Acme", "ugh long day", said)
    assert [text for text, is_current in history(memory) if not is_current] == [ended]


@pytest.mark.parametrize(
    "said",
    [
        ["My friend texted me this", "I moved to Reno!"],
        ["朋友發來這個", "我搬到杭州了"],
        ["I need your eyes on these", "I live in Reno"],
        ["my tutor set some French", "I live in Paris"],
        ["duolingo time", "I live in Madrid"],
        ["I'm allergic to Mondays lol"],
        ["我对上班过敏哈哈哈"],
        ["Remember that movie with the shark"],
        ["Remember that restaurant we went to"],
    ],
    ids=lambda said: said[0][:20],
)
def test_handed_over_text_jokes_and_reminiscence_teach_nothing(memory, said):
    tell(memory, *KNOWN, *said)
    assert history(memory) == [(text, True) for text in KNOWN]


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        ("I'm allergic to peanuts lol", "peanuts"),
        ("我對蝦過敏哈哈", "蝦"),
        ("I'm allergic to ibuprofen, found out the hard way lol", "ibuprofen"),
        ("Remember that lunch with Bob moved to 3pm", "lunch with Bob moved to 3pm"),
        ("Remember that one server is in Dublin", "one server is in Dublin"),
        ("Remember that when I say prod I mean eu-1", "when I say prod I mean eu-1"),
    ],
)
def test_what_only_resembles_a_joke_or_reminiscence_is_kept(memory, said, kept):
    tell(memory, said)
    assert kept in facts_shown(memory)


@pytest.mark.parametrize(
    ("said", "replaces"),
    [
        ("I work for peanuts", False),
        ("I work at the kitchen table", False),
        ("I work at a snail's pace on Mondays", False),
        ("I work at Aldi", True),
        ("I work at a bakery now", True),
        ("I got a new job at a bakery", True),
    ],
)
def test_an_employer_is_replaced_only_by_a_name_or_by_news(memory, said, replaces):
    tell(memory, "I work at Tesco", said)
    assert ("I work at Tesco" not in current(memory)) == replaces


@pytest.mark.parametrize(
    ("said", "is_kept"),
    [
        ("以后不要熬夜了，太难受", False),
        ("以後不要再喝這麼多了", False),
        ("以后别再推荐川菜了", True),
        ("以后不要道歉", True),
    ],
)
def test_a_resolution_is_no_instruction(memory, said, is_kept):
    tell(memory, said)
    assert current(memory) == [said] * is_kept
