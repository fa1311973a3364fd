-- An erasure that takes more than one transaction. Until it is over, whoever reads or writes the user's data waits.
ALTER TABLE users ADD COLUMN erasure TEXT;  -- the name of the lease that its runner holds
ALTER TABLE users ADD COLUMN erasure_plan TEXT;  -- JSON of keys, ids and salted hashes, never text
CREATE INDEX users_being_erased ON users (key) WHERE erasure IS NOT NULL;
