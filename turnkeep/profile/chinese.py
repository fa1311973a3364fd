"""The plain ways to state a fact or a standing request in Chinese."""

from turnkeep.profile import chinese_words as words
from turnkeep.profile.facts import CONSTRAINT, CORE, VITAL, normalised
from turnkeep.profile.grammar import Grammar, Request, Rule, compiled, one_of

_ADV = rf"{words.ADVERB}{{0,4}}"
_I = rf"我{_ADV}"
_WE = rf"我(?:们家|们|家里?)?{_ADV}"
_MY = "我的?"
_END = r"(?:了|啦|的|呢|啊|呀|哦|喔|哈|嘛|噢|咯){0,2}[~～]?"
_NUMBER = "(?: ?[0-9一二两三四五六七八九十]{1,3} ?)"
_LATIN_NAME = r"[a-z][a-z.'-]*(?: [a-z][a-z.'-]*)?"
_NAME = rf" ?[“「\"']?(?P<value>{_LATIN_NAME}|(?:(?!{words.NOT_IN_A_NAME})[\w·]){{1,6}}?)[”」\"']?"
_VAGUE = r"[这那哪你他她它]|什么|啥|里面|其中|上面|一[点下些起]|[谁吗]"
_PLACE = rf"(?!.*(?:{_VAGUE}|心里|梦里|过去|回忆|酒店|宾馆|医院|[时候]|文件|目录|桌|服务器))(?P<value>[\w ·]{{2,20}}?)"
_LOCAL = rf"(?!(?:{words.REGION}省?)?{words.CITY})(?=.*(?:[区园苑楼寓路街层舍房家旁边]|附近|隔壁){_END}$)"
_FIRM = rf"(?!家|{_VAGUE}|努力|认真|正常|外面|找|忙|准备|考虑|等|想|做|加班|公司(?:上班|工作)|.*(?:地|着|的时候|[周期][一二三四五六日末天]|晚上)(?:上班|工作))(?P<value>[\w &·.-]{{2,24}}?)"
_ROLE = rf"(?:一?[名个位])?(?!.*(?:[你他她]|[的了过].|不|来|想|好|找|问|说))(?P<value>[\w +#]{{0,10}}?{words.JOB})"
_THINGS = rf"(?!.*(?:{_VAGUE})|[的得上过了着到])(?P<items>[^，,]{{1,40}}?)(?<![的得])"
_COMPANION = rf"(?:[^，,的]{{0,6}}的)?[小大老橘黑白花公母柴狸亲]{{0,2}}(?P<kind>{words.PET}|{words.KIN})"
_CALLED = r"[，,]?[它他她]?的?(?:名字|小名|名)?(?:叫做?|(?<=名字)是)"
_HOME = rf"(?:{_WE}(?:是)?(?:居住|定居|生活|住)在?(?!院|得|过|着|了)|我家{_ADV}在|{_WE}(?:从\w{{2,8}})?(?:搬家?[到去来回]|移居到?)了?)"
_STAY = rf"(?:住|生活|定居)?(?:{_NUMBER}多?年)?{_END}"

RULES = (
    Rule("name", rf"(?:{_I}(?P<no>不)?(?:名?叫做?|改名叫?)|{_MY}(?:名字|姓名|全名|真名)(?:叫做?|是)){_NAME}{_END}", CORE),
    Rule("surname", rf"我姓(?P<value>\w{{1,2}}?){_END}", CORE),
    Rule("home", rf"{_WE}(?:不再?(?:住在?|在(?=.*住))|搬离了?){_PLACE}住?{_END}", CORE, negated=True),
    Rule("address", rf"{_HOME}{_LOCAL}{_PLACE}{_STAY}", CORE),
    Rule("home", rf"{_HOME}{_PLACE}{_STAY}", CORE),
    Rule("home", rf"{_WE}在{_PLACE}(?:居住|生活|定居|住)(?:了{_NUMBER}多?年)?{_END}", CORE),
    Rule("origin", rf"(?:{_MY}(?:老家|家乡|故乡|籍贯)(?:是在|在|是)|我来自){_PLACE}{_END}", CORE),
    Rule("origin", rf"{_I}是个?(?P<value>(?:{words.REGION}|{words.CITY}){{1,2}})人{_END}", CORE),
    Rule("age", rf"(?:{_I}满?|{_MY}年龄是)(?P<value>{_NUMBER})周?岁{_END}", CORE),
    Rule("age", rf"我今年 ?(?P<value>[1-9]\d|[二三四五六七八九]十[一二三四五六七八九]?){_END}", CORE),
    Rule("birthday", rf"{_MY}生日(?:是在|是|在)? ?(?P<value>(?:[农阴阳公]历)?[\d一二三四五六七八九十正腊年 ]{{1,12}}[月./-][\d一二三四五六七八九十初廿 ./-]{{0,6}})[日号]?{_END}", CORE),
    Rule("birth", rf"我(?:是|(?:出生|生)[于在]) ?(?P<value>\d{{2,4}} ?年[\d月日号 ]{{0,8}})(?:出?生)?{_END}", CORE),
    Rule("birthplace", rf"我出生[于在]{_PLACE}{_END}"),
    Rule("workplace", rf"(?:{_I}(?P<no>不)?在|{_MY}工作地点?[是在])(?P<value>(?:{words.REGION}|{words.CITY}){{1,2}})市?(?:上班|工作|(?<!在..)(?<!在...)(?<!在....)){_END}", CORE),
    Rule("employer", rf"{_I}(?P<no>不再?)?是?在 ?{_FIRM} ?(?:上班|工作|任职|就职|实习|教书)(?:了?{_NUMBER}多?年)?{_END}", CORE),
    Rule("employer", rf"{_I}在 ?{_FIRM} ?(?P<rest>(?:当|做|担任|任){_ROLE.replace('?P<value>', '')}(?:工作)?{_END})", CORE),
    Rule("employer", rf"(?:{_I}(?:就职于|任职于|供职于|入职了?|跳槽[到去]了?|换工作[到去]了?|去了?(?=.*(?:上班|工作)了))|{_MY}(?:工作单位|公司|单位)[是叫]) ?{_FIRM}(?:上班|工作)?{_END}", CORE),
    Rule("employer", rf"{_I}(?:从{_FIRM})?(?:辞职|离职|退休|失业|被裁员?){_END}", CORE, negated=True),
    Rule("job", rf"(?:{_I}(?P<no>不再?)?(?:是做|是|当上?了?|担任|转行[做当]了?|做(?=.*(?:的|工作|了)$)|从事)|{_MY}(?:职业|工作|职位)是){_ROLE}(?:工作)?{_END}", CORE),
    Rule("job", rf"{_I}是(?!.*[你他她我])\w{{2,12}}的{_ROLE}{_END}", CORE),
    Rule("studies", rf"(?:{_I}在(?=.*(?:大学|学院|中学|[北清浙复交]\w))(?P<value>\w{{2,14}}?)(?:读书|上学|念书|读[研博]\w{{0,2}}|读大[一二三四])){_END}", CORE),
    Rule("major", rf"(?:{_MY}专业是|我学的是|我是学(?=.*的$))(?P<value>\w{{2,12}}?)(?:专业)?{_END}"),
    Rule("allergy", rf"{_I}(?:对|吃|喝){_THINGS}{_ADV}(?:会|有|严重|重度|轻微|轻度){{0,2}}(?P<no>不再?|没有?)?会?过敏{_END}", VITAL),
    Rule("allergy", rf"{_I}(?:不再?|没有?)对{_THINGS}过敏{_END}", VITAL, negated=True),
    Rule("allergy", rf"{_MY}(?P<items>\w{{1,6}})过敏{_ADV}(?:治?好了|消失了)", VITAL, negated=True),
    Rule("allergy", rf"{_I}(?:有(?:严重的)?(?=\w{{1,6}}过敏)|(?=(?:花粉|花生|海鲜|酒精|青霉素|头孢|尘螨|芒果|鸡蛋|牛奶|坚果|猫毛|紫外线)过敏))(?P<items>\w{{1,6}})过敏症?{_END}", VITAL),
    Rule("health", rf"{_I}(?P<no>没有?|不)?(?:患有|得了|有|是|确诊了?)?(?:严重的?|轻度|[12一二]型|慢性|过敏性)?(?P<items>{words.CONDITION})(?:患者|{_NUMBER}个月)?{_END}", VITAL),
    Rule("diet", rf"{_I}(?P<no>不再?)?(?:开始|改|只)?(?:吃|是一?[个名]?)(?P<value>纯?素)(?:食主义者|食者|食)?{_END}", VITAL),
    Rule("diet", rf"{_I}(?:开始|恢复|重新)+吃[肉荤]{_END}", VITAL, negated=True),
    Rule("status", rf"{_I}是?(?P<no>还?没有?|不是)?(?P<value>结婚|已婚|未婚|单身|离婚|订婚)(?:{_NUMBER}年)?{_END}", CORE),
    Rule("has", rf"{_WE}(?:(?:收养|领养|养)[了着有]?(?:{_NUMBER}?[只条个])?|(?:有|生了){_NUMBER}?[只条个对位]|有(?=\w{{1,3}}了$)){_COMPANION}(?:{_CALLED}{_NAME})?(?:[和跟、](?P<rest>{_NUMBER}[只条个].+)|{_END})", CORE, adds=True),
    Rule("has", rf"我(?:家|养)?的?(?P<kind>{words.PET}|{words.KIN}){_CALLED}{_NAME}{_END}", CORE, adds=True),
    Rule("has", rf"{_WE}(?:不再?养|没有?养?)(?P<kind>{words.PET}|{words.KIN}){_END}", CORE, negated=True),
    Rule("has", rf"我家?的?(?P<kind>{words.PET})(?P<value>\w{{2,3}}?)??{_ADV}(?:去世|死|送人)了", CORE, negated=True),
    Rule("favourite", rf"我最(?:喜欢|喜爱|爱)[吃喝看听玩]?的(?P<kind>(?!是|部分|一|地方|场景)\w{{1,5}}?)就?是(?!{_VAGUE})(?P<value>.{{1,30}}?){_END}"),
    Rule("native", rf"{_MY}母语是(?P<value>{words.LANGUAGE}){_END}", CORE),
    Rule("speaks", rf"{_I}(?P<no>不)?会[说讲]?(?P<items>{words.LANGUAGE}(?:[、和]{words.LANGUAGE})*){_END}"),
    Rule("interest", rf"{_I}对{_THINGS}{_ADV}(?P<no>不再?|不太|不怎么|没有?|没什么)?(?:感兴趣|有兴趣|兴趣){_END}"),
    Rule("interest", rf"{_MY}(?:业余)?(?:兴趣爱好|爱好|兴趣)(?:主要|就)?(?:是|有|包括){_THINGS}{_END}"),
    Rule("like", rf"{_I}(?:不(?:太|再|怎么|是很|大)?(?:喜欢|爱)|讨厌|受不了|反感|(?:害怕|怕)(?=\w{{1,2}}$)){_THINGS}{_END}", CONSTRAINT, negated=True),
    Rule("like", rf"{_I}(?:喜欢上了|喜欢的是|喜欢|热爱|喜爱|偏爱|酷爱|迷上了|爱上了|爱(?=[吃喝看听玩打])|爱好){_THINGS}{_END}"),
    Rule("use", rf"{_I}(?:从来|从|一点都|再也)?(?:不再?能?|忌)(?:吃|喝|碰|(?=抽烟|吸烟|开车))(?!饭|下|完|饱){_THINGS}{_END}", CONSTRAINT, negated=True),
    Rule("use", rf"{_I}(?:[吃喝]不[了得惯]|戒了?){_THINGS}{_END}", CONSTRAINT, negated=True),
    Rule("use", rf"{_I}(?:能|可以|开始)[吃喝](?!饭){_THINGS}了", CONSTRAINT),
    Rule("only", rf"{_I}只(?:吃|喝|穿|用|买|坐|住)(?!了|过){_THINGS}{_END}", CONSTRAINT),
    Rule("name", rf"我是(?!小白|小孩|小编|小偷|老板|老师|老大|老人|老手|阿姨|周[一二三四五六日末]|何人|许多)(?=(?:[小老阿]\w|{words.SURNAME}\w{{1,2}}(?<![人的粉迷党生员]))$| ?(?-i:[A-Z][a-z]+)$){_NAME}", CORE),
)  # fmt: skip

_PLEASE = rf"(?:请|麻烦|你|您|就|都|也|还是|可以|能不能|能|直接|一律|一直|始终|总是|只|尽量|记得|默认|统一|要|改|我希望|我想让|希望|咱们|我们|以后|今后){{0,6}}"
_THANKS = r"(?:就好|就行|就可以|即可|好了|好吗|好不好|可以吗|行吗|吧|吗|了|啦|哦|哈|啊|呀){0,2}[~～]?"
_TALK = r"(?:[跟和与给对]我)?(?:来|进行)?(?:回答|回复|答复|交流|聊天|对话|沟通|说话|说|聊|讲)(?:我的?)?(?:问题)?"
_QUALITY = one_of("简[短洁单练明]明?了? 精简 短 长 详细 详尽 正式 随意 口语化? 轻松 严肃 幽默 专业 直接 温柔 通俗")
_MANNER = rf"(?:得|要|尽量|请|再|更|都){{0,3}}{_QUALITY}{{1,2}}(?:一?点儿?|一?些)?"
_DEVICE = r"(?:表情符号|表情包?|颜文字|emoji|markdown|列表|要点|纯文本|术语)"
_NICKNAME = rf"(?= ?[“「\"'a-z]|[小老阿大]|{words.SURNAME}|(?P<twice>\w)(?P=twice)|.*(?:[哥姐总叔姨爷工]|老师|同学|先生|女士|主人|就好|就行|就可以|即可))"
_ZONE = r" ?(?P<value>[\w/+:. -]{2,32}?) ?"

REQUESTS = (
    Request("nickname", rf"{_PLEASE}(?P<no>别|不要|不用|不许)再?(?:叫|喊|称呼)我{_NAME}{_THANKS}"),
    Request("nickname", rf"(?:{_PLEASE}(?:管我叫|称呼我为?|称我为)|(?:你可以|(?:大家|朋友们?)都?)[叫喊]我|{_MY}(?:昵称|小名|外号)[是叫]){_NAME}{_THANKS}"),
    Request("nickname", rf"{_PLEASE}[叫喊]我{_NICKNAME}{_NAME}{_THANKS}"),
    Request("nickname", rf"{_PLEASE}[叫喊]我(?=\w{{2,4}}?{_THANKS}$){_NAME}{_THANKS}", standing=False),
    Request("timezone", rf"(?:我(?:所在|这边|这里)?的?时区{_ADV}[是为在]|{_PLEASE}把?(?:我的)?时区(?:设置?|改)[为成]|我(?:这边|这里){_ADV}是(?=.*(?:时间|区|utc|gmt))){_ZONE}{_THANKS}"),
    Request("timezone", rf"{_I}(?:在|用的是|用)(?=.*(?:时间|区|utc|gmt)){_ZONE}{_THANKS}"),
    Request("timezone", rf"(?:时间)?{_PLEASE}(?:用|使用|按照?)(?=.*(?:时间|区|utc|gmt)){_ZONE}(?:来?(?:算|计算|显示|为准))?{_THANKS}", standing=False),
    Request("language", rf"{_I}(?:喜欢|习惯)你?用 ?(?P<value>{words.LANGUAGE}) ?{_TALK}{_THANKS}"),
    Request("language", rf"{_PLEASE}(?:{_TALK}(?:时|的时候)?)?{_PLEASE}(?P<no>别|不要)?再?(?:[跟和对]我)?(?:用|使用|说|讲|换成|切换[到成]) ?(?P<value>{words.LANGUAGE}) ?(?:{_TALK})?{_THANKS}", standing=False),
    Request("style", rf"{_I}(?:喜欢|偏好|习惯)你?(?P<value>{_MANNER}的(?:回答|回复|答案|解释)|(?:回答|回复){_MANNER}){_THANKS}"),
    Request("style", rf"{_PLEASE}(?P<value>(?:你的)?(?:回答|回复|说话|语气|答案)(?:时|的时候)?(?:{_MANNER}|(?:控制在|不要?超过) ?\w{{1,4}} ?(?:字|句话)以?内?)|{_MANNER}地?(?:回答|回复)|(?:回答|回复)?(?:时|里|中)?(?:别|不要|少|多)?再?(?:用|使用|加|发|带) ?{_DEVICE}(?:回答|回复)?|(?:回答|回复|说话)?(?:别|不要)(?:太|那么|这么)(?:啰嗦|长|正式)|分点回答){_THANKS}", standing=False),
)  # fmt: skip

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
    if compiled(rf"{_NUMBER}[只条个]").match(clause) and compiled("[养有]").search(before):
        return f"我有{clause}"
    if before and compiled(rf"(?:{words.REGION}|{words.CITY})+人").fullmatch(clause):
        return f"我是{clause}"
    if before and compiled(rf"[当做任]{_ROLE}").match(clause):
        return f"我是{clause[1:]}"
    return f"我{clause}" if before else None


def _about_user(clause: str) -> bool:
    others = rf"{words.OTHER_PERSON}|{words.KIN}|{words.PET}(?!毛|过敏)|[想要]|打算|计划|准备|希望|觉得|以为|[看听读见到]了|[一这那][部本款家首]"
    return bool(compiled(rf"我(?:{_PREDICATE}|的(?:名字|生日|老家))").match(clause)) and not compiled(others).search(clause)


GRAMMAR = Grammar(
    RULES,
    REQUESTS,
    boundary=(
        rf"[，,](?![它他她]?的?(?:名字|小名)[叫是]|(?<=[猫狗咪儿子毛基鼠][，,])[它他她]?叫(?!我))\s*|[；;：]\s*|:\s"
        r"|(?<=[\u3400-\u9fff])\s+(?=[\u3400-\u9fff])|(?<=\w)(?=而且|但是|并且|所以)"
    ),
    opener=one_of("""但是? 不过 而且 并且 另外 还有(?=我) 所以 因为 其实 对了 然后 顺便说一?下 (?:请你?)?记[住一]下? 别忘了 告诉你
        以后 今后 往后 从现在(?:开始|起) 从今(?:以后|往后|天起|天开始) (?:现在|目前|最近|如今|平时|上个?月|上周|今年)(?=我) 嗯 哦""") + r"\s*",
    unreal=(
        r"如果|假如|要是|假设|假装|万一|倘若|的话$|梦[见到里]|(?:小说|游戏|故事|剧本)[里中]|比如|例如|是不是|以为|骗"
        r"|^等|^(?:明天|明年|下个?[周月]|将来|今天|今晚)$|(?<![我来实话说般小])(?<!顺便)(?:说|问|写道)(?:过|了)?$|[他她]们?(?:说|觉得|认为)"
    ),
    doubtful=r"[吗么]$|什么(?!兴趣)|哪|是否|有没有|多少|(\w)不\1|可能|也许|大概|好像|或许|打算|明天|今天|今晚|暂时|这次|以前|曾经|小时候|吧$",
    separator=r"、|以及|还有|(?<=\w)[和与跟及](?=\w)",
    hobby=rf"[打踢弹听看玩去]?(?:户外|古典|流行)?{words.HOBBY}",
    same=_same,
    completed=_completed,
    about_user=_about_user,
)  # fmt: skip
