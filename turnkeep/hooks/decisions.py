"""Has the memory model read a project's recent messages, in a process that then ends."""

import time

from turnkeep.errors import ModelError
from turnkeep.memory import Memory, services_of
from turnkeep.models.failures import explain
from turnkeep.stores.facts import STAND_IN

_RECENT_SECONDS, _RECENT_MESSAGES = 7 * 86400, 200  # an older history is sent only by `learn`, after an estimate
_MOST_REQUESTS = 3


def read_recent(memory: Memory, user_id: str, space: str) -> None:
    """Read in this thread, since waking the backlog would send the model other spaces' waiting messages too."""
    services = services_of(memory)
    if not (partition := services.catalog.partition(user_id, space)):
        return
    queue, facts, extraction = services.learner.queue, services.learner.facts_store, services.extraction
    with services.db.transaction():
        services.threads.lock_partition(partition)
        unread = services.archive.by_keys(queue.unread(partition)[-_RECENT_MESSAGES:])
        queue.add(partition, recent := [row for row in unread if row.created_at > time.time() - _RECENT_SECONDS])
        # The import quoted them as if no model would come. As in a chat, the one that does has the last word.
        for fact in facts.made_in(row.key for row in recent):
            if fact.source == "user" and fact.is_standing:
                facts.update(fact._replace(topic=STAND_IN))
    if not (lease := services.leases.lease(f"{extraction.name}:{partition}")).try_acquire():
        return  # an earlier hook is still reading
    try:
        for _ in range(_MOST_REQUESTS):
            extraction.step(partition)
    except Exception as error:
        raise ModelError(f"the last messages are left for the next stop to read: {explain(error)}") from None
    finally:
        lease.release()
