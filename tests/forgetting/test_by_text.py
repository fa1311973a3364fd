"""A text goes as whole words, however it is written. Nothing else does."""

import json

import pytest

from tests.fakes import texts
from tests.forgetting.stored import everything_in
from turnkeep import UsageError
from turnkeep.forgetting.matcher import TextMatcher, without
from turnkeep.forgetting.redaction import Redaction

IMAGE = "data:image/png;base64,AAAA/Zoe+AAAA"


@pytest.mark.parametrize(
    ("forgotten", "text", "left"),
    [
        ("peanut", "Peanuts, PEANUT butter", "Peanuts, […] butter"),
        ("William", "William Williams", "[…] Williams"),
        ("Don", "Don, don't", "[…], don't"),
        ("Jose", "Jose, José, Jose\u0301", "[…], José, Jose\u0301"),
        ("Иван", "иван, Иванов", "[…], Иванов"),
        ("ab12", "code ＡＢ１２!", "code […]!"),
        ("café noir", "a cafe\u0301\n  noir here", "a […] here"),
        ("straße", "STRASSE 5, Straße 6", "[…] 5, […] 6"),
        ("Ann", "Ann's planning, ann_lee, 和Ann说", "[…]'s planning, […]_lee, 和[…]说"),
        ("I'm ill", "I’m ill today", "[…] today"),
        ("a.*b%", "a.*b% but not axxb", "[…] but not axxb"),
        ("42", "42, 3.42, 42.5, 42,000, 2042, 4 2, 42nd. 42.", "[…], 3.42, 42.5, 42,000, 2042, 4 2, 42nd. […]."),
        ("1234", "$1,234 or 9912345", "$[…] or 9912345"),
        ("13812345678", "138 1234 5678, 138-1234-5678, 138.1234.5678", "[…], […], […]"),
        ("13812345678", "+8613812345678 +86 138 1234 5678 913812345678", "+86[…] +86 […] 913812345678"),
        ("138-1234-5678", "电话１３８１２３４５６７８。", "电话[…]。"),
        ("4155550134", "Call (415) 555-0134 now", "Call […] now"),
        ("(415) 555-0134", "415.555.0134 or tel4155550134", "[…] or tel[…]"),
        ("123456", "123 456; 1234.56; 1, 2, 3, 4, 5, 6", "[…]; 1234.56; 1, 2, 3, 4, 5, 6"),
        ("123456", "12:34:56 | 123 | 456 | 1,2,3,4,5,6 001123456 1234.56.", None),
        ("123456", "[123,456]", None),
        ("0612345678", "06.12.34.56.78 or +33 6 12 34 56 78", "[…] or +33 […]"),
        ("13812345678", "008613812345678, 138,1234,5678", "0086[…], […]"),
        ("+1 (415) 555-0134", "415-555-0134, +14155550134, 555-0134", "[…], +[…], 555-0134"),
        ("+8613812345678", "手机138 1234 5678", "手机[…]"),
        ("+44 (0)20 7946 0958", "020 7946 0958 or +442079460958", "[…] or +44[…]"),
        ("0123456", "123456", None),
        ("10.1.11.100", "10.1.11.100:80, 10.11.1.100", "[…]:80, 10.11.1.100"),
        ("ann@x.com", "mary.ann@x.com, ann@x.com.au, ann@x.com.", "mary.ann@x.com, ann@x.com.au, […]."),
        (r"C:\Users\Zoe", json.dumps({"home": r"C:\Users\Zoe"}), '{"home": "[…]"}'),
        ('p"w\\d', json.dumps(json.dumps('a p"w\\d b')), '"\\"a […] b\\""'),
        ('"name": "Zoe"', '{"name": "Zoe", "n": 1}', '{[…], "n": 1}'),
        ("José Lee", "/find?q=Jos%c3%a9+Lee&n=1", "/find?q=[…]&n=1"),
        ("José García", "Jos%C3%A9+Garc%C3%ADa", "[…]"),
        ("ann@x.com", "__ann@x.com__", "__[…]__"),
        ("width height", "width+height", None),
        ("DE89 3704 0044", "de8937040044", "[…]"),
        ("忧郁症", "我有憂鬱症", "我有[…]"),
        ("憂鬱症", "我有忧郁症", "我有[…]"),
        ("花生", "花生酱和棉花生产", "[…]酱和棉花生产"),
        ("小梅", "小梅花了钱", "[…]花了钱"),
        ("猫", "熊猫和我的猫", "熊猫和我的[…]"),
        ("在用iPhone", "我 在用  iPhone 15", "我 […] 15"),
        ("哈哈", "哈哈哈！", "[…]！"),
        ("花生", '{"food": "\\u82b1\\u751F"}', '{"food": "[…]"}'),
        ("Zoe", json.dumps("Hi\nZoe\tZoey"), '"Hi\\n[…]\\tZoey"'),
        ("Zoë 🙂", json.dumps(json.dumps("a\nZoë 🙂")), '"\\"a\\\\n[…]\\""'),
        ("nancy", r"C:\Users\nancy\notes", r"C:\Users\[…]\notes"),
        ("Zoe Lee", "/find?q=Zoe%20Lee&n=1", "/find?q=[…]&n=1"),
        ("Zoe", f"{IMAGE} is Zoe", f"{IMAGE} is […]"),
    ],
)
def test_a_text_is_found_however_it_is_written_and_by_its_hash_too(forgotten, text, left):
    redaction, left = Redaction(TextMatcher([forgotten])), left or text
    assert redaction.state(text) == left
    assert Redaction.from_hashed(redaction.hashed(())).state(text) == left
    assert f'"{forgotten}"' not in redaction.hashed(())


@pytest.mark.parametrize(
    ("text", "near"), [("Alice", "malice"), ("Chris", "Christmas"), ("1234", "9912345"), ("42", "2042")]
)
def test_longer_words_are_left_and_listed(memory, text, near):
    other = "No malice at Christmas. Order 9912345 ships in 2042."
    memory.add("mei", "t1", [("user", other), ("user", f"It is {text}.")])
    preview = memory.forget("mei", text=text, dry_run=True)
    assert preview.near_matches == (near,) and str(preview) == "1 message"
    assert memory.forget("mei", text=text) == preview
    assert texts(memory.history("mei", "t1")) == [other, "It is […]."]
    again = memory.forget("mei", text=text)
    assert not again and again.near_matches == (near,)


@pytest.mark.parametrize(
    ("text", "said", "near"),
    [
        ("José García", "Ask Jose Garcia", "Jose Garcia"),
        ("Zoe Lee", "Open zoe_lee.pdf", "zoe_lee"),
        ("O'Brien", "Mr OBrien", "OBrien"),
        ("14 Mill Lane, Leeds", "To 14 Mill Lane Leeds.", "14 Mill Lane Leeds"),
        ("建国路88号，3楼", "寄到建國路88號3樓", "建國路88號3樓"),
        ("ann@x.com", "Write to mary.ann@x.com.", "mary.ann@x.com"),
    ],
)
def test_another_spelling_is_left_and_listed(memory, text, said, near):
    memory.add("mei", "t1", [("user", said)])
    erased = memory.forget("mei", text=text)
    assert not erased and erased.near_matches == (near,)


def test_the_rest_of_a_preference_stays(memory):
    for key, value in {"avoid": "花生和海鲜", "snack": "花生", "shop": ["花生", "茶"], "empty": ""}.items():
        memory.set_preference("mei", key, value)
    assert memory.forget("mei", text="花生").preferences == ("avoid", "shop", "snack")
    assert memory.preferences("mei") == {"avoid": "[…]和海鲜", "shop": ["茶"], "empty": ""}


@pytest.mark.parametrize("everything", [1, "false", "true", None])
@pytest.mark.parametrize("text", [{}, {"text": "x"}])
def test_everything_must_be_true_or_false(memory, everything, text):
    memory.add("mei", "t1", [("user", "x and y")])
    with pytest.raises(UsageError, match="True or False"):
        memory.forget("mei", everything=everything, **text)
    assert texts(memory.history("mei", "t1")) == ["x and y"]


def test_a_threads_title_and_metadata_are_reached(memory, url):
    memory.add("mei", "t1", [("user", "Hello")])
    memory.update_thread("mei", "t1", title="A gift for Zoe", metadata={"Zoe": {"for": "zoe"}, "pinned": True})
    assert str(memory.forget("mei", text="Zoe")) == "1 title" and "zoe" not in everything_in(url).lower()
    (thread,) = memory.threads("mei")
    assert (thread.title, thread.metadata) == ("A gift for […]", {"[…]": {"for": "[…]"}, "pinned": True})


def test_a_forgotten_user_is_not_stored_again(memory, url):
    memory.add("zed@example.com", "t1", [("user", "Hello")])
    memory.forget("zed@example.com", everything=True)
    for target in ({"text": "x"}, {"fact_id": "f"}, {"message_id": "m"}, {"thread_id": "t1"}, {"everything": True}):
        assert not memory.forget("zed@example.com", **target)
    assert "zed@example" not in everything_in(url)


@pytest.mark.parametrize(
    ("text", "stored", "left"),
    [
        ("O'Brien", "<td>O&#39;Brien</td> &amp; co", "<td>[…]</td> &amp; co"),
        ("José", "Jos&amp;eacute; called", "[…] called"),
        ("O'Brien", r"name = 'O\'Brien'", "name = '[…]'"),
        ("zx884213", "\x1b[31mzx884213\x1b[0m failed", "\x1b[31m[…]\x1b[0m failed"),
    ],
)
def test_a_text_is_found_in_a_pages_or_a_terminals_escapes(memory, text, stored, left):
    memory.add("mei", "t1", [("user", "Look it up"), ("assistant", stored)])
    memory.forget("mei", text=text)
    assert memory.history("mei", "t1")[1].text == left


@pytest.mark.parametrize("unit", ["ha ", "7", "好"])
def test_a_text_of_100_kb_that_repeats_itself_is_not_matched_at_every_word(unit):
    text = (unit * (100_000 // len(unit.encode()))).strip()
    said, plain = f"Start {text} {text} {unit * 10}", TextMatcher([text])
    for matcher in (plain, TextMatcher.unsealed(plain.sealed())):
        assert len(spans := set(matcher.spans(said))) == 2
        assert without(said, spans).replace(" ", "") == f"Start[…][…]{unit.strip() * 10}"
    assert not plain.spans(f"{text[:-50]} x {text[:-50]}")


def test_a_long_text_goes_even_if_it_ends_inside_a_word(memory):
    text = " ".join(f"word{number}" for number in range(10_000))
    memory.add("mei", "t1", [("user", f"First {text}ish last"), ("user", text[:-1])])
    assert str(memory.forget("mei", text=text)) == "1 message"
    assert texts(memory.history("mei", "t1")) == ["First […]ish last", text[:-1]]
