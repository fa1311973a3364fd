"""How Chinese divides into clauses, and which of them speak of the user."""

from turnkeep.learning.facts import normalised
from turnkeep.learning.rules.chinese import life, requests, tastes, words
from turnkeep.learning.rules.chinese.phrases import (
    NUMBER,
    ROLE,
)
from turnkeep.learning.rules.grammar import Grammar, compiled, one_of

_SPELLINGS = {
    "狗": "狗狗?|犬|金毛|柯基|泰迪|哈士奇|拉布拉多|边牧|萨摩耶",
    "猫": "猫咪?|布偶|英短|美短",
    "孩子": "小孩|宝宝|娃",
    "结婚": "已婚",
    "烟": "[抽吸]烟",
    "辣": "辣的?(?:东西|食物|菜)|辣椒",
}
_PREDICATE = rf"{words.ADVERB}|[是叫姓在住有对不没爱会想搬换从来吃喝养做当辞跳\d]|喜欢|讨厌|以前|之前|原来|今天|昨天"


def _same(value: str) -> str:
    if city := compiled(rf"(?:{words.REGION}省?)?({words.CITY})(?:市|市?\w{{1,4}}[区县])?").fullmatch(value):
        return city[1]
    value = compiled(r"^[吃喝看听玩打踢弹](?=\w)").sub("", value)
    return normalised(next((name for name, ways in _SPELLINGS.items() if compiled(ways).fullmatch(value)), value))


def _completed(clause: str, before: str) -> str | None:
    if clause.startswith("我"):
        return clause
    if before.endswith("换工作了") and clause.startswith("去了"):
        return f"我换工作{clause}"
    if compiled(rf"{NUMBER}[只条个]").match(clause) and compiled("[养有]").search(before):
        return f"我有{clause}"
    if before and compiled(rf"(?:{words.REGION}|{words.CITY})+人").fullmatch(clause):
        return f"我是{clause}"
    if before and compiled(rf"[当做任]{ROLE}").match(clause):
        return f"我是{clause[1:]}"
    if clause.startswith("叫") and not compiled(rf"(?:岁|人|{words.JOB})了?$|^我姓").search(before):
        return None  # it names whatever was just mentioned
    return f"我{clause}" if before else None


def _about_user(clause: str) -> bool:
    others = (
        rf"{words.OTHER_PERSON}|{words.KIN}|[养有家的].*{words.PET}|[想要]|打算|计划|准备|希望|觉得|以为"
        r"|[看听读见到]了|[一这那][部本款家首]"
    )
    return bool(compiled(rf"我(?:{_PREDICATE}|的(?:名字|生日|老家))").match(clause)) and not compiled(others).search(
        clause
    )


GRAMMAR = Grammar(
    life.RULES + tastes.RULES,
    requests.REQUESTS,
    boundary=(
        r"[，,](?![它他她]?的?(?:名字|小名)[叫是]|(?<=[猫狗咪儿子毛基鼠][，,])[它他她]?叫(?!我))\s*|[；;：]\s*|:\s"
        r"|(?<=[\u3400-\u9fff])\s+(?=[\u3400-\u9fff])|(?<=\w)(?=而且|但是|并且|所以)|(?<=我叫..)(?=我)"
        r"|(?<=我叫...)(?=我)"
    ),
    opener=one_of("""接下来 但是? 不过 而且 并且 另外 还有(?=我) 所以 因为 其实 对了 然后 顺便说一?下
        (?:请你?)?记[住一]下? 别忘了 告诉你 以后 今后 往后 从现在(?:开始|起) 从今(?:以后|往后|天起|天开始)
        (?:现在|目前|最近|如今|平时|上个?月|上周|今年)(?=我) 嗯 哦""")
    + r"\s*",
    unreal=(
        r"如果|假如|要是|假设|假装|万一|倘若|的话$|梦[见到里]|(?:小说|游戏|故事|剧本)[里中]|比如|例如|是不是|以为|骗"
        r"|^等|^(?:明天|明年|下个?[周月]|将来|今天|今晚)$|(?<![我来实话说般小])(?<!顺便)(?:说|问|写道)(?:过|了)?$"
        r"|[他她]们?(?:说|觉得|认为)"
    ),
    doubtful=r"[吗么]$|什么(?!兴趣)|哪|是否|有没有|多少|(\w)不\1|可能|也许|大概|好像|或许|打算|明天|今天|今晚|暂时|这次"
    r"|以前|曾经|小时候|吧$",
    separator=r"、|以及|还有|(?<=\w)[和与跟及](?=\w)",
    hobby=rf"[打踢弹听看玩去]?(?:户外|古典|流行)?{words.HOBBY}",
    same=_same,
    completed=_completed,
    about_user=_about_user,
    resumes=r"去了|现在|目前|如今|刚|已经|平时|后来|今年|住在|搬到|对.*过敏|[也还]很?喜欢|[很最]?(?:喜欢|不吃)",
)
