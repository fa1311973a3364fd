"""`turnkeep search`, `threads`, `history`, `facts` and `prefs`."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_openai_messages

from turnkeep.cli.terminal import minute, note, one_line, show, show_json
from turnkeep.errors import UsageError
from turnkeep.memory import Memory
from turnkeep.messages import CREATED_AT, role_of, text_of
from turnkeep.results import Fact, Hit, Thread


def run_search(args: argparse.Namespace, memory: Memory) -> None:
    found = memory.recall(args.user, " ".join(args.query), max_tokens=args.max_tokens, thread_id=args.thread)
    hits = sorted(found.hits, key=lambda hit: -hit.score)
    if args.json:
        show_json([{name: value for name, value in asdict(hit).items() if name != "key"} for hit in hits])
    else:
        _show_lines([hit_line(hit) for hit in hits], "Nothing found.")


def run_threads(args: argparse.Namespace, memory: Memory) -> None:
    threads = memory.threads(args.user)
    if args.json:
        show_json([asdict(thread) for thread in threads])
    else:
        show_threads(threads)


def run_history(args: argparse.Namespace, memory: Memory) -> None:
    thread_id = args.thread or args.thread_flag or next((thread.id for thread in memory.threads(args.user)), None)
    if not (messages := memory.history(args.user, thread_id) if thread_id else []):
        raise UsageError(f"{args.user} has no thread{f' {thread_id!r}' if thread_id else ''}: see `turnkeep threads`")
    if args.json:
        show_json([_record(message) for message in messages])
        return
    for message in messages:
        written = datetime.fromisoformat(message.additional_kwargs[CREATED_AT])
        show(f"{minute(written)}  {one_line(message.name or role_of(message))}  ({one_line(str(message.id))})")
        calls = [f"→ {call['name']}({_compact(call['args'])})" for call in getattr(message, "tool_calls", ())]
        show("".join(f"    {line}\n" for line in (*text_of(message).splitlines(), *calls)))


def run_facts(args: argparse.Namespace, memory: Memory) -> None:
    if args.replaces and args.add is None:
        raise UsageError("--replaces needs the corrected fact: give --add TEXT too")
    if args.add is not None:
        memory.add_fact(args.user, args.add, replaces=args.replaces)
    facts = memory.facts(args.user, history=args.history)
    if args.json:
        show_json([asdict(fact) for fact in facts])
    else:
        show_facts(facts)


def run_prefs(args: argparse.Namespace, memory: Memory) -> None:
    if args.set:
        memory.set_preference(args.user, args.set[0], _value(args.set[1]))
    elif args.unset is not None:
        memory.set_preference(args.user, args.unset, None)
    preferences = memory.preferences(args.user)
    if args.json:
        show_json(preferences)
    else:
        lines = [f"{one_line(key)}: {one_line(_compact(value), 400)}" for key, value in preferences.items()]
        _show_lines(lines, "No preferences yet.")


def hit_line(hit: Hit) -> str:
    speaker = "summary" if hit.kind == "summary" else one_line(hit.name or hit.role)
    return (
        f"{hit.score:6.2f}  {hit.created_at:%Y-%m-%d}  {one_line(hit.thread_id)}  {speaker}: {one_line(hit.text, 400)}"
    )


def show_threads(threads: Sequence[Thread]) -> None:
    width = max((len(thread.id) for thread in threads), default=0)
    lines = [
        f"{one_line(each.id, width):{width}}  {minute(each.updated_at)}  {each.message_count:5} messages  {each.title}"
        for each in threads
    ]
    _show_lines(lines, "No threads yet.")


def show_facts(facts: Sequence[Fact]) -> None:
    lines = [
        f"{fact.id}  {minute(fact.created_at)}  {one_line(fact.text, 400)}"
        + (f"  (until {minute(fact.superseded_at)})" if fact.superseded_at else "")
        for fact in facts
    ]
    _show_lines(lines, "No facts yet.")


def _show_lines(lines: Sequence[str], when_empty: str) -> None:
    if lines:
        show("\n".join(lines))
    else:
        note(when_empty)


def _record(message: BaseMessage) -> dict[str, Any]:
    """The form that `Memory.add` and `turnkeep import` read."""
    record, *_ = convert_to_openai_messages([message], text_format="string")
    content = message.content
    return {"id": message.id, **record, "content": content, CREATED_AT: message.additional_kwargs[CREATED_AT]}


def _compact(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _value(text: str) -> Any:
    try:
        return json.loads(text) if text.lstrip().startswith(("[", "{")) else text
    except ValueError as error:
        raise UsageError(f"the value starts like JSON but is not ({error}): quote its strings") from None
