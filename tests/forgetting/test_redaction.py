import pytest
from langchain_core.messages import AIMessage

from turnkeep.forgetting.matcher import TextMatcher
from turnkeep.forgetting.redaction import Redaction


@pytest.mark.parametrize(
    ("needle", "text", "left"),
    [
        ("peanut", "Peanuts, PEANUT butter", "[…]s, […] butter"),
        ("ab12", "code ＡＢ１２!", "code […]!"),
        ("café noir", "a cafe\u0301\n  noir here", "a […] here"),
        ("straße", "STRASSE 5", "[…] 5"),
        ("Ann", "Ann's planning, Anns, 和Ann说", "[…]'s planning, […]s, 和[…]说"),
        ("I'm ill", "I’m ill today", "[…] today"),
        ("花生", '{"food": "\\u82b1\\u751f"}', '{"food": "[…]"}'),
        ("a.*b%", "a.*b% but not axxb", "[…] but not axxb"),
        ("13812345678", "call 138 1234 5678 now", "call […] now"),
        ("在用iPhone", "我 在用  iPhone 15", "我 […] 15"),
        ("哈哈", "哈哈哈！", "[…]！"),
    ],
)
def test_a_text_is_found_however_it_is_written_and_by_its_hash_too(needle, text, left):
    redaction = Redaction(TextMatcher([needle]))
    assert redaction.text(text) == left
    assert Redaction.from_tombstone(redaction.tombstone()).text(text) == left
    assert needle not in redaction.tombstone()


@pytest.mark.parametrize("needle", ["text", "content", "lookup", "tool_call", "name"])
def test_a_message_keeps_its_shape_whatever_is_forgotten(needle):
    message = AIMessage(
        [{"type": "text", "text": f"a {needle}"}], tool_calls=[{"name": "lookup", "args": {}, "id": "c"}]
    )
    redacted = Redaction(TextMatcher([needle])).message(message)
    assert redacted.text == "a […]" and redacted.tool_calls == message.tool_calls
