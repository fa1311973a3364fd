"""Who may call the server, and for whom."""

import asyncio
import threading

import httpx
import pytest
from fastapi import FastAPI, HTTPException

from tests.fakes import StrictModel, texts
from tests.server.serving import AUTHORIZED, KEY, serving
from turnkeep import Memory, UsageError
from turnkeep.server import create_app
from turnkeep.server.callers import PathId, User

CHAT = "/v1/chat/completions"
HELLO = {"user": "mei", "messages": [{"role": "user", "content": "Hello"}]}


def signed_in(request):
    if request.cookies.get("name") == "banned":
        raise HTTPException(403, "this account is closed")
    return request.cookies.get("name")


async def signed_in_async(request):
    return signed_in(request)


def fault(response):
    error = response.json()["error"]
    assert set(error) == {"message", "type", "param", "code"}
    return response.status_code, error["code"]


@pytest.fixture(scope="module")
def http():
    with Memory(":memory:", embeddings=None) as memory:
        app = create_app(memory, StrictModel(), api_key=KEY, memory_model=None, max_body_bytes=1000)

        @app.get("/echo/{user}/{thread}")
        def echo(user: User, thread: PathId):
            return [user, thread]

        @app.get("/fail")
        def fail():
            raise KeyError("zx884213")

        with serving(app) as origin, httpx.Client(base_url=origin, headers={"X-Thread-Id": "t1"}) as http:
            yield http


@pytest.mark.parametrize(
    "authorization", [None, "Bearer", f"Bearer {KEY}x", KEY, f"Basic {KEY}", "Bearer 钥匙".encode()]
)
def test_every_route_but_two_needs_the_key(http, authorization):
    headers = {"Authorization": authorization} if authorization else {}
    paths = http.get("/openapi.json").json()["paths"]
    for path in paths.keys() - {"/health"}:
        for method in paths[path]:
            assert fault(http.request(method, path, headers=headers)) == (401, "invalid_api_key")
    assert http.get("/health", headers=headers).json() == {"status": "ok"}


@pytest.mark.parametrize("origin", ["https://example.com", "null", "http://127.0.0.1"])
def test_a_page_of_another_origin_is_refused(http, origin):
    for method in ("POST", "OPTIONS"):
        response = http.request(method, CHAT, json=HELLO, headers={**AUTHORIZED, "Origin": origin})
        assert fault(response) == (403, "wrong_origin") and "access-control-allow-origin" not in response.headers
    own = http.post(CHAT, json=HELLO, headers={**AUTHORIZED, "Origin": str(http.base_url)})
    assert own.status_code == 200 and own.headers["cache-control"] == "no-store"


@pytest.mark.parametrize("has_length", [True, False])
def test_a_body_over_the_limit_is_refused(http, has_length):
    body, headers = b" " * 3_000_000, {**AUTHORIZED, "Content-Type": "application/json"}
    response = http.post(CHAT, content=body if has_length else iter([body]), headers=headers)
    assert fault(response) == (413, "body_too_large") and "1,000 bytes" in response.text


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"\xff\xfe{", b"[" * 999])
def test_a_body_that_is_no_json_object_is_refused(http, body):
    response = http.post(CHAT, content=body, headers={**AUTHORIZED, "Content-Type": "application/json"})
    assert fault(response) == (400, "invalid_json")


def test_other_errors_have_the_same_shape_and_quote_nobody(http, caplog):
    assert fault(http.get("/v1/nothing", headers=AUTHORIZED)) == (404, "not_found")
    assert fault(http.get(CHAT, headers=AUTHORIZED)) == (405, "method_not_allowed")
    assert fault(response := http.get("/fail", headers=AUTHORIZED)) == (500, "internal_error")
    assert "KeyError" in caplog.text and "zx884213" not in caplog.text + response.text


def test_an_id_in_a_path_may_hold_any_character(http):
    assert http.get("/echo/a%2Fb%252F/%E4%BC%9A%3F", headers=AUTHORIZED).json() == ["a/b%2F", "会?"]
    assert fault(http.get("/echo/%FF/t", headers=AUTHORIZED)) == (400, "invalid_request")


@pytest.mark.parametrize("user_of", [signed_in, signed_in_async])
def test_a_mounted_app_keeps_each_caller_to_one_user(memory, user_of):
    site, model = FastAPI(), StrictModel()
    site.mount("/memory", create_app(memory, model, user_of=user_of, memory_model=None, origins=["https://app.test"]))
    with serving(site) as origin, httpx.Client(base_url=f"{origin}/memory") as http:

        def chat(name, thread_id, **body):
            headers = {"Cookie": f"name={name}" * bool(name), "X-Thread-Id": thread_id, "Origin": "https://app.test"}
            return http.post(CHAT, json={"messages": HELLO["messages"], **body}, headers=headers)

        assert chat("mei", "t1").is_success and chat("eve", "t2", user="eve").is_success
        assert fault(chat("eve", "t3", user="mei")) == (403, "wrong_user")
        assert fault(chat("eve", "t1")) == (403, "thread_of_another_user")
        assert fault(chat(None, "t3", user="mei")) == (401, "not_signed_in")
        assert fault(chat("banned", "t3")) == (403, "forbidden")
        assert http.get("/health").is_success
    assert len(model.requests) == 2 and [thread.id for thread in memory.threads("mei")] == ["t1"]


def test_a_browser_lets_only_a_named_origin_call(memory):
    with serving(create_app(memory, None, api_key=KEY, origins=["https://app.test"])) as origin:
        for site, allowed in (("https://app.test", "https://app.test"), ("https://other.test", None)):
            asking = {"Access-Control-Request-Method": "GET", "Access-Control-Request-Headers": "authorization"}
            preflight = httpx.options(f"{origin}/v1/models", headers={"Origin": site, **asking})
            response = httpx.get(f"{origin}/v1/models", headers={"Origin": site, **AUTHORIZED})
            for each in (preflight, response):
                assert (each.is_success, each.headers.get("access-control-allow-origin")) == (bool(allowed), allowed)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"api_key": ""},
        {"api_key": "two words"},
        {"api_key": KEY, "origins": "*"},
        {"api_key": KEY, "origins": ["*"]},
    ],
)
def test_an_app_is_never_open_by_mistake(memory, options):
    with pytest.raises(UsageError):
        create_app(memory, None, **options)


def test_many_streams_wait_side_by_side_with_no_thread_each_and_none_is_crossed(memory):
    everyone, threads, before = asyncio.Barrier(100), [], threading.active_count()

    class Meeting(StrictModel):
        async def _astream(self, messages, *arguments, **options):
            await asyncio.wait_for(everyone.wait(), 120)
            threads.append(threading.active_count() - before)
            for chunk in self._stream(messages):
                yield chunk
                await asyncio.sleep(0)

    model = Meeting(reply=lambda messages: f"You said {messages[-1].text.split()[-1]} to me")

    async def main(origin):
        async with httpx.AsyncClient(base_url=origin, headers=AUTHORIZED, timeout=None) as http:

            def chat(name):
                body = {"user": name, "stream": True, "messages": [{"role": "user", "content": name}]}
                return http.post(CHAT, json=body, headers={"X-Thread-Id": name})

            return await asyncio.gather(*(chat(f"u{number}") for number in range(100)))

    with serving(create_app(memory, model, api_key=KEY, memory_model=None)) as origin:
        responses = asyncio.run(main(origin))
    for number, response in enumerate(responses):
        assert f'"u{number} "' in response.text and response.text.endswith("data: [DONE]\n\n")
        assert texts(memory.history(f"u{number}", f"u{number}")) == [f"u{number}", f"You said u{number} to me"]
    assert max(threads) < 56
