"""`Memory.turn` with each provider's own SDK, against servers that enforce that provider's rules."""

import asyncio
import base64
import json
from contextlib import ExitStack

import pytest
from google.genai import types
from openai.types.chat import ChatCompletionMessage

from tests.fakes import say, texts
from tests.pdfs import pdf
from tests.providers.caching import THINGS, look
from tests.providers.sdks import FOUND, SERVERS, Chat, Claude, Gemini, Responses, converse
from turnkeep import Policy, UsageError, build_graph
from turnkeep.prompt.tokens import count_tokens

each_sdk = pytest.mark.parametrize("kind", SERVERS, ids=lambda kind: kind.format)
SIGNATURES = {"responses": '"encrypted_content"', "anthropic": '"signature"', "gemini": '"thoughtSignature"'}
PICTURE = base64.b64encode(b"\xff\xfe\xfd a picture").decode()
PDF = pdf([["A lease."]])
TERMS = "The deposit is 900 euros."


@pytest.fixture
def start():
    """Starts a server, and returns it with a client."""
    with ExitStack() as stack:

        def start(kind, **settings):
            server = stack.enter_context(kind(**settings))
            return server, stack.enter_context(server.connect())

        yield start


def last(server):
    return json.dumps(server.requests[-1])


def size(body):
    """The tokens of every string in a request, other than its signatures."""
    if isinstance(body, dict):
        return sum(size(value) for name, value in body.items() if f'"{name}"' not in SIGNATURES.values())
    return sum(map(size, body)) if isinstance(body, list) else count_tokens(str(body))


@each_sdk
def test_forty_turns_with_tools_cuts_and_recall(memory, start, kind):
    server, client = start(kind, rounds=1)
    memory.add("mei", "old", [("user", f"The {thing} is in the barn.") for thing in THINGS])
    for number, thing in enumerate([*THINGS, *THINGS][:40]):
        converse(memory, server, client, f"Where is the {thing}?", policy=Policy(max_prompt_tokens=3000))
        assert number >= len(THINGS) or f"The {thing} is in the barn" in last(server)
        assert last(server).count(FOUND) >= 2 and "interrupted" not in last(server)
        assert SIGNATURES.get(kind.format, "") in last(server) and "skip_thought" not in last(server)
    assert not server.refusals and "<summary>" in last(server) and max(map(size, server.requests)) <= 3000
    history = memory.history("mei", "t1")
    assert [message.type for message in history] == ["human", "ai", "tool", "tool", "ai"] * 40
    assert texts(history[4::5]) == ["Done."] * 40


def test_one_thread_goes_through_every_format_and_reasoning_stays_with_its_provider(memory, start):
    started = [start(kind, rounds=1, thought=f"Musing of {kind.format}") for kind in SERVERS]
    for number, (server, client) in enumerate([*started, *reversed(started), *started[::2], *started[1::2]]):
        converse(memory, server, client, f"Question {number}", policy=Policy(max_prompt_tokens=30_000))
        assert all(f"Question {earlier}" in last(server) for earlier in range(number))
        assert last(server).count(FOUND) == 2 * (number + 1) and last(server).count("Done.") == number
        assert [kind for kind in SERVERS if f"Musing of {kind.format}" in last(server)] in ([type(server)], [])
        assert all((field in last(server)) == (format == server.format) for format, field in SIGNATURES.items())
    assert not any(server.refusals for server, _ in started)


@pytest.mark.parametrize("graphs", [Claude, Responses])
@each_sdk
def test_a_graph_and_an_sdk_take_turns(memory, start, kind, graphs):
    (server, client), (other, _) = start(kind, rounds=1), start(graphs, rounds=1)
    if kind is graphs:
        other = server
    graph = build_graph(other.model(), memory, tools=[look], memory_model=None)
    for number in range(2):
        say(graph, f"Graph {number}")
        converse(memory, server, client, f"SDK {number}")
    assert last(server).count(FOUND) == 8 and not server.refusals and not other.refusals


@each_sdk
def test_forgetting_reaches_reasoning_and_calls_and_the_thread_goes_on(memory, tmp_path, start, kind):
    server, client = start(kind, rounds=1, thought="It is Zanzibar.", arguments="Zanzibar")
    converse(memory, server, client, "Think of Zanzibar.")
    memory.forget("mei", text="Zanzibar")
    assert "Zanzibar" not in str(memory.history("mei", "t1"))
    assert not any(b"Zanzibar" in file.read_bytes() for file in tmp_path.glob("memory.db*"))
    server.rounds = 0
    converse(memory, server, client, "And now?")
    assert "Zanzibar" not in last(server) and not server.refusals


def test_responses_items_may_be_added_one_at_a_time(memory, start):
    server, client = start(Responses, rounds=1)
    with memory.turn("mei", "t1", "Hello", format="responses", tools=server.tools) as turn:
        output, results = server.step(client, turn)
        for item in (*output, *results):
            turn.add(item)
        server.step(client, turn)
    assert [item.get("id") for item in server.requests[-1]["input"]] == [None, "rs_1", "fc_1", "fc2_1", None, None]
    assert last(server).count(FOUND) == 2 and not server.refusals


def test_a_second_try_leaves_out_reasoning_that_led_to_nothing(memory, start):
    server, client = start(Responses)
    with memory.turn("mei", "t1", "Hello", format="responses") as turn:
        for server.only_reasons in (True, False):
            turn.add(server.step(client, turn)[0])
    converse(memory, server, client, "Again")
    assert "rs_2" in last(server) and not server.refusals


def test_geminis_bare_parts_are_one_question_and_never_a_reply(memory):
    with (
        memory.turn("mei", "t1", ["What is this?", ATTACHED["gemini"][0]], format="gemini") as turn,
        pytest.raises(UsageError, match="has no role"),
    ):
        turn.add([types.Part(text="A picture.")])
    assert [[block["type"] for block in it.content] for it in memory.history("mei", "t1")] == [["text", "image"]]


def test_a_streamed_anthropic_message_is_taken_whole(memory, start):
    server, client = start(Claude)
    for question in ("One", "Two"):
        with (
            memory.turn("mei", "t1", question, format="anthropic") as turn,
            client.messages.stream(model="m", max_tokens=9, **turn.request) as stream,
        ):
            turn.add(stream.get_final_message())
    assert '"signature"' in last(server) and texts(memory.history("mei", "t1")) == ["One", "Done.", "Two", "Done."]


ATTACHED = {
    "langchain": [
        {"type": "image", "base64": PICTURE, "mime_type": "image/png"},
        {"type": "text-plain", "text": TERMS, "mime_type": "text/plain"},
    ],
    "responses": [
        {"type": "input_image", "image_url": f"data:image/png;base64,{PICTURE}"},
        {"type": "input_file", "file_data": f"data:text/plain;base64,{base64.b64encode(TERMS.encode()).decode()}"},
    ],
    "anthropic": [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PICTURE}},
        {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": TERMS}, "title": "Lease"},
    ],
    "gemini": [
        types.Part.from_bytes(data=base64.b64decode(PICTURE), mime_type="image/png"),
        {"inlineData": {"mimeType": "text/plain", "data": TERMS.encode()}},
    ],
}


@pytest.mark.parametrize("shape", ATTACHED)
@each_sdk
def test_images_and_documents_of_any_sdk_reach_every_other(memory, start, kind, shape):
    server, client = start(kind)
    converse(memory, server, client, {"role": "user", "parts" if shape == "gemini" else "content": ATTACHED[shape]})
    image, document = memory.history("mei", "t1")[0].content
    assert (image["type"], image["base64"], document["type"], document["text"]) == (
        "image",
        PICTURE,
        "text-plain",
        TERMS,
    )
    assert TERMS in last(server) and PICTURE in last(server).replace("_", "/").replace("-", "+")


@pytest.mark.parametrize("format", [kind.format for kind in SERVERS])
def test_a_pdf_goes_to_every_provider_and_an_upload_only_to_its_own(memory, format):
    files = [{"file_data": f"data:application/pdf;base64,{PDF}", "filename": "lease.pdf"}, {"file_id": "file-7"}]
    question = {"role": "user", "content": [{"type": "file", "file": file} for file in files]}
    with memory.turn("mei", "t1", question, format=format, policy=Policy(max_prompt_tokens=60_000)) as turn:
        sent = json.dumps(turn.request)
    assert PDF in sent and ("file-7" if format in ("openai", "responses") else "[file omitted]") in sent


@each_sdk
def test_a_tools_data_and_an_encoded_text_document_reach_every_provider(memory, start, kind):
    document = {"type": "text-plain", "base64": base64.b64encode(TERMS.encode()).decode(), "mime_type": "text/plain"}
    call = {"role": "assistant", "tool_calls": [{"id": "1", "name": "look", "args": {}}]}
    result = {"role": "tool", "tool_call_id": "1", "content": [{"rent": "monthly"}]}
    memory.add("mei", "t1", [{"role": "user", "content": [document]}, call, result])
    server, client = start(kind)
    converse(memory, server, client, "And now?")
    assert TERMS in last(server) and "monthly" in last(server)


def test_a_spoken_reply_and_a_custom_call_are_sent_back(memory):
    audio = {"id": "audio_1", "data": PICTURE, "expires_at": 0, "transcript": "Good morning."}
    call = {"id": "call_1", "type": "custom", "custom": {"name": "sql", "input": "SELECT 1"}}
    with memory.turn("mei", "t1", "Hello") as turn:
        turn.add(ChatCompletionMessage(role="assistant", audio=audio))
        turn.add(ChatCompletionMessage(role="assistant", tool_calls=[call]))
        turn.add({"role": "tool", "tool_call_id": "call_1", "content": "1"})
        assert turn.messages[2]["content"] == "Good morning." and turn.messages[3]["tool_calls"] == [call]
    item = {"type": "custom_tool_call", "call_id": "call_2", "name": "sql", "input": "SELECT 2"}
    result = {"type": "custom_tool_call_output", "call_id": "call_2", "output": "2"}
    with memory.turn("mei", "t1", "Again", format="responses") as turn:
        turn.add(item, result)
        assert turn.request["input"][2] == {**item, "call_id": "call_1", "input": "SELECT 1"}
        assert turn.request["input"][-2:] == [item, result]


def test_litellms_thinking_comes_back_in_its_round_and_is_forgotten(memory):
    thinking = [{"type": "thinking", "thinking": "It is Zanzibar.", "signature": "c2lnbmVk"}]
    calls = [{"id": "toolu_1", "type": "function", "function": {"name": "look", "arguments": "{}"}}]
    extra = {"thinking_blocks": thinking, "provider_specific_fields": {"thinking_blocks": thinking}}
    with memory.turn("mei", "t1", "Hello", tools=Chat.tools) as turn:
        turn.add(ChatCompletionMessage(role="assistant", tool_calls=calls, **extra))
        turn.add({"role": "tool", "tool_call_id": "toolu_1", "content": "1"})
        assert turn.messages[2]["thinking_blocks"] == thinking
    with memory.turn("mei", "t1", "Again", tools=Chat.tools, system_prompt="Another prompt.") as turn:
        assert "c2lnbmVk" not in str(turn.messages)
    memory.forget("mei", text="Zanzibar")
    assert not any(word in str(memory.history("mei", "t1")) for word in ("Zanzibar", "c2lnbmVk"))


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (types.Content(role="model"), "no parts"),
        (types.Content(role="user"), "must contain 'role' and 'content'"),
        (types.GenerateContentResponse(candidates=[]), r"candidates\[0\].content"),
        ({"object": "response", "output": []}, "response.output"),
        ({"role": "user", "parts": [{"hologram": 1}]}, "hologram"),
        ({"role": "user", "content": [{"type": "hologram"}]}, "hologram"),
        ({"role": "user", "content": [{"type": "text"}]}, "has no text"),
        ({"role": "user", "content": [{"type": "tool_result", "content": "1"}]}, "tool_use_id"),
        ({"type": "function_call", "name": "look", "arguments": "{}"}, "call_id"),
        (ChatCompletionMessage(role="assistant", function_call={"name": "a", "arguments": "{}"}), "deprecated"),
        ({"type": "computer_call", "call_id": "1"}, "computer_call"),
    ],
)
def test_a_message_that_cannot_be_read_is_refused_with_its_cause(memory, message, cause):
    with pytest.raises(UsageError, match=f"message 2: .*({cause})"):
        memory.add("mei", "t1", [("user", "Hello"), message])
    assert memory.history("mei", "t1") == []


def test_an_unknown_format_is_refused(memory):
    with pytest.raises(UsageError, match="use one of 'openai'"):
        memory.turn("mei", "t1", "Hello", format="claude")


def test_tools_in_geminis_own_shape_are_counted(memory):
    declared = types.FunctionDeclaration(name="look", description="Look something up. " * 300)
    for tool in (types.Tool(function_declarations=[declared]), {"function_declarations": [declared]}):
        with pytest.raises(UsageError, match="tool schemas take"):
            memory.turn("mei", "t1", "Hello", tools=[tool], format=Gemini.format, policy=Policy(max_prompt_tokens=1000))


def test_add_returns_the_stored_ids(memory):
    async def work():
        async with memory.turn("mei", "t1", "Hello", format="anthropic") as turn:
            uses = [{"type": "tool_use", "id": id, "name": "look", "input": {}} for id in "ab"]
            results = [{"type": "tool_result", "tool_use_id": id, "content": id} for id in "ab"]
            ids = turn.add({"role": "assistant", "content": uses})
            ids += await turn.aadd({"role": "user", "content": results})
            assert len((await turn.arequest())["messages"]) == 3
            return ids

    assert asyncio.run(work()) == [message.id for message in memory.history("mei", "t1")[1:]]


def test_a_result_over_the_limit_is_kept_up_to_it(memory):
    with memory.turn("mei", "t1", "Hello") as turn:
        turn.add({"type": "function_call", "call_id": "1", "name": "look", "arguments": "{}"})
        turn.add({"type": "function_call_output", "call_id": "1", "output": "line " * 1_040_000})
    assert len(memory.history("mei", "t1")[-1].content) == 5_000_000


@pytest.mark.parametrize("format", ["openai", "responses", "anthropic", "gemini"])
def test_an_image_that_gemini_drew_leaves_a_mark_in_other_formats(memory, format):
    one_pixel = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1\0\0\0\1"
    drawn = types.ModelContent([types.Part.from_bytes(data=one_pixel, mime_type="image/png")])
    memory.add("mei", "t1", [types.UserContent("Draw a bee."), drawn])
    with memory.turn("mei", "t1", "Thanks.", format=format) as turn:
        assert ("image/png" if format == "gemini" else "[image omitted]") in json.dumps(turn.request)
