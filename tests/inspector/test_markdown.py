"""The tree that a reply's Markdown becomes."""

import random

import pytest

from turnkeep.inspector.markdown import MAX_MARKDOWN_CHARACTERS, parse, parse_passage
from turnkeep.inspector.views import sentence_around

REPLY = """## Plan for 周末\r
1. Take the **early** train, or `bus 7`.
2. See [the lake](https://example.org/lake) &amp; the \\*old\\* lake.

| Place | Cost |
|---|--:|
| lake \\| pier | 12 |

> It may rain.

```lake
lake = 1
\tlake += 2
```
"""


def elements(nodes, tag):
    for node in nodes:
        if not isinstance(node, str):
            yield from [node] if node.tag == tag else elements(node.children, tag)


def text_in(nodes):
    return "".join(node if isinstance(node, str) else text_in(node.children) for node in nodes)


def marked(text, passage):
    start = text.index(passage)
    return [text_in([mark]) for mark in elements(parse(text, (start, start + len(passage))), "mark")]


@pytest.mark.parametrize(
    ("passage", "shown"),
    [
        ("## Plan for 周末", ["Plan for 周末"]),
        ("Take the **early** train, or `bus", ["Take the ", "early", " train, or ", "bus"]),
        ("the \\*old\\* lake.", ["the *old* lake."]),
        ("&amp; the", ["& the"]),
        ("| lake \\| pier | 12 |\n\n> It may", ["lake | pier", "12", "It may"]),
        ("lake += 2", ["lake += 2"]),
        ("|---|--:|", []),
    ],
)
def test_a_passage_is_marked_where_it_stands(passage, shown):
    assert marked(REPLY, passage) == shown


def test_a_passage_alone_reads_as_it_does_in_the_whole():
    def alone(passage):
        return parse_passage(REPLY, (start := REPLY.index(passage), start + len(passage)))

    (numbered,), (table,), (code,) = alone("2. See [the lake]"), alone("12 |"), alone("lake += 2")
    assert (numbered.attributes, text_in([numbered])) == ({"start": "2"}, "See the lake")
    assert [text_in([cell]) for cell in elements([table], "td")] == ["lake | pier", "12"]
    assert (code.tag, text_in([code]), alone("|---|--:|")) == ("pre", "lake += 2", None)


def test_the_marked_one_of_two_equal_sentences_is_the_right_one():
    text = "Bring *poles*. Rest. Bring *poles*."
    (paragraph,) = parse(text, (text.rindex("Bring"), len(text)))
    assert not list(elements(paragraph.children[:2], "mark")) and text_in(paragraph.children[:3]).endswith("Rest. ")


def test_marking_never_changes_the_text():
    chance = random.Random(3)
    pieces = [*REPLY.split(" "), "\n", "\r", "\u2028", "\0", "![a *b*](http://x)", "    ", "***", "[r]: http://x\n"]
    for _ in range(300):
        text = " ".join(chance.choices(pieces, k=chance.randrange(12)))
        span = tuple(sorted(chance.choices(range(len(text) + 2), k=2)))
        assert text_in(parse(text, span)) == text_in(parse(text))


@pytest.mark.parametrize(
    "address",
    ["javascript:alert(1)", "JaVaScRiPt&colon;x", "data:image/png;base64,AA", "//example.org", "/api", "#/memory"],
)
def test_only_a_web_address_becomes_a_link(address):
    tree = parse(f"[a]({address}) ![b]({address}) <{address}> [c][r] [d](HTTP://example.org)\n\n[r]: {address}")
    assert [link.attributes for link in elements(tree, "a")] == [{"href": "HTTP://example.org"}]
    assert not list(elements(tree, "img")) and "[a](" in text_in(tree)


def test_nesting_never_loses_text():
    for depth in range(1, 30):
        for tree in (parse("> " * depth + "deep"), parse("- " * depth + "deep")):
            assert text_in(tree) == "deep" if tree else depth > 8


@pytest.mark.parametrize("formula", ["\\[\na*b*c\n=\n- \\{d\\}\n\\]", "$$\nx \\\\\n+ y\n$$", r"\[ a*b*c \]"])
def test_a_formula_on_its_own_lines_is_shown_as_written(formula):
    assert parse(f"So:\n{formula}\nDone") == [("p", {}, ["So:"]), ("pre", {}, [formula]), ("p", {}, ["Done"])]
    in_a_list = "1. So:\n   " + formula.replace("\n", "\n   ")
    assert list(elements(parse(in_a_list), "pre")) == [("pre", {}, [formula])]
    assert marked(f"So:\n{formula}\nDone", formula) == [formula]


@pytest.mark.parametrize("formula", [r"\(a*b*c\)", r"$\{a\}*b*c$", r"$$2*b*c\,$$"])
def test_a_formula_in_a_sentence_is_shown_as_written(formula):
    assert parse(f"其中{formula}是价格") == [("p", {}, [f"其中{formula}是价格"])]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (r"\[1\] *Smith*", "[1] Smith"),
        ("\\[\n*never* closed", "[never closed"),
        ("$5 or *just* 4$", "$5 or just 4$"),
        ("Set **$HOME** and **$PATH**", "Set $HOME and $PATH"),
        (r"`\(` and `\)`", r"\( and \)"),
    ],
)
def test_what_only_looks_like_a_formula_is_markdown(text, shown):
    assert text_in(parse(text)) == shown


def test_a_cell_can_break_its_line():
    (cell,) = elements(parse("| a |\n|---|\n| bus<br>walk `<br>` <br onload=x> |"), "td")
    assert cell.children == ["bus", ("br", {}, []), "walk ", ("code", {}, ["<br>"]), " <br onload=x>"]


def test_html_stays_text():
    html = '<div onclick="x"><script>alert(1)</script><!-- note --></div>'
    assert parse(html) == [("p", {}, [html])]


@pytest.mark.parametrize(
    ("text", "bold"),
    [
        ("**注意：**先关电源", ["注意："]),
        ("叫做**“青城”**的山，和**都江堰（水利）**一样", ["“青城”", "都江堰（水利）"]),
        ("**甲**和**乙**", ["甲", "乙"]),
        ("面积是 2 ** 3 再乘 4 ** 5", []),
        ("**Note:**x", []),
    ],
)
def test_bold_works_beside_chinese_punctuation(text, bold):
    assert [text_in([each]) for each in elements(parse(text), "strong")] == bold


@pytest.mark.parametrize(
    "text",
    [
        "> " * 500 + "deep",
        "*a " * 500 + "b* " * 500,
        "|a" * 300 + "\n" + "|-" * 300 + "\n|" * 300,
        "a" * (MAX_MARKDOWN_CHARACTERS + 1),
    ],
    ids=["quotes", "emphasis", "cells", "length"],
)
def test_what_would_swamp_the_page_is_left_unparsed(text):
    assert parse(text) is None


@pytest.mark.parametrize(
    ("quote", "text", "sentence"),
    [
        ("and shellfish", "Hi! I avoid nuts and shellfish, sadly. Any ideas?", "I avoid nuts and shellfish, sadly."),
        ("海鲜过敏", "你好。我对花生和海鲜过敏！怎么办？", "我对花生和海鲜过敏！"),
        ("Oslo. It", "Hi\nI moved to Oslo. It is cold.\nBye", "I moved to Oslo. It is cold."),
        ("gone", "It says something else now.", "gone"),
        ("cat", "x" * 999 + "cat" + "y" * 999, "…" + "x" * 240 + "cat" + "y" * 240 + "…"),
    ],
)
def test_a_quotation_is_widened_to_its_sentence(quote, text, sentence):
    assert sentence_around(quote, text) == sentence
