"""Finds the cues that make "I live in Turin" something other than a statement: a task, a game or a joke."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Literal

from turnkeep.learning.own_words import introduces, own_words
from turnkeep.learning.rules import chinese, english
from turnkeep.learning.rules.grammar import compiled
from turnkeep.text import FORGOTTEN, cached, simplified

Frame = Literal["open", "recent", "none"]
"""What earlier messages make of this one. In an open frame nothing is learned. After a hint of one, little is sure."""

LOOKBACK = 100
"""How many of the user's messages a frame is looked for in."""

_ASKS = r"(?<!\bI )(?<!\bwe )(?<!\bwho )"
_TASK = (
    rf"\b{_ASKS}(?:translate|proofread|rewrite|rephrase|reword|paraphrase)\b|\btranslation of\b"
    r"|\bhow (?:do|would|can|to|should) (?:\w+ )?(?:say|phrase|word|reply|respond|answer (?:this|that|him|her))\b"
    r"|\b(?:fix|check|correct|improve|polish|shorten|summari[sz]e|edit) (?:this|that|these|the (?:following|above)"
    r"|(?:my |the )?(?:grammar|spelling|english|sentences?|wording))\b(?! (?:bug|code|error|test|function|one|out))"
    r"|\b(?:is|does) (?:this|that|it) (?:sentence|grammatical|correct|natural|sound)"
    r"|\bmake (?:this|that|it) (?:sound|more)"
    rf"|\b(?:this|that|it|same|now) (?:in|into|to) {english.LANGUAGE}|(?:^|[.?!,] )(?:in|into|to) {english.LANGUAGE}\b"
    r"|\b(?:write|do|make|draft|answer|reply|say)\b[^.!?\n]{0,40} as (?:if|though|(?-i:[A-Z])|an? \w+[.:,\n])"
    r"|\b(?:bio|profile|intro\w*|monologue|post|letter) for (?-i:[A-Z])|\b(?:voice|perspective|point of view) of\b"
    r"|\b(?:hypothetically|let's say|my character|(?:imagine|suppose|assume) (?:that |if )?(?:I|im|we)\b)"
    r"|(?m:^(?:dear \w|(?:from|subject): |(?:best|kind regards|regards|sincerely|cheers|thanks),\s*\n\s*\w+\s*$))"
    r"|\b(?:this|these|following|below)\b[^\n.]{0,30}[?:] *\n\s*\S"
    r"|(?<![做是名个当])翻译(?!工作|专业)|[译翻]成|润色|改写|校对|造句|语法|病句|怎么(?:说|回|讲)|口吻|的身份|第一人称"
    r"|续写|作文|用.[文语]写|假设|想象一下|(?m:^尊敬的|此致)|(?:这[段篇封句条]|下面|以下)[^\n。]{0,20}[？:：]?\n\s*\S"
)
_GAME = (
    r"(?<!love )(?<!like )(?<!enjoy )\brole[ -]?play(?!(?:ing)? games)|\blet'?s (?:pretend|play\b|rp\b|do a mock|act\b)"
    r"|(?:^|[.?!,] |\bplease |\bnow )pretend\b|\bin character\b|\bI(?:'ll| will) (?:play|be) (?:the|an?|your) "
    r"|\byou(?:'re| are|'ll be| be) [^.!?\n]{2,40}\band I(?:'m| am|'ll be)\b|\b(?:dungeon|game) master\b"
    r"|\btranslate (?:everything|whatever|all|each|every)\b"
    r"|\b(?:be|act as|you are|you're) (?:my|an?) (?:\w+ )?(?:translator|interpreter)\b"
    r"|扮演(?!游戏)|假装[你我]|[你我]来?演|玩个游戏|剧本杀|跑团|(?:每句|都|全部).{0,6}[翻译]成"
)
_MIGHT_BE_TASK = (
    r"\b(?:write|draft|compose|generate|make up)\b[^.!?\n]{0,30}\b(?:poem|story|song|sentence|bio|tweet|post|dialogue"
    r"|script|essay|character|profile|example)|\b(?:say|sentence|mean|thinks?)\b"
    rf"|\b{english.LANGUAGE}\b|{chinese.LANGUAGE}|这句"
    r"|[写编].{0,8}(?:故事|小说|诗|作文|文案|简介|介绍|对话)"
)
_MIGHT_OPEN = (
    r"\b(?:you(?:'re| are| be| play)(?: now)?|act as|I'?ll be) (?:my|an?|the) |\b(?:let'?s|game|story|character|scene"
    r"|practi[cs]\w+|rehears\w+|quiz|homework)\b|[你我](?:现在)?(?:当|演|装)|你(?:现在)?是(?:我的|一[个名位])|陪我|故事|游戏|练习|考考"
)
_REMARK = (
    r"^(?:I|im|my|we|he|she|they|the|it|its|that|thats|such|same|nice|good|great|cool|wow|ugh|sorry|thank\w*)\b"
    r"|\b(?:today|yesterday|day|morning|week|weekend|again)$|^(?:[今昨]天|最近|天气|[我他她好真太嗯唉])|[了啊呀啦]$"
    r"|^(?:please )?(?:explain|recommend|suggest|find|list)\b|^请?(?:推荐|解释|讲讲)"
)
_HANDS_OVER = r"\b(?:(?<!thank )you|u|your|this|these|here|next|lines?|part)\b|[你您]|这[个些段条]|下面|接下来|[:：]$"
_MORE_TO_COME = (
    r"\b(?:next|something|some|a few|a (?:sentence|text|message|paragraph))\b|[:：]\s*$|接下来|下面|几句|一段|个句子"
)
_BACK_TO_LIFE = (
    r"\b(?:out of character|ooc|in real life|irl|for real|back to (?:reality|real|normal|work|me)|seriously though"
    r"|(?:stop|end|enough|done|quit|no more|finish\w*)\b[^.!?\n]{0,20}(?:role|game|pretend|translat|playing)"
    r"|(?:role-?play|game)(?:'s| is)? over)|不[玩演]了|(?:退出|结束|停止).{0,3}(?:角色|扮演|游戏)|(?:扮演|游戏)结束"
    r"|回到现实|现实[中里]|说正[经事]|不用再?翻译?了"
)
_JOKE = r"\b(?:(?:just|only) (?:kidding|joking)|jk|said no one|I wish$)\b|\s/s\b|(?<![没不是])开个?玩笑|骗你的|逗你"
_LAUGH = r"\b(?:lol+|lmao|(?:ha){2,}h?)\b|[😂🤣💀🙃]|笑死|哈哈"
_EXAGGERATION = (
    r"\b(?:basically|practically|literally|apparently|might as well|at this point)\b|😭|简直|快成|等于|基本上"
)
_POINTS_BACK = r"\b(?:that|it|above)\b|上[面一]|刚才|[这那]句"
_RECENT = 6
_SHORT = 60
_OPENING = 500


def is_framed(text: str) -> bool:
    """Whether a text holds a task on words, a game or an admitted joke."""
    return _has(_TASK, text) or _has(_GAME, text) or _has(_JOKE, text)


def might_be_framed(text: str) -> bool:
    """Whether a text asks for a piece of writing or is about language, so that its "I" may be anyone."""
    return _has(_MIGHT_BE_TASK, text)


def is_remark(clause: str) -> bool:
    """Whether a clause is small talk or asks for information. It gives no one a part and announces no text."""
    return _has(_REMARK, clause) and not _has(_HANDS_OVER, clause)


def is_playful(text: str) -> bool:
    """Whether a text laughs or exaggerates. What it says may be true all the same."""
    return _has(_LAUGH, text) or _has(_EXAGGERATION, text)


def opens_with_laugh(text: str) -> bool:
    return _has(rf"^\W*?(?:{_LAUGH})", text)


def frame_of(message: str, earlier: Sequence[str], is_ordinary: Callable[[str], bool]) -> Frame:
    """The frame that a message is under, given the user's earlier messages in its thread, newest first.

    No list of cues is complete, so any recent message that is not known to be ordinary talk may have set a frame.
    """
    if _has(_BACK_TO_LIFE, message[:_OPENING]):
        return "none"
    opening = next((index for index, text in enumerate(earlier) if _opens_game(text)), None)
    if opening is not None and not any(_has(_BACK_TO_LIFE, text) for text in earlier[: opening + 1]):
        return "open"
    recent = list(takewhile(lambda text: not _has(_BACK_TO_LIFE, text), earlier[:_RECENT]))
    if recent and _awaits_text(recent[0]):
        return "open"
    hinted = any(_has(cue, text) for text in recent for cue in (_TASK, _MIGHT_OPEN))
    return "recent" if hinted or not all(map(is_ordinary, recent)) else "none"


def takes_back(message: str) -> bool:
    """Whether a message says that the one before it was a joke."""
    return len(message) < _SHORT and _has(rf"^\W*(?:(?:lol|haha+|ok|I was|I'm|哈+|我|刚才|是)\W*)*(?:{_JOKE})", message)


def sets_task_on_last(message: str) -> bool:
    """Whether a message may make the one before it into material for a task, as "now translate that" does."""
    return len(message) < _SHORT and _has(_POINTS_BACK, message) and _has(_TASK, message)


def _awaits_text(text: str) -> bool:
    """Whether a message introduces words that are still to come, or sets a task on them."""
    if _has(r"(?:\bthis|这个|[:：])\W*$", text) and introduces(text):
        return True
    return _has(_TASK, text) and _has(_MORE_TO_COME, text) and FORGOTTEN not in own_words(text)


@cached  # it is asked of a thread's last hundred messages, again and again
def _opens_game(text: str) -> bool:
    """The cue must be the user's own, not part of something pasted below their first line."""
    return _has(_GAME, text) and (_has(_GAME, own_words(text)) or _has(_GAME, text.partition("\n")[0]))


def _has(pattern: str, text: str) -> bool:
    return bool(compiled(pattern).search(simplified(text).replace("’", "'")))
