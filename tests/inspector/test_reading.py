"""Reading a history in Chromium: formatted replies, true labels, and keeping one's place."""

import json
import re
from datetime import UTC, datetime

import pytest
from langchain_core.messages import HumanMessage, ToolMessage

from tests.fakes import StrictModel, calling, say, script, summarising, texts
from tests.inspector.browser import PHONE, Pausing, box, go, live, press, search, send, stored
from tests.inspector.client import numbered
from tests.providers.server import Provider, Reply
from turnkeep import Memory, Policy, build_graph, memory_tools
from turnkeep.messages import CUT

pytestmark = pytest.mark.browser

FORMATTED = f"""## Plan

3. Take the **early** train
4. See [the lake](https://example.org/lake), not [this](javascript:alert(1))

| Place | Cost |
|---|--:|
| lighthouse | 12 |

![a map](https://example.org/map.png)

```py
print("{"wide " * 60}")
```"""


@pytest.fixture
def url(path):
    """One back end is enough here: the routes are tested on each."""
    return path


def test_markdown_is_rendered_and_only_code_scrolls_sideways(client, memory, visit, expect):
    memory.add("mei", "t1", [("user", "**as typed**"), ("assistant", FORMATTED)])
    page = visit(client, **PHONE)
    question, reply = stored(page).first, stored(page).last
    expect(question).to_have_text("**as typed**")
    expect(reply.get_by_role("heading")).to_have_text("Plan")
    expect(reply.locator("ol[start='3'] > li > strong")).to_have_text("early")
    expect(reply.get_by_role("cell")).to_have_text(["lighthouse", "12"])
    expect(reply.get_by_role("cell").last).to_have_css("text-align", "right")
    expect(reply.get_by_role("link")).to_have_attribute("href", "https://example.org/lake")
    expect(reply.get_by_role("link")).to_have_attribute("rel", "noopener noreferrer")
    expect(reply.locator(".tag")).to_have_text("Image a map")
    assert reply.locator("img").count() == 0
    assert reply.locator("pre").evaluate("code => (code.scrollLeft = 50, code.scrollLeft)") == 50
    assert page.locator(".chat .scroller").evaluate("all => all.scrollWidth - all.clientWidth") == 0
    press(page, "Show as written")
    assert reply.text_content() == FORMATTED


def test_a_passage_is_highlighted_inside_rendered_markdown(client, memory, visit, expect):
    memory.add(
        "mei", "t1", [("assistant", "Sand is fine. " * 600 + "\n\n- The **lighthouse** is red.\n- So is the door.")]
    )
    page = visit(client)
    search(page, "lighthouse")
    passage = page.locator(".hits > li", has_text="lighthouse").first
    expect(passage.locator("li strong")).to_have_text("lighthouse")
    passage.get_by_role("link").click()
    expect(page.locator(".target li strong mark")).to_have_text("lighthouse")
    expect(page.locator(".target li strong mark")).to_be_in_viewport()
    assert len("".join(page.locator("mark").all_inner_texts())) < 2000


def test_a_thread_is_renamed_and_gets_its_first_question_back(client, memory, visit, expect):
    memory.add("mei", "t1", numbered(2))
    page = visit(client)
    for typed, shown in (("周末 <b>plans</b>", "周末 <b>plans</b>"), ("", "line 0")):
        press(page, "Rename this thread")
        page.get_by_label("Title").fill(typed)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", level=1)).to_have_text(shown)
        expect(page.locator(".threads a > .text")).to_have_text(shown)
        expect(page.get_by_role("button", name="Rename this thread")).to_be_focused()
        assert memory.threads("mei")[0].title == shown


def test_a_chinese_browser_gets_chinese_labels(launch, memory, visit, expect):
    client = launch(StrictModel(reply=lambda _: "好的。"))
    say(client.graph, "我对花生过敏。")
    page = visit(client, locale="zh-CN")

    def english():
        shown = page.locator("body").inner_text().replace(memory.profile("mei"), "")  # that is the model's text
        return set(re.findall("[A-Za-z]{2,}", shown)) - {"turnkeep", "mei", "token"}

    expect(page.locator("html")).to_have_attribute("lang", "zh-Hans")
    expect(page.get_by_text("发给模型的内容")).to_be_visible()
    assert not english()
    go(page, "记忆")
    press(page, "遗忘这条事实")
    expect(page.get_by_role("dialog")).to_contain_text("条消息和 1 条事实")
    assert not english()


def test_a_tool_round_shows_the_call_its_result_and_a_failure(launch, memory, visit, expect):
    def locate(city: str) -> str:
        """Find a city."""
        return f"{city} is in Sichuan"

    replies = iter([calling("locate", {"city": "成都"}), "It is in Sichuan."])
    failed = ToolMessage("timed out", tool_call_id="call_0", status="error")
    memory.add("mei", "t1", [("user", "Where is Atlantis?"), calling("locate", {"city": "Atlantis"}), failed])
    client = launch(StrictModel(reply=lambda _: next(replies)), tools=[locate])
    say(client.graph, "And 成都?")
    page = visit(client)
    expect(page.locator("[data-role=tool]").first).to_contain_text("The tool failed.")
    expect(stored(page).last).to_have_text("It is in Sichuan.")
    expect(page.locator(".call").last).to_have_text('Calls locate {"city": "成都"}')
    expect(page.locator("[data-role=tool]").last).to_contain_text(
        re.compile("Tool result · locate.*成都 is in Sichuan")
    )
    expect(page.locator(".legend")).to_contain_text("with 1 tool round")


@pytest.mark.parametrize("width", [390, 1024])
def test_enter_opens_the_drawer_and_it_stays_open(launch, visit, expect, width):
    client = launch(StrictModel())
    say(client.graph, "hello")
    page = visit(client, viewport={"width": width, "height": 750})
    expect(box(page)).to_be_focused()
    page.locator("[data-role=assistant]").focus()
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog").locator(".budget")).to_be_visible()
    expect(page.get_by_role("button", name="Close")).to_be_focused()


@pytest.mark.parametrize("width", [390, 1200])
def test_on_a_touch_screen_every_button_can_be_seen(client, memory, visit, expect, width):
    memory.add("mei", "t1", numbered(2))
    page = visit(client, **{**PHONE, "viewport": {"width": width, "height": 750}})
    expect(stored(page)).to_have_count(2)
    opacities = page.locator(".message button").evaluate_all("all => all.map(each => getComputedStyle(each).opacity)")
    assert opacities == ["1", "1"]


def test_a_reply_under_way_is_shown_again_after_a_reload_or_another_thread(launch, memory, visit, expect):
    memory.add("mei", "other", numbered(1))
    model = Pausing(first="**First** half, ")
    page = visit(launch(model))
    go(page, "New thread")
    send(page, "hello")
    expect(live(page).locator("strong")).to_have_text("First")
    send(page, "too soon")
    expect(page.locator(".toast")).to_contain_text("still being written")
    go(page, "line 0")
    expect(stored(page)).to_have_text(["line 0"])
    go(page, "hello")
    expect(live(page)).to_have_text(["First half,"])
    expect(box(page)).to_have_value("too soon")
    page.reload()
    expect(stored(page)).to_have_text(["hello"])
    expect(live(page)).to_have_text(["First half,"])
    expect(page.get_by_role("button", name="Stop")).to_be_visible()
    model.finish.set()
    expect(stored(page)).to_have_text(["hello", "First half, second half."])
    expect(page.get_by_role("button", name="Stop")).to_be_hidden()
    expect(page.locator(".remark")).to_have_count(0)


def test_stop_keeps_what_was_written_marked_as_cut(launch, memory, visit, expect):
    model = Pausing()
    page = visit(launch(model))
    send(page, "hello")
    expect(live(page).last).to_have_text("First half,")
    press(page, "Stop")
    expect(stored(page)).to_have_text(["hello", "First half,"])
    expect(page.locator(".remark")).to_have_text("This reply was cut off before its end.")
    assert memory.history("mei", memory.threads("mei")[0].id)[-1].response_metadata[CUT]
    model.finish.set()
    send(page, "go on")
    expect(stored(page).last).to_have_text("First half, second half.")


def test_a_question_stopped_before_any_reply_can_be_asked_again(launch, visit, expect):
    model = Pausing(first="")
    page = visit(launch(model))
    send(page, "hello")
    expect(page.locator(".threads a")).to_have_count(1)
    press(page, "Stop")
    expect(page.get_by_text("No reply is stored")).to_be_visible()
    model.finish.set()
    press(page, "Ask again")
    expect(stored(page)).to_have_text(["hello", "second half."])


def test_a_stream_that_ends_with_no_finish_reason_is_marked_as_cut(launch, visit, expect):
    with Provider() as provider:
        provider.script = [Reply("Whole."), Reply("Half of", breaks_off=True)]
        page = visit(launch(provider.model()))
        send(page, "one")
        expect(stored(page)).to_have_count(2)
        send(page, "two")
        expect(stored(page)).to_have_count(4)
    expect(page.locator(".message", has_text="cut off").locator("div.text")).to_have_text(["Half of"])


def test_the_labels_agree_with_the_request_after_a_long_paste(launch, visit, expect):
    model = StrictModel(reply=lambda _: "That sounds like a fine plan to me, and I would go ahead with it. " * 3)
    client = launch(model, policy=Policy(max_prompt_tokens=1200))
    for number in range(4):
        say(client.graph, f"Plan {number} is to glaze the bowls before noon.")
    say(client.graph, "The kiln log says that it cooled down. " * 400)
    page = visit(client)
    earlier = len(model.requests[-1]) - 2  # less the system message and the question
    expect(page.locator(".message[data-zone=window]")).to_have_count(earlier + 2)
    expect(page.locator(".legend")).to_contain_text(f"{earlier} earlier messages")
    expect(page.locator(".message", has_text="the model got only part")).to_contain_text("The kiln log")
    expect(page.locator(".panel .notice")).to_contain_text("too long to send whole")


@pytest.mark.parametrize(
    ("memory_model", "zone", "name", "hint"),
    [
        (None, "Extracts only", "Extracts", "a few sentences copied"),
        (
            StrictModel(reply=summarising("The kiln fires at noon, in batches.")),
            "Summarized",
            "Summary",
            "stands in for",
        ),
    ],
)
def test_extracts_are_not_called_a_summary(launch, visit, expect, memory_model, zone, name, hint):
    client = launch(memory_model=memory_model, policy=Policy(max_turns=1, keep_turns=1, learn=False))
    for number in range(3):
        say(client.graph, f"The kiln fires batch {number} at noon.")
    page = visit(client)
    expect(page.locator(".divider strong")).to_have_text([zone, "In the window"])
    press(page, name)
    expect(page.get_by_role("dialog")).to_contain_text(hint)


def test_what_is_forgotten_leaves_the_search_box_and_the_drafts(client, memory, visit, expect):
    memory.add("mei", "t1", [("user", "My number is 13812345678.")])
    page = visit(client)
    box(page).fill("Call 138-1234-5678 tomorrow")
    search(page, "13812345678")
    press(page, "Forget this text…")
    press(page, "Forget")
    expect(page.get_by_role("searchbox")).to_have_value("")
    go(page, "My number")
    expect(box(page)).to_have_value("Call […] tomorrow")

    search(page, "number")
    expect(page.locator(".hits")).to_be_visible()
    go(page, "New thread")
    box(page).fill("a secret")
    go(page, "Memory")
    press(page, "Forget everything…")
    press(page, "Forget")
    expect(page.locator(".threads a")).to_have_count(0)
    go(page, "Search")
    expect(page.get_by_role("searchbox")).to_have_value("")
    go(page, "New thread")
    expect(box(page)).to_have_value("")


def test_a_new_threads_draft_is_kept_until_it_is_sent(client, memory, visit, expect):
    memory.add("mei", "t1", numbered(1))
    page = visit(client)
    go(page, "New thread")
    page.reload()
    expect(page.get_by_text("Start a conversation")).to_be_visible()
    box(page).fill("half a thought")
    go(page, "line 0")
    expect(box(page)).to_have_value("")
    go(page, "New thread")
    expect(box(page)).to_have_value("half a thought")
    box(page).press("Enter")
    expect(stored(page)).to_have_count(2)
    go(page, "New thread")
    expect(page.get_by_text("Start a conversation")).to_be_visible()


@pytest.mark.parametrize("source", ["t1", "other"])
def test_following_a_passage_keeps_the_panels_place_and_the_way_back(launch, memory, visit, expect, source):
    for number in range(6):
        memory.add("mei", source, [("user", f"The lighthouse lamp {number} is red."), *[("assistant", "Hm.")] * 8])
    memory.add("mei", "t1", numbered(80))
    client = launch(StrictModel(reply=lambda _: "It is red."), policy=Policy(max_turns=1, keep_turns=1))
    say(client.graph, "What colour is the lighthouse lamp?")
    page = visit(client, viewport={"width": 1400, "height": 500})
    link, panel = page.locator(".hits li", has_text="lamp").last.get_by_role("link"), page.locator(".panel .scroller")
    link.scroll_into_view_if_needed()
    place = panel.evaluate("panel => panel.scrollTop")
    link.click()
    expect(page.locator(".target mark")).to_be_in_viewport()
    assert panel.evaluate("panel => panel.scrollTop") == place > 0
    if source == "t1":
        expect(page.get_by_role("button", name="Latest")).to_be_visible()
    press(page, "Back to the reply")
    expect(page.get_by_text("It is red.", exact=True)).to_be_in_viewport()
    assert panel.evaluate("panel => panel.scrollTop") == place


def test_the_focus_stays_nearby_on_the_memory_page(client, memory, visit, expect):
    for animal in ("bees", "hens", "goats"):
        memory.add_fact("mei", f"I keep {animal}")
    page = visit(client)
    go(page, "Memory")

    def by_keyboard(scope, name):
        scope.get_by_role("button", name=name, exact=True).press("Enter")

    by_keyboard(page, "Add preference")
    page.keyboard.type("nickname")
    page.get_by_label("Value").press_sequentially("Mei\n")
    expect(page.locator(".preferences")).to_be_visible()
    expect(page.get_by_role("button", name="Add preference")).to_be_focused()
    for gone, near in (("hens", "bees"), ("bees", "goats")):
        by_keyboard(page.locator("li", has_text=gone), "Forget this fact")
        expect(page.locator(".preview del")).to_be_visible()
        by_keyboard(page, "Forget")
        expect(page.get_by_text(gone)).to_have_count(0)
        expect(page.locator("li", has_text=near).get_by_role("button", name="Forget this fact")).to_be_focused()


@pytest.mark.parametrize("name", ["nickname", "Nickname"])
def test_adding_a_preference_that_exists_asks_first(client, memory, visit, expect, name):
    memory.set_preference("mei", "nickname", "Mei")
    page = visit(client)
    go(page, "Memory")
    press(page, "Add preference")
    page.keyboard.type(name)
    page.get_by_label("Value").press_sequentially("May\n")
    expect(page.get_by_role("alert")).to_have_text("This is already set to Mei. Replace it?")
    assert memory.preferences("mei") == {"nickname": "Mei"}
    press(page, "Replace")
    expect(page.locator(".preferences")).to_contain_text("May")
    assert memory.preferences("mei") == {"nickname": "May"}


def learn(url, said, **fact):
    """Store a message, and have a memory model find one fact in it."""
    model = StrictModel(reply=lambda _: json.dumps({"facts": [{"message": 1, **fact}]}))
    with Memory(url, embeddings=None, memory_model=model) as memory:
        memory.add("mei", "t1", [("user", said)])
        assert memory.flush()


def test_a_fact_quotes_its_whole_sentence(client, url, visit, expect):
    said = "Hello there. I am allergic to peanuts and shellfish. Any ideas?"
    learn(url, said, quote="and shellfish", text="Allergic to shellfish", kind="safety")
    page = visit(client)
    go(page, "Memory")
    quotation = page.locator(".rows li", has=page.locator("p", has_text="shellfish")).locator("q")
    expect(quotation).to_have_text("I am allergic to peanuts and shellfish.")


def test_a_long_reply_stays_open_once_it_has_streamed(launch, visit, expect):
    model = Pausing(first="A long story. " * 400, second="The end.")
    model.finish.set()
    page = visit(launch(model))
    for turns in (1, 2):
        send(page, "Tell me a story.")
        expect(stored(page).filter(has_text="The end.")).to_have_count(turns)
    expect(page.get_by_role("button", name="Show all")).to_have_count(0)


@pytest.mark.parametrize(("zone", "day"), [("Pacific/Auckland", 26), ("America/Denver", 25)])
def test_a_quotation_has_the_readers_date(client, memory, visit, expect, zone, day):
    early_on_the_26th = {"created_at": datetime(2025, 11, 25, 18, tzinfo=UTC).isoformat()}
    memory.add("mei", "t1", [HumanMessage("The spare key is under the doormat.", additional_kwargs=early_on_the_26th)])
    page = visit(client, timezone_id=zone)
    expect(page.locator(".message time")).to_contain_text(f"Nov {day}")
    go(page, "New thread")
    send(page, "Where is the spare key?")
    expect(stored(page).last).to_contain_text(f"2025-11-{day} “The spare key")


def test_the_panel_explains_itself_in_plain_words(launch, memory, visit, expect):
    memory.add("mei", "old", [("user", "The spare key is under the doormat."), ("assistant", "Noted.")])
    page = visit(launch(StrictModel()))
    expect(page.locator(".panel")).to_contain_text("These replies were imported or added")
    go(page, "New thread")
    expect(page.locator(".panel")).to_contain_text("Once there is a reply")
    send(page, "Where is the spare key?")
    expect(page.locator(".legend")).to_contain_text(re.compile("Instructionsthe system prompt.*Recent messages"))
    expect(page.locator(".hits .rank").first).to_have_text("Best match")
    assert texts(memory.history("mei", "old"))[0] in page.locator(".hits").inner_text()


def test_the_budgets_figures_stay_inside_the_panel(launch, memory, visit, expect):
    memory.add("mei", "t", [(role, "A line on tea, and more.") for role in ("user", "assistant") * 75])
    page = visit(launch(), viewport={"width": 1200, "height": 800})
    send(page, "And coffee?")
    expect(page.locator(".legend")).to_contain_text("150 earlier messages")
    legend, bar = (page.locator(name).bounding_box() for name in (".legend", ".budget"))
    assert legend["width"] <= bar["width"]


def test_a_long_task_shows_its_progress_notes_and_stays_in_the_window(launch, visit, expect):
    def read(page: int) -> str:
        """Read a page."""
        return f"Page {page} says so. " * 60

    replies = iter([*(calling("read", {"page": number}) for number in range(12)), "All read."])
    model = StrictModel(reply=lambda _: next(replies))
    client = launch(model, tools=[read], policy=Policy(max_prompt_tokens=2000))
    say(client.graph, "Read every page.")
    page = visit(client)
    expect(page.locator(".divider strong")).to_have_text(["In the window", "In the progress notes", "In the window"])
    expect(page.locator(".panel blockquote")).to_have_text("Read every page.")
    rounds = sum(message.type == "tool" for message in model.requests[-1])
    expect(page.locator(".legend")).to_contain_text(f"with {rounds} tool round")
    press(page, "Progress notes")
    expect(page.get_by_role("dialog")).to_contain_text('read({"page"')


def test_a_preview_names_what_stays_and_what_comes_back(client, memory, url, visit, expect):
    memory.add("mei", "t1", [("user", "I live in Suzhou."), ("user", "Merry Christmas")])
    learn(url, "I moved to Chengdu.", quote="moved to Chengdu", text="Lives in Chengdu", kind="about", replaces=["F1"])
    page = visit(client)
    go(page, "Memory")
    for text, shown in (("Chris", "nothing to forget.*that stayChristmas"), ("Chengdu", "current again[^.]*Suzhou")):
        press(page, "Forget a word or phrase…")
        page.keyboard.type(f"{text}\n")
        expect(page.locator(".preview")).to_contain_text(re.compile(shown))
        expect(page.get_by_role("button", name="Forget", exact=True)).to_be_enabled(enabled=text == "Chengdu")
        press(page, "Cancel")


@pytest.mark.parametrize(
    ("locale", "forget", "fate", "choice", "deletes"),
    [
        ("en", "Forget this message", "kept, but hidden from models", "Delete the related messages too", False),
        ("en", "Forget this thread", "kept as they are", "Delete the related messages too", True),
        ("zh-CN", "遗忘这条消息", "不再提供给模型", "同时删除相关消息", True),
    ],
)
def test_a_preview_lists_related_messages_and_asks(
    client, memory, visit, expect, locale, forget, fate, choice, deletes
):
    memory.add("mei", "t1", [("user", "I am allergic to quinoa.")])
    say(build_graph(StrictModel(reply=script("To quinoa.")), memory, memory_model=None), "What am I allergic to?", "t2")
    page = visit(client, locale=locale)
    go(page, "I am allergic")
    expect(stored(page)).to_have_count(1)
    press(page, forget)
    expect(page.locator(".preview")).to_contain_text(re.compile(f"{fate}.*What am I allergic to.To quinoa"))
    if deletes:
        page.get_by_label(choice).check()
        expect(page.locator(".preview del", has_text=re.compile("^To quinoa"))).to_be_visible()
        expect(page.get_by_label(choice)).to_be_focused()
    page.locator("dialog button.danger").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert [message.text for message in memory.history("mei", "t2")][1:] == ([] if deletes else ["To quinoa."])


def test_each_space_has_its_own_threads_facts_and_search(client, memory, visit, expect):
    memory.add("mei", "home", [("user", "I am allergic to peanuts.")])
    memory.add("mei", "shop", [("user", "I live in Suzhou.")], space="parcels")
    page = visit(client)
    menu, listed = page.get_by_role("combobox", name="Space"), page.locator(".threads a > .text")
    expect(listed).to_have_text(["I live in Suzhou."])
    go(page, "New thread")
    send(page, "Where do I live?")
    expect(stored(page).last).to_contain_text("Suzhou")
    assert len(memory.threads("mei", space="parcels")) == 2
    search(page, "peanuts")
    expect(page.get_by_text("Nothing found")).to_be_visible()
    menu.select_option(label="Default")
    expect(page.locator(".hits")).to_contain_text("peanuts")
    expect(listed).to_have_text(["I am allergic to peanuts."])

    page.go_back()  # to a thread of the other space
    expect(menu).to_have_value("parcels")
    go(page, "Memory")
    expect(page.locator(".rows")).to_contain_text("Suzhou")
    expect(page.locator("main")).not_to_contain_text("peanuts")
    press(page, "Forget this space…")
    press(page, "Forget")
    expect(menu).to_be_hidden()
    expect(page.locator(".rows")).to_contain_text("peanuts")


def test_a_private_thread_is_begun_marked_and_kept_apart(client, memory, visit, expect):
    page = visit(client)
    page.get_by_label("Private").check()
    go(page, "Memory")
    go(page, "New thread")
    send(page, "I am allergic to peanuts.")
    expect(stored(page)).to_have_count(2)
    expect(page.locator(".threads small")).to_contain_text("Private")
    expect(page.locator(".chat .title")).to_contain_text("Private")
    send(page, "I live in Suzhou.")
    expect(stored(page)).to_have_count(4)
    assert memory.threads("mei")[0].private and memory.facts("mei") == []
    go(page, "New thread")
    expect(page.get_by_label("Private")).not_to_be_checked()


def test_the_assistants_notes_are_set_apart_and_lead_to_their_turn(launch, memory, visit, expect):
    model = StrictModel(reply=script(calling("save_memory", {"text": "The kiln needs a new shelf."})))
    client = launch(model, tools=memory_tools(memory))
    say(client.graph, "I live in Suzhou.")
    page = visit(client)
    go(page, "Memory")
    notes = page.get_by_role("region", name="The assistant’s notes")
    expect(notes.locator("li")).to_contain_text(["The kiln needs a new shelf."])
    expect(page.get_by_role("region", name="Facts", exact=True).locator("li")).to_have_count(1)
    notes.get_by_role("link", name="Saved").click()
    expect(page.locator(".target")).to_be_visible()


def test_drafts_outlast_a_reload_but_not_forgetting(client, memory, visit, expect):
    memory.add("mei", "t1", [("user", "Zoe is my sister.")])
    page = visit(client)
    with page.expect_response("**/save_draft"):
        box(page).fill("Ask Zoe")
    go(page, "New thread")
    with page.expect_response("**/save_draft"):
        page.get_by_role("checkbox").check()
    with page.expect_response("**/save_draft"):
        box(page).fill("a secret")
    go(page, "Zoe is")
    page.reload()
    expect(box(page)).to_have_value("Ask Zoe")
    go(page, "New thread")
    expect(box(page)).to_have_value("a secret")
    expect(page.get_by_role("checkbox")).to_be_checked()
    assert page.evaluate("[...Object.keys(localStorage), ...Object.keys(sessionStorage)]") == ["token"]

    client.ask("forget", text="Zoe", dry_run=False)  # as another tab would
    page.reload()
    go(page, "my sister")
    expect(box(page)).to_have_value("Ask […]")


def test_a_chinese_browser_gets_errors_in_chinese(launch, visit, expect):
    def time_out(_):
        raise TimeoutError

    page = visit(launch(StrictModel(reply=time_out)), locale="zh-CN")
    page.get_by_role("textbox").fill("你好")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("响应超时：请重试")
