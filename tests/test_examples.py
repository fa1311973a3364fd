import io
import json
import runpy
import socket
import sys
import threading
from pathlib import Path

import httpx
import nbformat
import uvicorn
from nbclient import NotebookClient

from tests.learning.telling import fact
from tests.providers.server import KEY, Provider, Reply

EXAMPLES = Path(__file__).parents[1] / "examples"


def outputs_of(name):
    """Run a notebook in a real kernel."""
    notebook = NotebookClient(nbformat.read(EXAMPLES / name, as_version=4), timeout=300).execute()
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def test_the_tour():
    outputs = outputs_of("tour.ipynb")
    printed = "".join(output.get("text", "") for output in outputs)
    assert "“我叫小梅，对花生过敏”" in printed and "Suzhou (superseded)" in printed
    context, before, after = (output.data["text/html"] for output in outputs if "data" in output)
    assert "<th>recalled</th>" in context and "4821" in before and "lock code is […]" in after


def test_the_experiment():
    plot, table = (output.data for output in outputs_of("policies.ipynb") if "data" in output)
    assert "image/png" in plot
    assert "| default | ✓ | ✓ | ✓ | ✓ | ✓ |" in table["text/markdown"]
    assert "| window(3) | – | – | – | – | ✓ |" in table["text/markdown"]


def test_the_news_assistant(monkeypatch, capsys):
    Path("feed.xml").write_text("<rss><channel><item><title>A comet returns</title></item></channel></rss>")
    main = runpy.run_path(str(EXAMPLES / "news.py"))["main"]
    calls = [("read_feed", {"path": path}) for path in ("feed.xml", "../feed.xml")]
    learned = json.dumps({"facts": [fact("interested in astronomy", interest="astronomy")]})
    replies = iter([Reply(), Reply(calls=calls), Reply("Look up tonight.")])
    with Provider(answer=lambda body: next(replies) if "tools" in body else Reply(learned)) as provider:
        for name, value in {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": KEY, "MODEL_NAME": "m"}.items():
            monkeypatch.setenv(name, value)
        for thread, line in (("one", "I'm interested in astronomy."), ("two", "What's new in feed.xml?")):
            monkeypatch.setattr(sys, "stdin", io.StringIO(line))
            main("reader", thread)
    system, *_, story, refusal = (message["content"] for message in provider.requests[-1]["messages"])
    assert "astronomy" in system and story == "A comet returns" and "working directory" in refusal
    assert capsys.readouterr().out.endswith("Look up tonight.\n")


def test_the_chat_backend(monkeypatch):
    with Provider() as provider, socket.create_server(("127.0.0.1", 0)) as listener:
        for name, value in {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": KEY, "MODEL_NAME": "m"}.items():
            monkeypatch.setenv(name, value)
        server = uvicorn.Server(
            uvicorn.Config(runpy.run_path(str(EXAMPLES / "chat_backend.py"))["app"], log_config=None)
        )
        (serving := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        try:
            with httpx.Client(base_url=address, headers={"User": "mei"}, timeout=60, trust_env=False) as client:
                use_the_backend(client, provider)
        finally:
            server.should_exit = True
            serving.join()


def use_the_backend(client, provider):
    def prompt_after(thread, text, **more):
        assert client.post(f"/threads/{thread}/messages", json={"text": text, **more}).text == "Noted, thank you."
        return str(provider.requests[-1])

    prompt_after("a", "I am allergic to sesame.")
    assert "sesame" not in prompt_after("b", "I live in Lima. What am I allergic to?", private=True)
    provider.script = [Reply(story := "On and on it went. " * 20_000)]
    with client.stream("POST", "/threads/c/messages", json={"text": "Tell a story"}) as response:
        next(response.iter_text())
    prompt = prompt_after("c", "Where do I live?")
    assert "sesame" in prompt and "Lima" not in prompt
    _, cut, *rest = client.get("/threads/c/messages").json()
    assert cut["cut"] and story.startswith(cut["text"]) and cut["text"] != story and not rest[1]["cut"]

    client.patch("/threads/a", json={"title": "Food"})
    listed = [(thread["title"], thread["private"]) for thread in client.get("/threads").json()]
    assert listed == [("Tell a story", False), ("I live in Lima. What am I allergic to?", True), ("Food", False)]
    assert client.post("/threads/a/messages", json={"text": "hi"}, headers={"User": "eve"}).status_code == 403
    assert "3 threads" in client.delete("/me").json()["erased"] and client.get("/threads").json() == []
