-- Spans of messages and summaries. The text itself stays in the archive.
CREATE TABLE passages (
    key {key},
    owner BIGINT NOT NULL,
    thread BIGINT NOT NULL,
    message BIGINT NOT NULL,  -- 0 for the thread's summary
    start INTEGER NOT NULL,  -- in characters. A summary's first passage starts at 0, and is empty once it is removed
    stop INTEGER NOT NULL,
    tokens INTEGER NOT NULL,
    terms {blob} NOT NULL,  -- 32-bit hashes, little-endian
    traits INTEGER NOT NULL,  -- bits, named in search/traits.py
    digest BIGINT NOT NULL,  -- 32 bits, to tell repeats
    summarised_at DOUBLE PRECISION
);
CREATE INDEX passages_by_owner ON passages (owner, key);
CREATE INDEX passages_by_source ON passages (message, thread);

CREATE TABLE spaces (
    key {key},
    name TEXT NOT NULL UNIQUE  -- the embedding model
);

CREATE TABLE vectors (
    key {key},
    owner BIGINT NOT NULL,
    space BIGINT NOT NULL,
    passage BIGINT NOT NULL,
    embedding {vector} NOT NULL,
    UNIQUE (passage, space)
);
CREATE INDEX vectors_by_owner ON vectors (owner, space, key);

-- How far embedding has got. A user's later passages are still owed.
CREATE TABLE embedded (
    owner BIGINT NOT NULL,
    target TEXT NOT NULL,  -- the vector index and the embedding model
    passage BIGINT NOT NULL,
    PRIMARY KEY (owner, target)
);
