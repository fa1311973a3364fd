-- One row each time a fact is stated. A fact is the rows that share a fact_id, and the latest one speaks for it.
CREATE TABLE statements (
    key {key},
    owner BIGINT NOT NULL,
    fact_id TEXT NOT NULL,
    message BIGINT,  -- NULL when it was added by hand
    stated_at DOUBLE PRECISION NOT NULL,
    text TEXT NOT NULL,
    quote TEXT NOT NULL,
    slot TEXT NOT NULL,  -- a digest, like value
    value TEXT NOT NULL,  -- empty when the slot says it all
    negated INTEGER NOT NULL,
    adds INTEGER NOT NULL,
    weight INTEGER NOT NULL,
    replaces TEXT,  -- the fact_id that it corrects, whatever its slot
    latest INTEGER NOT NULL DEFAULT 1,
    superseded_at DOUBLE PRECISION
);
CREATE INDEX statements_by_fact ON statements (owner, fact_id, stated_at, key);
CREATE INDEX statements_by_slot ON statements (owner, slot, stated_at, key);
CREATE INDEX statements_by_value ON statements (owner, slot, value, negated);
CREATE INDEX statements_by_message ON statements (message);
CREATE INDEX statements_replacing ON statements (owner, replaces) WHERE replaces IS NOT NULL;
CREATE INDEX facts_by_id ON statements (owner, fact_id, latest) WHERE latest = 1;
CREATE INDEX facts_by_slot ON statements (owner, slot, superseded_at) WHERE latest = 1;
CREATE INDEX facts_by_weight ON statements (owner, weight, stated_at, key) WHERE latest = 1 AND superseded_at IS NULL;

CREATE TABLE fact_terms (
    owner BIGINT NOT NULL,
    term TEXT NOT NULL,  -- a digest
    fact_id TEXT NOT NULL,
    PRIMARY KEY (owner, term, fact_id)
);
CREATE INDEX fact_terms_by_fact ON fact_terms (owner, fact_id);

-- How each preference came by its value. The value in force is in the key-value store.
CREATE TABLE preference_changes (
    key {key},
    owner BIGINT NOT NULL,
    message BIGINT,  -- NULL for a value that was found in the store
    stated_at DOUBLE PRECISION NOT NULL,
    name TEXT NOT NULL,
    part TEXT NOT NULL,  -- a digest: which interest, or which side of the style
    value TEXT NOT NULL,  -- JSON; null withdraws the part
    text TEXT NOT NULL,
    quote TEXT NOT NULL
);
CREATE INDEX preference_changes_by_part ON preference_changes (owner, name, part, stated_at, key);
CREATE INDEX preference_changes_by_message ON preference_changes (message);

-- Messages that the memory model has yet to read.
CREATE TABLE extraction_queue (
    message BIGINT PRIMARY KEY,
    owner BIGINT NOT NULL,
    queued_at DOUBLE PRECISION NOT NULL,
    characters_read BIGINT NOT NULL DEFAULT 0,
    failures INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX extraction_queue_by_owner ON extraction_queue (owner, failures, message);
