"""Which of a user's passages a recall may return, and which of them belong to the time that a query names."""

from typing import NamedTuple

import numpy as np

from turnkeep.arrays import Floats, Ints, Mask, best
from turnkeep.recall.days import speak_of
from turnkeep.recall.index import Index
from turnkeep.recall.passages import SMALL_TALK
from turnkeep.recall.postings import hashed
from turnkeep.recall.query import Query
from turnkeep.recall.terms import index_terms
from turnkeep.stores.passages import KEPT_TO_THREAD

PAUSE_SECONDS = 1800
"""A conversation is a run of one thread's messages with no pause longer than this."""

_WEEK = 7 * 86400


class Scope(NamedTuple):
    thread: int | None = None
    """The only thread to search, if any."""

    window: tuple[int, int] | None = None
    """A thread and a message key. The prompt already shows that thread's summary, and its messages from there on."""

    def rows(self, index: Index) -> Mask:
        """Which passages may be recalled. Facts are ranked by themselves."""
        threads, messages = index.thread.values, index.message.values
        allowed: Mask = index.alive.values & ~index.is_fact
        own = self.window[0] if self.window else self.thread
        allowed &= (index.traits.values & KEPT_TO_THREAD == 0) | (threads == index.threads.get(own or -1, -1))
        if self.thread is not None:
            allowed &= threads == index.threads.get(self.thread, -1)
        if self.window:
            thread, first = self.window
            allowed &= (threads != index.threads.get(thread, -1)) | ((messages > 0) & (messages < first))
        return allowed


def said_during(index: Index, query: Query, scope: Scope) -> Mask:
    """Which rows are from the periods or the conversations that a query names."""
    during = np.zeros(len(index), np.bool_)
    if query.periods:
        during |= _distances(index, query)[0] < 0
    if query.conversations:
        numbers = conversation_numbers(index)
        past = _past_conversations(index, numbers, scope)
        during |= np.isin(numbers, [past[place] for place in query.conversations if -len(past) <= place < len(past)])
    return during


def mention_the_date(index: Index, query: Query, allowed: Mask) -> Mask:
    """Which rows speak of a date that a query names, whenever they were said: "my flight is tomorrow"."""
    mention = speak_of(index, query.days, query.utc_offset, allowed)
    for date in query.dates:
        if wanted := set(index_terms(date)):
            _, rows, _ = index.find(hashed(wanted), allowed)
            mention |= np.bincount(rows, minlength=len(index)) == len(wanted)
    return mention & allowed


def said_near(index: Index, query: Query) -> Floats:
    """How near each row is to a period that it lies outside of. Things are told afterwards more than foretold."""
    since, until = _distances(index, query)
    near: Floats = np.maximum(np.exp(-np.abs(since) / _WEEK), 0.5 * np.exp(-until / _WEEK))
    return np.where(since < 0, 0.0, near)


def where_it_ended(index: Index, scope: Scope) -> Ints:
    """The rows of the last exchange in the latest other thread, and then those of its summary."""
    threads, is_said = index.thread.values, index.message.values > 0
    allowed = scope.rows(index) & (threads != index.threads.get(scope.window[0] if scope.window else -1, -1))
    (rows,) = (allowed & is_said & (index.traits.values & SMALL_TALK == 0) & ~index.said_by("tool")).nonzero()
    if not len(rows):
        return np.empty(0, np.int64)
    in_thread = allowed & (threads == threads[rows[best(index.time.values[rows], 1)[0]]])
    rows = rows[in_thread[rows]]
    units = index.unit.values[rows]
    ends = [rows[units == unit] for unit in np.unique(units)[-2:]]
    # A long message has its point at one end or the other.
    edges = [np.unique(each[[0, -1]]) for each in ends]
    ending: Ints = np.concatenate([*edges, np.flatnonzero(in_thread & ~is_said)])
    return ending


def conversation_numbers(index: Index) -> Ints:
    """A number for each row's conversation, counted from 1. Summaries have 0."""
    rows = np.flatnonzero(index.message.values)
    rows = rows[index.thread.values[rows].argsort(kind="stable")]
    pauses = np.abs(np.diff(index.time.values[rows], prepend=0))
    numbers = np.zeros(len(index), np.int64)
    numbers[rows] = ((np.diff(index.thread.values[rows], prepend=-1) != 0) | (pauses > PAUSE_SECONDS)).cumsum()
    return numbers


def _past_conversations(index: Index, numbers: Ints, scope: Scope) -> list[int]:
    """The numbers of the scope's conversations, in the order they began, less the one that is going on."""
    rows = np.flatnonzero(Scope(scope.thread).rows(index) & (numbers > 0))
    if scope.window:
        live = numbers[index.thread.values == index.threads.get(scope.window[0], -1)].max(initial=0)
        rows = rows[numbers[rows] != live]
    return list(dict.fromkeys(numbers[rows[index.time.values[rows].argsort(kind="stable")]].tolist()))


def _distances(index: Index, query: Query) -> tuple[Floats, Floats]:
    """For each row, the seconds since the end of the period before it, negative within one, and until the next."""
    times = index.time.values
    starts, stops = np.array([(-np.inf, -np.inf), *sorted(query.periods), (np.inf, np.inf)]).T
    following = starts.searchsorted(times, "right")
    return times - np.maximum.accumulate(stops)[following - 1], starts[following] - times
