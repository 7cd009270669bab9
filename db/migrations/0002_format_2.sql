-- Format 2. The words in braces are those of the first migration.

-- Submissions

-- Stored files

-- Batches

-- Hosts and accounts

-- The project

-- The master URL that it is served under, and those that it has had. Empty until it is first served.
ALTER TABLE project ADD COLUMN addresses TEXT;

-- Moves whenever a volunteer takes back something that the statistics export may hold.
INSERT INTO counters (name, value) VALUES ('export_revision', 0);
