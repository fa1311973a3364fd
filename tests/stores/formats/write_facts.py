"""Wrote the files 2-facts.*: many facts as release 49f00e2 stored them, and what that release made of them.

It runs only on that release. From a checkout of it: PYTHONPATH=. python PATH/TO/write_facts.py FOLDER
"""

import gzip
import json
import sys
import tempfile
from pathlib import Path

from tests.fakes import StrictModel, config, say
from turnkeep import Memory, Policy, build_graph, memory_tools

SAID = [
    *("My name is Mei Lin.", "I live in Derby.", "I work at Acme.", "I'm allergic to peanuts and shellfish."),
    *("I have asthma.", "I'm vegetarian.", "I moved to Leeds.", "I'm not allergic to shellfish any more."),
    *("Remember that the spare key is with Mrs Ito.", "From now on, always use metric units.", "Call me Captain."),
    *("I like chess.", "I like hiking.", "I don't like chess any more.", "I'm 34 years old.", "I have a dog."),
    *("I moved to Derby.", "I'm allergic to peanuts.", "I drive a Volvo.", "I drive a Skoda.", "I take metformin."),
    *("I'm from Harbin.", "I'm married.", "I have two kids.", "I'm a nurse.", "My birthday is 3 May."),
    *("I have a cat.", "I work at Globex.", "I work at Initech.", "I'm allergic to kiwi.", "I'm the king of Spain."),
    *("Remember that I'm allergic to penicillin.", "Never suggest flying.", "I speak Dutch.", "I study law."),
]
SAID_IN_CHINESE = [
    *("我住在杭州", "我對芒果過敏", "我現在住在廣州", "記住我的護照在抽屜裡", "以后都用中文回答", "我对花生过敏"),
    *("我對芒果不過敏了", "我喜欢爬山", "以后不要推荐辣的菜", "我是一名老师", "别忘了我有糖尿病"),
]
READ = {
    "These days home is a houseboat in Utrecht": "The user lives on a houseboat in Utrecht",
    "Sesame brings me out in hives": "Sesame brings the user out in hives",
}
UNREAD = "My brother Tao keeps alpacas"


def reading(messages):
    if UNREAD in messages[-1].text:
        raise ConnectionError
    return json.dumps({"facts": [{"message": 1, "quote": said, "text": text} for said, text in READ.items()]})


def fill(memory):
    graph = build_graph(StrictModel(), memory, memory_model=None, policy=Policy(summarize=False))
    for number, text in enumerate(SAID):
        say(graph, text, f"t{number // 12}")
    for text in SAID_IN_CHINESE:
        say(graph, text, "zh", space="home")
    for name, text in (("Ines", "I live in Porto."), ("Kofi", "I live in Accra."), ("Ines", "I moved to Braga.")):
        memory.add("mei", "group", [{"role": "user", "content": text, "name": name}], space="club")
    skoda = next(fact for fact in memory.facts("mei") if "Skoda" in fact.text)
    memory.add_fact("mei", "I drive a Saab", replaces=skoda.id)
    wrong = memory.add_fact("mei", "The meeting room is 4B")
    memory.add_fact("mei", "The meeting room is 5C", replaces=wrong.id)
    memory.add_fact("mei", "I'm allergic to latex")
    memory.forget("mei", fact_id=next(it.id for it in memory.facts("mei", history=True) if "Globex" in it.text))
    memory_tools(memory)[1].invoke({"text": "The report is due in May"}, config("t0"))
    memory.set_preference("mei", "timezone", "Europe/London")
    graph = build_graph(StrictModel(), memory, memory_model=StrictModel(reply=reading))
    for text in (*READ, UNREAD):
        say(graph, text, "read", space="club")
        memory.flush()


def described(memory, space):
    threads = [thread.id for thread in memory.threads("mei", space=space)]
    facts = memory.facts("mei", history=True, space=space)
    history = {thread: [[each.id, each.text] for each in memory.history("mei", thread)] for thread in threads}
    graph = build_graph(StrictModel(), memory, memory_model=None)
    say(graph, "What is 17 times 3?", thread := f"new {space}", **({"space": space} if space else {}))
    fields = (
        "id",
        "text",
        "quote",
        "thread_id",
        "message_id",
        "created_at",
        "superseded_at",
        "speaker",
        "by_assistant",
    )
    return {
        "space": space,
        "facts": [{name: getattr(fact, name) for name in fields} for fact in facts],
        "history": history,
        "shown": [fact.text for fact in memory.context("mei", thread).facts],
    }


def write(folder):
    with tempfile.TemporaryDirectory() as scratch:
        with Memory(path := Path(scratch) / "memory.db", embeddings=None) as memory:
            fill(memory)
            memory.export("mei", folder / "2-facts.jsonl")
        (folder / "2-facts.db.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))
        with Memory(path, embeddings=None) as memory:
            spaces = [described(memory, space) for space in (None, "home", "club")]
            seen = {"preferences": memory.preferences("mei"), "spaces": spaces}
        (folder / "2-facts.json").write_text(json.dumps(seen, ensure_ascii=False, default=str) + "\n", encoding="utf-8")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
