-- Times are seconds since 1970. Keys only grow, and are never used again.

CREATE TABLE users (
    key {key},
    user_id TEXT NOT NULL UNIQUE,
    revision BIGINT NOT NULL DEFAULT 0  -- grows when stored data changes other than by appending
);

CREATE TABLE threads (
    key {key},
    owner BIGINT,  -- NULL once forgotten, like thread_id: the bare key tells a turn in flight to stop writing
    thread_id TEXT UNIQUE,
    created_at DOUBLE PRECISION NOT NULL,
    updated_at DOUBLE PRECISION NOT NULL,
    has_messages INTEGER NOT NULL DEFAULT 0,  -- from then on, the two times are its messages'
    window_start BIGINT NOT NULL DEFAULT 0,  -- messages with a smaller key have left the window
    instructions BIGINT NOT NULL DEFAULT 0,  -- starts the newest run of system messages, which never leave it
    summary TEXT NOT NULL DEFAULT '',  -- what prompts and recall show
    settled_summary TEXT NOT NULL DEFAULT '',  -- the same, less the extracts that stand in for a failing model
    settled_before BIGINT NOT NULL DEFAULT 0  -- it covers the messages with a smaller key
);
CREATE INDEX threads_by_owner ON threads (owner);

CREATE TABLE messages (
    key {key},
    thread BIGINT NOT NULL,
    message_id TEXT NOT NULL,
    role TEXT NOT NULL,
    name TEXT,
    created_at DOUBLE PRECISION NOT NULL,
    text TEXT NOT NULL,
    extra TEXT NOT NULL,  -- JSON of the other LangChain fields, or empty
    status TEXT NOT NULL DEFAULT 'standing',  -- 'retired': edited or regenerated away. 'erased': only the id is left
    from_turn INTEGER NOT NULL,  -- 0 when it was added or imported
    redacted INTEGER NOT NULL DEFAULT 0,
    UNIQUE (thread, message_id)
);
CREATE INDEX messages_by_thread ON messages (thread, key);

-- What the model was sent for a reply: token counts and keys, never text.
CREATE TABLE turns (
    reply BIGINT PRIMARY KEY,
    context TEXT NOT NULL
);

CREATE TABLE leases (
    name TEXT PRIMARY KEY,
    holder TEXT NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL
);

-- Salted hashes of what was forgotten while a turn ran, kept until that turn ends.
CREATE TABLE tombstones (
    lease TEXT NOT NULL,
    tombstone TEXT NOT NULL
);
CREATE INDEX tombstones_by_lease ON tombstones (lease);
