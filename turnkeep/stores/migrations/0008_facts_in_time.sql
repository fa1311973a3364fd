ALTER TABLE threads ADD COLUMN learns INTEGER NOT NULL DEFAULT 1;  -- 0 if its last turn's policy had learn=False

-- What a message is hidden from: 0 nothing, 1 other threads, 2 all recall, 3 every model.
ALTER TABLE messages ADD COLUMN hidden INTEGER NOT NULL DEFAULT 0;

DELETE FROM tombstones;  -- they are for turns that an older turnkeep was running
