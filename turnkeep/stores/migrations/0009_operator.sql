-- When something was last stored for a user. Users are listed by it.
ALTER TABLE users ADD COLUMN written_at DOUBLE PRECISION NOT NULL DEFAULT 0;
UPDATE users SET written_at = coalesce(
    (SELECT max(t.updated_at) FROM threads t WHERE t.user_key = users.key AND t.message_count > 0),
    (SELECT max(stated_at) FROM statements WHERE owner = users.key),
    0
) WHERE parent IS NULL;
CREATE INDEX users_by_use ON users (written_at, key) WHERE parent IS NULL;

-- 1 once a model has failed on the item so often that it is no longer tried.
ALTER TABLE extraction_queue ADD COLUMN set_aside INTEGER NOT NULL DEFAULT 0;
ALTER TABLE embedding_queue ADD COLUMN set_aside INTEGER NOT NULL DEFAULT 0;
