import random

import pytest

from turnkeep.learning.rules.reader import read

WHOLE = [
    "My name is Xiaoming",
    "my name is bob",
    "I live in St. Louis, Missouri with my husband",
    "I've just moved to San Francisco for work",
    "I moved from Suzhou to Chengdu",
    "I live in a small flat",
    "I'm originally from Wuhan",
    "I work for Globex",
    "I'm a high school teacher",
    "I'm a PhD student at MIT",
    "I quit my job",
    "I'm 34 years old",
    "My birthday is on the 5th of May",
    "I was born on 3 May 1990",
    "I’m severely allergic to penicillin",
    "I've got a nut allergy",
    "I'm lactose intolerant",
    "I have type 2 diabetes",
    "I've been vegan for ten years",
    "I keep kosher",
    "I'm married with two kids",
    "I have a golden retriever named Buddy",
    "I have a 5-year-old daughter",
    "My wife is called Anna",
    "My favourite food is sushi",
    "My email is sam@example.com",
    "I play tennis every weekend",
    "I'm learning Spanish",
    "I can't stand loud bars",
    "I love fish and chips",
    "I dislike red and green curtains",
    "I never wear wool",
    "I prefer organic and vegan soap",
    "I prefer aisle seats",
    "I have a real fear of wasps",
    "我在云杉书局上班",
    "我的名字叫李明",
    "我是王芳",
    "我住在北京市朝阳区",
    "我上个月从苏州搬到了成都",
    "我老家在湖南长沙",
    "我今年 30 岁",
    "我生日是5月20号",
    "我是1990年出生的",
    "我是做前端开发的",
    "我在北京大学读研",
    "我吃虾会过敏",
    "我乳糖不耐受",
    "我是素食主义者",
    "我养了一只猫，叫咪咪",
    "我女儿叫小雨",
    "我结婚了",
    "我不能吃辣",
    "我最喜欢的颜色是蓝色",
    "我对天文很感兴趣",
    "我在学日语",
    "我在医院当护士",
    "我對芒果過敏",
    "我住在台中",
    "i live in new york",
    "Always use pnpm",
    "From now on, give prices in euros",
    "以后不要推荐辣的",
]
PARTS = {
    "I'm into rowing and it keeps me fit": ["I'm into rowing"],
    "I'm into puzzle games - like Tetris": ["I'm into puzzle games"],
    "I'm a welder and it's hard work": ["I'm a welder"],
    "Hi, I'm Sam, a nurse from Leeds.": ["I'm Sam", "I'm a nurse", "I'm from Leeds"],
    "I'm 34 and work as an analyst at Acme.": ["I'm 34", "I work as an analyst", "I work at Acme"],
    "I'm allergic to kiwi and sesame, what can I eat?": ["I'm allergic to kiwi", "I'm allergic to sesame"],
    "I have two cats and a dog named Max": ["I have two cats", "I have a dog named Max"],
    "I live in Austin and my sister lives in Denver.": ["I live in Austin"],
    "My name is Bo and my password is hunter2": ["My name is Bo"],
    "As a vegetarian, what should I cook?": ["I'm a vegetarian"],
    "Remember that I don't eat pork 🙂": ["I don't eat pork"],
    "I live in Oslo. Translate this: I live in Rome": ["I live in Oslo"],
    "我叫小梅，对花生过敏": ["我叫小梅", "我对花生过敏"],
    "我叫张伟 今年28岁，住在苏州。是一名程序员": ["我叫张伟", "我今年28岁", "我住在苏州", "我是一名程序员"],
    "我以前住在苏州，现在住在成都": ["我现在住在成都"],
    "我对花生和海鲜过敏，有什么推荐吗？": ["我对花生过敏", "我对海鲜过敏"],
    "我有个女儿，今年五岁": ["我有个女儿"],
    "Just moved to Denver!": ["I just moved to Denver"],
    "最近刚搬到杭州": ["我最近刚搬到杭州"],
    "我老家在长沙，现在住在上海": ["我老家在长沙", "我现在住在上海"],
    "我叫阿凱，對頭孢過敏": ["我叫阿凱", "我對頭孢過敏"],
    "I'm vegan 🌱 any recipes?": ["I'm vegan"],
    "I translate novels. I live in Lyon": ["I live in Lyon"],
    "Act as a dietitian. I'm allergic to nuts": ["I'm allergic to nuts"],
    "Name: Sam\nI live in Leeds": ["I live in Leeds"],
    "Remember that the bins go out on Monday, ok?": ["the bins go out on Monday"],
    "Update: I moved to Leeds": ["I moved to Leeds"],
    "小王：我对芝麻过敏": ["小王: 我对芝麻过敏"],
    "Remember that our deploy command is `make ship`": ["our deploy command is `make ship`"],
    "Can you remember that my locker is 42?": ["my locker is 42"],
    "Staging is blue.example.com. Remember that.": ["Staging is blue.example.com"],
    "Remember this:\n- deploy on Tuesday\n- no Friday merges": ["- deploy on Tuesday\n- no Friday merges"],
    "請記住：我們的部署命令是 make ship": ["我們的部署命令是 make ship"],
    "我有两只猫和一条狗": ["我有两只猫", "我有一条狗"],
}
NOTHING = """
    I love having them around | I love the color and shine | 我住在的地方很安静
    I love the dark sky in the picture | I love working on it | I'm keen on two projects | 我很喜欢电影里的配乐
    I love Paris, she said | I'm a teacher in this scenario | 我住在苏州的朋友来了 | 我在跟客户做测试
    Am I allergic to peanuts? | I live in Paris? | I'm vegan, right? | Did I tell you I live in Paris?
    我对花生过敏吗 | 我住在哪里？ | 我叫什么名字 | 我是不是对花生过敏 | I wish I had a dog | I want to live in Tokyo
    我想搬到成都 | I'm moving to Paris next year | 我明年搬到上海 | If I get the job, I live in Paris
    如果我住在北京，我就养猫 | Maybe I'm allergic to peanuts | 我可能对花生过敏
    Suppose I live in Paris. I have a dog. | In my novel, I live in Rome | I'm allergic to peanuts. Just kidding!
    My sister is a nurse and lives in Rome | I met Tom, a teacher from Leeds | 我妈妈对花生过敏，住在苏州
    我有个朋友，住在北京 | 我朋友叫小王 | 我最近在玩一个游戏，叫原神 | 他说，我住在北京
    She said "Hello. I live in Paris. I have a dog." | My mom wrote: I'm allergic to nuts | 翻译一下：我住在北京
    How do you say I live in Paris in French? | I love it! | I like your idea | I prefer the second option
    我喜欢这个方案 | I have a question about dogs | I have a baby shower to attend | I'm 5 minutes late | I'm Fine
    I live in fear of bugs | I moved to Postgres from MySQL | I work at night | I'm afraid I can't
    My name is on the list | 我叫了外卖 | 我住院了 | 我生活很规律 | 我家在装修 | 我在找工作 | 我做了一个测试
    我是认真的 | My password is hunter2 | 我的密码是abc123 | I use Hunter2 as my password | I like sk-abcdefgh12345678
    Call me tomorrow | call me a cab | Call me crazy, but it works | 明天早上叫我起床 | 老板叫我加班 | 以后叫我起床
    Answer this in English | What is love? Answer in French. | 这次用英文回答 | 用英文回答：什么是量子力学
    你会说中文吗 | Why is the sky blue? Be brief. | My timezone is wrong | I live in […]
    我住在台中嗎 | 笑死 我住在狗毛里了 | I live in dog hair | My sister called. Just moved to Denver
    我住在大理。帮我翻译成英语 | now write one as Dave. I live in Denver | I live in Paris (translate)
    Stop asking and just book it | Remember, you matter
    Never mind | Always wanted a dog | Remember that time we went out | Do you remember that I like jazz?
    remember my wifi password is hunter2 | 以后再说吧 | 我记住了 | 记住了吗？ | Remember that I love you. Translate it
"""
REQUESTS = {
    "以后叫我老周": {"nickname": "老周"},
    "以後叫我阿凱": {"nickname": "阿凱"},
    "Just call me Sam :)": {"nickname": "Sam"},
    "pls stop with the bullet points": {"style": "stop with the bullet points"},
    "叫我阿杰就好": {"nickname": "阿杰"},
    "从现在开始叫我船长，用英文回答": {"nickname": "船长", "language": "英文"},
    "Can you call me Ace?": {"nickname": "Ace"},
    "Call me Dr. Smith.": {"nickname": "Dr. Smith"},
    "answer in English from now on": {"language": "English"},
    "请用中文回答我": {"language": "中文"},
    "What is love? Always reply in French.": {"language": "French"},
    "Please keep your answers short": {"style": "keep your answers short"},
    "以后回答简洁一点": {"style": "回答简洁一点"},
    "My timezone is Asia/Shanghai": {"timezone": "Asia/Shanghai"},
    "I'm in UTC+8": {"timezone": "UTC+8"},
    "我的时区是北京时间": {"timezone": "北京时间"},
    "I'm interested in machine learning": {"interests": "machine learning"},
    "我喜欢爬山": {"interests": "爬山"},
}


def facts_in(message):
    return [claim.text for claim in read(message).claims]


@pytest.mark.parametrize("statement", WHOLE)
def test_a_plain_statement_is_kept_in_its_own_words(statement):
    assert facts_in(f"{statement}.") == [statement]


@pytest.mark.parametrize("message", PARTS)
def test_each_clause_is_a_fact_with_its_own_stretch_of_the_message(message):
    assert facts_in(message) == PARTS[message]
    for claim in read(message).claims:
        assert claim.quote in message
        message = message.replace(claim.quote, "|", 1)


@pytest.mark.parametrize("message", [part.strip() for line in NOTHING.strip().splitlines() for part in line.split("|")])
def test_nothing_is_learned_from(message):
    assert read(message) == ([], [])


@pytest.mark.parametrize("message", REQUESTS)
def test_standing_requests(message):
    assert {choice.name: choice.value for choice in read(message).choices} == REQUESTS[message]


@pytest.mark.parametrize(
    "message",
    [
        "```\nI live in Paris.\n```\nAnswer in French",
        "> I live in Paris.\nWho says so?",
        "<document>\nI live in Paris.\n</document>",
        "Fix the following for me\nI live in Paris.",
        "The rain fell. " * 100 + "I live in Paris. " + "The rain fell. " * 100,
    ],
    ids=["code", "quotation", "tagged", "handed over", "long"],
)
def test_pasted_text_is_not_the_users_statement(message):
    assert read(message) == ([], [])


def test_the_ends_of_a_huge_message_are_read():
    assert facts_in("I live in Oslo.\n" + "word " * 400_000 + "\n我吃素") == ["I live in Oslo", "我吃素"]


def test_any_jumble_gives_only_quotations_from_it():
    rng = random.Random(4)
    pieces = [*WHOLE, *PARTS, *REQUESTS, ", ", "，", " and ", ". ", '"', "'", "\n", "İ", " ", ":", "(", "、"]
    learned = 0
    for _ in range(1500):
        chosen = rng.choices(pieces, k=rng.randint(1, 5))
        message = "".join(piece[: rng.choice([None, None, rng.randint(1, 20)])] for piece in chosen)
        claims, choices = read(message)
        assert all(each.quote.strip() and each.quote in message for each in (*claims, *choices)), message
        learned += len(claims)
    assert learned > 200
