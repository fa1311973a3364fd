"""Pure: how far a turn's input repeats the stored thread, where no ids tell."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from langchain_core.messages import BaseMessage

from turnkeep.messages import role_of, text_of
from turnkeep.stores.archive import ERASED, FROM_MODELS, StoredMessage
from turnkeep.text import FORGOTTEN, HIDDEN, storable


class _Match(NamedTuple):
    row: StoredMessage
    is_certain: bool


class Overlap(NamedTuple):
    rows: list[StoredMessage]
    """Those that the input's leading messages repeat, one for each."""
    doubtful: int = 0
    """How many of its next messages stand where the thread's last exchanges were forgotten, and may be their copies."""


def overlap(
    given: Sequence[BaseMessage],
    rows: Sequence[StoredMessage],
    *,
    from_start: bool,
    is_transcript: bool,
    sent_by_id: Collection[str],
    final_result: int,
) -> Overlap:
    """How far the leading messages of `given` repeat a thread exactly.

    `rows` are the thread's last messages, active or erased, and with `from_start` all of them. Neither side has system
    messages. A client need not repeat every row: it may know nothing of tool rounds, or have sent a row by its id.
    `final_result` is the key of a tool result that ended its turn, and so counts as a reply.
    """
    matches = list(_in_order(given[:-1] if given[-1].type == "human" else given, rows, is_transcript, sent_by_id))
    starts_the_thread = from_start and bool(matches) and matches[0].row == rows[0]
    reach = max((place for place, message in enumerate(given[: len(matches)], 1) if message.type == "ai"), default=0)
    is_guess = [not match.is_certain for match in matches]
    while matches and not is_transcript:
        row, is_certain = matches[-1]
        # A user may say "yes" again, and a reply alone may be any "ok": it takes an exchange, or an end of the thread.
        is_exchange = row.role != "user" and (sent_by_id or any(each.row.role == "user" for each in matches))
        ends_the_thread = row == rows[-1] or (row.role != "user" and repeats(given[len(matches) - 1], rows[-1]))
        if is_certain and (is_exchange or starts_the_thread or ends_the_thread):
            break
        matches.pop()
    matched = [match.row for match in matches]
    if len(matched) == len(given) - 1 and (last := _retried(given[-1], rows, matched, final_result)):
        matched.append(last)
    has_copies = (matched or starts_the_thread) and all(is_guess[len(matched) : reach])
    return Overlap(matched, max(reach - len(matched), 0) if has_copies else 0)


def is_edit(
    given: Sequence[BaseMessage], rows: Sequence[StoredMessage], matched: Sequence[StoredMessage], *, from_start: bool
) -> bool:
    """Whether input can only be a transcript whose tail, after the `matched` rows, stands in place of the thread's.

    It cannot if it may as well be the thread's last few messages, or the thread with some messages left out.
    """
    if not matched:
        return False
    said = [row for row in rows if not (row.role == "tool" or row.calls_tools)]
    dropped = [row for row in said if row.key > matched[-1].key]
    earlier = [message for message in given[:-1] if not (message.type == "tool" or _calls(message))]
    has_one_place = (from_start and matched[0] == rows[0]) or sum(repeats(given[0], row) for row in rows) == 1
    if not (has_one_place and dropped):
        return has_one_place
    answered = said[:-1] if said[-1].role == "user" and repeats(given[-1], said[-1]) else said
    if len(earlier) <= len(answered) and all(map(repeats, reversed(earlier), reversed(answered))):
        return False
    questions = [row for row in dropped if row.role == "user"]
    if not any(row.role == "user" != after.role for row, after in pairwise(matched)):
        # A greeting or a question may begin any input: with no whole exchange, only replies are replaced.
        rest = given[len(matched) :]
        asked = [message for message in rest if message.type == "human"]
        is_in_step = len(asked) >= len(questions) and all(map(repeats, asked, questions))
        return not questions or (is_in_step and (len(rest) == 1 or rest[0].type == "ai"))
    asked = [message for message in given[len(matched) : -1] if message.type == "human"]
    later = {row.text for row in questions[1:]}
    return len(asked) >= len(questions) or not any(storable(text_of(message)) in later for message in asked)


def _in_order(
    messages: Sequence[BaseMessage], rows: Sequence[StoredMessage], is_transcript: bool, sent_by_id: Collection[str]
) -> Iterator[_Match]:
    """Match each message with the next row that it repeats. A forgotten row needs an exact match beside it."""
    done, waiting = 0, list[StoredMessage]()
    rows = [row for row in rows if row.id not in sent_by_id]
    for row, following in zip(rows, _next_whole(rows), strict=True):
        if (place := done + len(waiting)) == len(messages):
            break
        if repeats(messages[place], row):
            yield from (_Match(each, True) for each in (*waiting, row))
            done, waiting = place + 1, []
        elif may_repeat(messages[place], row) and not (following and repeats(messages[place], following)):
            waiting.append(row)
        elif not (row.is_forgotten or row.role == "tool" or row.calls_tools):
            if is_transcript and (done or waiting) and row.is_answer and row.from_turn:
                break  # the client has gone another way from here
            waiting = waiting if is_transcript else []
    # After the last exact match, only the words that are left of an exchange can tell that it is the same.
    for count, row in enumerate(waiting, 1):
        yield _Match(row, bool(done) and row.role != "user" and all(map(has_words_left, waiting[:count])))


def _next_whole(rows: Sequence[StoredMessage]) -> list[StoredMessage | None]:
    """For each row, the next one from which nothing was forgotten."""
    following: list[StoredMessage | None] = [None]
    for row in reversed(rows):
        following.append(following[-1] if row.is_forgotten else row)
    return following[-2::-1] if rows else []


def _retried(
    message: BaseMessage, rows: Sequence[StoredMessage], matched: list[StoredMessage], final_result: int
) -> StoredMessage | None:
    """The thread's last question, if it got no reply and the input's last message repeats it."""
    later = (row for row in reversed(rows) if not matched or row.key > matched[-1].key)
    last = next((row for row in later if row.key == final_result or not (row.role == "tool" or row.calls_tools)), None)
    return last if last and last.role == "user" and (matched or last.from_turn) and repeats(message, last) else None


def repeats(message: BaseMessage, row: StoredMessage) -> bool:
    """Whether a message is an exact copy of a row. A client may leave out the speaker's name, and attachments."""
    if row.hidden == FROM_MODELS and message.content == HIDDEN:  # the client has it from a run's output
        return _same_speaker(message, row) and bool(_calls(message)) == row.calls_tools
    if row.is_forgotten or not _same_speaker(message, row) or storable(text_of(message)) != row.text:
        return False
    if row.calls_tools or getattr(message, "tool_calls", None):
        return _calls(message) == _calls(row.to_message())
    return row.role != "user" or _media(message) in ([], _media(row.to_message()))


def may_repeat(message: BaseMessage, row: StoredMessage) -> bool:
    """Whether a message could be what a row said before it was forgotten, whole or in part."""
    if row.status == ERASED:
        return True
    if not (row.redacted and _same_speaker(message, row)):
        return False
    text, position, pieces = storable(text_of(message)), 0, row.text.split(FORGOTTEN)
    for piece in pieces:
        if (position := text.find(piece, position)) < 0:
            return False
        position += len(piece)
    return text.startswith(pieces[0]) and text.endswith(pieces[-1])


def has_words_left(row: StoredMessage) -> bool:
    return any(map(str.isalnum, row.text))


def without_forgotten(messages: Sequence[BaseMessage], rows: Sequence[StoredMessage]) -> list[BaseMessage]:
    """Messages that are stored a second time, each as its first copy now is if the one after it repeats exactly."""
    pairs = [(row, following) for row, following in pairwise(rows) if row.redacted and has_words_left(row)]

    def as_stored(message: BaseMessage, after: BaseMessage) -> BaseMessage:
        row = next((row for row, following in pairs if repeats(after, following) and may_repeat(message, row)), None)
        return row.to_message().model_copy(update={"id": message.id}) if row else message

    return [*(as_stored(*pair) for pair in pairwise(messages)), *messages[-1:]]


def _same_speaker(message: BaseMessage, row: StoredMessage) -> bool:
    return role_of(message) == row.role and not (message.name and row.name and message.name != row.name)


def _calls(message: BaseMessage) -> list[object]:
    return [(call["name"], call["args"]) for call in getattr(message, "tool_calls", ())]


def _media(message: BaseMessage) -> list[object]:
    blocks = [] if isinstance(message.content, str) else message.content
    return [block for block in blocks if isinstance(block, dict) and block.get("type") != "text"]
