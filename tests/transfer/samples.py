"""Small files in each format that an import reads."""

import json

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
    return {"uuid": name, "chat_messages": messages}


def dumped(value, **options):
    return json.dumps(value, ensure_ascii=False, **options)


def lines(records):
    return "".join(dumped(record) + "\n" for record in records)


FORMATS = {
    "chatgpt": lambda *texts: dumped([chatgpt("c1", *texts)], indent=1),
    "claude": lambda *texts: dumped([claude("c1", *texts)], indent=1),
    "langchain": lambda *texts: dumped(langchain(*texts), indent=1),
    "langchain-js": lambda *texts: dumped({"": {"s1": {"messages": langchain(*texts)}}}, indent=1),
    "openai": lambda *texts: dumped(chat(*texts), indent=1),
    "openai lines": lambda *texts: lines(chat(*texts)),
    "openai tuning": lambda *texts: lines([{"messages": chat(*texts)}]),
    "openai arrays": lambda *texts: dumped([chat(*texts)]),
}


def threads_of(memory, user="mei"):
    owner = memory._threads.owner(user)
    return [] if owner is None else sorted(memory._threads.for_user(owner))


def rows_of(memory, user="mei"):
    return [list(memory._archive.active(thread.key)) for thread in threads_of(memory, user)]


def texts_of(memory, user="mei"):
    return [[row.text for row in rows] for rows in rows_of(memory, user)]


def exported(memory, path, user="mei"):
    memory.export(user, path)
    return path.read_text(encoding="utf-8")
