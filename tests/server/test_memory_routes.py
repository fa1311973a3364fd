"""The routes for `Memory`'s methods, over a real socket."""

import asyncio
import json
import tempfile
from urllib.parse import quote

import httpx
import pytest

from tests.fakes import StrictModel, say, texts
from tests.server.serving import AUTHORIZED, KEY, serving
from turnkeep import Memory, build_graph
from turnkeep.memory import services_of
from turnkeep.server import create_app

CALL = {"id": "c1", "type": "function", "function": {"name": "locate", "arguments": '{"city": "成都"}'}}
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


@pytest.fixture
def api(memory):
    """Holds the key. A request with an `X-User` header and no key is that user's."""
    app = create_app(memory, None, api_key=KEY, user_of=lambda request: request.headers.get("x-user"))
    with serving(app) as origin, httpx.Client(base_url=f"{origin}/v1", headers=AUTHORIZED, timeout=30) as client:
        yield client


def got(response):
    assert response.status_code == 200, response.text
    return response.json()


def refusal(response):
    return response.status_code, response.json()["error"]["code"]


def ids(items):
    return [item["id"] for item in items]


def test_messages_come_back_as_they_were_added(api):
    messages = [
        {"id": "a", "role": "user", "name": "Mei", "content": [{"type": "text", "text": "Where?"}, PICTURE]},
        {"id": "b", "role": "assistant", "name": None, "content": "", "tool_calls": [CALL]},
        {"id": "c", "role": "tool", "name": "locate", "content": "Sichuan", "tool_call_id": "c1"},
        {"id": "d", "role": "assistant", "name": None, "content": "在四川。"},
    ]
    messages = [{**message, "created_at": "2025-03-01T10:00:00Z"} for message in messages]
    for added in (4, 0):
        assert got(api.post("/users/mei/threads/t1/messages", json={"messages": messages})) == {"added": added}
    assert got(api.get("/users/mei/threads/t1/messages")) == {"messages": messages, "has_more": False}
    assert got(api.get("/users/mei/threads/never/messages")) == {"messages": [], "has_more": False}


def test_a_block_that_no_model_could_be_sent_is_still_read_back(api):
    odd = [{"type": "image_url", "source": "elsewhere"}, {"type": "file"}]
    got(api.post("/users/mei/threads/t1/messages", json={"messages": [{"role": "user", "content": odd}]}))
    assert got(api.get("/users/mei/threads/t1/messages"))["messages"][0]["content"] == odd


def test_an_id_may_hold_any_character(api, memory):
    names = ["a/b", "a%2Fb", "梅/threads/x", "100% ?#&+ \n", "/"]
    for name in names:
        user, part = f"/users/{quote(name, safe='')}", quote(name, safe="")
        got(api.post(f"{user}/threads/{part}/messages", json={"messages": [{"role": "user", "content": name + "!"}]}))
        assert got(api.put(f"{user}/preferences/{part}", json={"value": 1})) == {"preferences": {name: 1}}
        assert got(api.get(f"{user}/threads/{part}"))["id"] == name
        assert texts(memory.history(name, name)) == [name + "!"]
    assert sorted(ids(got(api.get("/users"))["users"])) == sorted(names)


@pytest.mark.parametrize(
    ("route", "oldest"),
    [("/users", -1), ("/users/u0/threads", -1), ("/users/u0/threads/t0/messages", 0), ("/users/u0/facts", 0)],
)
def test_paging_gives_each_item_once(api, memory, route, oldest):
    for number in range(4):
        memory.add("u0", "t0", [("user", f"line {number}")])
        memory.add("u0", f"t{number}", [("user", "hello")] * bool(number))
        memory.add_fact("u0", f"Fact {number}")
        memory.add_fact(f"u{number}", "Fact 0")
    name = route.rpartition("/")[2]
    first = got(api.get(route, params={"limit": 2}))
    second = got(api.get(route, params={"limit": 2, "before": first[name][oldest]["id"]}))
    assert (first["has_more"], second["has_more"]) == (True, False)
    assert (first[name] + second[name] if oldest else second[name] + first[name]) == got(api.get(route))[name]
    for wrong in ({"limit": 0}, {"limit": 10**30}, {"before": "nothing"}, {"limt": 2}):
        assert refusal(api.get(route, params=wrong)) == (400, "invalid_request")


def test_a_thread_has_a_title_metadata_and_a_space(api, memory):
    memory.add("mei", "t1", [("user", "hello")], space="工作")
    changed = got(api.patch("/users/mei/threads/t1", json={"title": "Plans", "metadata": {"pinned": True}}))
    assert (changed["title"], changed["metadata"], changed["space"]) == ("Plans", {"pinned": True}, "工作")
    assert got(api.patch("/users/mei/threads/t1", json={"title": ""})) == {**changed, "title": "hello"}
    assert ids(got(api.get("/users/mei/threads", params={"space": "工作"}))["threads"]) == ["t1"]
    assert got(api.get("/users/mei/threads"))["threads"] == []
    assert got(api.get("/users/mei/spaces")) == {"spaces": ["工作"]}
    assert got(api.get("/users/mei/stats"))["messages"] == got(api.get("/stats"))["messages"] == 1
    assert refusal(api.patch("/users/mei/threads/never", json={"title": "x"})) == (404, "no_such_thread")


def test_recall_and_a_replys_context_give_their_results_fields(api, memory):
    said = {"id": "m", "role": "user", "content": "The spare key is under the mat.", "created_at": "2025-03-01T20:00Z"}
    memory.add("mei", "house", [said])
    for now, found in (("2025-03-02T12:00:00Z", ["m"]), ("2025-03-02T12:00:00+08:00", [])):
        recall = got(api.post("/users/mei/recall", json={"query": "yesterday", "max_tokens": 200, "now": now}))
        assert [hit["message_id"] for hit in recall["hits"]] == found and ("spare key" in recall["text"]) == bool(found)
    say(build_graph(StrictModel(), memory, memory_model=None), "Where is the spare key?")
    context = got(api.get("/users/mei/threads/t1/context"))
    assert (context["tokens"], context["hits"][0]["text"]) == (memory.context("mei", "t1").tokens, said["content"])
    assert refusal(api.get("/users/mei/threads/house/context?message_id=m")) == (404, "no_such_reply")


def test_facts_and_preferences_reach_the_profile(api):
    old = got(api.post("/users/mei/facts", json={"text": "I take warfarin", "kind": "safety"}))
    correction = {"text": "I take heparin", "replaces": old["id"], "valid_until": "2099-03-01T00:00:00Z"}
    new = got(api.post("/users/mei/facts", json=correction))
    assert got(api.get("/users/mei/facts"))["facts"] == [new] and new["valid_until"] == correction["valid_until"]
    assert ids(got(api.get("/users/mei/facts?history=true"))["facts"]) == [old["id"], new["id"]]
    got(api.put("/users/mei/preferences/nickname", json={"value": "小梅"}))
    assert got(api.get("/users/mei/preferences")) == {"preferences": {"nickname": "小梅"}}
    profile = got(api.get("/users/mei/profile"))["text"]
    assert "heparin" in profile and "小梅" in profile
    assert refusal(api.put("/users/mei/preferences/size", json={"value": [10**30]})) == (400, "invalid_request")
    assert got(api.delete("/users/mei/preferences/nickname")) == {"preferences": {}}


def test_learning_is_estimated_and_the_backlog_awaited(api, memory):
    memory.add("mei", "t1", [("user", "I moved to Leeds.")], extract=False)
    assert got(api.post("/users/mei/learn", json={"dry_run": True})) == vars(memory.learn("mei", dry_run=True))
    assert got(api.post("/flush")) == {"done": True}


def test_forget_previews_and_then_erases(api, memory):
    memory.add("mei", "t1", [("user", "My code is zx4417.")])
    preview = got(api.post("/users/mei/forget", json={"text": "zx4417", "dry_run": True}))
    assert preview["messages"][0]["remainder"] == "My code is […]."
    assert texts(memory.history("mei", "t1")) == ["My code is zx4417."]
    assert got(api.post("/users/mei/forget", json={"text": "zx4417"})) == preview
    assert texts(memory.history("mei", "t1")) == ["My code is […]."]


def test_a_forget_that_is_not_exactly_right_erases_nothing(api, memory):
    memory.add("mei", "t1", [("user", "hello")], space="work")
    for query, body in (
        ("", {}),
        ("", {"everything": True, "dryRun": True}),
        ("", {"everything": True, "dry_run": None}),
        ("?dry_run=true", {"everything": True}),
        ("?space=home", {"everything": True}),
        ("", {"everything": "false"}),
        ("", {"space": "work", "thread": "t2"}),
        ("", {"space": "work", "everything": False}),
        ("", {"space": "work", "text": None}),
        ("", {"thread_id": "t1", "message_id": None}),
        ("", {"thread_id": "t1", "message_id": ""}),
    ):
        assert refusal(api.post(f"/users/mei/forget{query}", json=body)) == (400, "invalid_request"), body
    assert texts(memory.history("mei", "t1")) == ["hello"]


def test_an_export_is_restored_by_an_upload_and_leaves_no_file(api, memory, tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    memory.add("mei", "t1", [("user", "我对花生过敏。" * 10_000)])
    before, exported = memory.history("mei", "t1"), api.get("/users/mei/export").content
    memory.forget("mei", everything=True)
    for added in (1, 0):
        report = got(api.post("/users/mei/import", content=exported, headers={"Content-Type": "application/json"}))
        assert (report["format"], report["added"]) == ("turnkeep", added)
    assert memory.history("mei", "t1") == before and not list(folder.iterdir())


def test_an_upload_is_only_ever_read_as_a_files_bytes(api, memory, tmp_path):
    (path := tmp_path / "chats.json").write_text(json.dumps([{"role": "user", "content": "hello"}]))
    for body in (str(path), json.dumps({"path": str(path)}), b"", b"\xff\0"):
        answer = api.post("/users/mei/import", content=body)
        assert answer.status_code == 400 and tempfile.gettempdir() + "/tmp" not in answer.text
    assert api.post("/users/mei/import", params={"path": str(path)}).status_code == 400
    assert api.get("/users/mei/export", params={"path": str(path)}).status_code == 400
    assert "--data-binary" in api.post("/users/mei/import", files={"file": path.read_bytes()}).text
    assert memory.threads("mei") == []
    chinese = json.dumps([{"role": "user", "content": "你好"}], ensure_ascii=False).encode("gbk")
    assert got(api.post("/users/mei/import?encoding=gbk&space=old", content=chinese))["added"] == 1
    assert [thread.title for thread in memory.threads("mei", space="old")] == ["你好"]


def operations(api):
    """Each route but the turn's, as a method and a path."""
    paths = api.get(api.base_url.join("/openapi.json")).json()["paths"]
    own = (path for path in paths if path.startswith(("/v1/users", "/v1/stats", "/v1/flush")))
    return [(method, path.removeprefix("/v1")) for path in own for method in paths[path]]


def test_one_user_reaches_no_other_by_any_route(api, memory):
    memory.add("other", "theirs", [("user", "I live in Oslo")])
    as_mei = {"Authorization": "", "X-User": "mei"}
    routes = operations(api)
    assert len(routes) > 20
    for method, path in routes:
        theirs = path.format(user="other", thread="theirs", key="k")
        assert refusal(api.request(method, theirs, json={}, headers=as_mei)) == (403, "wrong_user"), path
        if "{thread}" in path:
            body = {"messages": [{"role": "user", "content": "hi"}]} if method == "post" else {}
            answer = api.request(method, path.format(user="mei", thread="theirs"), json=body, headers=as_mei)
            assert refusal(answer) == (403, "thread_of_another_user"), path


def test_every_route_refuses_what_it_does_not_know(api):
    for method, path in operations(api):
        answer = api.request(method, path.format(user="mei", thread="t1", key="k"), params={"spce": "work"}, json={})
        assert answer.status_code == 400 and "spce" in answer.text, path


def test_no_route_uses_the_database_on_the_event_loop(path, monkeypatch):
    on_a_loop = []
    with Memory(path, embeddings=None) as memory:
        db = services_of(memory).db
        query = db.query
        monkeypatch.setattr(db, "query", lambda *sql: on_a_loop.append(asyncio._get_running_loop()) or query(*sql))
        app = create_app(memory, None, api_key=KEY)
        with serving(app) as origin, httpx.Client(base_url=f"{origin}/v1", headers=AUTHORIZED) as api:
            for method, route in operations(api):
                api.request(method, route.format(user="mei", thread="t1", key="k"), json={})
    assert on_a_loop and not any(on_a_loop)


@pytest.mark.parametrize("header", [{"X-Space": "work"}, {"X-Private": "true"}])
def test_a_chats_headers_are_refused_rather_than_ignored(api, memory, header):
    memory.add("mei", "t1", ["Hello"])
    forgotten = api.post("/users/mei/forget", json={"everything": True}, headers=header)
    said = {"messages": [{"role": "user", "content": "Between us"}]}
    added = api.post("/users/mei/threads/t2/messages", json=said, headers=header)
    assert refusal(forgotten) == refusal(added) == (400, "invalid_request")
    assert [thread.id for thread in memory.threads("mei")] == ["t1"]
