import random

import pytest

from turnkeep.recall.passages import spans
from turnkeep.recall.terms import terms
from turnkeep.text import simplified, without_base64


def test_terms_are_normalised_segmented_and_stemmed():
    assert terms("I bought the CAFÉ's ｃａｋｅｓ，我对花生过敏") == ["buy", "cafe", "cake", "花生", "过敏"]


@pytest.mark.parametrize(
    ("said", "asked"),
    [
        ("我对花生过敏", "花生"),
        ("我养了只猫叫豆豆", "我的猫"),  # the segmenter reads 猫叫 as one word
        ("我的护照快过期了", "護照"),
        ("我的護照快過期了", "护照"),
        ("我太太是护士", "太太"),
        ("我在云杉书局上班", "云杉书局"),
        ("我用iPhone15拍照", "ＩＰＨＯＮＥ"),
        ("My order is AB-1234", "ab1234"),
        ("My order is AB1234", "AB-1234"),
        ("Write to mei@example.com", "mei@example.com"),
        ("It cost 12,500 euros", "12500"),
        ("We met at the Café Müller", "cafe muller"),
        ("I live in Łódź", "lodz"),
        ("Die Straße ist lang", "STRASSE"),
        ("I bought two bicycles", "When did I buy a bicycle?"),
        ("東京でラーメンを食べました", "ラーメン"),
        ("저는 서울에서 일해요", "서울"),
        ("Я живу в Москве", "москве"),
        ("मुझे किताब पसंद है", "किताब"),
        ("I write C++ and C#", "c++"),
        ("the tulips are out", '"tulips" AND NOT (x* OR NEAR/2) \'; -- %'),
    ],
)
def test_text_is_found_as_people_type_it(shelf, said, asked):
    shelf.scatter("Nothing to see", said, "今天生意不错")
    assert shelf.found(asked) == [said]


def test_passages_cover_any_text_and_stay_small():
    chance = random.Random(0)
    pieces = ["word ", "A sentence ends. ", "汉字", "句子。", "\n", " " * 300, "x" * 500, "😀", ", "]
    for _ in range(300):
        text = "".join(chance.choices(pieces, chance.choices(range(1, 20), k=len(pieces)), k=chance.randrange(200)))
        parts = [text[start:stop] for start, stop in spans(text)]
        assert "".join("".join(parts).split()) == "".join(text.split())
        assert all(part == part.strip() and 0 < len(without_base64(part).encode()) <= 720 for part in parts)


def test_passages_end_with_their_sentences():
    for sentence in ("This one has a handful of words in it. ", "这一句话里有好几个字。"):
        text = sentence * 100
        assert {text[start:stop].replace(sentence.strip(), "").strip() for start, stop in spans(text)} == {""}


def test_both_chinese_scripts_simplify_alike_and_keep_their_positions():
    assert simplified("妳的護照在裡面, café 😀\0\ud800") == "你的护照在里面, café 😀\0\ud800"
    everything = "".join(map(chr, range(0x3000, 0xA100)))
    once = simplified(everything)
    assert (len(once), simplified(once)) == (len(everything), once)
