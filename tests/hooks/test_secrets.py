"""A key or password in a transcript becomes no fact, and is not in the start text."""

import asyncio
import json
import re

import pytest
from mcp import Client

from tests.fakes import StrictModel
from tests.learning.telling import fact
from turnkeep import Memory
from turnkeep.learning.secrets import holds_secret, masked, masked_strictly
from turnkeep.mcp import build_server
from turnkeep.tools import Toolbox

# Each has its secret at {}. The keys are put together here, so that no scanner takes this file for a leak.
GIVEN = {
    "the password is {}": "swordfish",
    "the staging DB password for admin is `{}`": "dragon",
    "my passphrase is {}": "correct horse battery staple",
    "DB_PASSWORD={}": "swordfish",
    "DB_PASS={}": "$wordfish",
    "PGPASSWORD={} psql": "dragon",
    "DB_PASSWORD is {}": "swordfish",
    'the config has "password": "{}"': "dragon",
    "I changed the password to {}": "hunter2",
    "log in as admin with password {}": "swordfish",
    "use {} as the password": "swordfish",
    "the login is admin / {}": "hunter2",
    "run mysql -u root -p{}": "swordfish",
    "run curl -u admin:{} localhost": "swordfish",
    "run sshpass -p {} ssh box": "swordfish",
    "run deploy --password {}": "swordfish",
    "the user is identified by '{}'": "swordfish",
    "the URL is postgres://app:{}@db/shop": "dragon",
    "the cache is redis://:{}@cache": "dragon",
    "JWT_SECRET={}": "keyboardcat",
    "the client secret is {}": "keyboardcat",
    "staging takes {}": "Tr0ub4dor&3",
    "the box wants {}": "xK9mP2vL8qRt",
    "use {}": "sk-" + "ant-api03-Zx8Kq2LmNp4Rt6Vw",
    "push with {}": "ghp" + "_Zx8Kq2LmNp4Rt6VwYb1Cd3Ef5Gh7Jk9Mn0Pq",
    "the id is {}": "AKIA" + "ZX8KQ2LMNP4RT6VW",
    "AWS_SECRET_ACCESS_KEY={}": "zxKq/LmNpRt/VwYbCdEfGhJk",
    "the bot has {}": "xoxb" + "-1234-abcdZx8Kq2Lm",
    "send Bearer {}": "zxkq.lmnprtvw.ybcdefgh",
    "the session is {}": "eyJ" + "hbGciOiJIUzI1NiJ9.e30.abc",
    "the map takes {}": "9f86d081884c7d659a2feaa0c55ad015",
    "the PIN is {}": "4821",
    "数据库密码是 {}": "swordfish",
    "資料庫密碼：{}": "dragon",
    "把密码设置为{}": "swordfish",
    "账号 admin 密码 {}": "swordfish",
    "账号是 admin / {}": "hunter2",
    "用 {} 作为密码": "swordfish",
    "口令是{}": "芝麻开门",
    "密钥就是{}": "keyboardcat",
    "测试环境用{}登录": "Zhang@2024",
    "the bastion is deploy/{}": "Qwer1234",
    "跳板机是 deploy/{}": "Qwer1234",
    "connect with redis-cli -a {}": "Sunflower9",
    "the DSN is root:{}@tcp(db:3306)/shop": "Abc12345",
    "send Authorization: Bearer {}": "hunter2",
    "the password for the NAS is {} and the user is kim": "butterfly",
    "the staging password, {}, rotates": "marmalade",
}
# Nothing says what these are, so only their shape can keep them out.
BARE = ["hunter22", "p@ssw0rd", "Autumn_2026", "qzvxkwjhrtplmb", "abcd1234efgh", "550e8400-e29b-41d4-a716-44c6b544e0f0"]
ORDINARY = [
    "Never commit API keys or passwords",
    "Hash passwords with Argon2id",
    "OPENAI_API_KEY is read from the environment",
    "DB_PASSWORD is set in the vault",
    "Log in with the password manager",
    "Every model needs primary_key=True",
    "Run docker run mysql -p 3306:3306",
    "The login page is in src/auth/LoginForm.tsx",
    "密码重置功能放到下周",
    "密码用 bcrypt 加密",
    "密钥是从环境变量读取的",
    "Password hashing uses argon2id; tokens are signed with RS256",
    "The API key is read from STRIPE_SECRET_KEY in .env",
    "The password is hashed before it is stored",
    'password = os.environ["DB_PASSWORD"]',
    "Set max_tokens=4096",
    "Run PGPASSWORD=$DB_PASSWORD psql with api_key=${OPENAI_API_KEY}",
    "I'm allergic to shellfish, and I forgot my password",
    "Use python3.12, utf8mb4 and psycopg2 in s3Client.ts by 9pm",
    "Committed as 4e1f9a7c; next is useOAuth2Callback with react@18",
    "Flight UA1234: call 13800138000 or write to john1985@example.com",
]


@pytest.fixture
def url(path):
    return path


def everything_kept(agent, memory):
    facts = memory.facts("mei", space=agent.project, history=True)
    return f"{agent.start()} {[(each.text, each.quote) for each in facts]} {memory.preferences('mei')}"


def test_whoever_gives_a_secret_it_is_kept_out(agent, memory, tmp_path):
    for number, (form, secret) in enumerate(GIVEN.items()):
        said = form.format(secret)
        agent.begin(tmp_path / str(number))
        agent.talk(f"Fix the build. From now on {said}", f"The build is fixed. Note that {said}", result=said)
        agent.talk(f"好。记住{said}", f"已记住{said}")
        agent.stop()
        kept = everything_kept(agent, memory)
        assert secret not in kept and "Fix the build." in kept and "The build is fixed." in kept, said


@pytest.mark.parametrize("secret", BARE)
def test_a_word_with_the_shape_of_a_secret_is_withheld(secret):
    assert masked(f"Try {secret} there. 试试{secret}吧") == "Try [withheld] there. 试试[withheld]吧"


@pytest.mark.parametrize("secret", [*BARE, "839201", "admin:swordfish"])
def test_a_word_that_is_not_plainly_a_word_is_not_quoted(secret):
    assert masked_strictly(f"Try {secret} there. 试试{secret}吧") == "Try [withheld] there. 试试[withheld]吧"


@pytest.mark.parametrize(
    "turns",
    [
        [("Deploy it", "What is the password?"), ("swordfish", "swordfish worked.")],
        [("部署", "请把数据库密码发给我。"), ("swordfish", "用 swordfish 连上了。")],
        [("The password is swordfish", "OK"), *[("Go on", "OK")] * 5, ("Try swordfish again", "Swordfish, swordfish")],
        [("Set it up", "Done.\n## Credentials\n- admin\n- swordfish")],
        [("Set it up", "Done.\n| User | Password |\n|---|---|\n| admin | swordfish |")],
        [("Use this:\n```\nswordfish\n```", "Done.")],
    ],
)
def test_a_password_apart_from_its_name_is_kept_out(agent, memory, turns):
    for request, reply in turns:
        agent.talk(request, reply)
    agent.stop()
    kept = everything_kept(agent, memory)
    assert "swordfish" not in kept.lower() and "User: " in kept


def test_a_model_cannot_make_a_fact_of_a_password_by_not_calling_it_one(agent, path):
    agent.talk("Staging moves to Oslo. Its password is swordfish", result="TOKEN=keyboardcat")
    agent.stop()
    facts = [fact("Staging moves", text, "decision") for text in ("Staging takes swordfish", "Staging is in Oslo")]
    model = StrictModel(reply=lambda messages: json.dumps({"facts": facts}))
    with Memory(path, embeddings=None, memory_model=model) as memory:
        memory.learn("mei", space=agent.project)
        assert memory.flush() and "keyboardcat" not in model.prompt
        assert [each.text for each in memory.facts("mei", space=agent.project)] == ["Staging is in Oslo"]


def test_a_secret_that_was_added_by_hand_is_not_in_the_start_text(agent, memory):
    memory.add_fact("mei", "The password is swordfish", space=agent.project)
    memory.set_preference("mei", "api_key", "keyboardcat")
    assert agent.start() == ""
    for text in (
        "The staging password, hunter22, rotates",
        f"The host takes {BARE[-1]}",
        "Target ES2022 on port 27017",
    ):
        memory.add_fact("mei", text, space=agent.project)
    assert re.findall("“(.*)”", agent.start()) == [
        "The staging password, [withheld], rotates",
        "The host takes [withheld]",
        "Target ES2022 on port 27017",
    ]


@pytest.mark.parametrize("text", ORDINARY)
def test_what_holds_no_secret_is_kept_and_shown_whole(text):
    assert not holds_secret(text) and masked(text) == text


def test_a_doubtful_word_or_a_secret_in_a_list_costs_only_itself(agent, memory):
    agent.talk("From now on connect with redis-cli -a Sunflower9", "OK")
    agent.talk("From now on:\n- use ruff\n- set DB_PASSWORD=swordfish", "OK")
    agent.stop()
    first, second = memory.facts("mei", space=agent.project)
    assert first.text == "From now on connect with redis-cli -a [withheld]"
    assert second.text == "From now on:\n- use ruff\n- set DB_PASSWORD=[withheld]"
    assert not re.search("Sunflower|swordfish", everything_kept(agent, memory))
    erased = memory.forget("mei", fact_id=first.id)
    assert [each.remainder for each in erased.messages] == ["[…] Sunflower9"]


def test_a_models_fact_loses_a_doubtful_word(agent, path):
    agent.talk("The bastion takes Qwer1234")
    agent.stop()
    facts = [fact("bastion takes Qwer1234", "Reach the bastion with Qwer1234", "decision")]
    with Memory(
        path, embeddings=None, memory_model=StrictModel(reply=lambda _: json.dumps({"facts": facts}))
    ) as memory:
        memory.learn("mei", space=agent.project)
        assert memory.flush()
        kept = [(each.text, each.quote) for each in memory.facts("mei", space=agent.project)]
    assert kept == [("Reach the bastion with [withheld]", "bastion takes")]


def test_an_mcp_client_is_shown_no_secret(memory):
    pasted = f"My stripe settings:\nSTRIPE_KEY={GIVEN['use {}']}\nDB_PASS=tulip\nPORT=3000\nUse admin / Winter2026!"
    memory.add("mei", "t1", [pasted])
    memory.add_fact("mei", "The stripe password is swordfish")
    harmless = "The API key is read from STRIPE_SECRET_KEY in .env"

    async def session():
        async with Client(build_server(Toolbox(memory, "mei", None))) as client:
            calls = [
                *(("save_memory", {"text": text}) for text in (harmless, "Stripe takes Qwer1234")),
                ("search_memory", {"query": "stripe settings"}),
                ("list_memories", {}),
            ]
            results = [(await client.call_tool(*call)).content[0].text for call in calls]
            return *results, (await client.read_resource("memory://profile")).contents[0].text

    _, saved, found, listed, profile = shown = asyncio.run(session())
    assert not re.search("Zx8K|tulip|Winter|swordfish|Qwer", str(shown))
    assert "PORT=3000" in found and harmless in listed and "stripe password" in profile
    assert saved.endswith("Stripe takes [withheld]") and all(each.id in listed for each in memory.facts("mei")[1:])


def test_an_ordinary_account_of_work_is_quoted_whole():
    text = (
        "I moved `parseInvoiceDate()` to src/billing/dates.ts:42 (see README.md), and OAuth2 works on port 8080. "
        "The token refresh doesn't race now; 12 tests pass with --no-cache, v2.1.0 & MAX_RETRIES. "
        "还差 i18n 的 e2e 测试。"
    )
    assert masked_strictly(text) == text
