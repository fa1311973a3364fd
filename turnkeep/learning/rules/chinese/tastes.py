"""What the user likes, does and avoids, in Chinese."""

from turnkeep.learning.rules.chinese import words
from turnkeep.learning.rules.chinese.phrases import (
    ADV,
    END,
    MY,
    NAME,
    SELF,
    THINGS,
    VAGUE,
)
from turnkeep.learning.rules.grammar import Rule

RULES = (
    Rule(
        "favourite",
        "最",
        rf"我最(?:喜欢|喜爱|爱)[吃喝看听玩]?的(?P<kind>(?!是|部分|一|地方|场景)\w{{1,5}}?)就?是(?!{VAGUE})"
        rf"(?P<value>.{{1,30}}?){END}",
    ),
    Rule("native", "母语", rf"{MY}母语是(?P<value>{words.LANGUAGE}){END}"),
    Rule("speaks", "会", rf"{SELF}(?P<no>不)?会[说讲]?(?P<items>{words.LANGUAGE}(?:[、和]{words.LANGUAGE})*){END}"),
    Rule(
        "contact",
        "邮箱 号 电话",
        rf"{MY}(?P<kind>邮箱|手机|电话)(?:地址|号码?)?是 ?(?P<value>[a-z0-9._+-]+@[a-z0-9.-]+|[\d+ -]{{7,20}})",
    ),
    Rule("plays", "会", rf"{SELF}(?P<no>不)?会[弹拉打下踢]?(?P<items>钢琴|吉他|小提琴|古筝|游泳|围棋|象棋|滑雪){END}"),
    Rule("learns", "学", rf"{SELF}正?在学习? ?(?P<items>{words.LANGUAGE}|{words.HOBBY}|编程|[a-z+#]+){END}"),
    Rule(
        "interest", "兴趣", rf"{SELF}对{THINGS}{ADV}(?P<no>不再?|不太|不怎么|没有?|没什么)?(?:感兴趣|有兴趣|兴趣){END}"
    ),
    Rule("interest", "爱好 兴趣", rf"{MY}(?:业余)?(?:兴趣爱好|爱好|兴趣)(?:主要|就)?(?:是|有|包括){THINGS}{END}"),
    Rule(
        "like",
        "喜欢 爱 讨厌 受不了 反感 怕",
        rf"{SELF}(?:不(?:太|再|怎么|是很|大)?(?:喜欢|爱)|讨厌|受不了|反感|(?:害怕|怕)(?=[^不没]\w?$)){THINGS}{END}",
        negated=True,
    ),
    Rule(
        "like",
        "喜 爱 迷",
        rf"{SELF}(?:喜欢上了|喜欢的是|喜欢|热爱|喜爱|偏爱|酷爱|迷上了|爱上了|爱(?=[吃喝看听玩打])|爱好){THINGS}{END}",
    ),
    Rule(
        "use",
        "不 忌",
        rf"{SELF}(?:从来|从|一点都|再也)?(?:不[再太]?能?|忌)(?:吃|喝|碰|(?=抽烟|吸烟|开车))(?![早午晚]?饭|下|完|饱)"
        rf"{THINGS}{END}",
        negated=True,
    ),
    Rule("use", "不 戒", rf"{SELF}(?:[吃喝]不[了得惯]|戒了?){THINGS}{END}", negated=True),
    Rule("use", "吃 喝", rf"{SELF}(?:能|可以|开始)[吃喝](?!饭){THINGS}了"),
    Rule("only", "只", rf"{SELF}只(?:吃|喝|穿|用|买|坐|住)(?!了|过){THINGS}{END}"),
    Rule(
        "name",
        "我是",
        r"我是(?!小白|小孩|小编|小偷|老板|老师|老大|老人|老手|阿姨|周[一二三四五六日末]|王者|何人|许多)"
        rf"(?=(?:[小老阿]\w|{words.SURNAME}\w{{1,2}}(?<![人的粉迷党生员]))$| ?(?-i:[A-Z][a-z]+)$){NAME}",
    ),
)
