"""Files as they are really saved, and files that are broken."""

import contextlib
import gzip
import io
import json
import random
import re
import tracemalloc
import zipfile
from collections import Counter

import pytest

from tests.transfer.samples import FORMATS, chat, chatgpt, claude, dumped, lines, node, texts_of
from turnkeep.errors import StorageError, UsageError
from turnkeep.memory import services_of
from turnkeep.transfer.readers import files, jsonstream, spool
from turnkeep.transfer.readers.detect import conversations_in

TEXTS = ["我住在苏州，对花生过敏。", "Noted"]


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content if isinstance(content, str | bytes) else dumped(content))
    return buffer.getvalue()


@pytest.mark.parametrize("name", ["chatgpt", "langchain-js", "openai lines", "claude-code", "cursor"])
def test_every_way_of_saving_gives_the_same(memory, load, name):
    text = FORMATS[name](*TEXTS)
    copies = [text.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "gbk")]
    copies += [text.replace("\n", end) for end in ("\r\n", "\r", "\n \n\n")]
    copies += [gzip.compress(text.encode()), zipped({"chats/mine.JSON": text, "__MACOSX/._mine.json": "x"})]
    for number, copy in enumerate(copies):
        load(copy, f"user{number}")
        assert texts_of(memory, f"user{number}") == [TEXTS]


def test_gbk_is_noticed_after_megabytes_of_ascii(memory, load):
    load((" " * 3_000_000 + dumped(chat(*TEXTS))).encode("gbk"))
    assert texts_of(memory) == [TEXTS]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Grüße aus München", "cp1252"),
        ("Herr Müller wohnt in Köln, où l’été est très doux. " * 30, "cp1252"),
        ("Some English. " * 3000 + "我住在苏州，对花生过敏。" + " And more." * 3000, "gb18030"),
        ("我住在苏州，对花生过敏。" * 6000, "gb18030"),
        ("😀 我住在苏州" * 6000, "utf-16"),
        ("Why does é show as Ã©, and ü as Ã¼?", "utf-8"),
        ("Привет, как дела? Я живу в Москве и работаю врачом. " * 4, "cp1251"),
        ("こんにちは、元気ですか。私は東京に住んでいます。" * 4, "cp932"),
        ("안녕하세요 저는 서울에 살고 있습니다. " * 4, "cp949"),
        ("我住在台北，對花生過敏，請記住這件事。" * 4, "big5"),
    ],
    ids=range(10),
)
def test_the_encoding_is_detected_and_reported(memory, load, text, encoding):
    assert load(dumped(chat(text)).encode(encoding)).encoding == encoding
    assert texts_of(memory) == [[text]]


def test_a_named_encoding_overrides_the_guess(memory, load):
    content = dumped(chat("Привет")).encode("cp1251")
    for encoding, cause in {"utf-8": "byte 30 .* save it as UTF-8", "hex": "not an enc", "nope": "not an enc"}.items():
        with pytest.raises(UsageError, match=cause):
            load(content, encoding=encoding)
    assert load(content, encoding="Windows-1251").encoding == "cp1251"
    assert texts_of(memory) == [["Привет"]]


def test_one_bad_byte_does_not_turn_utf8_into_gbk(load):
    content = dumped(chat("été, déjà, XX")).encode()
    with pytest.raises(UsageError, match=f"byte {content.index(b'XX')} is not valid UTF-8"):
        load(content.replace(b"XX", b"\xe9l"))


@pytest.mark.parametrize("write", [chatgpt, claude])
def test_a_zip_is_read_in_all_its_parts_with_progress(memory, load, write):
    members = {f"export/conversations-00{number}.json": [write(f"c{number}", f"text {number}")] for number in (1, 0)}
    steps = []
    load(
        zipped({**members, "shared_conversations.json": [1], "users.json": [1]}), progress=lambda *at: steps.append(at)
    )
    assert texts_of(memory) == [["text 0"], ["text 1"]]
    total = sum(len(dumped(member)) for member in members.values())
    assert steps == sorted(steps)
    assert steps[0] == (total // 2, total)
    assert steps[-1] == (total, total)


def test_the_privacy_portals_zip_of_zips_is_read(memory, load):
    parts = [
        {"conversations-000.json": [chatgpt("c1", "one")]},
        {"a.png": "x"},
        {"conversations.json": [chatgpt("c2", "two")]},
    ]
    inner = {f"User Online Activity/Conversations__ab-part-000{n}.zip": zipped(part) for n, part in enumerate(parts)}
    load(zipped({**inner, "User Online Activity/Files__ab.zip": "damaged", "Contact Info/contact.json": {"a": 1}}))
    assert texts_of(memory) == [["one"], ["two"]]


def test_claudes_manifest_says_which_file_to_fetch_and_shows_no_link(load):
    files = [
        {"category": kind, "filename": f"{kind}-000.zip", "export_url": "https://example.com/secret"}
        for kind in ("projects", "conversations")
    ]
    with pytest.raises(UsageError, match=r"export_url of conversations-000\.zip") as refusal:
        load({"version": "1.0", "data_files": files})
    assert "secret" not in str(refusal.value)


BAD_ENTRIES = [
    {"title": "No mapping", "conversation_id": "bad"},
    {**chatgpt("bad", "x"), "mapping": None},
    {**chatgpt("bad", "x"), "create_time": float("nan")},
    {**chatgpt("bad", "x"), "mapping": {"1": node(None, "user", "x", at=float("nan"))}},
    {**chatgpt("bad", "x"), "conversation_id": ["bad"]},
    {"messages": [*chat("x"), {"role": "user"}]},
    None,
]


@pytest.mark.parametrize("position", range(3))
@pytest.mark.parametrize("bad", BAD_ENTRIES, ids=range(len(BAD_ENTRIES)))
def test_a_bad_conversation_is_counted_and_costs_no_other(memory, load, caplog, bad, position):
    entries = [chatgpt("c1", "one"), chatgpt("c2", "two")]
    entries.insert(position, bad)
    assert load(entries).skipped == {"entry that could not be read": 1}
    assert texts_of(memory) == [["one"], ["two"]]
    assert re.search(r"skipped .*file0: line 1, column \d+: \w", caplog.text)
    assert load(entries).already_there == 2


@pytest.mark.parametrize(
    "content",
    [zipped({f"conversations-00{number}.json": "[]" + " " * 6000 for number in (0, 1)}), gzip.compress(b" " * 12_000)],
    ids=["zip", "gzip"],
)
def test_the_size_limit_counts_unpacked_bytes(load, monkeypatch, content):
    monkeypatch.setattr(files, "MAX_BYTES", 10_000)
    with pytest.raises(UsageError, match="over 10,000 bytes"):
        load(content)


def test_one_value_has_a_limit(load, monkeypatch):
    monkeypatch.setattr(jsonstream, "MAX_VALUE_CHARACTERS", 300_000)
    with pytest.raises(UsageError, match=r"line 1, column 30: one value has over 300,000"):
        load(chat("x" * 2_000_000))


DEEP_CALL = {"id": "1", "function": {"name": "f", "arguments": '{"a":' * 5000 + "1" + "}" * 5000}}
BROKEN = {
    "": "the file is empty",
    "<html>": "this is HTML or XML: export the chats as JSON",
    "name,text\n": "line 1, column 1: expected a message or a conversation in JSON but found 'name,text'",
    '{"name": "x"}': r"line 1, column 1: expected a ChatGPT.*\['name'\]",
    '[\n{"role": "user", "content": "a"}\n{"role"': "line 3, column 1: expected ','",
    '[\n{"role": "user", "content": "a': "line 2, column 31: the file ends in the middle",
    '{"role": "user", "content": "a\nb"}': "line 1, column 31: a raw line break",
    '{"role": "user", "content": "C:\\x"}': r"line 1, column 32: invalid \\escape",
    lines([*chat("a"), {"role": "user"}]): "line 2, column 1: this message has no content",
    lines(chat("a", created_at="soon")): "line 1, column 1: cannot read the time 'soon'",
    dumped(chat([{"type": "text", "body": "a"}])): "line 1, column 2: cannot find the text",
    dumped(chat([{"type": "paragraph", "value": "a"}])): "line 1, column 2: cannot find the text",
    dumped(chat([{"kind": "text", "data": "a"}])): "line 1, column 2: cannot find the text",
    dumped(chat([{"words": "a", "metadata": {}}])): "line 1, column 2: cannot find the text",
    dumped(chat([{"type": "text", "text": None, "body": "a"}])): "line 1, column 2: cannot find the text",
    lines(chat("a")) + '{"role": "assistant", "content": "b\n' + lines(chat("c")): "line 2, column 36: a raw line",
    dumped([{"role": "customer", "content": "a"}]): "no user or assistant, only a .* 'customer'",
    "[" * 100_000: "line 1, column 3: expected a message",
    '{"role": "user", "content": ' + "[" * 100_000: "line 1, column 29: it is nested more than 200",
    '{"role": "user", "content": ' + "[" * 201 + "]" * 201 + "}": "nested more than 200",
    dumped([{"role": "assistant", "tool_calls": [DEEP_CALL]}]): "nested more than 100",
    zipped({"conversations.json": [chatgpt("c", "a")]})[:-30]: "cannot be unpacked",
    zipped({"notes.txt": "x"}): "no conversations.json",
    gzip.compress(dumped(chat("a")).encode())[:-9]: "cannot be unpacked",
}


@pytest.mark.parametrize("content", BROKEN, ids=range(len(BROKEN)))
def test_a_broken_file_is_named_with_the_place_and_the_cause(memory, load, content):
    with pytest.raises(UsageError, match=f"file0.*{BROKEN[content]}.*Nothing was imported") as error:
        load(content)
    assert "\n" not in str(error.value)
    assert services_of(memory).threads.partition("mei") is None


def test_a_missing_file_and_a_folder(memory, tmp_path):
    for path, cause in {tmp_path / "none.json": "No such file", tmp_path: "has no file of chats"}.items():
        with pytest.raises(UsageError, match=cause):
            memory.import_file("mei", path)


def test_a_cut_file_keeps_whole_threads_and_is_resumed(memory, load):
    whole = dumped([chatgpt("c1", "a", "b"), chatgpt("c2", "c", "d")], indent=1)
    with pytest.raises(UsageError, match=r"line \d+.*ends in the middle.*threads: 1; messages: 2"):
        load(whole[:-150])
    assert texts_of(memory) == [["a", "b"]]
    assert load(whole).added == 2


def test_a_failure_while_storing_leaves_no_half_thread(memory, load, monkeypatch):
    append, calls = services_of(memory).writer.append, Counter()

    def fail_the_second(*given, **options):
        calls["append"] += 1
        if calls["append"] == 2:
            raise StorageError("the disk is full")
        return append(*given, **options)

    monkeypatch.setattr(services_of(memory).writer, "append", fail_the_second)
    with pytest.raises(StorageError, match="Nothing was imported"):
        load(chat(*["ok"] * 150))
    assert texts_of(memory) == []


@pytest.mark.parametrize("name", FORMATS)
def test_a_value_of_the_wrong_kind_anywhere_is_never_a_crash(memory, load, name):
    chance = random.Random(name)
    for _ in range(40):
        data = (
            [json.loads(line) for line in text.splitlines()]
            if (text := FORMATS[name]("a", "b"))[1] == '"'
            else json.loads(text)
        )
        inner = data
        while True:
            key = chance.choice(list(inner) if isinstance(inner, dict) else range(len(inner)))
            if not (inner[key] and isinstance(inner[key], dict | list)) or chance.random() < 0.2:
                break
            inner = inner[key]
        inner[key] = chance.choice([None, True, -1, 1e999, "", "x", [], [1], [[]], {}, {"a": []}])
        with contextlib.suppress(UsageError):
            load(data)
    assert all(memory.history("mei", thread.id) for thread in memory.threads("mei"))


@pytest.mark.parametrize("chunk", [1, 2, 7, 33])
def test_where_a_read_ends_changes_neither_values_nor_places(monkeypatch, chunk):
    monkeypatch.setattr(jsonstream, "_CHUNK", chunk)
    values = [-12.5e-7, 10**40, 'é\\"😀' * 9, None, {"a": [True, float("-inf")]}, 7]
    stream = jsonstream.JsonStream(io.StringIO(json.dumps(values, indent=2) + "\n  oops"), lambda: None)
    assert [stream.value() for _ in stream.items()] == values
    with pytest.raises(UsageError, match="line 14, column 3"):
        stream.value()


@pytest.mark.parametrize("name", ["chatgpt", "langchain-js", "openai", "claude-code", "qwen"])
def test_one_long_conversation_is_never_held_whole(monkeypatch, name):
    monkeypatch.setattr(spool, "_IN_MEMORY_BYTES", 1000)
    text = io.StringIO(FORMATS[name](*["word " * 8000] * 150))
    tracemalloc.start()
    try:
        conversations = conversations_in(jsonstream.JsonStream(text, lambda: None), "mei", Counter(), pytest.fail)
        size = sum(len(message.content) for found in conversations for message in found.read(Counter()).messages)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert size == 6_000_000
    assert peak < size / 2


@pytest.mark.parametrize("chunk", [7, 2**18])
def test_a_line_cut_anywhere_costs_no_other_conversation(memory, load, monkeypatch, caplog, chunk):
    monkeypatch.setattr(jsonstream, "_CHUNK", chunk)
    line = dumped({"messages": chat("lost")})
    cut = [line[:end] + "\n" for end in range(1, len(line)) if chunk > 7 or line[:end].count('"') % 2]
    report = load("".join(broken + lines([{"messages": chat(f"kept {at}")}]) for at, broken in enumerate(cut)))
    assert (report.threads, report.skipped) == (len(cut), {"entry that could not be read": len(cut)})
    assert texts_of(memory) == [[f"kept {at}"] for at in range(len(cut))]
    assert "line 9, column" in caplog.text


@pytest.mark.parametrize(
    "part", [{"text": "a", "metadata": {}}, {"type": "text", "text": "", "value": "a"}, {"kind": "text", "text": "a"}]
)
def test_a_part_is_read_whatever_else_it_holds(memory, load, part):
    load(chat([part]))
    assert texts_of(memory) == [["a"]]


def test_words_of_an_unknown_type_are_not_called_empty(load):
    export = chatgpt("c1", "a", "b")
    export["mapping"]["2"]["message"]["content"] = {"content_type": "novel", "body": "b"}
    assert load([export]).skipped == {"message with the unknown content type 'novel'": 1}


def test_a_line_that_lost_its_start_costs_no_other_conversation(memory, load):
    scrap = 'ent": "lost"}]}\n'
    report = load(scrap + lines([{"messages": chat("a")}]) + scrap + lines([{"messages": chat("b")}]))
    assert texts_of(memory) == [["a"], ["b"]] and report.skipped == {"entry that could not be read": 2}
