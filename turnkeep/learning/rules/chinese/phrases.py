"""Pieces that the Chinese patterns share."""

from turnkeep.learning.rules.chinese import words

ADV = rf"{words.ADVERB}{{0,4}}"
SELF = rf"我{ADV}"
WE = rf"我(?:们家|们|家里?)?{ADV}"
MY = "我的?"
END = r"(?:了|啦|的|呢|啊|呀|哦|喔|哈|嘛|噢|咯){0,2}[~～]?"
NUMBER = "(?: ?[0-9一二两三四五六七八九十]{1,3} ?)"
LATIN_NAME = r"[a-z][a-z.'-]*(?: [a-z][a-z.'-]*)?"
NAME = rf" ?[“「\"']?(?P<value>{LATIN_NAME}|(?:(?!{words.NOT_IN_A_NAME})[\w·]){{1,6}}?)[”」\"']?"
VAGUE = r"[这那哪你他她它]|什么|啥|里面|(?:电影|书|剧|片|文)[中里]|其中|上面|一[点下些起]|第[一二三四]|[谁吗]"
PLACE = (
    rf"(?!的|.*(?:{VAGUE}|心里|梦里|过去|回忆|酒店|宾馆|医院|[时候]|一半|朋友|同事|同学|的人|办公|工位|文件|目录|桌"
    r"|服务器))"
    r"(?P<value>[\w ·]{2,20}?)"
)
KNOWN = rf"(?={words.REGION}|{words.CITY}|.*[省市县镇乡村区州国园苑楼寓路街]{END}$|.*(?:附近|旁边))"
LOCAL = rf"(?!(?:{words.REGION}省?)?{words.CITY})(?=一个|.*(?:[区园苑楼寓路街层舍房家旁边]|附近|隔壁){END}$)"
FIRM = (
    rf"(?!家|一[家个间]公司|{VAGUE}|[跟和用给]|电脑|手机|网上|努力|认真|正常|外面|找|忙|准备|考虑|等|想|做|加班"
    r"|公司(?:上班|工作)"
    r"|.*(?:地|着|的时候|[周期][一二三四五六日末天]|晚上)(?:上班|工作))(?P<value>[\w &·.-]{2,24}?)"
)
ROLE = rf"(?:一?[名个位])?(?!.*(?:[你他她]|[的了过].|不|在|来|想|好|找|问|说))(?P<value>[\w +#]{{0,10}}?{words.JOB})"
ANY_ROLE = ROLE.replace("?P<value>", "")
THINGS = rf"(?!.*(?:{VAGUE})|[的得上过了着到])(?P<items>[^，,]{{1,40}}?)(?<![的得])"
COMPANION = (
    rf"(?:(?:名?叫(?P<called>\w{{1,6}})|[^，,的]{{0,6}})的)?[小大老橘黑白花公母柴狸亲]{{0,2}}(?P<kind>{words.PET}"
    rf"|{words.KIN})"
)
CALLED = r"[，,]?[它他她]?的?(?:名字|小名|名)?(?:叫做?|(?<=名字)是)"
HOME = (
    rf"(?:{WE}(?:是)?(?:居住|定居|住)在|{WE}(?:定居|生活在|住(?!在)){KNOWN}|我家{ADV}在{KNOWN}"
    rf"|{WE}(?:从\w{{2,8}})?(?:搬家?[到去来回]|移居到?)了?+)"
)
STAY = rf"(?:住|生活|定居)?(?:{NUMBER}多?年)?{END}"
