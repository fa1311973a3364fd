"""Small files in each format that an import reads."""

import json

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
}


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
