-- Runs of a long imported thread that are in the archive, and still to be indexed: keys only, never text.
CREATE TABLE unindexed_runs (
    last_message BIGINT PRIMARY KEY,
    next_message BIGINT NOT NULL,
    thread BIGINT NOT NULL,
    owner BIGINT NOT NULL,
    learn INTEGER NOT NULL  -- 0 in a restore, which brings its own facts
);
