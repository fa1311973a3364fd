"""The one walk through a chat's edits and regenerations. Each entry becomes a message, or is counted with a reason."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from langchain_core.messages import BaseMessage

from turnkeep.limits import checked_id
from turnkeep.messages import CREATED_AT, checked_message
from turnkeep.transfer.readers.conversation import EMPTY, OTHER_BRANCH, Conversation, Skipped, unknown
from turnkeep.transfer.readers.jsonstream import at
from turnkeep.transfer.readers.records import Entries, Entry
from turnkeep.transfer.readers.times import iso

PIECE = "~part~"
"""In the id of each message after the first, where one entry holds several."""

K = TypeVar("K")


class Node(NamedTuple):
    """An entry's id, its parent's, and its time."""

    id: str | None
    parent: str | None
    written: float | None


class Said(NamedTuple):
    role: str
    text: str
    cut: Mapping[str, int] = {}
    """The parts that were left out of it, by reason."""


NodeOf = Callable[[Entry], Node]
SaidIn = Callable[[Any], Said | list[Said] | str | None]
"""Gives an entry's words, or the reason to skip it, or None if it only joins others."""


def read_tree(
    form: str,
    name: str | None,
    entries: Entries,
    node_of: NodeOf,
    said_in: SaidIn,
    skipped: Skipped,
    *,
    leaf: str | None = None,
    started: float | None = None,
    title: str = "",
) -> Conversation:
    """Read the branch that ends at `leaf`, or else the newest. Entries that name no parents are read in order."""
    nodes, depths = [], []
    for entry in entries:
        with at(entry.place):
            nodes.append(node_of(entry))
            depths.append(entry.depth)
    branch, trimmed = _branch(nodes, depths, leaf), Counter[str]()
    skipped[OTHER_BRANCH] += len(nodes) - len(branch)

    def messages() -> Iterator[BaseMessage]:
        for position in branch:
            with at((entry := entries[position]).place):
                found = said_in(entry.value)
                for piece, said in enumerate(found if isinstance(found, list) else [found] if found else []):
                    if isinstance(said, str) or why_skipped(said):
                        skipped[why_skipped(said)] += 1
                    else:
                        trimmed.update(said.cut)
                        yield _message(said, nodes[position], piece)

    return Conversation(form, name, started, messages(), title, (node.id for node in nodes), trimmed=trimmed)


def why_skipped(said: Said | str) -> str:
    """The reason not to store something, if there is one."""
    if isinstance(said, str):
        return said
    if said.role not in ("user", "assistant", "system"):
        return unknown("role", said.role)
    return "" if said.text.strip() else next((reason for reason, count in said.cut.items() if count), EMPTY)


def branch_to(leaf: K | None, parents: Mapping[K, K | None]) -> list[K]:
    """The ids from the root of a tree of messages to a leaf. A missing parent or a loop ends the climb."""
    branch: dict[K, None] = {}
    while leaf is not None and leaf in parents and leaf not in branch:
        branch[leaf] = None
        leaf = parents[leaf]
    return list(reversed(branch))


def _branch(nodes: list[Node], depths: list[int], leaf: str | None) -> Sequence[int]:
    positions: dict[str | None, int] = {}
    parents: dict[int, int | None] = {}
    holders: dict[int, int] = {}
    for position in reversed(range(len(nodes))):  # an entry comes after those that it holds
        positions[nodes[position].id] = holders[depths[position]] = position
        parents[position] = holders.get(depths[position] - 1)
    if not any(depths):
        parents = {position: positions.get(nodes[position].parent) for position in parents}
        if None in positions or all(parent is None for parent in parents.values()):
            return range(len(nodes))
    if leaf is not None and leaf in positions:
        return branch_to(positions[leaf], parents)
    leaves = (parents.keys() - parents.values()) or parents.keys()
    return branch_to(max(leaves, key=lambda position: (nodes[position].written or 0, position)), parents)


def _message(said: Said, node: Node, piece: int) -> BaseMessage:
    message = checked_message({"role": said.role, "content": said.text, CREATED_AT: iso(node.written)})
    message.id = None if node.id is None else checked_id(f"{node.id}{PIECE}{piece}" if piece else node.id, "its id")
    return message
