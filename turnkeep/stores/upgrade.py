"""Turns the statements of formats 1 and 2 into today's, for migration 8 and for old exports. It must never change.

Those formats had no kinds, only a weight, and a fact was ended by a later statement in its slot or by a link.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from turnkeep.text import digest, wording_of

Row = dict[str, Any]

OLD_COLUMNS = (
    *("key", "fact_id", "message", "stated_at", "text", "quote", "speaker", "source", "retracted_at"),
    *("slot", "value", "negated", "adds", "weight", "replaces", "tentative"),
)
NEW_COLUMNS = ("kind", "asked", "topic", "wording", "source", "superseded_at", "retracted_at", "ended_by", "ended_in")

_VITAL, _CORE = 4, 3
_ASKED = re.compile(r"remember|forget|in mind|a note|future reference|记|記|忘", re.IGNORECASE)
_HEALTH = re.compile(r"allerg|intoleran|diabet|asthma|epilep|co?eliac|[过過]敏|不耐受|糖尿病|哮喘", re.IGNORECASE)
_TOPICS = {digest(slot): topic for slot, topic in {"name": "name", "home": "home", "job": "work"}.items()}
_ORDER = re.compile(
    r"^(?:you \w+ )?(?:always|never|don'?t|do not|stop|when)|now on|going forward|future|by default"
    r"|^(?:以[后後]|今[后後]|往[后後]|[从從]|永[远遠]|始[终終]|一律|默[认認]|别|不要|每次)",
    re.IGNORECASE,
)


def upgraded(rows: Iterable[Row]) -> Iterator[Row]:
    """Give one partition's statements the `NEW_COLUMNS`. Each has the `OLD_COLUMNS`, and its message as "said"."""
    rows = sorted(rows, key=lambda row: (row["stated_at"], row["key"]))
    facts, later = defaultdict(list), defaultdict(list)
    for row in rows:
        facts[row["fact_id"]].append(row)
        later[row["slot"]].append(row)
        later[row["replaces"]].append(row)
    for fact_id, statements in facts.items():
        last = statements[-1]
        rivals = sorted(later[last["slot"]] + later[fact_id], key=lambda row: (row["stated_at"], row["key"]))
        end = next((row for row in rivals[rivals.index(last) :] if _ends(row, last)), None)
        retracted_at = next((row["retracted_at"] for row in statements if row["retracted_at"] is not None), None)
        if end and end["replaces"] and end["message"] is None:  # a correction by hand
            retracted_at = retracted_at or end["stated_at"]
        times = [at for at in (end["stated_at"] if end else None, retracted_at) if at is not None]
        ending = {"superseded_at": min(times, default=None), "retracted_at": retracted_at}
        ending |= {"ended_by": end and end["fact_id"], "ended_in": end and end["message"]}
        yield from (row | _described(row) | ending for row in statements)


def _ends(later: Row, earlier: Row) -> bool:
    if later["fact_id"] == earlier["fact_id"] or later["replaces"] == earlier["fact_id"]:
        return bool(later["fact_id"] != earlier["fact_id"])
    if later["speaker"] != earlier["speaker"]:
        return False
    if later["value"] == earlier["value"] or any(row["negated"] and not row["value"] for row in (later, earlier)):
        return True
    return not (later["tentative"] or later["negated"] or later["adds"] or earlier["negated"] or earlier["adds"])


def _described(row: Row) -> Row:
    """What had first claim on every prompt stays there. Details and notes are ranked."""
    source = row["source"] or ("user" if row["message"] is None or row["quote"] in row["text"] else "model")
    is_vital, kind = row["weight"] >= _VITAL, "about"
    asked = row["message"] is None or (is_vital and bool(_ASKED.search(row["said"] or "")))
    if source == "assistant":
        kind, asked = "note", False
    elif is_vital and _ORDER.search(row["text"]):
        kind = "instruction"
    elif is_vital and (row["message"] is None or not asked or _HEALTH.search(row["text"])):
        kind = "safety"
    topic = ""
    if kind == "about" and not asked and row["weight"] == _CORE:
        topic = "earlier" if row["speaker"] else _TOPICS.get(row["slot"], "earlier")
    return {"kind": kind, "asked": int(asked), "topic": topic, "wording": wording_of(row["text"]), "source": source}
