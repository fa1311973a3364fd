"""What the scale benchmarks share: scratch schemas, and stand-ins for the models, which they do not measure."""

import uuid
import zlib
from contextlib import closing, contextmanager

import numpy as np
from langchain_core.embeddings import Embeddings

from turnkeep.stores.opening import open_database

WORDS = (
    "garden train budget violin harbour recipe meeting window Lisbon repair letter dentist invoice museum bicycle "
    "winter cousin airport lecture kitchen ticket mountain printer wedding coffee 花园 火车 预算 会议 周末 成都 菜谱"
)


class SyntheticVectors(Embeddings):
    size = 384  # as the default model's

    def embed_query(self, text):
        return np.random.default_rng(zlib.crc32(text.encode())).standard_normal(self.size).tolist()

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]


def sentence(random, length=20):
    return " ".join(random.choices(WORDS.split(), k=length))


@contextmanager
def scratch_schema(server):
    """The URL of a new schema, which is dropped afterwards."""
    schema = f"benchmark_{uuid.uuid4().hex[:12]}"
    url = f"{server}{'&' if '?' in server else '?'}schema={schema}"
    try:
        yield url
    finally:
        with closing(open_database(url)) as db:
            db.query(f"DROP SCHEMA {schema} CASCADE")


def table_sizes(db):
    """Bytes on disk by table, with its indexes, largest first."""
    sql = """SELECT tablename::text, pg_total_relation_size(quote_ident(tablename)) FROM pg_tables
        WHERE schemaname = current_schema() ORDER BY 2 DESC"""
    return dict(db.query(sql))
