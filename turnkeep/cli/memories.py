"""The commands that show and change what is remembered: search, threads, history, facts, profile, prefs, forget."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime, tzinfo
from typing import TYPE_CHECKING, Any, get_args

import click

from turnkeep.cli.options import (
    TextCommand,
    db_option,
    json_option,
    open_memory,
    services_of,
    space_option,
    user_option,
    yes_option,
)
from turnkeep.cli.terminal import Read, agrees, line_reader, minute, note, one_line, show, show_json
from turnkeep.errors import UsageError
from turnkeep.results import FactKind
from turnkeep.text import FORGOTTEN

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

    from turnkeep.memory import Memory
    from turnkeep.results import ErasedMessage, Erasure, Fact, Hit, Thread

_MOST_LISTED = 15


@click.command(cls=TextCommand)
@user_option
@db_option
@json_option
@click.argument("query", nargs=-1, required=True)
@click.option("--thread", help="Search this thread alone.")
@click.option("--max-tokens", default=1000, metavar="N", help="Default: 1000.")
@space_option
def search(
    user: str,
    db: str | None,
    as_json: bool,
    query: tuple[str, ...],
    thread: str | None,
    max_tokens: int,
    space: str | None,
) -> None:
    """Show what recall finds, with scores."""
    memory = open_memory(db, embeds=True)
    found = memory.recall(user, " ".join(query), max_tokens=max_tokens, thread_id=thread, space=space)
    hits = sorted(found.hits, key=lambda hit: -hit.score)
    if as_json:
        show_json([{name: value for name, value in asdict(hit).items() if name != "key"} for hit in hits])
    else:
        _show_lines([hit_line(hit) for hit in hits], "Nothing found.")
        if not hits:
            _name_other_spaces(memory, user, space)


@click.command()
@user_option
@db_option
@json_option
@space_option
def threads(user: str, db: str | None, as_json: bool, space: str | None) -> None:
    """List your threads."""
    memory = open_memory(db)
    listed = memory.threads(user, space=space)
    if as_json:
        show_json([asdict(thread) for thread in listed])
    else:
        show_threads(listed)
        _name_other_spaces(memory, user, space)


@click.command(cls=TextCommand)
@user_option
@db_option
@json_option
@click.argument("thread", required=False)
@click.option("--thread", "thread_flag", metavar="THREAD", help="The same as THREAD.")
@space_option
def history(
    user: str, db: str | None, as_json: bool, thread: str | None, thread_flag: str | None, space: str | None
) -> None:
    """Print a thread's whole transcript, by default your latest."""
    from turnkeep.messages import CREATED_AT, role_of, text_of

    memory = open_memory(db)
    thread_id = thread or thread_flag or next((each.id for each in memory.threads(user, limit=1, space=space)), None)
    if not (messages := memory.history(user, thread_id) if thread_id else []):
        raise UsageError(f"{user} has no thread{f' {thread_id!r}' if thread_id else ''}: see `turnkeep threads`")
    if as_json:
        show_json([_record(message) for message in messages])
        return
    for message in messages:
        written = datetime.fromisoformat(message.additional_kwargs[CREATED_AT])
        show(f"{minute(written)}  {one_line(message.name or role_of(message))}  ({one_line(str(message.id))})")
        calls = [f"→ {call['name']}({_compact(call['args'])})" for call in getattr(message, "tool_calls", ())]
        show("".join(f"    {line}\n" for line in (*text_of(message).splitlines(), *calls)))


@click.command()
@user_option
@db_option
@json_option
@click.option("--history", is_flag=True, help="Include facts that have ended.")
@click.option("--add", metavar="TEXT", help="State a fact.")
@click.option("--replaces", metavar="ID", help="With --add: the fact that it corrects, whose kind and end it keeps.")
@click.option("--kind", type=click.Choice(get_args(FactKind)), help="With --add: what sort of fact it is.")
@click.option("--until", metavar="DAY", help="With --add: the last day that it holds, as 2027-03-01, or never.")
@space_option
def facts(
    user: str, db: str | None, as_json: bool, history: bool, add: str | None, space: str | None, **details: Any
) -> None:
    """List, add or correct facts."""
    from turnkeep.inspector.fact_form import save_fact, zone_for

    if add is None and (given := [name for name, value in details.items() if value is not None]):
        raise UsageError(f"--{given[0]} needs a fact: give --add TEXT too")
    memory = open_memory(db)
    zone = zone_for(memory, user)
    if add is not None and save_fact(memory, user, add, space=space, zone=zone, **details).superseded_at:
        note("Its last day has passed, so that fact is history: --history lists it.")
    listed = memory.facts(user, history=history, space=space)
    if as_json:
        show_json([asdict(fact) for fact in listed])
    else:
        show_facts(listed, zone)
        if not listed:
            _name_other_spaces(memory, user, space)


@click.command()
@user_option
@db_option
@space_option
def profile(user: str, db: str | None, space: str | None) -> None:
    """Print what a model is told of you in every thread."""
    _show_lines(open_memory(db).profile(user, space=space).splitlines(), "No profile yet.")


@click.command()
@user_option
@db_option
@json_option
@click.option("--set", "change", nargs=2, metavar="KEY VALUE", help="VALUE is text, or a JSON list or object.")
@click.option("--unset", metavar="KEY", help="Remove a preference.")
def prefs(user: str, db: str | None, as_json: bool, change: tuple[str, str] | None, unset: str | None) -> None:
    """List, set or remove preferences."""
    if change and unset is not None:
        raise click.UsageError("give --set or --unset, not both")
    memory = open_memory(db)
    if change:
        memory.set_preference(user, change[0], _value(change[1]))
    elif unset is not None:
        memory.set_preference(user, unset, None)
    preferences = memory.preferences(user)
    if as_json:
        show_json(preferences)
    else:
        lines = [f"{one_line(key)}: {one_line(_compact(value), 400)}" for key, value in preferences.items()]
        _show_lines(lines, "No preferences yet.")


@click.command(cls=TextCommand)
@user_option
@db_option
@click.argument("text", required=False)
@click.option("--text", "text_flag", metavar="TEXT", help="The same as TEXT: erase it wherever it stands.")
@click.option("--fact", "fact_id", metavar="ID", help="Erase a fact.")
@click.option("--message", "message_id", metavar="ID", help="Erase a message.")
@click.option("--thread", "thread_id", metavar="ID", help="Erase a thread.")
@click.option("--everything", is_flag=True, help="Erase all of this user's data.")
@click.option("--related", is_flag=True, help="Also delete the replies, tool results and notes that may repeat it.")
@yes_option
@click.option("--space", help="Keep to one space; by itself, erase that space. Default: every space.")
def forget(
    user: str,
    db: str | None,
    text: str | None,
    text_flag: str | None,
    everything: bool,
    related: bool,
    yes: bool,
    space: str | None,
    **ids: str | None,
) -> int:
    """Erase something from everywhere, after a preview."""
    given = {"text": text_flag if text is None else text, **ids}
    target = {name: value for name, value in given.items() if value is not None}
    if ((len(target) - ({"message_id", "thread_id"} <= target.keys()) + everything) or bool(space)) != 1:
        raise UsageError("say what to forget, with exactly one of TEXT, --fact, --message, --thread, --everything")
    memory, read = open_memory(db), None if yes else line_reader()
    return (
        0
        if forget_after_asking(memory, user, read, everything=not target, space=space, related=related, **target)
        else 1
    )


def forget_after_asking(memory: Memory, user_id: str, read: Read | None, **target: Any) -> bool:
    """Show what would go, ask, and erase it. Returns False if the user declined."""
    if not (preview := memory.forget(user_id, dry_run=True, **target)):
        memory.forget(user_id, **target)  # for what no preview lists: checkpoints, and an interrupted erasure's bytes
        show("Nothing matches.")
        _show_preview(preview)
        return True
    _show_preview(preview)
    if preview.related and not target.get("related"):
        is_hidden = target.get("fact_id") or target.get("message_id")
        fate = "kept, but hidden from models" if is_hidden else "kept as they are"
        show(f"The related messages may repeat it. They are {fate}, unless you delete them too (--related).")
        if read and agrees(read, f"Delete the related messages ({len(preview.related):,}) too?"):
            target["related"] = True
            preview = memory.forget(user_id, dry_run=True, **target)
    if read and not agrees(read, f"Erase {preview} for good?"):
        show("Nothing was erased.")
        return False
    show(f"Erased {memory.forget(user_id, **target)}.")
    return True


def _agrees(read: Read, question: str) -> bool:
    return (read(f"{question} [y/N] ") or "").strip().lower() in ("y", "yes", "是", "好")


def _show_preview(preview: Erasure) -> None:
    kinds = {
        "thread": preview.threads,
        "message": [_change(message) for message in preview.messages],
        "fact": [fact.text for fact in preview.facts],
        "preference": preview.preferences,
        "summary of": preview.summaries,
        "title of": preview.titles,
        "returns": [f"{fact.text} (an earlier fact, current again)" for fact in preview.restored],
        "stays": [f"{word} (only a near match)" for word in preview.near_matches],
        "related": [f"{each.thread_id}: {'(a note) ' * bool(each.fact_id)}{each.text}" for each in preview.related],
    }
    for kind, lines in kinds.items():
        for line in lines[:_MOST_LISTED]:
            show(f"  {kind:<11}{one_line(line, 180)}")
        if len(lines) > _MOST_LISTED:
            show(f"  {'':<11}and {len(lines) - _MOST_LISTED:,} more")


def _change(message: ErasedMessage) -> str:
    if message.remainder is None:
        return f"{message.thread_id}: {message.text}"
    start = max(message.remainder.find(FORGOTTEN) - 25, 0)
    before, after = (one_line("…" * bool(start) + text[start:], 70) for text in (message.text, message.remainder))
    return f"{message.thread_id}: {before}  →  {after}"


def hit_line(hit: Hit) -> str:
    speaker = "summary" if hit.kind == "summary" else one_line(hit.name or hit.role)
    return (
        f"{hit.score:6.2f}  {hit.created_at:%Y-%m-%d}  {one_line(hit.thread_id)}  {speaker}: {one_line(hit.text, 400)}"
    )


def show_threads(threads: Sequence[Thread]) -> None:
    width = max((len(thread.id) for thread in threads), default=0)
    lines = [
        f"{one_line(each.id, width):{width}}  {minute(each.updated_at)}  {each.message_count:5} messages  {each.title}"
        + "  (private)" * each.private
        for each in threads
    ]
    _show_lines(lines, "No threads yet.")


def show_facts(facts: Sequence[Fact], zone: tzinfo | None) -> None:
    width = max((len(fact.kind) for fact in facts), default=0)
    lines = [
        f"{fact.id}  {minute(fact.created_at)}  {fact.kind:{width}}  {one_line(_attributed(fact), 400)}"
        + _dates(fact, zone)
        for fact in facts
    ]
    _show_lines(lines, "No facts yet.")


def _dates(fact: Fact, zone: tzinfo | None) -> str:
    from turnkeep.inspector.fact_form import day_of

    bounds = {"from": fact.valid_from, "until": fact.valid_until}
    parts = [f"{word} {day_of(moment, zone)}" for word, moment in bounds.items() if moment]
    if ended := fact.superseded_at:
        parts.append("lapsed" if ended == fact.valid_until else f"ended {minute(ended)}")
    return f"  ({', '.join(parts)})" if parts else ""


def _attributed(fact: Fact) -> str:
    if fact.by_assistant:
        return f"(the assistant's note) {fact.text}"
    return f"{fact.speaker}: {fact.text.removeprefix(f'{fact.speaker}: ')}" if fact.speaker else fact.text


def _name_other_spaces(memory: Memory, user_id: str, space: str | None) -> None:
    if others := [name for name in services_of(memory).threads.spaces(user_id) if name and name != space]:
        note(f"--space shows your other spaces: {one_line(', '.join(others), 400)}")


def _show_lines(lines: Sequence[str], when_empty: str) -> None:
    if lines:
        show("\n".join(lines))
    else:
        note(when_empty)


def _record(message: BaseMessage) -> dict[str, Any]:
    """The form that `Memory.add` and `turnkeep import` read."""
    from langchain_core.messages import convert_to_openai_messages

    from turnkeep.messages import CREATED_AT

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
