"""The page in Chromium, when a person reloads, goes back, clicks twice or tries again."""

import re

import pytest
from langchain_core.messages import AIMessage, ToolMessage

from tests.fakes import StrictModel, say, script, texts
from tests.inspector.browser import Pausing, box, go, live, press, search, send, stored

pytestmark = pytest.mark.browser


@pytest.fixture
def url(path):
    """One back end is enough here: the routes are tested on each."""
    return path


def test_the_space_and_private_outlast_a_reload_and_going_back(client, memory, visit, expect):
    memory.add("mei", "shop", [("user", "Post it to Suzhou.")], space="包裹/a&b")
    memory.add("mei", "home", [("user", "Good morning.")])
    page = visit(client)
    menu, private = page.get_by_role("combobox", name="Space"), page.get_by_label("Private")
    go(page, "Memory")
    menu.select_option("包裹/a&b")
    page.reload()
    expect(menu).to_have_value("包裹/a&b")
    go(page, "New thread")
    private.check()
    page.reload()
    expect(private).to_be_checked()
    go(page, "Search")
    menu.select_option(label="Default")
    expect(page.locator(".threads")).to_contain_text("Good morning.")
    page.reload()
    expect(menu).to_have_value("")
    page.go_back()
    expect(menu).to_have_value("包裹/a&b")
    expect(private).to_be_checked()
    send(page, "A secret.")
    expect(stored(page)).to_have_count(2)
    latest = memory.threads("mei", space="包裹/a&b")[0]
    assert (latest.title, latest.private) == ("A secret.", True)


def test_a_double_click_on_send_sends_once_and_stops_nothing(launch, memory, visit, expect):
    model, asked = Pausing(), []
    page = visit(launch(model))
    page.on("request", lambda sent: asked.append(sent.url.rpartition("/")[2]))
    box(page).fill("hello")
    page.get_by_role("button", name="Send").dblclick(delay=50)
    expect(live(page).last).to_have_text("First half,")
    model.finish.set()
    expect(stored(page)).to_have_text(["hello", "First half, second half."])
    assert asked.count("completions") == 1 and "stop" not in asked


@pytest.mark.parametrize("question", ["hello", " long " * 1000])
def test_trying_again_stores_the_question_once(launch, memory, visit, expect, question):
    page = visit(launch(StrictModel(reply=script("Yes.", TimeoutError(), TimeoutError(), "Here now."))))
    send(page, question)
    expect(stored(page)).to_have_count(2)
    send(page, question)  # the same words, meant twice
    press(page, "Try again")
    expect(page.get_by_role("alert")).to_contain_text("timed out")
    press(page, "Try again")
    expect(stored(page).last).to_have_text("Here now.")
    assert texts(memory.history("mei", memory.threads("mei")[0].id)) == [question, "Yes.", question, "Here now."]


def test_typing_a_failed_question_again_stores_it_once(launch, visit, expect):
    page = visit(launch(StrictModel(reply=script(TimeoutError(), "Here now."))))
    send(page, "hello")
    expect(page.get_by_role("alert")).to_be_visible()
    send(page, "hello")
    expect(stored(page)).to_have_text(["hello", "Here now."])


def test_a_question_forgotten_while_it_is_answered_does_not_come_back_as_a_draft(launch, visit, expect):
    model = Pausing()
    client = launch(model)
    page = visit(client)
    send(page, "My code is zx4417.")
    expect(live(page).last).to_have_text("First half,")
    go(page, "Memory")
    press(page, "Forget everything…")
    press(page, "Forget")
    expect(page.get_by_role("dialog")).to_have_count(0)
    with page.expect_response("**/inspector/thread?*"):
        model.finish.set()
    go(page, "New thread")
    expect(page.get_by_text("Start a conversation")).to_be_visible()
    assert client.call("drafts") == []


def test_a_blank_message_is_not_sent(client, memory, visit, expect):
    page = visit(client)
    for blank in (" \n ", "\u3000", "\u200b\ufeff"):
        send(page, blank)
        expect(page.get_by_role("button", name="Send")).to_be_disabled()
    send(page, "hello")
    expect(stored(page)).to_have_count(2)
    assert memory.threads("mei")[0].message_count == 2


def test_sixty_tool_rounds_are_one_row_and_a_few_tab_stops(client, memory, visit, expect):
    rounds = [
        message
        for number in range(60)
        for message in (
            AIMessage("", tool_calls=[{"id": f"c{number}", "name": "read", "args": {"page": number}}]),
            ToolMessage(f"Page {number} is w{number}x.\n" + "So on.\n" * 40, tool_call_id=f"c{number}"),
        )
    ]
    memory.add("mei", "t1", [("user", "Read it all."), *rounds, ("assistant", "All read.")])
    page = visit(client)
    row, shown = page.locator(".rounds"), page.locator(".message:visible")

    def tab_stops():
        box(page).focus()
        page.keyboard.press("Shift+Tab")
        count = 0
        while page.evaluate("document.activeElement.closest('.chat .scroller') !== null"):
            page.keyboard.press("Shift+Tab")
            count += 1
        return count

    expect(row).to_have_text(re.compile("^60 tool rounds *read$"))
    expect(shown.locator("> .text")).to_have_text(["Read it all.", "All read."])
    assert 0 < tab_stops() <= 3
    shown.last.focus()
    page.keyboard.press("ArrowUp")
    page.keyboard.press("Enter")
    expect(shown).to_have_count(122)
    assert 0 < tab_stops() <= 3
    search(page, "w7x")
    page.locator(".hits a").first.click()
    expect(page.locator(".target")).to_be_in_viewport()


def test_why_this_reply_says_that_its_question_is_gone(launch, memory, visit, expect):
    client = launch(StrictModel())
    for text in ("first question", "second question"):
        say(client.graph, text)
    page = visit(client)
    press(page.locator(".message", has_text="second question"), "Forget this message")
    expect(page.locator(".preview small").first).to_have_text("Thread: first question")
    press(page, "Forget")
    expect(page.locator(".panel .notice")).to_have_text("The question for this reply has been forgotten.")
    expect(page.locator(".panel blockquote")).to_have_count(0)


def test_a_stale_token_is_explained_in_chinese(client, visit, expect):
    page = visit(client, locale="zh-CN")
    expect(page.get_by_role("textbox")).to_be_visible()
    client.inspector.token = "of-the-next-launch"
    page.get_by_role("textbox").fill("你好")
    page.keyboard.press("Enter")
    expect(page.locator(".chat").get_by_role("alert")).to_contain_text("访问令牌已失效")
    expect(page.get_by_role("textbox")).to_have_value("你好")
    page.reload()
    expect(page.get_by_text("此页面需要访问令牌")).to_be_visible()


def test_saving_a_preference_unedited_leaves_it_as_it_was(client, memory, visit, expect):
    values = ["中文", "12", "", " x", ["a", "b"], ["a\nb"], ["a", ""], [], [1], False, 2**63 + 1, {"size": [1.5]}]
    for number, value in enumerate(values):
        memory.set_preference("mei", f"a/{number}", value)
    before, page = repr(sorted(memory.preferences("mei").items())), visit(client)
    go(page, "Memory")
    for number in range(len(values)):
        press(page.locator("li", has=page.get_by_text(f"a/{number}", exact=True)), "Edit this preference")
        with page.expect_response("**/inspector/profile*"):
            press(page, "Save")
    assert repr(sorted(memory.preferences("mei").items())) == before
    press(page.locator("li", has_text="size"), "Edit this preference")
    for typed, problem in (("{", "not JSON"), ("NaN", "not JSON"), (" ", "empty")):
        page.get_by_role("textbox").fill(typed)
        press(page, "Save")
        expect(page.get_by_role("alert")).to_contain_text(problem)


def test_the_main_flow_in_chinese(launch, memory, visit, expect):
    page = visit(launch(), locale="zh-CN")
    page.get_by_role("textbox").fill("我对花生过敏")
    press(page, "发送")
    expect(stored(page)).to_have_count(2)
    go(page, "搜索")
    page.get_by_role("searchbox").fill("過敏")
    expect(page.locator(".hits p.text").first).to_have_text("我对花生过敏")
    go(page, "记忆")
    press(page, "遗忘这条事实")
    press(page, "遗忘")
    expect(page.locator(".none")).to_have_count(2)
    assert memory.facts("mei") == []
