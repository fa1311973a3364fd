ALTER TABLE threads ADD COLUMN title TEXT NOT NULL DEFAULT '';  -- empty until it is given or imported
ALTER TABLE threads ADD COLUMN metadata TEXT NOT NULL DEFAULT '';  -- the application's JSON object, or empty
ALTER TABLE threads ADD COLUMN space TEXT NOT NULL DEFAULT '';  -- empty for the default space
ALTER TABLE threads ADD COLUMN private INTEGER NOT NULL DEFAULT 0;

-- Passages that wait for a vector. The mark in `embedded` now tells how far passages have been queued.
CREATE TABLE embedding_queue (
    owner BIGINT NOT NULL,
    target TEXT NOT NULL,  -- the vector index and the embedding model
    passage BIGINT NOT NULL,
    said_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (passage, target)
);
CREATE INDEX embedding_queue_by_time ON embedding_queue (owner, target, said_at, passage);
CREATE INDEX passages_by_digest ON passages (owner, digest, key);

-- Which version of the code worked out a passage's terms and traits. Older ones are redone when they are next loaded.
ALTER TABLE passages ADD COLUMN version INTEGER NOT NULL DEFAULT 0;

ALTER TABLE statements ADD COLUMN tentative INTEGER NOT NULL DEFAULT 0;  -- said in passing, so it supersedes nothing
ALTER TABLE statements ADD COLUMN speaker TEXT NOT NULL DEFAULT '';
ALTER TABLE statements ADD COLUMN source TEXT NOT NULL DEFAULT '';  -- who worded it: user, model or assistant
ALTER TABLE statements ADD COLUMN retracted_at DOUBLE PRECISION;  -- when it was marked wrong, which is for good
UPDATE statements SET speaker = coalesce((SELECT name FROM messages WHERE messages.key = statements.message), '');

-- Erasures whose bytes may still be in a SQLite file.
CREATE TABLE owed_purges (
    key {key},
    due_at DOUBLE PRECISION NOT NULL,
    rewritten INTEGER NOT NULL DEFAULT 0  -- 1 once only the WAL is left to empty
);
ALTER TABLE users ADD COLUMN expiries BIGINT NOT NULL DEFAULT 0;  -- how many revisions only took expired threads away
CREATE INDEX facts_by_age ON statements (owner, stated_at) WHERE latest = 1;

-- A page of threads is read from an index, and counts no messages.
ALTER TABLE threads ADD COLUMN message_count BIGINT NOT NULL DEFAULT 0;  -- of the active ones
UPDATE threads SET message_count = (SELECT count(*) FROM messages WHERE thread = threads.key AND status = 'standing');
CREATE INDEX threads_by_use ON threads (owner, updated_at, key);
DROP INDEX threads_by_owner;

-- A row of `users` is a partition of a user's memory, and every `owner` column names one. The user's own row is their
-- default space. Each other space, and each private thread, has a row whose parent is the user's.
ALTER TABLE users ADD COLUMN parent BIGINT;
ALTER TABLE users ADD COLUMN space TEXT NOT NULL DEFAULT '';
ALTER TABLE users ADD COLUMN private INTEGER NOT NULL DEFAULT 0;
CREATE INDEX users_by_parent ON users (parent, private, space) WHERE parent IS NOT NULL;
ALTER TABLE threads ADD COLUMN user_key BIGINT;  -- the user's own row, whichever partition has the thread
UPDATE threads SET user_key = owner;
CREATE INDEX threads_by_space ON threads (user_key, space, updated_at, key);

-- Finds the message that began a turn, however many tool rounds follow it.
CREATE INDEX messages_of_users ON messages (thread, key) WHERE role = 'user';

-- The summary that is written ahead of a thread's next cut.
ALTER TABLE threads ADD COLUMN next_cut BIGINT NOT NULL DEFAULT 0;
ALTER TABLE threads ADD COLUMN prepared_summary TEXT NOT NULL DEFAULT '';
ALTER TABLE threads ADD COLUMN prepared_end BIGINT NOT NULL DEFAULT 0;
CREATE INDEX threads_with_next_cut ON threads (user_key) WHERE next_cut > 0;
