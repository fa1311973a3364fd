"""Recall's score with the same data in SQLite, in PostgreSQL, and with the vectors in Milvus Lite.

python benchmarks/scale_recall.py DATA_FOLDER "$TURNKEEP_TEST_POSTGRES" [--cache FOLDER]
"""

import argparse
import statistics
import sys
import tempfile
from datetime import datetime

from recall_sets import CachedEmbeddings, evidence_shown, read_sets
from scale_parts import scratch_schema

from turnkeep import Memory

TOLERANCE = 0.01


def recalled(data, url, embeddings, **options):
    """The text and the score for each question, with all of a set's users in one database."""
    results = []
    with Memory(url, embeddings=embeddings, **options) as memory:
        for number, user in enumerate(data["users"]):
            for thread in user["threads"]:
                memory.add(number, f"{number}/{thread['id']}", thread["messages"])
        if not memory.flush():
            raise SystemExit("some passages were not embedded")
        for number, user in enumerate(data["users"]):
            texts = {message["id"]: message["content"] for thread in user["threads"] for message in thread["messages"]}
            for question in user["questions"]:
                now = datetime.fromisoformat(question["asked_at"])
                text = memory.recall(number, question["query"], max_tokens=data["max_tokens"], now=now).text
                results.append((text, evidence_shown([texts[key] for key in question["evidence"]], text)))
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", help="a folder of *.json.gz recall sets")
    parser.add_argument("server", help="a postgresql:// URL; the benchmark works in schemas of its own")
    parser.add_argument("--cache", help="a folder that keeps the embeddings between runs")
    parser.add_argument("--milvus-sets", nargs="*", default=["memdaily"], help="default: memdaily")
    args = parser.parse_args()

    embeddings, missed = CachedEmbeddings(args.cache), False
    print("| Set | Back end | Score | Questions with the same text as on SQLite |\n|---|---|---|---|")
    for name, data in read_sets(args.data).items():
        with tempfile.TemporaryDirectory() as folder, scratch_schema(args.server) as postgres:
            runs = {
                "SQLite": recalled(data, f"{folder}/memory.db", embeddings),
                "PostgreSQL": recalled(data, postgres, embeddings),
            }
            if name in args.milvus_sets:
                runs["Milvus Lite"] = recalled(
                    data, f"{folder}/other.db", embeddings, vector_index=f"{folder}/milvus.db"
                )
        scores = {back_end: statistics.fmean(score for _, score in results) for back_end, results in runs.items()}
        for back_end, results in runs.items():
            same = sum(mine[0] == theirs[0] for mine, theirs in zip(results, runs["SQLite"], strict=True))
            print(f"| {name} | {back_end} | {scores[back_end]:.4f} | {same:,} of {len(results):,} |", flush=True)
            missed |= abs(scores[back_end] - scores["SQLite"]) > TOLERANCE
    sys.exit(missed)


if __name__ == "__main__":
    main()
