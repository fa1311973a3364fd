-- The Milvus collections that hold this database's vectors. A random name keeps databases apart on one server.
CREATE TABLE collections (
    space TEXT PRIMARY KEY,  -- the embedding model
    name TEXT NOT NULL
);

-- Deletions that have yet to reach a collection.
CREATE TABLE vector_deletions (
    key {key},
    collection TEXT NOT NULL,
    owner BIGINT NOT NULL,
    passage BIGINT  -- NULL for all the passages that the owner had
);
