"""A user's recall among a million messages of 10,000 users, as a ratio to the same user alone in a database.

python benchmarks/scale_users.py "$TURNKEEP_TEST_POSTGRES"

Each user has 100 messages of 20 words, with synthetic vectors of 384 numbers, and their rows are scattered. Five users
go through `add`, and the rest are copies made in SQL. The two sides are timed alternately, with the tables in the file
cache. Once tables outgrow memory, a user who is new to a worker can cost three random reads a message, unseen here.
"""

import argparse
import statistics
import sys
import time
from collections import defaultdict
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from random import Random

import psycopg
from langchain_core.language_models import FakeListChatModel
from scale_parts import SyntheticVectors, scratch_schema, sentence, table_sizes

from turnkeep import Memory, build_graph
from turnkeep.memory import services_of

MEASURED = 5
EXCHANGES = 50
THREADS = 5
QUESTIONS = 60
START = datetime(2025, 1, 1, tzinfo=UTC)


def other_columns(db, table, *given):
    sql = "SELECT attname::text FROM pg_attribute WHERE attrelid = to_regclass(?) AND attnum > 0 AND NOT attisdropped"
    return [name for (name,) in db.query(sql, table) if name not in ("key", *given)]


def add_crowd(db, size):
    """The crowd's rows are copies of one real user's, made in SQL, since `add` would take too long."""
    db.query("INSERT INTO users (user_id) SELECT 'crowd' || n FROM generate_series(1, ?::int) n", size)
    sql = """INSERT INTO threads (owner, thread_id, created_at, updated_at)
        SELECT key, user_id || '/' || n, 0, 0 FROM users, generate_series(0, ?::int) n
        WHERE starts_with(user_id, 'crowd')"""
    db.query(sql, THREADS - 1)
    db.query("""INSERT INTO store (prefix, key, value) SELECT 'users.' || user_id || '.prefs', 'tone', '{"data": "dry"}'
        FROM users WHERE starts_with(user_id, 'crowd')""")


def copy_to_crowd(db, thread, ids):
    message = other_columns(db, "messages", "thread")
    passage = other_columns(db, "passages", "owner", "thread", "message")
    sql = f"""WITH source AS (
        SELECT m.* FROM messages m JOIN threads t ON t.key = thread WHERE thread_id = ? AND message_id = ?
    ), crowd AS (
        SELECT key, owner FROM threads WHERE starts_with(thread_id, 'crowd') AND split_part(thread_id, '/', 2) = ?
    ), new_messages AS (
        INSERT INTO messages (thread, {", ".join(message)})
        SELECT crowd.key, {", ".join(f"source.{name}" for name in message)} FROM crowd, source RETURNING key, thread
    ), model AS MATERIALIZED (
        SELECT p.*, space, embedding FROM passages p JOIN vectors ON passage = p.key
        WHERE message = (SELECT key FROM source) LIMIT 1
    ), new_passages AS (
        INSERT INTO passages (owner, thread, message, {", ".join(passage)})
        SELECT t.owner, m.thread, m.key, {", ".join(f"model.{name}" for name in passage)}
        FROM new_messages m JOIN threads t ON t.key = m.thread, model RETURNING key, owner
    ) INSERT INTO vectors (owner, space, passage, embedding)
    SELECT p.owner, space, p.key, embedding FROM new_passages p, model"""
    for message_id in ids:
        db.query(sql, f"user0/{thread}", message_id, str(thread))


def fill(crowded, alone, users):
    """Everybody talks in turn, so that a user's rows lie scattered over the tables, as they do in service."""
    db, random = services_of(crowded).db, Random(0)
    add_crowd(db, users - MEASURED)
    for exchange in range(EXCHANGES):
        thread, at = exchange * THREADS // EXCHANGES, (START + timedelta(days=exchange)).isoformat()
        for user, own in alone.items():
            messages = [
                {"role": role, "content": sentence(random), "id": f"{role}{exchange}", "created_at": at}
                for role in ("user", "assistant")
            ]
            for memory in (crowded, own):
                memory.add(user, f"{user}/{thread}", messages)
                memory.flush()
        if not exchange:  # the crowd comes with its vectors, so nothing is ever owed for it
            sql = """INSERT INTO embedded SELECT key, (SELECT min(target) FROM embedded), ? FROM users
                WHERE starts_with(user_id, 'crowd')"""
            db.query(sql, 2**62)
        copy_to_crowd(db, thread, [message["id"] for message in messages])
        if not exchange % 10:
            db.query(f"ANALYZE {', '.join(table_sizes(db))}")
            print(f"{db.value('SELECT count(*) FROM messages'):,} messages", file=sys.stderr)


def vacuum(server, memories):
    """Do what autovacuum would. It needs a connection of its own, since turnkeep's statements run in transactions."""
    with psycopg.connect(server, autocommit=True) as connection:
        for memory in memories:
            schema = services_of(memory).db.value("SELECT current_schema()::text")
            connection.execute(
                f"VACUUM ANALYZE {', '.join(f'{schema}.{table}' for table in table_sizes(services_of(memory).db))}"
            )


def timed(times, work, *arguments, **options):
    start = time.perf_counter()
    result = work(*arguments, **options)
    times.append(time.perf_counter() - start)
    return result


def measure(crowded, alone):
    """The two databases take turns to go first, so that other load on the machine falls on both alike."""
    times, random, now = defaultdict(list), Random(1), START + timedelta(days=EXCHANGES)
    for number in range(QUESTIONS):
        for user, own in alone.items():
            query, found = sentence(random, 5), set()
            for side, memory in [("alone", own), ("crowded", crowded)][:: 1 if number % 2 else -1]:
                services_of(memory).threads.revise(
                    services_of(memory).threads.partition(user)
                )  # the worker must load the user afresh
                for kind in ("Recall, user new to the worker", "Recall, user cached"):
                    found.add(timed(times[kind, side], memory.recall, user, query, max_tokens=600, now=now).text)
            assert len(found) == 1 and found != {""}, "both databases must recall the same passages"
    model = FakeListChatModel(responses=["Noted."])
    graphs = {memory: build_graph(model, memory, memory_model=None) for memory in (crowded, *alone.values())}
    for number in range(QUESTIONS // 3):
        for user, own in alone.items():
            given = {"messages": [("user", sentence(random))]}
            config = {"configurable": {"user_id": user, "thread_id": f"{user}/new"}}
            for side, memory in [("alone", own), ("crowded", crowded)][:: 1 if number % 2 else -1]:
                timed(times["A turn, less the models", side], graphs[memory].invoke, given, config)
                memory.flush()
    for user, own in alone.items():
        for side, memory in (("alone", own), ("crowded", crowded)):
            timed(times["Forgetting a user", side], memory.forget, user, everything=True)
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("server", help="a postgresql:// URL; the benchmark works in schemas of its own")
    parser.add_argument("--users", type=int, default=10_000, help="each has 100 messages")
    args = parser.parse_args()

    with ExitStack() as stack:

        def new_memory():
            url = stack.enter_context(scratch_schema(args.server))
            return stack.enter_context(Memory(url, embeddings=SyntheticVectors()))

        crowded, alone = new_memory(), {f"user{number}": new_memory() for number in range(MEASURED)}
        fill(crowded, alone, args.users)
        vacuum(args.server, [crowded, *alone.values()])
        db, sweeps = services_of(crowded).db, []
        messages, vectors = (db.value(f"SELECT count(*) FROM {table}") for table in ("messages", "vectors"))
        print(f"{messages:,} messages and {vectors:,} vectors of {db.value('SELECT count(*) FROM users'):,} users")
        print(
            "Bytes a message:", {table: size // messages for table, size in table_sizes(db).items() if size > messages}
        )
        for _ in range(5):
            timed(sweeps, crowded.flush)
        print(f"Looking through all users for owed work: {statistics.median(sweeps) * 1000:.0f} ms")
        times = measure(crowded, alone)
    print("| Median | Alone | Among all | Ratio |\n|---|---|---|---|")
    for kind in dict.fromkeys(kind for kind, _ in times):
        one, among = (statistics.median(times[kind, side]) * 1000 for side in ("alone", "crowded"))
        print(f"| {kind} | {one:.1f} ms | {among:.1f} ms | {among / one:.2f} |")


if __name__ == "__main__":
    main()
