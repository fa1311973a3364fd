-- On the first message of each batch: the key that stood last in the thread then, or 0.
-- Any other message follows the row before it. Together they give each branch's ancestry.
ALTER TABLE messages ADD COLUMN follows BIGINT;
