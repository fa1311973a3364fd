import io
import runpy
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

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
    with Provider() as provider:
        for name, value in {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": KEY, "MODEL_NAME": "m"}.items():
            monkeypatch.setenv(name, value)
        calls = [("read_feed", {"path": path}) for path in ("feed.xml", "../feed.xml")]
        provider.script = [Reply(), Reply(calls=calls), Reply("Look up tonight.")]
        for thread, line in (("one", "I'm interested in astronomy."), ("two", "What's new in feed.xml?")):
            monkeypatch.setattr(sys, "stdin", io.StringIO(line))
            main("reader", thread)
    system, *_, story, refusal = (message["content"] for message in provider.requests[2]["messages"])
    assert "astronomy" in system and story == "A comet returns" and "working directory" in refusal
    assert capsys.readouterr().out.endswith("Look up tonight.\n")
