"""The docs' Python runs, each page in one namespace, and prints what the page says it prints."""

import re
from pathlib import Path

import pytest

import turnkeep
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


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)
    headings = re.findall(r"^#+ (.+)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def leads_somewhere(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)]+)", page.read_text("utf-8"))
    assert [link for link in links if not leads_somewhere(link)] == []


@pytest.mark.parametrize("readme", ["README.md", "README.zh.md"])
def test_the_readme_links_to_every_page(readme):
    text = (ROOT / readme).read_text("utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in text] == []


def test_the_docs_name_every_public_function_and_command():
    words = set(re.findall(r"\w+", "".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))))
    public = (ROOT / "tests" / "public_api.txt").read_text("utf-8")
    names = re.findall(r"^(?:\w+\.)?(\w+)\(", public, re.MULTILINE) + re.findall(
        r"^turnkeep (\w+)", public, re.MULTILINE
    )
    assert names and {*names, *turnkeep.__all__} - words == set()
