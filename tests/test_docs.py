"""The docs' Python runs, each page in one namespace, and prints what the page says it prints."""

import re
from pathlib import Path

import pytest

from tests.providers.sdks import EveryProvider
from tests.providers.server import KEY, Provider

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
DATE = re.compile(r"\d{4}-\d\d-\d\d")


def other_sdks(url):
    anthropic = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY}
    return {**anthropic, "GOOGLE_GEMINI_BASE_URL": url, "GOOGLE_API_KEY": KEY, "GOOGLE_GENAI_USE_VERTEXAI": "false"}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_examples_run(page, capsys, monkeypatch):
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    with EveryProvider() if page.name == "sdks.md" else Provider() as provider:
        for block in BLOCK.finditer(text):
            code, printed = block.groups()
            if "<!-- needs a model -->" in text[: block.start()]:
                for name, value in {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": KEY, "MODEL_NAME": "m"}.items():
                    monkeypatch.setenv(name, value)
                for name, value in other_sdks(provider.url).items():
                    monkeypatch.setenv(name, value)
            exec(compile(code, page.name, "exec"), namespace)
            out = capsys.readouterr().out
            if printed:
                assert DATE.sub("DATE", out) == DATE.sub("DATE", printed)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
