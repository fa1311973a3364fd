"""Pure: lining up input with the stored thread, for clients that send the transcript again without its ids."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from langchain_core.messages import BaseMessage, RemoveMessage

from turnkeep.errors import UsageError
from turnkeep.messages import checked_messages, role_of, text_of
from turnkeep.stores.archive import ERASED, StoredMessage
from turnkeep.text import FORGOTTEN


def as_sent(given: object) -> list[BaseMessage]:
    """A run's input in its own order. A state cannot show that, since a message with a known id merges into its place.

    Empty if the state tells as much: no message has an id, or the caller removes messages itself.
    """
    items = given if isinstance(given, list) else [given]
    has_ids = any(item.get("id") if isinstance(item, Mapping) else getattr(item, "id", None) for item in items)
    try:
        messages = checked_messages(items) if has_ids else []
    except UsageError:  # the state has the same message, and it is reported from there
        return []
    return [] if any(isinstance(message, RemoveMessage) for message in messages) else messages


class Alignment(NamedTuple):
    repeated: int
    """How many of the input's first messages the thread has already."""
    replaced: list[StoredMessage]
    """The thread's later messages, which the input edits or asks to have regenerated."""


def align(given: Sequence[BaseMessage], rows: Sequence[StoredMessage], *, from_start: bool) -> Alignment | None:
    """Find where `given` repeats a thread, or return None if it does not line up and so is all new.

    `rows` are the thread's last messages, active or erased, and with `from_start` all of them. Neither side has system
    messages. Where several readings fit, one that replaces nothing wins.
    """
    edit, first_question = None, next((row.key for row in rows if row.role == "user"), 0)
    for start, row in enumerate(rows):
        if row.status != ERASED and not repeats(given[0], row):
            continue
        repeated, matched, rest = _follow(given, rows, start)
        if not matched:
            continue
        # Notes that were added beside the turns are unknown to the client, so their absence means nothing.
        tail = [row for row in rest if row.role and (row.from_turn or not matched[-1].from_turn)]
        turns_dropped = sum(row.role == "user" for row in tail)
        evidence = [row for row in matched if row.text.strip()]
        answers = sum(map(_is_answer, evidence))
        if repeated == len(given) and not turns_dropped and not any(map(_is_answer, tail)):
            if answers or matched[-1].from_turn:  # the retry of a turn that failed, or that has its answer
                return Alignment(repeated, [])
        elif not tail:
            if answers or len(evidence) > 1:
                return Alignment(repeated, [])
        elif given[-1].type == "human" and (not edit or repeated > edit.repeated):
            # The more that a reading would replace, the more must match.
            is_whole = from_start and row.key <= first_question
            has_exchange = answers and len(evidence) > 1
            edits_first_reply = is_whole and evidence and not turns_dropped and _type_at(given, repeated) == "ai"
            if answers > 1 or (has_exchange and (is_whole or turns_dropped <= 1)) or edits_first_reply:
                edit = Alignment(repeated, tail)
    return edit


def repeats(message: BaseMessage, row: StoredMessage) -> bool:
    """Whether a message is a client's copy of a row, allowing for forgotten words and for a reply that was cut."""
    if role_of(message) != row.role or (message.name and row.name and message.name != row.name):
        return False
    theirs, ours = "".join(text_of(message).split()), "".join(row.text.split())
    if row.redacted:
        return _has_pieces(theirs, ours.split(FORGOTTEN))
    if row.is_cut:
        return theirs.startswith(ours) or ours.startswith(theirs)
    return theirs == ours and (row.role != "user" or _media(message) in ([], _media(row.to_message())))


def _follow(
    given: Sequence[BaseMessage], rows: Sequence[StoredMessage], start: int
) -> tuple[int, list[StoredMessage], Sequence[StoredMessage]]:
    """Match messages with the rows from `start` on. Returns how many matched, their rows, and the rows after those."""
    matched: list[StoredMessage] = []
    done, end = 0, start
    for at in range(start, len(rows)):
        if done == len(given):
            break
        row, message = rows[at], given[done]
        following = next((rows[later] for later in range(at + 1, len(rows)) if rows[later].status != ERASED), None)
        if row.status == ERASED:  # it has no text to compare, so it stands for whatever the client has in its place
            if done < len(given) - 1 and not (following and repeats(message, following)):
                done, end = done + 1, at + 1
        elif repeats(message, row) or repeats(message, _with_narration(row, rows[end:at])):
            matched.append(row)
            done, end = done + 1, at + 1
        elif matched and matched[-1].role == role_of(message) != row.role and (_is_answer(row) or row.role == "user"):
            end = at + 1  # the client has no copy of the other side's message, or sent it with its id
        elif not _may_be_missing(row, following, matched):
            break
    return done, matched, rows[end:]


def _with_narration(row: StoredMessage, passed: Sequence[StoredMessage]) -> StoredMessage:
    """A reply as a client that joins streamed text has it: after what the assistant said between its tool calls."""
    said = [*(each for each in passed if each.role == "assistant"), row]
    return row._replace(text="".join(each.text for each in said), redacted=max(each.redacted for each in said))


def _may_be_missing(row: StoredMessage, following: StoredMessage | None, matched: list[StoredMessage]) -> bool:
    """Whether clients commonly have no copy of a row: a tool round, a question that failed, or an added note."""
    failed = row.role == "user" and following is not None and following.role == "user"
    is_note = bool(matched and matched[-1].from_turn and not row.from_turn)
    return row.role == "tool" or row.calls_tools or failed or is_note


def _type_at(messages: Sequence[BaseMessage], position: int) -> str | None:
    return messages[position].type if position < len(messages) else None


def _is_answer(row: StoredMessage) -> bool:
    return row.role == "assistant" and not row.calls_tools


def _has_pieces(text: str, pieces: list[str]) -> bool:
    """Whether a text is these pieces in order, with anything between them."""
    position = 0
    for piece in pieces:
        if (position := text.find(piece, position)) < 0:
            return False
        position += len(piece)
    return text.startswith(pieces[0]) and text.endswith(pieces[-1])


def _media(message: BaseMessage) -> list[object]:
    blocks = [] if isinstance(message.content, str) else message.content
    return [block for block in blocks if isinstance(block, dict) and block.get("type") != "text"]
