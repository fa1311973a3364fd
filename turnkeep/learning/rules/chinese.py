"""The patterns that read plain Chinese statements and requests."""

from turnkeep.learning.facts import normalised
from turnkeep.learning.rules.grammar import Grammar, Request, Rule, compiled, one_of

# Word lists

ADVERB = one_of("""也 还 又 都 就 其实 现在 目前 如今 已经 已 一直 一向 向来 从小 平时 平常 通常 一般 最近 刚刚 刚
    才 真的 确实 实在 很 挺 蛮 超级 超 特别 非常 十分 越来越 比较 有点儿? 有些 更 最 太 尤其 并 完全 根本 基本上?
    个人 本人 自己 天生 终于 正式 还是 后来 上个?月 上周 去年 今年 前几天 前不久 年初 业余时间 周末 闲暇时""")
CITY = one_of("""北京 上海 天津 重庆 广州 深圳 成都 杭州 武汉 西安 南京 苏州 长沙 郑州 青岛 济南 合肥 福州 厦门 宁波
    无锡 东莞 佛山 珠海 昆明 贵阳 南宁 海口 三亚 沈阳 大连 长春 哈尔滨 石家庄 太原 南昌 兰州 西宁 银川 拉萨 乌鲁木齐
    呼和浩特 温州 常州 南通 徐州 扬州 绍兴 嘉兴 泉州 烟台 洛阳 桂林 大理 惠州 绵阳 香港 澳门 台北 台中 东京 大阪 首尔
    新加坡 伦敦 巴黎 柏林 纽约 旧金山 洛杉矶 西雅图 多伦多 温哥华 悉尼 墨尔本""")
REGION = one_of("""河北 山西 辽宁 吉林 黑龙江 江苏 浙江 安徽 福建 江西 山东 河南 湖北 湖南 广东 海南 四川 贵州 云南
    陕西 甘肃 青海 台湾 内蒙古 广西 西藏 宁夏 新疆 东北 南方 北方 中国 美国 英国 法国 德国 日本 韩国 加拿大 澳大利亚
    澳洲""")
JOB = one_of("""师 医生 大夫 护士 程序员 码农 公务员 研究员 销售员? 服务员 快递员 外卖员 飞行员 运动员 演员 店员
    职员 文员 专员 管理员 学生 研究生 博士生? 硕士生? 本科生 高中生 实习生 教授 经理 总监 主管 主任 助理 秘书 顾问
    编辑 记者 作家 画家 科学家 会计 出纳 司机 警察 军人 工人 农民 导游 翻译 教练 运营 开发 测试 前端 后端 设计 客服
    行政 人事 财务 主播 导演 歌手 店长 自由职业者? 创业者 家庭主妇 全职妈妈 电工 保安 hr""")
PET = one_of("""猫咪? 狗狗? 犬 兔子? 仓鼠 鹦鹉 鸟 乌龟 金鱼 鱼 蛇 蜥蜴 宠物 金毛 柯基 泰迪 哈士奇 拉布拉多 边牧
    萨摩耶 布偶 英短 美短""")
KIN = one_of("""儿子 女儿 孩子 小孩 宝宝 娃 双胞胎 哥哥 姐姐 弟弟 妹妹 老婆 老公 妻子 丈夫 太太 爱人 女朋友 男朋友
    女友 男友 妈妈? 爸爸? 母亲 父亲 孙子 孙女""")
OTHER_PERSON = one_of("""他 她 它 你 朋友 同事 同学 室友 邻居 老板 上司 领导 客户 闺蜜 爷 奶奶 外婆 外公 叔 婶 姨 舅
    姑 哥 姐 弟 妹 的人 个人(?!很|比较|喜欢) 家人 对象 主角""")
CONDITION = one_of("""糖尿病 高血压 血压[高低] 血糖高 低血压 高血脂 低血糖 心脏病 哮喘 痛风 胃病 胃炎 鼻炎
    乳糖不耐受?症? 偏头痛 颈椎病 关节炎 腰椎间盘突出 癫痫 贫血 色盲 色弱 抑郁症 焦虑症 恐高症? 晕车 晕船 左撇子 怀孕
    甲亢 甲减 脂肪肝""")
ALLERGEN = one_of("""花粉 花生 海鲜 酒精 青霉素 头孢 尘螨 芒果 鸡蛋 牛奶 坚果 猫毛 紫外线
    虾 螃?蟹 核桃 腰果 芝麻 小麦""")
LANGUAGE = one_of("""简体中文 繁体中文 中文 汉语 普通话 粤语 英[文语] 日[文语] 韩[文语] 法[文语] 德[文语] 俄[文语]
    西班牙语 葡萄牙语 意大利语 阿拉伯语 泰语 越南语 english chinese""")
HOBBY = one_of("""爬山 登山 徒步 跑步 游泳 骑行 骑车 滑雪 攀岩 冲浪 露营 钓鱼 健身 瑜伽 运动 旅[游行] 摄影 拍照 阅读
    [读看]书 写作 画画 绘画 书法 唱歌 跳舞 烘焙 做[饭菜] 烹饪 园艺 养花 下棋 围棋 象棋 [篮足排网]球 羽毛球 乒乓球
    音乐 电影 动漫 游戏 历史 天文 钢琴 吉他 小提琴 品茶 科幻""")
SURNAME = (
    "[王李张刘陈杨赵吴周徐孙朱胡郭何林罗郑梁谢宋唐许韩冯邓曹彭曾肖田董袁潘蒋蔡余杜叶苏魏吕丁沈姚卢姜崔钟谭陆汪范廖贾夏]"
)
NOT_IN_A_NAME = one_of("""什么 啥 怎么 谁 干嘛 如何 起床 起来 一[下声起个份辆] 吃 喝 去 来 做 帮 给 把 别 不 过 了
    的 你 他 她 我 车 外卖 快递 醒 上班 加班 开会 睡 看 写 买 等 走 回 滚 出门 名字 时候 之前 就 好 吗 呢 早点 参加
    下班 休息 锻炼 代驾 服务员 妈妈 爸爸 同事 朋友 老婆 孩子""")

# Phrases that the patterns share

ADV = rf"{ADVERB}{{0,4}}"
SELF = rf"我{ADV}"
WE = rf"我(?:们家|们|家里?)?{ADV}"
MY = "我的?"
END = r"(?:了|啦|的|呢|啊|呀|哦|喔|哈|嘛|噢|咯){0,2}[~～]?"
NUMBER = "(?: ?[0-9一二两三四五六七八九十]{1,3} ?)"
LATIN_NAME = r"[a-z][a-z.'-]*(?: [a-z][a-z.'-]*)?"
NAME = rf" ?[“「\"']?(?P<value>{LATIN_NAME}|(?:(?!{NOT_IN_A_NAME})[\w·]){{1,6}}?)[”」\"']?"
VAGUE = r"[这那哪你他她它]|什么|啥|里面|(?:电影|书|剧|片|文)[中里]|其中|上面|一[点下些起]|第[一二三四]|[谁吗]"
PLACE = (
    rf"(?!的|.*(?:{VAGUE}|心里|梦里|过去|回忆|酒店|宾馆|医院|[时候]|一半|朋友|同事|同学|的人|办公|工位|文件|目录|桌"
    r"|服务器))"
    r"(?P<value>[\w ·]{2,20}?)"
)
KNOWN = rf"(?={REGION}|{CITY}|.*[省市县镇乡村区州国园苑楼寓路街]{END}$|.*(?:附近|旁边|乡下))"
LOCAL = rf"(?!(?:{REGION}省?)?{CITY})(?=一个|.*(?:[区园苑楼寓路街层舍房家旁边]|附近|隔壁){END}$)"
FIRM = (
    rf"(?!家|一[家个间]公司|{VAGUE}|[跟和用给]|电脑|手机|网上|努力|认真|正常|外面|找|忙|准备|考虑|等|想|做|加班"
    r"|公司(?:上班|工作)"
    r"|.*(?:地|着|的时候|[周期][一二三四五六日末天]|晚上)(?:上班|工作))(?P<value>[\w &·.-]{2,24}?)"
)
ROLE = rf"(?:一?[名个位])?(?!.*(?:[你他她]|[的了过].|不|在|来|想|好|找|问|说))(?P<value>[\w +#]{{0,10}}?{JOB})"
ANY_ROLE = ROLE.replace("?P<value>", "")
THINGS = rf"(?!.*(?:{VAGUE})|[的得上过了着到])(?P<items>[^，,]{{1,40}}?)(?<![的得])"
COMPANION = (
    rf"(?:(?:名?叫(?P<called>\w{{1,6}})|[^，,的]{{0,6}})的)?[小大老橘黑白花公母柴狸亲]{{0,2}}(?P<kind>{PET}"
    rf"|{KIN})"
)
CALLED = r"[，,]?[它他她]?的?(?:名字|小名|名)?(?:叫做?|(?<=名字)是)"
HOME = (
    rf"(?:{WE}(?:是)?(?:居住|定居|住)在|{WE}(?:定居|生活在|住(?!在)){KNOWN}|我家{ADV}在{KNOWN}"
    rf"|{WE}(?:从\w{{2,8}})?(?:搬家?[到去来回]|移居到?)了?+)"
)
STAY = rf"(?:住|生活|定居)?(?:{NUMBER}多?年)?{END}"

# Who the user is: name, home, work, health and household

_LIFE = (
    Rule("name", rf"(?:{SELF}(?P<no>不)?(?:名?叫做?|改名叫?)|{MY}(?:名字|姓名|全名|真名)(?:叫做?|是)){NAME}{END}"),
    Rule("surname", rf"我姓(?P<value>\w{{1,2}}?){END}"),
    Rule("home", rf"{WE}(?:不再?(?:住在|住{KNOWN}|在{KNOWN}(?=.*住))|搬离了?){PLACE}住?{END}", negated=True),
    Rule("home", rf"{WE}(?:不再?(?:住|在)|离开了?){KNOWN}{PLACE}了", negated=True, if_known=True),
    Rule("address", rf"{HOME}{LOCAL}{PLACE}{STAY}"),
    Rule("home", rf"{HOME}{PLACE}{STAY}", named=True),
    Rule("home", rf"{WE}在{PLACE}(?:居住|生活|定居|住)(?:了{NUMBER}多?年)?{END}", named=True),
    Rule("origin", rf"(?:{MY}(?:老家|家乡|故乡|籍贯)(?:是在|在|是)|我来自(?![己动由])){PLACE}{END}"),
    Rule("origin", rf"{SELF}是个?(?P<value>(?:{REGION}|{CITY}){{1,2}})人{END}"),
    Rule("age", rf"(?:{SELF}满?|{MY}年龄是)(?P<value>{NUMBER})周?岁{END}"),
    Rule("age", rf"我今年 ?(?P<value>[1-9]\d|[二三四五六七八九]十[一二三四五六七八九]?){END}"),
    Rule(
        "birthday",
        rf"{MY}生日(?:是在|是|在)? ?"
        rf"(?P<value>(?:[农阴阳公]历)?[\d一二三四五六七八九十正腊年 ]{{1,12}}[月./-]"
        rf"[\d一二三四五六七八九十初廿 ./-]{{0,6}})[日号]?{END}",
    ),
    Rule("birth", rf"我(?:是|(?:出生|生)[于在]) ?(?P<value>\d{{2,4}} ?年[\d月日号 ]{{0,8}})(?:出?生)?{END}"),
    Rule("birthplace", rf"我出生[于在]{PLACE}{END}"),
    Rule("workplace", rf"{SELF}(?P<no>不)?在(?P<value>(?:{REGION}|{CITY}){{1,2}})市?(?:上班|工作){END}"),
    Rule(
        "employer", rf"{SELF}(?P<no>不再?)?是?在 ?{FIRM} ?(?:上班|工作|任职|就职|实习|教书)(?:了?{NUMBER}多?年)?{END}"
    ),
    Rule("employer", rf"{SELF}在 ?{FIRM} ?(?P<rest>(?:当|做|担任|任){ANY_ROLE}(?:工作)?{END})", named=True),
    Rule("job", rf"{SELF}在 ?{FIRM.replace('?P<value>', '')} ?(?:当|做|担任|任){ROLE}(?:工作)?{END}"),
    Rule(
        "employer",
        rf"(?:{SELF}(?:就职于|任职于|供职于|入职了?|跳槽[到去]了?|换工作[到去]了?|去了?(?=.*(?:上班|工作)了))"
        rf"|{MY}(?:工作单位|公司|单位)[是叫]) ?{FIRM}(?:上班|工作)?{END}",
    ),
    Rule("employer", rf"{SELF}(?:从{FIRM})?(?:辞职|离职|退休|失业|被裁员?){END}", negated=True),
    Rule("employer", rf"{SELF}(?:不在|离开了?){FIRM}(?:干了|了)?", negated=True, if_known=True),
    Rule(
        "job",
        rf"(?:{SELF}(?P<no>不再?)?(?:是做|是|当上?了?|担任|转行[做当]了?|做(?=.*(?:的|工作|了)$)|从事)"
        rf"|{MY}(?:职业|工作|职位)是){ROLE}(?:工作)?{END}",
        if_known=True,
    ),
    Rule("job", rf"{SELF}是(?!.*[你他她我])\w{{2,12}}的{ROLE}{END}"),
    Rule(
        "studies",
        rf"(?:{SELF}在(?=.*(?:大学|学院|中学|[北清浙复交]\w))(?P<value>\w{{2,14}}?)(?:读书|上学|念书"
        rf"|读[研博]\w{{0,2}}|读大[一二三四])){END}",
    ),
    Rule("job", rf"{SELF}是(?P<value>[搞开卖](?!玩笑|错|不|{VAGUE})\w{{1,6}})的"),
    Rule("major", rf"(?:{MY}专业是|我学的是|我是学(?=.*的$))(?P<value>\w{{2,12}}?)(?:专业)?{END}"),
    Rule(
        "allergy",
        rf"{SELF}(?:对|吃|喝){THINGS}{ADV}(?:会|有|严重|重度|轻微|轻度){{0,2}}(?P<no>不再?|没有?)?会?过敏{END}",
    ),
    Rule("allergy", rf"{SELF}(?:不再?|没有?)对{THINGS}过敏{END}", negated=True),
    Rule("allergy", rf"{MY}(?P<items>\w{{1,6}})过敏{ADV}(?:治?好了|消失了)", negated=True),
    Rule(
        "allergy",
        rf"{SELF}(?:有(?:严重的)?(?=\w{{1,6}}过敏)|(?={ALLERGEN}过敏))(?P<items>\w{{1,6}})过敏症?{END}",
    ),
    Rule(
        "health",
        rf"{SELF}(?P<no>没有?|不)?(?:患有|得了|有|是|确诊了?)?(?:严重的?|轻度|[12一二]型|慢性|过敏性)?"
        rf"(?P<items>{CONDITION})(?:患者|{NUMBER}个月)?{END}",
    ),
    Rule("diet", rf"{SELF}(?P<no>不再?)?(?:开始|改|只)?(?:吃|是一?[个名]?)(?P<value>纯?素)(?:食主义者|食者|食)?{END}"),
    Rule("diet", rf"{SELF}(?:开始|恢复|重新)+吃[肉荤]{END}", negated=True),
    Rule("status", rf"{SELF}是?(?P<no>还?没有?|不是)?(?P<value>结婚|已婚|未婚|单身|离婚|订婚)(?:{NUMBER}年)?{END}"),
    Rule(
        "has",
        rf"{WE}(?:(?:收养|领养|养)[了着有]?(?:{NUMBER}?[只条个])?|(?:有|生了){NUMBER}?[只条个对位]"
        rf"|有(?=\w{{1,3}}了$)){COMPANION}(?:{CALLED}{NAME})?(?:[和跟、](?P<rest>{NUMBER}[只条个].+)|{END})",
    ),
    Rule("has", rf"我(?:家|养)?的?(?P<kind>{PET}|{KIN}){CALLED}{NAME}{END}"),
    Rule("has", rf"{WE}(?:不再?养|没有?养?)(?P<kind>{PET}|{KIN}){END}", negated=True),
    Rule("has", rf"我家?的?(?P<kind>{PET})(?P<value>\w{{2,3}}?)??{ADV}(?:去世|死|送人)了", negated=True),
)

_ANNOUNCEMENTS = (
    Rule("home", rf"{WE}搬了?新?家{END}"),
    Rule("job", rf"{SELF}(?:(?:换|找到)了?一?[个份]?新?工作|跳槽|转行){END}"),
)

# What the user likes, does and avoids

_TASTES = (
    Rule(
        "favourite",
        rf"我最(?:喜欢|喜爱|爱)[吃喝看听玩]?的(?P<kind>(?!是|部分|一|地方|场景)\w{{1,5}}?)就?是(?!{VAGUE})"
        rf"(?P<value>.{{1,30}}?){END}",
    ),
    Rule("native", rf"{MY}母语是(?P<value>{LANGUAGE}){END}"),
    Rule("speaks", rf"{SELF}(?P<no>不)?会[说讲]?(?P<items>{LANGUAGE}(?:[、和]{LANGUAGE})*){END}"),
    Rule(
        "contact",
        rf"{MY}(?P<kind>邮箱|手机|电话)(?:地址|号码?)?是 ?(?P<value>[a-z0-9._+-]+@[a-z0-9.-]+|[\d+ -]{{7,20}})",
    ),
    Rule("plays", rf"{SELF}(?P<no>不)?会[弹拉打下踢]?(?P<items>钢琴|吉他|小提琴|古筝|游泳|围棋|象棋|滑雪){END}"),
    Rule("learns", rf"{SELF}正?在学习? ?(?P<items>{LANGUAGE}|{HOBBY}|编程|[a-z+#]+){END}"),
    Rule("interest", rf"{SELF}对{THINGS}{ADV}(?P<no>不再?|不太|不怎么|没有?|没什么)?(?:感兴趣|有兴趣|兴趣){END}"),
    Rule("interest", rf"{MY}(?:业余)?(?:兴趣爱好|爱好|兴趣)(?:主要|就)?(?:是|有|包括){THINGS}{END}"),
    Rule(
        "like",
        rf"{SELF}(?:不(?:太|再|怎么|是很|大)?(?:喜欢|爱)|讨厌|受不了|反感|(?:害怕|怕)(?=[^不没]\w?$)){THINGS}{END}",
        negated=True,
    ),
    Rule(
        "like",
        rf"{SELF}(?:喜欢上了|喜欢的是|喜欢|热爱|喜爱|偏爱|酷爱|迷上了|爱上了|爱(?=[吃喝看听玩打])|爱好){THINGS}{END}",
    ),
    Rule(
        "use",
        rf"{SELF}(?:从来|从|一点都|再也)?(?:不[再太]?能?|忌)(?:吃|喝|碰|(?=抽烟|吸烟|开车))(?![早午晚]?饭|下|完|饱)"
        rf"{THINGS}{END}",
        negated=True,
    ),
    Rule("use", rf"{SELF}(?:[吃喝]不[了得惯]|戒了?){THINGS}{END}", negated=True),
    Rule("use", rf"{SELF}(?:能|可以|开始)[吃喝](?!饭){THINGS}了"),
    Rule("only", rf"{SELF}只(?:吃|喝|穿|用|买|坐|住)(?!了|过){THINGS}{END}"),
    Rule(
        "name",
        r"我是(?!小白|小孩|小编|小偷|老板|老师|老大|老人|老手|阿姨|周[一二三四五六日末]|王者|何人|许多)"
        rf"(?=(?:[小老阿]\w|{SURNAME}\w{{1,2}}(?<![人的粉迷党生员]))$| ?(?-i:[A-Z][a-z]+)$){NAME}",
    ),
)

# Requests that set a preference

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
    rf"(?= ?[“「\"'a-z]|[小老阿大]|{SURNAME}|(?P<twice>\w)(?P=twice)|.*(?:[哥姐总叔姨爷工]|老师|同学|先生"
    r"|女士|主人|就好|就行|就可以|即可))"
)
_ZONE = r" ?(?P<value>[\w/+:. -]{2,32}?) ?"

_REQUESTS = (
    Request("nickname", rf"{_PLEASE}(?P<no>别|不要|不用|不许)再?(?:叫|喊|称呼)我{NAME}{_THANKS}"),
    Request(
        "nickname",
        rf"(?:{_PLEASE}(?:管我叫|称呼我为?|称我为)|(?:你可以|(?:大家|朋友们?)都?)[叫喊]我"
        rf"|{MY}(?:昵称|小名|外号)[是叫]){NAME}{_THANKS}",
    ),
    Request("nickname", rf"{_PLEASE}[叫喊]我{_NICKNAME}{NAME}{_THANKS}"),
    Request("nickname", rf"{_PLEASE}[叫喊]我(?=\w{{2,4}}?{_THANKS}$){NAME}{_THANKS}", standing=False),
    Request(
        "timezone",
        rf"(?:(?:我(?:所在|这边|这里)?的?)?时区{ADV}[是为在]|{_PLEASE}把?(?:我的)?时区(?:设置?|改)[为成]"
        rf"|我(?:这边|这里){ADV}是(?=.*(?:时间|区|utc|gmt))){_ZONE}{_THANKS}",
    ),
    Request("timezone", rf"{SELF}(?:在|用的是|用)(?=.*(?:时间|区|utc|gmt)){_ZONE}{_THANKS}"),
    Request(
        "timezone",
        rf"(?:时间)?{_PLEASE}(?:用|使用|按照?)(?=.*(?:时间|区|utc|gmt)){_ZONE}(?:来?(?:算|计算|显示|为准))?{_THANKS}",
        standing=False,
    ),
    Request("language", rf"{SELF}(?:喜欢|习惯)你?用 ?(?P<value>{LANGUAGE}) ?{_TALK}{_THANKS}"),
    Request(
        "language",
        rf"{_PLEASE}(?:的?{_TALK}(?:时|的时候)?)?{_PLEASE}(?P<no>别|不要)?再?(?:[跟和对]我)?(?:用|使用|说|讲|换成"
        rf"|切换[到成]) ?(?P<value>{LANGUAGE}) ?(?:{_TALK})?{_THANKS}",
        standing=False,
    ),
    Request(
        "style",
        rf"{SELF}(?:喜欢|偏好|习惯)你?(?P<value>{_MANNER}的(?:回答|回复|答案|解释)|(?:回答|回复){_MANNER}){_THANKS}",
    ),
    Request(
        "style",
        rf"{_PLEASE}(?P<value>(?:你的)?(?:回答|回复|说话|语气|答案)(?:时|的时候)?"
        rf"(?:{_MANNER}|(?:控制在|不要?超过) ?\w{{1,4}} ?(?:字|句话)以?内?)|{_MANNER}地?(?:回答|回复)"
        rf"|(?:回答|回复)?(?:时|里|中)?(?:别|不要|少|多)?再?(?:用|使用|加|发|带) ?{_DEVICE}(?:回答|回复)?"
        rf"|(?:回答|回复|说话)?(?:别|不要)(?:太|那么|这么)(?:啰嗦|长|正式)|分点回答){_THANKS}",
        standing=False,
    ),
)

# How a sentence divides into clauses, and which of them speak of the user

_SPELLINGS = {
    "狗": "狗狗?|犬|金毛|柯基|泰迪|哈士奇|拉布拉多|边牧|萨摩耶",
    "猫": "猫咪?|布偶|英短|美短",
    "孩子": "小孩|宝宝|娃",
    "结婚": "已婚",
    "烟": "[抽吸]烟",
    "辣": "辣的?(?:东西|食物|菜)|辣椒",
}
_PREDICATE = rf"{ADVERB}|[是叫姓在住有对不没爱会想搬换从来吃喝养做当辞跳\d]|喜欢|讨厌|以前|之前|原来|今天|昨天"


def _same(value: str) -> str:
    if city := compiled(rf"(?:{REGION}省?)?({CITY})(?:市|市?\w{{1,4}}[区县])?").fullmatch(value):
        return city[1]
    value = compiled(r"^[吃喝看听玩打踢弹](?=\w)").sub("", value)
    return normalised(next((name for name, ways in _SPELLINGS.items() if compiled(ways).fullmatch(value)), value))


def _is_name(value: str) -> bool:
    import rjieba  # loads its dictionary

    if value.isascii() or compiled(KNOWN).match(value):
        return True
    return all(tag in ("ns", "nr", "nrt", "nt", "nz") for _, tag in rjieba.tag(value))


def _completed(clause: str, before: str) -> str | None:
    if clause.startswith("我"):
        return clause
    if before.endswith("换工作了") and clause.startswith("去了"):
        return f"我换工作{clause}"
    if compiled(rf"{NUMBER}[只条个]").match(clause) and compiled("[养有]").search(before):
        return f"我有{clause}"
    if before and compiled(rf"(?:{REGION}|{CITY})+人").fullmatch(clause):
        return f"我是{clause}"
    if before and compiled(rf"[当做任]{ROLE}").match(clause):
        return f"我是{clause[1:]}"
    if clause.startswith("叫") and not compiled(rf"(?:岁|人|{JOB})了?$|^我姓").search(before):
        return None  # it names whatever was just mentioned
    return f"我{clause}" if before else None


def _about_user(clause: str) -> bool:
    others = (
        rf"{OTHER_PERSON}|{KIN}|[养有家的].*{PET}|[想要]|打算|计划|准备|希望|觉得|以为"
        r"|[看听读见到]了|[一这那][部本款家首]"
    )
    return bool(compiled(rf"我(?:{_PREDICATE}|的?(?:名字|生日|老家))").match(clause)) and not compiled(others).search(
        clause
    )


GRAMMAR = Grammar(
    _LIFE + _TASTES,
    _REQUESTS,
    _ANNOUNCEMENTS,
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
    doubtful=r"[吗么]$|[什甚]么(?!兴趣)|哪|是否|有没有|多少|(\w)不\1|可能|也许|大概|好像|或许|打算|明天|今天|今晚|暂时|这次"
    r"|以前|曾经|小时候|吧$|多好|就好了",
    separator=r"、|以及|还有|(?<=\w)[和与跟及](?=\w)",
    hobby=rf"[打踢弹听看玩去]?(?:户外|古典|流行)?{HOBBY}",
    same=_same,
    completed=_completed,
    about_user=_about_user,
    subjectless=rf"(?=最近|刚|已经|终于|上个?月|上周|现在|目前){ADV}(?:搬家?[到去来回]|住在|入职|跳槽)|对\w{{1,8}}过敏",
    is_name=_is_name,
    resumes=r"去了|现在|目前|如今|刚|已经|平时|后来|今年|住在|搬到|对.*过敏|[也还]很?喜欢|[很最]?(?:喜欢|不吃)",
)
