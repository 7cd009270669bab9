-- Format 2. The words in braces are those of the first migration.

-- Submissions

-- Stored files

-- Batches

-- Hosts and accounts

-- The project
