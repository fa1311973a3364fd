ALTER TABLE threads ADD COLUMN learns INTEGER NOT NULL DEFAULT 1;  -- 0 if its last turn's policy had learn=False
