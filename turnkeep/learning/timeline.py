"""Begins, repeats, ends and removes facts, and keeps the index and the profiles in step with them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from turnkeep.recall.recaller import Recaller
from turnkeep.stores.facts import Facts, Profiles, Statement
from turnkeep.text import wording_of


class Timeline:
    """The caller holds the user's lock."""

    def __init__(self, facts: Facts, profiles: Profiles, recaller: Recaller) -> None:
        self._facts, self._profiles, self._recaller = facts, profiles, recaller

    def state(self, row: Statement, origin: object) -> Statement:
        """Add a statement: to the fact that it names or repeats exactly, or as a new one with an id from `origin`."""
        row = row._replace(wording=wording_of(row.text))
        repeated = (old for old in self._facts.worded(row.partition, row.wording) if _identity(old) == _identity(row))
        if not (old := next(repeated, None)):
            row = self._facts.insert(row._replace(fact_id=self._facts.free_id(row.partition, origin)))
            self._recaller.index_facts(row.partition, [row])
            return row
        if row.message is not None and any(each.fact_id == old.fact_id for each in self._facts.made_in([row.message])):
            return old
        is_latest, asked = row.stated_at >= old.stated_at, max(row.asked, old.asked)
        self._facts.update(old._replace(latest=int(not is_latest), asked=asked if not is_latest else old.asked))
        kind = old.kind if old.is_standing and not row.is_standing else row.kind
        return self._facts.insert(row._replace(fact_id=old.fact_id, latest=int(is_latest), asked=asked, kind=kind))

    def restore(self, rows: Sequence[Statement]) -> None:
        """Add statements as they are, to facts that may be here already."""
        for row in rows:
            self._facts.insert(row._replace(latest=0))
        for partition, fact_id in dict.fromkeys((row.partition, row.fact_id) for row in rows):
            *earlier, last = stating = self._facts.stating(partition, fact_id)
            ending = next((row for row in stating if row.superseded_at is not None), last)
            for row in stating:
                row = row._replace(latest=int(row not in earlier), retracted_at=ending.retracted_at)
                self._facts.update(
                    row._replace(superseded_at=ending.superseded_at, ended_by=ending.ended_by, ended_in=ending.ended_in)
                )
            self._recaller.drop_facts(partition, [fact_id])
            self._recaller.index_facts(partition, [last])

    def end(
        self, fact: Statement, at: float, *, by: str | None = None, message: int | None = None, for_good: bool = False
    ) -> None:
        """Make a fact history. Unless `for_good`, it returns if the fact or the message that ended it is forgotten."""
        for row in self._facts.stating(fact.partition, fact.fact_id):
            if row.superseded_at is None:
                row = row._replace(superseded_at=at, ended_by=by, ended_in=message)
            self._facts.update(row._replace(retracted_at=row.retracted_at or at) if for_good else row)
        self._drop_sentences(fact.partition, {fact.fact_id})

    def end_later(self, fact: Statement, at: float, *, by: str) -> None:
        """Let a fact hold until the one that replaces it begins."""
        for row in self._facts.stating(fact.partition, fact.fact_id):
            if row.superseded_at is None and (row.valid_until is None or row.valid_until > at):
                self._facts.update(row._replace(valid_until=at - 1, ended_by=by))
        self._drop_sentences(fact.partition, {fact.fact_id})

    def remove(self, rows: Sequence[Statement], *, keeps_endings: bool = False) -> None:
        """Leave things as if these statements had never been made, except that what was wrong stays so."""
        self._facts.delete(row.key for row in rows)
        by_partition: dict[int, dict[str, Statement]] = defaultdict(dict)
        for row in rows:
            by_partition[row.partition][row.fact_id] = row
        for partition, touched in by_partition.items():
            left = {fact_id: rest[-1] for fact_id in touched if (rest := self._facts.stating(partition, fact_id))}
            gone = {fact_id: row for fact_id, row in touched.items() if fact_id not in left}
            for row in left.values():
                self._facts.update(row._replace(latest=1))
            self._recaller.drop_facts(partition, list(touched))
            self._recaller.index_facts(partition, list(left.values()))
            self._drop_sentences(partition, set(gone))
            for fact_id in gone:
                for row in self._facts.ended_by(partition, fact_id):
                    self._reopen(row, None if keeps_endings else _ending_after(fact_id, gone))

    def unsay(self, messages: Iterable[int], *, keeps_endings: bool = False) -> None:
        """Undo the endings that only these messages gave."""
        for row in self._facts.ended_in(messages):
            if row.ended_by or keeps_endings:
                self._facts.update(row._replace(ended_in=None))
            else:
                self._reopen(row, row._replace(superseded_at=None, ended_in=None))

    def _reopen(self, row: Statement, like: Statement | None) -> None:
        """Give a statement the ending of another, which may be none. With no other, it stays ended."""
        if like is None or row.retracted_at is not None:
            self._facts.update(row._replace(ended_by=None, ended_in=None))
        elif row.superseded_at is None:  # it was to end later
            self._facts.update(row._replace(ended_by=None, valid_until=None))
        else:
            self._facts.update(
                row._replace(superseded_at=like.superseded_at, ended_by=like.ended_by, ended_in=like.ended_in)
            )

    def _drop_sentences(self, partition: int, fact_ids: set[str]) -> None:
        if fact_ids:
            self._profiles.delete(each for each in self._profiles.everything(partition) if fact_ids & {*each.fact_ids})


def _identity(row: Statement) -> object:
    return row.speaker, row.source == "assistant", row.valid_from, row.valid_until


def _ending_after(fact_id: str, gone: dict[str, Statement]) -> Statement:
    """The last of a chain of facts that go, each ended by the next. What they replaced gets its ending."""
    passed = {fact_id}
    while (following := gone[fact_id].ended_by) in gone and following not in passed:
        passed.add(fact_id := str(following))
    last = gone[fact_id]
    return (
        last
        if last.ended_by not in gone and (last.ended_by or last.ended_in)
        else last._replace(superseded_at=None, ended_by=None, ended_in=None)
    )
