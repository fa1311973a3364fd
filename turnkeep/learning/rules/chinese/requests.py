"""Standing requests in Chinese: nickname, time zone, language and style."""

from turnkeep.learning.rules.chinese import words
from turnkeep.learning.rules.chinese.phrases import (
    ADV,
    MY,
    NAME,
    SELF,
)
from turnkeep.learning.rules.grammar import Request, one_of

_PLEASE = (
    r"(?:请|麻烦|你|您|就|都|也|还是|可以|能不能|能|直接|一律|一直|始终|总是|只|尽量|记得|默认|统一|要|改|我希望"
    r"|我想让|希望|咱们|我们|以后|今后){0,6}"
)
_THANKS = r"(?:就好|就行|就可以|即可|好了|好吗|好不好|可以吗|行吗|吧|吗|了|啦|哦|哈|啊|呀){0,2}[~～]?"
_TALK = r"(?:[跟和与给对]我)?(?:来|进行)?(?:回答|回复|答复|交流|聊天|对话|沟通|说话|说|聊|讲)(?:我的?)?(?:问题)?"
_QUALITY = one_of("简[短洁单练明]明?了? 精简 短 长 详细 详尽 正式 随意 口语化? 轻松 严肃 幽默 专业 直接 温柔 通俗")
_MANNER = rf"(?:得|要|尽量|请|再|更|都){{0,3}}{_QUALITY}{{1,2}}(?:一?点儿?|一?些)?"
_DEVICE = r"(?:表情符号|表情包?|颜文字|emoji|markdown|列表|要点|纯文本|术语)"
_NICKNAME = (
    rf"(?= ?[“「\"'a-z]|[小老阿大]|{words.SURNAME}|(?P<twice>\w)(?P=twice)|.*(?:[哥姐总叔姨爷工]|老师|同学|先生"
    r"|女士|主人|就好|就行|就可以|即可))"
)
_ZONE = r" ?(?P<value>[\w/+:. -]{2,32}?) ?"

REQUESTS = (
    Request("nickname", "叫 喊 称", rf"{_PLEASE}(?P<no>别|不要|不用|不许)再?(?:叫|喊|称呼)我{NAME}{_THANKS}"),
    Request(
        "nickname",
        "叫 喊 称 是",
        rf"(?:{_PLEASE}(?:管我叫|称呼我为?|称我为)|(?:你可以|(?:大家|朋友们?)都?)[叫喊]我"
        rf"|{MY}(?:昵称|小名|外号)[是叫]){NAME}{_THANKS}",
    ),
    Request("nickname", "叫 喊", rf"{_PLEASE}[叫喊]我{_NICKNAME}{NAME}{_THANKS}"),
    Request("nickname", "叫 喊", rf"{_PLEASE}[叫喊]我(?=\w{{2,4}}?{_THANKS}$){NAME}{_THANKS}", standing=False),
    Request(
        "timezone",
        "时区 这边 这里",
        rf"(?:(?:我(?:所在|这边|这里)?的?)?时区{ADV}[是为在]|{_PLEASE}把?(?:我的)?时区(?:设置?|改)[为成]"
        rf"|我(?:这边|这里){ADV}是(?=.*(?:时间|区|utc|gmt))){_ZONE}{_THANKS}",
    ),
    Request("timezone", "时间 区 utc gmt", rf"{SELF}(?:在|用的是|用)(?=.*(?:时间|区|utc|gmt)){_ZONE}{_THANKS}"),
    Request(
        "timezone",
        "时间 区 utc gmt",
        rf"(?:时间)?{_PLEASE}(?:用|使用|按照?)(?=.*(?:时间|区|utc|gmt)){_ZONE}(?:来?(?:算|计算|显示|为准))?{_THANKS}",
        standing=False,
    ),
    Request("language", "喜欢 习惯", rf"{SELF}(?:喜欢|习惯)你?用 ?(?P<value>{words.LANGUAGE}) ?{_TALK}{_THANKS}"),
    Request(
        "language",
        "文 语 话 english chinese",
        rf"{_PLEASE}(?:的?{_TALK}(?:时|的时候)?)?{_PLEASE}(?P<no>别|不要)?再?(?:[跟和对]我)?(?:用|使用|说|讲|换成"
        rf"|切换[到成]) ?(?P<value>{words.LANGUAGE}) ?(?:{_TALK})?{_THANKS}",
        standing=False,
    ),
    Request(
        "style",
        "喜欢 偏好 习惯",
        rf"{SELF}(?:喜欢|偏好|习惯)你?(?P<value>{_MANNER}的(?:回答|回复|答案|解释)|(?:回答|回复){_MANNER}){_THANKS}",
    ),
    Request(
        "style",
        "回答 回复 说话 语气 答案 用 加 发 带 别 不要",
        rf"{_PLEASE}(?P<value>(?:你的)?(?:回答|回复|说话|语气|答案)(?:时|的时候)?"
        rf"(?:{_MANNER}|(?:控制在|不要?超过) ?\w{{1,4}} ?(?:字|句话)以?内?)|{_MANNER}地?(?:回答|回复)"
        rf"|(?:回答|回复)?(?:时|里|中)?(?:别|不要|少|多)?再?(?:用|使用|加|发|带) ?{_DEVICE}(?:回答|回复)?"
        rf"|(?:回答|回复|说话)?(?:别|不要)(?:太|那么|这么)(?:啰嗦|长|正式)|分点回答){_THANKS}",
        standing=False,
    ),
)
