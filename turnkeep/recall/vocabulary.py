"""Word lists. A change to them reaches stored passages only when the index is rebuilt."""

_ENGLISH_STOPS = """
a about above after again all also am an and any are as at be because been before being below between both but by
can cannot could did do does doing done down during each either else ever few for from further had has have having he
her here hers herself him himself his how i if in into is it its itself just me might more most much must my myself
no nor not now of off on once only onto or other our ours ourselves out over own really same shall she should so some
such than that the their theirs them themselves then there these they this those through to too under until up upon
us very was we were what when where whether which while who whom whose why will with would yet you your yours yourself
"""
_CHINESE_STOPS = """
什么 怎么 怎样 怎么样 为什么 如何 哪个 哪些 哪里 哪儿 多少 这个 那个 这些 那些 这里 那里 这样 那样 一个 一些 一下 可以
因为 所以 但是 如果 虽然 然后 而且 或者 还是 还有 已经 就是 是否 没有 关于 对于 来着 自己 请问
"""
STOP_WORDS = frozenset((_ENGLISH_STOPS + _CHINESE_STOPS).split())
STOP_CHARACTERS = frozenset(
    "的了是在我你您他她它们咱这那哪谁啥吗呢吧啊呀哦嘛啦么什怎个和与及或也都就还又很挺把被给对着过得有不没之其而"
)

TALK = """
talk chat discuss say tell mention speak ask bring conversation topic remember recall remind recap summarize summarise
聊 聊天 聊过 聊到 说 说过 说到 谈 谈论 谈到 讲 讨论 提 提到 问 告诉 对话 话题 记得 回顾 总结
"""
"""Words about the conversation itself, which say little about what to look for."""

VAGUE = """
far earlier previous previously past last time recent recently lately already together thing stuff anything everything
something please give list main kind type
之前 以前 此前 先前 上次 最近 刚才 刚刚 目前 为止 到 曾经 一起 事 事情 内容 东西 问题 些 跟 帮 请 来 话 天 主要
"""

PLEASANTRIES = """
hi hello hey hiya yo morning afternoon evening night goodnight bye goodbye later see soon thanks thank thx cheers ok
okay k yes yeah yep yup sure nope nah right alright fine good great nice cool awesome perfect wonderful amazing wow oh
ah hmm haha hahaha lol lot got go sounds makes sense sorry welcome worries problem appreciate helpful please well
today day
"""
CHINESE_PLEASANTRIES = (
    "[你您]们?好|早上好|[上中下]午好|晚上好|[早午晚]安|嗨|哈喽|在[吗不]|再见|拜|回头见|明天见|[谢多感]谢|辛苦|麻烦"
    "|不客气|没事|没问题|没关系|明白|知道|收到|懂|可以|不错|非常|厉害|最近|今天|怎么样"
    "|[好行对是嗯哦噢哈呵嘿嘻哇啊呀吧啦了的呢吗你您我太真很棒赞早]"
)

_IRREGULAR = """
become became, begin began begun, break broke broken, bring brought, build built, buy bought, catch caught,
child children, choose chose chosen, come came, draw drew drawn, drink drank drunk, drive drove driven, eat ate eaten,
fall fell fallen, feed fed, feel felt, fight fought, find found, fly flew flown, foot feet, forget forgot forgotten,
get got gotten, give gave given, go went gone goes, grow grew grown, hear heard, hold held, keep kept, know knew known,
lead led, learn learnt, lend lent, lose lost, make made, man men, mean meant, meet met, mouse mice, pay paid,
ride rode ridden, run ran, say said, see saw seen, sell sold, send sent, shoot shot, sing sang sung, sit sat,
sleep slept, speak spoke spoken, spend spent, stand stood, steal stole stolen, swim swam swum, take took taken,
teach taught, tell told, think thought, throw threw thrown, tooth teeth, understand understood, wake woke woken,
wear wore worn, win won, woman women, write wrote written
"""
IRREGULAR = {form: base for base, *forms in map(str.split, _IRREGULAR.split(",")) for form in forms}
"""The forms that a stemmer cannot bring back to their base: a question asks "buy" where the answer says "bought"."""
