"""The page, in Chromium."""

import re

import pytest

from tests.fakes import StrictModel, say, script, texts
from tests.inspector.browser import box, go, press, search, send, stored
from tests.inspector.client import numbered
from turnkeep import Policy

pytestmark = pytest.mark.browser

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script><b>zebra</b>'


@pytest.fixture
def url(path):
    """One back end is enough here: the routes are tested on each."""
    return path


def test_a_newcomer_with_no_model_is_remembered_across_threads(client, visit, expect):
    page = visit(client)
    expect(page.get_by_text("Start a conversation")).to_be_visible()
    send(page, "我对花生过敏")
    expect(stored(page)).to_have_count(2)
    go(page, "New thread")
    expect(stored(page)).to_have_count(0)
    send(page, "我对什么过敏？")
    expect(stored(page).last).to_contain_text("我对花生过敏")
    expect(page.locator(".panel .notice")).to_contain_text("No model is set")
    expect(page.locator(".budget [data-part=recalled]")).to_be_visible()
    page.locator(".hits a").first.click()
    expect(page.locator(".target mark")).to_have_text("我对花生过敏")
    page.go_back()
    expect(stored(page).first).to_have_text("我对什么过敏？")


def test_enter_sends_only_outside_a_composition(client, visit, expect):
    page = visit(client)
    box(page).click()
    devtools = page.context.new_cdp_session(page)
    devtools.send("Input.imeSetComposition", {"text": "nihao", "selectionStart": 5, "selectionEnd": 5})
    devtools.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 13})
    devtools.send("Input.insertText", {"text": "你好"})
    devtools.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 229})
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("again\n")
    expect(stored(page)).to_have_count(2)
    assert stored(page).first.inner_text() == "你好\nagain"


def test_a_failed_turn_can_be_tried_again(launch, memory, visit, expect):
    page = visit(launch(StrictModel(reply=script(TimeoutError(), "Here now."))))
    send(page, "hello")
    expect(page.get_by_role("alert")).to_contain_text("timed out")
    press(page, "Try again")
    expect(stored(page)).to_have_text(["hello", "Here now."])
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_message_that_was_not_stored_goes_back_in_the_box(client, visit, expect):
    page = visit(client)
    text = "字" * 400_000
    box(page).evaluate("(box, text) => { box.hidden = true; box.value = text; box.form.requestSubmit() }", text)
    expect(page.get_by_role("alert")).to_contain_text("shorten or split it")
    assert page.locator("textarea").input_value() == text
    page.reload()
    expect(box(page)).to_be_visible()
    client.stop()
    send(page, "anyone there?")
    expect(page.locator(".chat").get_by_role("alert")).to_contain_text("still running")
    expect(box(page)).to_have_value("anyone there?")


def test_the_token_leaves_the_address_and_is_needed(client, visit, expect):
    for url in (client.inspector.url, client.inspector.single_use_url()):
        page = visit(client, url)
        expect(box(page)).to_be_visible()
        assert not re.search("token|ticket", page.url)
        page.reload()
        expect(box(page)).to_be_visible()
    page = visit(client, client.inspector.origin)
    expect(page.get_by_text("This page needs its token")).to_be_visible()
    page.goto(client.inspector.url)
    expect(box(page)).to_be_visible()


def test_stored_markup_stays_text_everywhere(launch, memory, visit, expect):
    thread = f"a/b?c#d&id=e {MARKUP}"
    memory.add(MARKUP, thread, [{"id": MARKUP, "role": "user", "name": MARKUP, "content": MARKUP}])
    memory.add_fact(MARKUP, MARKUP)
    memory.set_preference(MARKUP, MARKUP, [MARKUP])
    page = visit(launch(StrictModel(reply=lambda _: MARKUP), user=MARKUP))

    def shown_as_text(selector):
        expect(page.locator(selector).first).to_contain_text(MARKUP)
        assert page.locator("body :is(b, script, img[src=x])").count() == 0

    send(page, "zebra?")
    shown_as_text("[data-role=assistant]:not(.live)")
    shown_as_text(".panel .cards")
    go(page, "Memory")
    shown_as_text(".preferences")
    expect(page.locator(".profile")).to_have_text(memory.profile(MARKUP))
    search(page, "zebra")
    shown_as_text(".hits")
    press(page, "Forget this text…")
    shown_as_text(".preview")
    press(page, "Cancel")
    page.locator(".hits li", has_text=f"User · {MARKUP}").get_by_role("link").click()
    shown_as_text(".target")
    assert page.title() == "turnkeep"


def test_a_source_deep_in_ten_thousand_messages_is_reached_and_the_page_stays_small(client, memory, visit, expect):
    messages = numbered(10_000)
    messages[4320]["content"] = "🌊 sand. " * 2000 + "The lighthouse is red. " + "More sand. " * 2000
    memory.add("mei", "long", messages)
    page = visit(client)
    expect(stored(page).last).to_have_text("line 9999")
    expect(stored(page).last).to_be_in_viewport()
    search(page, "lighthouse")
    passage = page.locator(".hits li", has_text="lighthouse").first
    text = passage.locator("p.text").text_content()
    passage.get_by_role("link").click()
    expect(page.locator("mark")).to_be_in_viewport()
    assert page.locator("mark").text_content() == text
    page.get_by_role("button", name="Show all").click()
    expect(page.locator(".target > .text")).to_have_text(messages[4320]["content"])

    for _ in range(7):
        first = stored(page).first.inner_text()
        page.locator(".chat .scroller").evaluate("scroller => scroller.scrollTop = 0")
        expect(stored(page).first).not_to_have_text(first)
        expect(page.get_by_text(first, exact=True)).to_be_in_viewport()
    numbers = [int(text.split()[1]) for text in stored(page).all_inner_texts()]
    assert numbers == list(range(numbers[0], numbers[0] + 250))
    press(page, "Latest")
    expect(page.get_by_text("line 9999")).to_be_in_viewport()


def test_the_window_and_the_summary_are_marked(launch, visit, expect):
    client = launch(StrictModel(), policy=Policy(max_turns=1, keep_turns=1))
    for text in ("The kiln fires at noon.", "The glaze is blue.", "The shelf is full."):
        say(client.graph, text)
    page = visit(client)
    expect(page.locator(".divider strong")).to_have_text(["Extracts only", "In the window"])
    page.get_by_role("link", name="2 earlier messages").click()
    expect(page.locator(".target")).to_contain_text("The glaze is blue.")
    expect(page.locator(".panel blockquote")).to_have_text("The shelf is full.")
    for _ in range(2):
        page.get_by_role("link", name="as it is now").click()
        expect(page.get_by_role("dialog")).to_contain_text("kiln")
        press(page, "Close")


def test_facts_and_preferences_are_edited_and_forgotten(client, memory, visit, expect):
    say(client.graph, "I live in Suzhou.")
    page = visit(client)
    go(page, "Memory")
    press(page, "Add preference")
    page.get_by_label("Name").fill("timezone")
    page.get_by_label("Value").fill("Mars")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("not a time zone")
    page.get_by_label("Value").fill("Asia/Shanghai")
    press(page, "Save")
    expect(page.locator(".preferences")).to_contain_text("Asia/Shanghai")
    assert memory.preferences("mei") == {"timezone": "Asia/Shanghai"}
    press(page, "Remove this preference")
    press(page, "Remove")
    expect(page.locator(".preferences")).to_have_count(0)

    press(page, "Correct this fact")
    page.get_by_role("textbox", name=re.compile("^Fact")).fill("I live in Chengdu")
    page.keyboard.press("Enter")
    press(page.get_by_role("region", name="Earlier facts"), "Forget this fact")
    expect(page.locator(".preview del").first).to_contain_text("Suzhou")
    expect(page.get_by_role("button", name="Cancel")).to_be_focused()
    assert "Suzhou" in str(texts(memory.history("mei", "t1")))
    press(page, "Forget")
    expect(page.locator("body")).not_to_contain_text("Suzhou")
    assert "Suzhou" not in str(texts(memory.history("mei", "t1")))

    press(page, "Forget a word or phrase…")
    page.keyboard.type("walrus\n")
    expect(page.get_by_role("dialog")).to_contain_text("nothing to forget")
    expect(page.get_by_role("button", name="Forget", exact=True)).to_be_disabled()
    press(page, "Cancel")
    press(page, "Forget everything…")
    press(page, "Forget")
    expect(page.locator(".none")).to_have_count(2)
    assert memory.threads("mei") == memory.facts("mei") == []


def test_a_fact_has_a_kind_and_a_last_day_and_lapses(client, memory, visit, expect):
    page = visit(client, timezone_id="America/Lima")
    text, facts = (
        page.get_by_role("textbox", name=re.compile("^Fact")),
        page.get_by_role("region", name="Facts", exact=True),
    )
    go(page, "Memory")
    press(page, "Add fact")
    text.fill("I take warfarin")
    page.get_by_role("combobox").select_option("safety")
    page.get_by_label("Last day").fill("2099-03-01")
    press(page, "Save")
    expect(page.locator(".profile")).to_contain_text("I take warfarin")
    press(facts, "Correct this fact")
    text.fill("I take heparin")
    press(page, "Save")
    expect(facts.locator("li")).to_contain_text("I take heparinSafetyUntil Mar 1, 2099")
    assert memory.facts("mei")[0].valid_until.isoformat() == "2099-03-02T04:59:59+00:00"
    press(facts, "Correct this fact")
    page.get_by_label("Last day").fill("2020-01-31")
    press(page, "Save")
    expect(page.get_by_role("region", name="Earlier facts").locator("li").first).to_contain_text("2020Lapsed")
    assert memory.facts("mei") == []


def test_the_profile_is_in_the_budget_and_a_message_set_aside_is_marked(launch, memory, visit, expect):
    memory.add_fact("mei", "Never use tabs", kind="instruction")
    client = launch(StrictModel())
    say(client.graph, "Don't remember this: I am planning a party.")
    page = visit(client)
    expect(page.locator(".budget [data-part=profile]")).to_be_visible()
    expect(page.locator(".legend tr", has_text="Profile")).to_contain_text(
        str(memory.context("mei", "t1").parts["profile"])
    )
    expect(page.locator("[data-role=user] .aside")).to_have_text("This thread only")


def test_a_message_and_then_its_thread_are_forgotten(client, memory, visit, expect):
    memory.add("mei", "t1", numbered(3))
    page = visit(client)
    press(page.locator(".message", has_text="line 1"), "Forget this message")
    press(page, "Forget")
    expect(stored(page)).to_have_text(["line 0", "line 2"])
    press(page, "Forget this thread")
    press(page, "Forget")
    expect(page.get_by_text("Start a conversation")).to_be_visible()
    assert memory.threads("mei") == []


def test_the_keyboard_reaches_any_reply_and_search(launch, visit, expect):
    client = launch(StrictModel())
    for text in ("first question", "second question"):
        say(client.graph, text)
    page = visit(client)
    expect(page.locator(".panel blockquote")).to_have_text("second question")
    expect(box(page)).to_be_focused()
    for key in ("Shift+Tab", "ArrowUp", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".panel blockquote")).to_have_text("first question")
    expect(page.locator(".message:focus")).to_have_css("outline-style", "solid")
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.keyboard.type("walrus")
    expect(page.get_by_text("Nothing found")).to_be_visible()
    assert "walrus" not in page.url
    page.go_back()
    page.locator("main h1").click()
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()


def test_a_narrow_screen_has_drawers_and_nothing_overflows(launch, memory, visit, expect):
    client = launch(StrictModel())
    say(client.graph, "x" * 300)
    memory.set_preference("mei", "k" * 100, "v" * 300)
    page = visit(client, viewport={"width": 320, "height": 640})
    past_the_edge = "all => all.filter(each => each.getBoundingClientRect().right > innerWidth + 1).length"
    parts = page.locator("button, .text, textarea, table")

    press(page, "Why this reply")
    expect(page.get_by_role("dialog").locator(".budget")).to_be_visible()
    assert parts.evaluate_all(past_the_edge) == 0
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Why this reply")).to_be_focused()
    press(page, "Menu")
    go(page, "Memory")
    expect(page.locator(".preferences")).to_be_visible()
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert parts.evaluate_all(past_the_edge) == 0


def test_the_theme_follows_the_system_until_it_is_switched(client, visit, expect):
    page = visit(client, color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(21, 23, 26)")
    press(page, "Switch light and dark")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
