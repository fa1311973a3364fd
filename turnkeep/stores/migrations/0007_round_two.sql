ALTER TABLE threads ADD COLUMN title TEXT NOT NULL DEFAULT '';  -- empty until it is given or imported
ALTER TABLE threads ADD COLUMN metadata TEXT NOT NULL DEFAULT '';  -- the application's JSON object, or empty
ALTER TABLE threads ADD COLUMN space TEXT NOT NULL DEFAULT '';  -- empty for the default space
ALTER TABLE threads ADD COLUMN private INTEGER NOT NULL DEFAULT 0;
