"""Works out which facts are current. The statements' times decide, whatever order they arrive in."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from turnkeep.learning.facts import in_time, is_now
from turnkeep.stores.facts import Facts, Statement


@dataclass
class _Run:
    """Statements that repeat each other with nothing contrary in between. Each run is one fact."""

    rows: list[Statement]
    retracted_at: float | None
    ended_at: float | None = None

    def continues_with(self, row: Statement) -> bool:
        last = self.rows[-1]
        same = (row.slot, row.speaker, row.value, row.negated) == (last.slot, last.speaker, last.value, last.negated)
        restated = self.retracted_at is not None and row.retracted_at is None and row.stated_at >= self.retracted_at
        return same and not restated and row.replaces != last.fact_id


def ends(later: Statement, earlier: Statement) -> bool:
    """Whether a statement takes the place of an earlier one."""
    if later.replaces and later.replaces == earlier.fact_id:
        return True
    if (later.slot, later.speaker) != (earlier.slot, earlier.speaker):
        return False
    if later.value == earlier.value or any(row.negated and not row.value for row in (later, earlier)):
        return True
    return not (later.tentative or later.negated or later.adds or earlier.negated or earlier.adds)


def settled(
    statements: Sequence[Statement], replacements: Iterable[Statement], new_id: Callable[[Statement], str]
) -> Iterator[Statement]:
    """Give one slot's statements their `fact_id`, `latest` and `superseded_at`.

    `replacements` are the statements, from any slot, that are linked to these.
    """
    taken = {""}
    for run in reversed(_runs(statements, replacements)):  # where a fact splits in two, the later part keeps the id
        fact_id = next((row.fact_id for row in reversed(run.rows) if row.fact_id not in taken), None)
        taken.add(fact_id := fact_id or new_id(run.rows[0]))
        *earlier, last = (row._replace(fact_id=fact_id) for row in run.rows)
        yield from (row._replace(latest=0) for row in earlier)
        endings = [at for at in (run.ended_at, run.retracted_at) if at is not None]
        yield last._replace(latest=1, superseded_at=min(endings, default=None))


def _runs(statements: Sequence[Statement], replacements: Iterable[Statement]) -> list[_Run]:
    runs: list[_Run] = []
    unended: list[_Run] = []
    keys = {row.key for row in statements}
    for row in sorted([*statements, *(row for row in replacements if row.key not in keys)], key=in_time):
        repeated = next((run for run in unended if run.continues_with(row)), None)
        for run in unended:
            if run is not repeated and ends(row, run.rows[-1]):
                run.ended_at = row.stated_at
        unended = [run for run in unended if run.ended_at is None]
        if repeated:
            repeated.rows.append(row)
            repeated.retracted_at = repeated.retracted_at or row.retracted_at
        elif row.key in keys:
            runs.append(_Run([row], row.retracted_at))
            unended.append(runs[-1])
    return runs


class Timeline:
    """Changes a user's statements, and keeps their facts settled. The caller holds the user's lock."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts

    def record(self, row: Statement, origin: object) -> Statement:
        """Add a statement, and return it as stored. If it begins a fact, the id is made from `origin`."""
        rivals = self._facts.lasting_past(row.partition, row.slot, row.stated_at)
        if is_now(row.stated_at):
            by_hand = [rival.stated_at for rival in rivals if row.message is None or rival.message is None]
            row = row._replace(stated_at=max([row.stated_at, *by_hand]))
        row = self._facts.insert(row)
        if any(rival.stated_at > row.stated_at or rival.superseded_at is not None for rival in rivals):
            rows = self.settle(row.partition, row.slot, origin)
        else:  # it is the newest, so what has ended already cannot change
            rows = self._save([*rivals, row], [], origin)
        self._settle_replaced([row])
        return next(each for each in rows if each.key == row.key)

    def superseded_by(self, row: Statement) -> list[Statement]:
        """The current facts that a statement would end or reword, if it were recorded."""
        rivals = self._facts.lasting_past(row.partition, row.slot, row.stated_at)
        return [old for old in rivals if old.stated_at <= row.stated_at and old.text != row.text and ends(row, old)]

    def revise(self, row: Statement) -> None:
        """Store a new version of a recorded statement."""
        self._facts.update(row)
        self.settle(row.partition, row.slot)
        self._settle_replaced([row])

    def retract(self, partition: int, fact_id: str, at: float) -> None:
        """Mark a fact as wrong. It stays history, whatever is forgotten later."""
        rows = [
            row for row in self._facts.stating(partition, fact_id) if row.stated_at <= at and row.retracted_at is None
        ]
        for row in rows:
            self._facts.update(row._replace(retracted_at=at))
        if rows:
            self.settle(partition, rows[0].slot)

    def withdraw(self, guess: Statement) -> None:
        """Remove a statement that was misread, and restore all that it superseded or retracted."""
        for row in self._facts.in_slot(guess.partition, guess.slot):
            if row.retracted_at == guess.stated_at:
                self._facts.update(row._replace(retracted_at=None))
        self.remove(guess.partition, [guess])

    def remove(self, partition: int, rows: Sequence[Statement]) -> None:
        """Leave things as if these statements had never been made, except that what was corrected stays wrong."""
        for row in rows:
            if row.replaces and row.message is None:  # format 1 recorded a correction by hand as a link alone
                self.retract(partition, row.replaces, row.stated_at)
        self._facts.delete(row.key for row in rows)
        links = {row.fact_id: row.replaces for row in rows if row.replaces}
        gone = {row.fact_id for row in rows}
        for fact_id in gone:
            self._facts.reindex(partition, fact_id)
        self._bridge(partition, {each: links.get(each) for each in gone if not self._facts.stating(partition, each)})
        for slot in {row.slot for row in rows}:
            self.settle(partition, slot)
        self._settle_replaced(rows)

    def settle(self, partition: int, slot: str, origin: object = None) -> list[Statement]:
        """Work out a slot's facts again from all its statements, and return those."""
        return self._save(self._facts.in_slot(partition, slot), self._facts.replacing(partition, slot), origin)

    def _bridge(self, partition: int, gone: dict[str, str | None]) -> None:
        """Close the gaps in chains of links. `gone` maps each fact that went to the one that it had replaced."""
        for fact_id in gone:
            earlier, passed = gone[fact_id], {fact_id}
            while earlier in gone and earlier not in passed:
                passed.add(earlier)
                earlier = gone[earlier]
            self._facts.relink(partition, fact_id, earlier)

    def _settle_replaced(self, rows: Sequence[Statement]) -> None:
        for partition, fact_id in {(row.partition, row.replaces) for row in rows if row.replaces}:
            for old in self._facts.stating(partition, fact_id)[:1]:
                self.settle(partition, old.slot)

    def _save(self, rows: list[Statement], replacements: list[Statement], origin: object) -> list[Statement]:
        def new_id(first: Statement) -> str:
            return self._facts.free_id(first.partition, (first.fact_id, first.key) if first.fact_id else origin)

        before = {row.key: row for row in rows}
        after = list(settled(rows, replacements, new_id))
        regrouped: set[tuple[int, str]] = set()
        for row in after:
            if row != (old := before[row.key]):
                self._facts.update(row)
            if not old.fact_id:
                self._facts.index(row)
            elif old.fact_id != row.fact_id:
                regrouped |= {(row.partition, old.fact_id), (row.partition, row.fact_id)}
        for partition, fact_id in regrouped:
            self._facts.reindex(partition, fact_id)
        return after
