"""Who the user is, in Chinese: name, home, work, health and household."""

from turnkeep.learning.rules.chinese import words
from turnkeep.learning.rules.chinese.phrases import (
    ADV,
    ANY_ROLE,
    CALLED,
    COMPANION,
    END,
    FIRM,
    HOME,
    KNOWN,
    LOCAL,
    MY,
    NAME,
    NUMBER,
    PLACE,
    ROLE,
    SELF,
    STAY,
    THINGS,
    VAGUE,
    WE,
)
from turnkeep.learning.rules.grammar import Rule

RULES = (
    Rule(
        "name",
        "叫 名",
        rf"(?:{SELF}(?P<no>不)?(?:名?叫做?|改名叫?)|{MY}(?:名字|姓名|全名|真名)(?:叫做?|是)){NAME}{END}",
    ),
    Rule("surname", "姓", rf"我姓(?P<value>\w{{1,2}}?){END}"),
    Rule("home", "不 搬离", rf"{WE}(?:不再?(?:住在|住{KNOWN}|在{KNOWN}(?=.*住))|搬离了?){PLACE}住?{END}", negated=True),
    Rule("home", "不 离开", rf"{WE}(?:不再?(?:住|在)|离开了?){KNOWN}{PLACE}了", negated=True, if_known=True),
    Rule("address", "住 居 生活 家 搬", rf"{HOME}{LOCAL}{PLACE}{STAY}"),
    Rule("home", "住 居 生活 家 搬", rf"{HOME}{PLACE}{STAY}"),
    Rule("home", "住 居 生活", rf"{WE}在{PLACE}(?:居住|生活|定居|住)(?:了{NUMBER}多?年)?{END}"),
    Rule(
        "origin", "家 故乡 籍贯 来自", rf"(?:{MY}(?:老家|家乡|故乡|籍贯)(?:是在|在|是)|我来自(?![己动由])){PLACE}{END}"
    ),
    Rule("origin", "人", rf"{SELF}是个?(?P<value>(?:{words.REGION}|{words.CITY}){{1,2}})人{END}"),
    Rule("age", "岁", rf"(?:{SELF}满?|{MY}年龄是)(?P<value>{NUMBER})周?岁{END}"),
    Rule("age", "今年", rf"我今年 ?(?P<value>[1-9]\d|[二三四五六七八九]十[一二三四五六七八九]?){END}"),
    Rule(
        "birthday",
        "生日",
        rf"{MY}生日(?:是在|是|在)? ?"
        rf"(?P<value>(?:[农阴阳公]历)?[\d一二三四五六七八九十正腊年 ]{{1,12}}[月./-]"
        rf"[\d一二三四五六七八九十初廿 ./-]{{0,6}})[日号]?{END}",
    ),
    Rule("birth", "年", rf"我(?:是|(?:出生|生)[于在]) ?(?P<value>\d{{2,4}} ?年[\d月日号 ]{{0,8}})(?:出?生)?{END}"),
    Rule("birthplace", "出生", rf"我出生[于在]{PLACE}{END}"),
    Rule(
        "workplace",
        "上班 工作",
        rf"{SELF}(?P<no>不)?在(?P<value>(?:{words.REGION}|{words.CITY}){{1,2}})市?(?:上班|工作){END}",
    ),
    Rule(
        "employer",
        "上班 工作 职 实习 教书",
        rf"{SELF}(?P<no>不再?)?是?在 ?{FIRM} ?(?:上班|工作|任职|就职|实习|教书)(?:了?{NUMBER}多?年)?{END}",
    ),
    Rule("employer", "当 做 任", rf"{SELF}在 ?{FIRM} ?(?P<rest>(?:当|做|担任|任){ANY_ROLE}(?:工作)?{END})"),
    Rule(
        "employer",
        "职 跳槽 工作 上班 单位 公司",
        rf"(?:{SELF}(?:就职于|任职于|供职于|入职了?|跳槽[到去]了?|换工作[到去]了?|去了?(?=.*(?:上班|工作)了))"
        rf"|{MY}(?:工作单位|公司|单位)[是叫]) ?{FIRM}(?:上班|工作)?{END}",
    ),
    Rule("employer", "职 退休 失业 被裁", rf"{SELF}(?:从{FIRM})?(?:辞职|离职|退休|失业|被裁员?){END}", negated=True),
    Rule("employer", "不在 离开", rf"{SELF}(?:不在|离开了?){FIRM}(?:干了|了)?", negated=True, if_known=True),
    Rule(
        "job",
        "是 当 担任 做 从事",
        rf"(?:{SELF}(?P<no>不再?)?(?:是做|是|当上?了?|担任|转行[做当]了?|做(?=.*(?:的|工作|了)$)|从事)"
        rf"|{MY}(?:职业|工作|职位)是){ROLE}(?:工作)?{END}",
        if_known=True,
    ),
    Rule("job", "是", rf"{SELF}是(?!.*[你他她我])\w{{2,12}}的{ROLE}{END}"),
    Rule(
        "studies",
        "读 学 念",
        rf"(?:{SELF}在(?=.*(?:大学|学院|中学|[北清浙复交]\w))(?P<value>\w{{2,14}}?)(?:读书|上学|念书"
        rf"|读[研博]\w{{0,2}}|读大[一二三四])){END}",
    ),
    Rule("job", "搞 开 卖", rf"{SELF}是(?P<value>[搞开卖](?!玩笑|错|不|{VAGUE})\w{{1,6}})的"),
    Rule("major", "专业 学", rf"(?:{MY}专业是|我学的是|我是学(?=.*的$))(?P<value>\w{{2,12}}?)(?:专业)?{END}"),
    Rule(
        "allergy",
        "过敏",
        rf"{SELF}(?:对|吃|喝){THINGS}{ADV}(?:会|有|严重|重度|轻微|轻度){{0,2}}(?P<no>不再?|没有?)?会?过敏{END}",
    ),
    Rule("allergy", "过敏", rf"{SELF}(?:不再?|没有?)对{THINGS}过敏{END}", negated=True),
    Rule("allergy", "过敏", rf"{MY}(?P<items>\w{{1,6}})过敏{ADV}(?:治?好了|消失了)", negated=True),
    Rule(
        "allergy",
        "过敏",
        rf"{SELF}(?:有(?:严重的)?(?=\w{{1,6}}过敏)"
        r"|(?=(?:花粉|花生|海鲜|酒精|青霉素|头孢|尘螨|芒果|鸡蛋|牛奶|坚果|猫毛|紫外线)过敏))"
        rf"(?P<items>\w{{1,6}})过敏症?{END}",
    ),
    Rule(
        "health",
        "",
        rf"{SELF}(?P<no>没有?|不)?(?:患有|得了|有|是|确诊了?)?(?:严重的?|轻度|[12一二]型|慢性|过敏性)?"
        rf"(?P<items>{words.CONDITION})(?:患者|{NUMBER}个月)?{END}",
    ),
    Rule(
        "diet",
        "素",
        rf"{SELF}(?P<no>不再?)?(?:开始|改|只)?(?:吃|是一?[个名]?)(?P<value>纯?素)(?:食主义者|食者|食)?{END}",
    ),
    Rule("diet", "吃", rf"{SELF}(?:开始|恢复|重新)+吃[肉荤]{END}", negated=True),
    Rule(
        "status",
        "婚 单身",
        rf"{SELF}是?(?P<no>还?没有?|不是)?(?P<value>结婚|已婚|未婚|单身|离婚|订婚)(?:{NUMBER}年)?{END}",
    ),
    Rule(
        "has",
        "养 有 生了",
        rf"{WE}(?:(?:收养|领养|养)[了着有]?(?:{NUMBER}?[只条个])?|(?:有|生了){NUMBER}?[只条个对位]"
        rf"|有(?=\w{{1,3}}了$)){COMPANION}(?:{CALLED}{NAME})?(?:[和跟、](?P<rest>{NUMBER}[只条个].+)|{END})",
    ),
    Rule("has", "叫 名字", rf"我(?:家|养)?的?(?P<kind>{words.PET}|{words.KIN}){CALLED}{NAME}{END}"),
    Rule("has", "不 没", rf"{WE}(?:不再?养|没有?养?)(?P<kind>{words.PET}|{words.KIN}){END}", negated=True),
    Rule(
        "has",
        "去世 死 送人",
        rf"我家?的?(?P<kind>{words.PET})(?P<value>\w{{2,3}}?)??{ADV}(?:去世|死|送人)了",
        negated=True,
    ),
)
