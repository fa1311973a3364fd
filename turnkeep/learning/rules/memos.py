"""Finds what the user asks to have remembered, and their standing instructions. Both are kept word for word."""

from collections.abc import Iterator
from typing import NamedTuple

from turnkeep.learning.facts import MAX_FACT_CHARACTERS, normalised
from turnkeep.learning.rules.clauses import sentences_of
from turnkeep.learning.rules.grammar import compiled, one_of

_LEAD_IN = (
    r"[\s*•-]*(?:(?:oh|ok|okay|hey|and|also|btw|note|so|please|pls|plz|just|one more thing)\b[,:]? "
    r"|(?:对了|另外|还有|请|麻烦|你|帮我|给我|一定|务必|要)[，,\s]?)*"
)
_POINTER = (
    r"(?:time|day|night|one)\b(?!.* (?:is|are) )"
    r"|\w+(?: (?:where|who) .*| (?:with|from|about|in|at) (?:the |an? )?\w+| (?:I|we|you) (?:saw|went to|\w+ed))?$"
)
"""What follows a "that" which points at something, as in "remember that movie with the shark", and states nothing."""
_REMEMBER = (
    r"(?:(?P<polite>(?:can|could|would|will) (?:you|u) (?:please )?)|I (?:want|need) you to )?"
    r"(?:(?:remember|don'?t forget|do not forget|(?:keep|bear) in mind|make a note)"
    rf"(?: that,? (?!{_POINTER})|(?: this| that| the following)?(?: for \w+(?: \w+)?)? ?(?P<colon>:)\s*"
    r"|,? (?:to (?=always|never))?(?=(?:I|im|my|we|our|always|never)\b)"
    r"| ?[,-] (?!you|just|it ))(?!we (?:talked|discussed|said))"
    r"|for future reference[,:]? )"
    r"|(?:记住|牢记|记一下|记下来?|别忘了|不要忘[了记])(?![了没吗])(?:这个|一下|哦|哈|啊)?(?:(?P<wide_colon>[:：])|[，,])?\s*"
)
_REMEMBER_THE_ABOVE = (
    r"(?:^|[,，] ?| - )(?:please |pls |请你?|你要?|帮我|给我)?"
    r"(?:remember (?:that|this)|don'?t forget(?: that| it)?|keep that in mind|记住了?[哦啊哈]?|记一下)(?: please)?$"
)
_ACTION = one_of("""use write answer reply respond include add give show ask put format run prefer keep start end cite
    mention suggest recommend explain call send check touch commit push delete edit change apologi[sz]e make tell say
    assume default convert sort list link sign address refer quote wrap indent test avoid follow provide offer speak
    translate summari[sz]e round remind confirm be""")
_ACTING = rf"(?:{_ACTION.replace('e|', '|')}|mak|us)[tnp]?ing"
_ONGOING = r"(?:from (?:now|here) on|going forward|in (?:the )?future|by default)"
_CHINESE_ACTION = "[用给加发推提叫说写回问跟列输改]"
_RESOLUTION = rf"都?(?:别|不要)(?!再?(?:老是?|总是?)?{_CHINESE_ACTION})[^，,]*了"
"""What people promise themselves, as in 以后不要熬夜了: no assistant could do it."""
_INSTRUCTION = (
    rf"(?:you (?:should|must) )?(?:always|(?P<never>never|don'?t ever|do not ever)) (?P<action>{_ACTION}\b(?! never).+)"
    rf"|(?:{_ONGOING}|when(?:ever)? (?:I|you) [^,]{{3,80}},),? "
    rf"(?:please |pls |always |never |only |just |don'?t |do not "
    rf"|you )*{_ACTION}\b.+|(?:don'?t |do not |only )?{_ACTION}\b.+ {_ONGOING}"
    rf"|stop (?:with the|{_ACTING}) (?!.*\b(?:and|now|just)\b).{{1,60}}"
    r"|(?:以后|今后|往后|从现在(?:开始|起)|从今以后)[，,\s]?+"
    rf"(?!我|再|有|会|可能|想|要是|还|{_RESOLUTION})[^，,]{{0,16}}?"
    r"(?:都|一律|请|别|不要|不许|记得|统一|默认|只?用|先).+|(?:永远|始终|一律|默认)都?(?:不要|别|使?用|先).+"
    rf"|(?:别|不要)再{_CHINESE_ACTION}.+"
    r"|每次(?:回答|回复|写|给我)[^，,]{0,10}都.+"
)
_TAG = r"(?:, ?(?:ok|okay|will you|yeah|got it)|，?(?:好吗|行吗|可以吗|好不好))$"
_FOR_NOW = r"\b(?:this time|for now|today|tonight|tomorrow)\b|这次|今天|今晚|明天|暂时"


class Memo(NamedTuple):
    text: str
    span: tuple[int, int]
    """Where it lies in the message, with the words that ask for it."""
    slot: str = ""
    negated: bool = False


def opens_with_request(message: str) -> bool:
    """Whether a message begins by asking for something to be remembered."""
    return bool(compiled(f"{_LEAD_IN}(?:{_REMEMBER})").match(message[:200].replace("’", "'")))


def memos_in(message: str) -> Iterator[Memo]:
    plain, done = message.replace("’", "'"), 0
    previous: tuple[int, int] | None = None
    for start, end, asked in sentences_of(message):
        if start < done:
            continue
        sentence = plain[start:end].rstrip()
        if tag := compiled(_TAG).search(sentence):
            sentence, end, asked = sentence[: tag.start()], start + tag.start(), False
        asks = compiled(f"{_LEAD_IN}(?:{_REMEMBER})").match(sentence)
        after = compiled(_REMEMBER_THE_ABOVE).search(sentence.strip())
        memo = None
        if after and not asked:
            first, last = (start, end - len(after[0])) if after.start() or not previous else previous
            memo = Memo(message[first:last].strip(), (first, end))
        elif asks and (asks["polite"] or not asked) and not sentence.endswith("吗"):
            if asks["colon"] or asks["wide_colon"]:
                end = _end_of_passage(message, start + asks.end(), end)
            memo = Memo(message[start + asks.end() : end].strip().rstrip(".。"), (start, end))
        elif not asked:
            memo = _instruction(message, start, sentence)
        if memo and 1 < len(memo.text) <= MAX_FACT_CHARACTERS:
            done = memo.span[1]
            yield memo
        previous = None if asked or memo else (start, end)


def _end_of_passage(message: str, start: int, end_of_sentence: int) -> int:
    """After a colon comes the rest of the paragraph, up to the first question."""
    start = len(message) - len(message[start:].lstrip())
    paragraph = message[start : start + MAX_FACT_CHARACTERS + 1].partition("\n\n")[0]
    end = next((start + each.start for each in sentences_of(paragraph) if each.asked), start + len(paragraph))
    return max(end, end_of_sentence) if end - start <= MAX_FACT_CHARACTERS else end_of_sentence


def _instruction(message: str, start: int, sentence: str) -> Memo | None:
    found = compiled(f"{_LEAD_IN}(?P<text>{_INSTRUCTION})").fullmatch(sentence)
    if not found or compiled(_FOR_NOW).search(sentence):
        return None
    slot = f"instruction:{normalised(found['action'])}" if found["action"] else ""  # "never" ends the same "always"
    end = start + found.end("text")
    return Memo(message[start + found.start("text") : end], (start, end), slot, bool(found["never"]))
