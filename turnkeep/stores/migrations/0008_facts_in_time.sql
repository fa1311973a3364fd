ALTER TABLE threads ADD COLUMN learns INTEGER NOT NULL DEFAULT 1;  -- 0 if its last turn's policy had learn=False

-- What a message is hidden from: 0 nothing, 1 other threads, 2 all recall, 3 every model.
ALTER TABLE messages ADD COLUMN hidden INTEGER NOT NULL DEFAULT 0;

-- These were for turns that an older turnkeep was running.
DELETE FROM tombstones;

ALTER TABLE messages ADD COLUMN unread INTEGER NOT NULL DEFAULT 0;  -- 1 if a memory model may yet read it for facts
UPDATE messages SET unread = 1 WHERE role = 'user';
CREATE INDEX messages_set_aside ON messages (thread, key) WHERE hidden IN (1, 2);

-- The turn whose memory model is to read a message, and that model's server and name. Empty for the Memory's own.
ALTER TABLE extraction_queue ADD COLUMN reader TEXT NOT NULL DEFAULT '';
ALTER TABLE extraction_queue ADD COLUMN endpoint TEXT NOT NULL DEFAULT '';
ALTER TABLE extraction_queue ADD COLUMN size INTEGER NOT NULL DEFAULT 0;  -- of the message, in bytes
UPDATE extraction_queue SET characters_read = 0, failures = 0;

ALTER TABLE statements ADD COLUMN kind TEXT NOT NULL DEFAULT 'about';
ALTER TABLE statements ADD COLUMN asked INTEGER NOT NULL DEFAULT 0;  -- the user asked to have it remembered
ALTER TABLE statements ADD COLUMN topic TEXT NOT NULL DEFAULT '';  -- of a quotation that stands in for the profile
ALTER TABLE statements ADD COLUMN valid_from DOUBLE PRECISION;
ALTER TABLE statements ADD COLUMN valid_until DOUBLE PRECISION;
ALTER TABLE statements ADD COLUMN wording TEXT NOT NULL DEFAULT '';  -- a digest, to tell repeats
ALTER TABLE statements ADD COLUMN ended_by TEXT;  -- the fact_id that took its place
ALTER TABLE statements ADD COLUMN ended_in BIGINT;  -- the message that ended it
-- Here the statements are upgraded.
DROP INDEX statements_by_slot;
DROP INDEX statements_by_value;
DROP INDEX statements_replacing;
DROP INDEX facts_by_slot;
DROP INDEX facts_by_weight;
ALTER TABLE statements DROP COLUMN slot;
ALTER TABLE statements DROP COLUMN value;
ALTER TABLE statements DROP COLUMN negated;
ALTER TABLE statements DROP COLUMN adds;
ALTER TABLE statements DROP COLUMN weight;
ALTER TABLE statements DROP COLUMN replaces;
ALTER TABLE statements DROP COLUMN tentative;
CREATE INDEX facts_by_wording ON statements (owner, wording) WHERE latest = 1;
CREATE INDEX facts_by_topic ON statements (owner, topic, stated_at) WHERE latest = 1 AND topic <> '';
CREATE INDEX standing_facts ON statements (owner, kind, stated_at)
    WHERE latest = 1 AND (kind IN ('safety', 'instruction') OR asked = 1);
CREATE INDEX statements_ended_by ON statements (owner, ended_by) WHERE ended_by IS NOT NULL;
CREATE INDEX statements_ended_in ON statements (ended_in) WHERE ended_in IS NOT NULL;

-- A fact is searched like a passage. Its thread and message are 0, and version 0 has its terms worked out when loaded.
DROP TABLE fact_terms;
ALTER TABLE passages ADD COLUMN fact TEXT;
CREATE INDEX passages_of_facts ON passages (owner, fact) WHERE fact IS NOT NULL;
INSERT INTO passages (owner, thread, message, start, stop, tokens, terms, traits, digest, summarised_at, fact)
    SELECT owner, 0, 0, 0, length(text), 0, CAST('' AS {blob}), 0, 0, stated_at, fact_id FROM statements WHERE latest = 1;

-- The profiles that the memory model wrote, a sentence a row. A thread keeps to one version between two cuts.
CREATE TABLE profile_sentences (
    key {key},
    owner BIGINT NOT NULL,
    version BIGINT NOT NULL,
    sentence TEXT NOT NULL,
    facts TEXT NOT NULL,  -- the ids that it cites, with spaces between
    valid_until DOUBLE PRECISION
);
CREATE INDEX profile_sentences_by_owner ON profile_sentences (owner, version);

-- What a thread's system message shows until its next cut: the standing facts up to a key, and a profile's version.
ALTER TABLE threads ADD COLUMN prefix_facts BIGINT NOT NULL DEFAULT -1;  -- -1 until a turn has chosen
ALTER TABLE threads ADD COLUMN prefix_profile BIGINT NOT NULL DEFAULT 0;
ALTER TABLE threads ADD COLUMN prefix_tokens INTEGER NOT NULL DEFAULT 0;

-- The key of the latest tool result that ended a turn, which would otherwise look like one that failed.
ALTER TABLE threads ADD COLUMN final_result BIGINT NOT NULL DEFAULT 0;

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

-- An erasure that takes more than one transaction. Until it is over, whoever reads or writes the user's data waits.
ALTER TABLE users ADD COLUMN erasure TEXT;  -- the name of the lease that its runner holds
ALTER TABLE users ADD COLUMN erasure_plan TEXT;  -- JSON of keys, ids and salted hashes, never text
CREATE INDEX users_being_erased ON users (key) WHERE erasure IS NOT NULL;
