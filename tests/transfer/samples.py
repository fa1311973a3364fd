"""Small files in each format that an import reads."""

import json
from itertools import zip_longest

from turnkeep.memory import services_of

MARCH_15 = 1710495000  # 2024-03-15 09:30 UTC


def chat(*texts, **fields):
    return [{"role": ("user", "assistant")[number % 2], "content": text, **fields} for number, text in enumerate(texts)]


def langchain(*texts):
    return [
        {"type": ("human", "ai")[number % 2], "data": {"content": text, "additional_kwargs": {}, "example": False}}
        for number, text in enumerate(texts)
    ]


def node(parent, role, *parts, at=MARCH_15, kind="text", **fields):
    content = {"content_type": kind, "parts": list(parts)}
    return {"parent": parent, "message": {"author": {"role": role}, "create_time": at, "content": content, **fields}}


def chatgpt(name, *texts):
    mapping = {"0": {"parent": None, "message": None}}
    for number, message in enumerate(chat(*texts)):
        mapping[str(number + 1)] = node(str(number), message["role"], message["content"], at=MARCH_15 + number * 60)
    return {"title": "A chat", "mapping": mapping, "current_node": str(len(texts)), "conversation_id": name}


def claude(name, *texts):
    messages = [
        {
            "uuid": f"m{number}",
            "sender": ("human", "assistant")[number % 2],
            "text": "",
            "content": [{"type": "text", "text": text}],
            "created_at": f"2024-03-15T09:3{number}:00Z",
        }
        for number, text in enumerate(texts)
    ]
    return {"uuid": name, "name": "A chat", "chat_messages": messages}


def open_webui(name, *texts, user="5b1e"):
    messages = {
        f"m{number}": {"id": f"m{number}", "parentId": f"m{number - 1}" if number else None, **message}
        for number, message in enumerate(chat(*texts, timestamp=MARCH_15))
    }
    history = {"messages": messages, "currentId": f"m{len(texts) - 1}"}
    inner = {"id": "", "title": "A chat", "history": history, "messages": list(messages.values())}
    return {"id": name, "user_id": user, "title": "A chat", "chat": inner, "created_at": MARCH_15}


def librechat(name, *texts):
    messages = [
        {
            "messageId": f"m{number}",
            "parentMessageId": f"m{number - 1}" if number else "00000000-0000-0000-0000-000000000000",
            "isCreatedByUser": number % 2 == 0,
            "createdAt": "2024-03-15T09:30:00.000Z",
            **({"text": "", "content": [{"type": "text", "text": text}]} if number % 2 else {"text": text}),
        }
        for number, text in enumerate(texts)
    ]
    return {"conversationId": name, "title": "A chat", "recursive": False, "messages": messages}


def nested_librechat(name, *texts):
    """Written as text, since it can nest deeper than Python's `json` goes."""
    opened = "".join(f'{dumped(message)[:-1]}, "children": [' for message in librechat(name, *texts)["messages"])
    return f'{{"conversationId": "{name}", "title": "A chat", "messagesTree": [{opened}{"]}" * len(texts)}]}}'


def sharegpt(name, *texts):
    turns = [{"from": ("human", "gpt")[number % 2], "value": text} for number, text in enumerate(texts)]
    return {"id": name, "conversations": turns}


def stamp(number):
    return f"2024-03-15T09:{30 + number // 60}:{number % 60:02}.000Z"


def claude_code(name, *texts):
    return [
        {
            "parentUuid": f"m{number - 1}" if number else None,
            "sessionId": name,
            "type": message["role"],
            "message": message,
            "uuid": f"m{number}",
            "timestamp": stamp(number),
        }
        for number, message in enumerate(chat(*texts))
    ]


def codex_record(kind, **payload):
    return {"timestamp": stamp(0), "type": kind, "payload": payload}


def codex_message(role, *texts):
    parts = [{"type": "output_text" if role == "assistant" else "input_text", "text": text} for text in texts]
    return codex_record("response_item", type="message", role=role, content=parts)


def codex(name, *texts):
    return [
        codex_record("session_meta", id=name),
        *(codex_message(each["role"], each["content"]) for each in chat(*texts)),
    ]


def cursor_message(role, text):
    return {"role": role, "message": {"content": [{"type": "text", "text": text}]}}


def cursor(*texts):
    return [
        cursor_message("assistant", text)
        if number % 2
        else cursor_message("user", f"<user_query>\n{text}\n</user_query>")
        for number, text in enumerate(texts)
    ]


def gemini_cli(name, *texts):
    """The header, then the messages."""
    messages = [
        {"id": f"m{number}", "timestamp": stamp(number), "type": ("user", "gemini")[number % 2], "content": text}
        for number, text in enumerate(texts)
    ]
    return [{"sessionId": name, "projectHash": "ab12"}, *messages]


def opencode(name, *texts):
    messages = [
        {
            "info": {"id": f"m{number}", "role": message["role"], "time": {"created": (MARCH_15 + number) * 1000}},
            "parts": [{"type": "step-start"}, {"type": "text", "text": message["content"]}],
        }
        for number, message in enumerate(chat(*texts))
    ]
    return {"info": {"id": name, "title": "A chat"}, "messages": messages}


def fragments(number, text):
    return {"inserted_at": stamp(number), "fragments": [{"type": ("REQUEST", "RESPONSE")[number % 2], "content": text}]}


def deepseek(name, *texts):
    mapping = {"0": {"parent": None, "message": None}}
    for number, text in enumerate(texts):
        mapping[str(number + 1)] = {"parent": str(number), "message": fragments(number, text)}
    return {"id": name, "title": "A chat", "mapping": mapping}


def deepseek_site(name, *texts):
    messages = [
        {"message_id": number + 1, "parent_id": number or None, "role": message["role"].upper()}
        | fragments(number, message["content"])
        for number, message in enumerate(chat(*texts))
    ]
    session = {"id": name, "title": "A chat", "current_message_id": len(texts)}
    return {"code": 0, "data": {"biz_data": {"chat_session": session, "chat_messages": messages}}}


def deepseek_tree(*texts):
    nodes = [
        {"id": n + 1, "type": each["role"], "content": each["content"], "thought": None}
        for n, each in enumerate(chat(*texts))
    ]
    return "[" + "".join(f'{dumped(node)[:-1]}, "children": [' for node in nodes) + "]}" * len(texts) + "]"


def qwen(name, *texts):
    record = open_webui(name, *texts)
    for message in record["chat"]["messages"][1::2]:
        message.update(content="", content_list=[{"phase": "answer", "content": message["content"]}])
    return record


def activity(title, html=None, at=0, **fields):
    reply = {"safeHtmlItem": [{"html": html}]} if html else {}
    return {"header": "Gemini Apps", "title": title, "time": stamp(at), **reply, **fields}


def takeout(*texts):
    pairs = zip_longest(texts[::2], texts[1::2])
    return [activity(f"Prompted {asked}", reply and f"<p>{reply}</p>", n) for n, (asked, reply) in enumerate(pairs)][
        ::-1
    ]


def dumped(value, **options):
    return json.dumps(value, ensure_ascii=False, **options)


def lines(records):
    return "".join(dumped(record) + "\n" for record in records)


FORMATS = {
    "chatgpt": lambda *texts: dumped([chatgpt("c1", *texts)], indent=1),
    "claude": lambda *texts: dumped([claude("c1", *texts)], indent=1),
    "open-webui": lambda *texts: dumped([open_webui("c1", *texts)], indent=1),
    "open-webui legacy": lambda *texts: dumped([{**open_webui("c1", *texts)["chat"], "id": "c1"}]),
    "librechat": lambda *texts: dumped(librechat("c1", *texts)),
    "librechat nested": lambda *texts: nested_librechat("c1", *texts),
    "sharegpt": lambda *texts: dumped([sharegpt("c1", *texts)]),
    "langchain": lambda *texts: dumped(langchain(*texts), indent=1),
    "langchain-js": lambda *texts: dumped({"": {"s1": {"messages": langchain(*texts)}}}, indent=1),
    "openai": lambda *texts: dumped(chat(*texts), indent=1),
    "openai lines": lambda *texts: lines(chat(*texts)),
    "openai tuning": lambda *texts: lines([{"messages": chat(*texts)}]),
    "openai arrays": lambda *texts: dumped([chat(*texts)]),
    "claude-code": lambda *texts: lines(claude_code("c1", *texts)),
    "codex": lambda *texts: lines(codex("c1", *texts)),
    "cursor": lambda *texts: lines(cursor(*texts)),
    "gemini-cli": lambda *texts: dumped((records := gemini_cli("c1", *texts))[0] | {"messages": records[1:]}),
    "gemini-cli lines": lambda *texts: lines(gemini_cli("c1", *texts)),
    "opencode": lambda *texts: dumped(opencode("c1", *texts), indent=1),
    "deepseek": lambda *texts: dumped([deepseek("c1", *texts)], indent=1),
    "deepseek site": lambda *texts: dumped(deepseek_site("c1", *texts)),
    "deepseek tree": deepseek_tree,
    "qwen": lambda *texts: dumped({"success": True, "data": [qwen("c1", *texts)]}),
    "gemini": lambda *texts: dumped(takeout(*texts), indent=1),
}


def total(report):
    return report.added + report.already_there + sum(report.skipped.values())


def threads_of(memory, user="mei"):
    owner = services_of(memory).threads.partition(user)
    return [] if owner is None else sorted(services_of(memory).threads.in_partition(owner))


def rows_of(memory, user="mei"):
    return [list(services_of(memory).archive.active(thread.key)) for thread in threads_of(memory, user)]


def texts_of(memory, user="mei"):
    return [[row.text for row in rows] for rows in rows_of(memory, user)]


def exported(memory, path, user="mei"):
    memory.export(user, path)
    return path.read_text(encoding="utf-8")
