-- Format 2. The words in braces are those of the first migration.

-- Submissions

-- Empty for a receipt of format 1 until a server starts its period, so that none expires by the upgrade.
ALTER TABLE receipts ADD COLUMN expires_at BIGINT;
CREATE INDEX receipts_by_expiry ON receipts (expires_at);

-- Stored files

-- The bytes of an output's chunks that have no path, in order. SQLite stores a blob unchanged under any type's name.
ALTER TABLE outputs ADD COLUMN content BYTEA;

-- The bytes that a submitter may store. Null for the project's default, and the largest number for no limit.
ALTER TABLE submitters ADD COLUMN max_storage BIGINT;

-- The batch of a job or submission that holds a download.
ALTER TABLE download_uses ADD COLUMN batch_id BIGINT;
UPDATE download_uses SET batch_id = (SELECT jobs.batch_id FROM jobs WHERE jobs.id = holder_id) WHERE holder_kind = 'job';
UPDATE download_uses SET batch_id = (SELECT submissions.batch_id FROM submissions WHERE submissions.id = holder_id)
WHERE holder_kind = 'submission';

-- A download counts once: for a batch that uses it, or else for the submitter who uploaded it. An upload that
-- nothing has used by `expires_at` is deleted.
CREATE TABLE input_charges (
    sha256 TEXT PRIMARY KEY,
    size BIGINT NOT NULL,
    uploader_id BIGINT NOT NULL,
    batch_id BIGINT,
    expires_at BIGINT
) {clustered};
CREATE INDEX input_charges_expiring ON input_charges (expires_at) WHERE expires_at IS NOT NULL;

-- The sums of those charges and of the outputs, by batch or submitter. They are apart from `batches`, so that an
-- upload never waits for a round of the scheduler.
CREATE TABLE space_used (
    owner_kind TEXT NOT NULL,
    owner_id BIGINT NOT NULL,
    input_bytes BIGINT NOT NULL,
    output_bytes BIGINT NOT NULL,
    PRIMARY KEY (owner_kind, owner_id)
) {clustered};

-- Downloads that are in use, and missing or damaged. `revision` identifies the damaged copy, and is null for a missing one.
CREATE TABLE damaged_downloads (
    sha256 TEXT PRIMARY KEY,
    revision TEXT
) {clustered};

-- Batches

-- `trial` says how the first results have gone, and `paused` whether it holds a pause.
ALTER TABLE batches ADD COLUMN trial TEXT NOT NULL DEFAULT '{}';
ALTER TABLE batches ADD COLUMN paused BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX batches_paused ON batches (app_id) WHERE paused;
ALTER TABLE versions ADD COLUMN trial TEXT NOT NULL DEFAULT '{}';
ALTER TABLE versions ADD COLUMN paused BOOLEAN NOT NULL DEFAULT FALSE;
UPDATE versions SET trial = '{"succeeded":true}'
WHERE CAST(id AS TEXT) IN (SELECT subject FROM activity WHERE span = 0 AND start = 0 AND measure = 'valid');

UPDATE instances SET state = 'disagreed'
WHERE state = 'never_checked' AND job_id IN (SELECT id FROM jobs WHERE failures BETWEEN 1 AND 15 AND (failures & 4) <> 0);

-- Changes to whole batches, with how far each has come. A server finishes those that nobody advances.
CREATE TABLE batch_operations (
    id {id},
    batch_id BIGINT NOT NULL,
    operation TEXT NOT NULL,
    position BIGINT NOT NULL DEFAULT 0,
    changed BIGINT NOT NULL DEFAULT 0,
    reopened BIGINT NOT NULL DEFAULT 0,
    skipped BIGINT NOT NULL DEFAULT 0,
    finished BOOLEAN NOT NULL DEFAULT FALSE,
    touched_at BIGINT NOT NULL
);

-- Format 1 kept no record of a cancel that was interrupted.
INSERT INTO batch_operations (id, batch_id, operation, touched_at)
SELECT id, id, '"cancel"', 0 FROM batches WHERE cancelled AND validated + failed + cancelled_tasks < tasks;
INSERT INTO counters (name, value) SELECT 'batch_operations', coalesce(max(id), 0) FROM batch_operations;

-- Mail to submitters

-- What the submitter is yet to be told of: 1 for the batch's end or pause, 2 for its end, and 0 for nothing.
ALTER TABLE batches ADD COLUMN mail_state BIGINT NOT NULL DEFAULT 0;
CREATE INDEX batches_watched ON batches (id) WHERE mail_state > 0;
-- `no_mail_before` limits the rate of mails, and is moved ahead as a lease while a server sends one.
ALTER TABLE submitters ADD COLUMN wants_mail BOOLEAN NOT NULL DEFAULT TRUE;
ALTER TABLE submitters ADD COLUMN no_mail_before BIGINT NOT NULL DEFAULT 0;

-- Hosts and accounts

-- Digests of the computer that a host runs on and of the public network that it last called from; 0 if unknown.
-- `contacted_hour` is `contacted_at` in whole hours, so that most requests leave its index alone.
ALTER TABLE hosts ADD COLUMN computer BIGINT NOT NULL DEFAULT 0;
ALTER TABLE hosts ADD COLUMN network BIGINT NOT NULL DEFAULT 0;
ALTER TABLE hosts ADD COLUMN contacted_hour BIGINT NOT NULL DEFAULT 0;
CREATE INDEX hosts_by_contact ON hosts (contacted_hour, id) WHERE contacted_hour > 0;

-- The devices that a host's last reply left waiting for work, and the time by which its next call is then expected.
-- All are 0 for any other host.
ALTER TABLE hosts ADD COLUMN idle_cores BIGINT NOT NULL DEFAULT 0;
ALTER TABLE hosts ADD COLUMN idle_coprocessors BIGINT NOT NULL DEFAULT 0;
ALTER TABLE hosts ADD COLUMN expected_by BIGINT NOT NULL DEFAULT 0;
CREATE INDEX hosts_awaiting_work ON hosts (expected_by) WHERE expected_by > 0;

-- Counts of each account's instances. An account that was never sent one has no row. `pending` counts successes that
-- wait for a verdict. `strikes` counts invalid results, and is halved whenever a result is found valid.
CREATE TABLE account_records (
    user_id {id},
    in_progress BIGINT NOT NULL DEFAULT 0,
    pending BIGINT NOT NULL DEFAULT 0,
    valid BIGINT NOT NULL DEFAULT 0,
    invalid BIGINT NOT NULL DEFAULT 0,
    timed_out BIGINT NOT NULL DEFAULT 0,
    strikes BIGINT NOT NULL DEFAULT 0,
    invalid_at BIGINT NOT NULL DEFAULT 0,
    day BIGINT NOT NULL DEFAULT 0,
    sent_today BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX account_records_by_invalid ON account_records (invalid_at) WHERE invalid_at > 0;

-- BOINC keeps no count of an account's valid results, so in an imported project every 10 of earlier credit count as one.
INSERT INTO account_records (user_id, in_progress, pending, valid, invalid)
SELECT user_id, sum(in_progress), sum(pending), sum(valid), sum(invalid) FROM (
    SELECT user_id,
        CASE WHEN state = 'in_progress' THEN 1 ELSE 0 END AS in_progress,
        CASE WHEN state IN ('unchecked', 'inconclusive') THEN 1 ELSE 0 END AS pending,
        0 AS valid,
        CASE WHEN state IN ('invalid', 'rejected') THEN 1 ELSE 0 END AS invalid
    FROM instances
    WHERE user_id IS NOT NULL AND state IN ('in_progress', 'unchecked', 'inconclusive', 'invalid', 'rejected')
    UNION ALL
    SELECT holder_id, 0, 0, paid_instances + CASE
        WHEN NOT EXISTS (SELECT 1 FROM project WHERE import_journal IS NOT NULL) OR opening <= 0 THEN 0
        WHEN opening > 1e10 THEN 1000000000
        ELSE CAST(opening / 10 AS BIGINT) END, 0
    FROM credit
    WHERE holder_kind = 'user' AND for_app = 0 AND (paid_instances > 0 OR opening > 0)
) AS counted GROUP BY user_id;

-- The project

-- The master URL that it is served under, and those that it has had. Empty until it is first served.
ALTER TABLE project ADD COLUMN addresses TEXT;

-- Moves whenever a volunteer takes back something that the statistics export may hold.
INSERT INTO counters (name, value) VALUES ('export_revision', 0);

-- Changed limits, pauses and removals

-- Moves whenever a submission's limits are changed.
INSERT INTO counters (name, value) VALUES ('limits_revision', 0);

-- Whether the batch's submitter has paused it.
ALTER TABLE batches ADD COLUMN suspended BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX batches_suspended ON batches (id) WHERE suspended AND NOT retired;

-- What is removed keeps its row, because other rows refer to it.
ALTER TABLE batches ADD COLUMN removed BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE apps ADD COLUMN removed BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE banks ADD COLUMN removed BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE submitters ADD COLUMN removed BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE associations ADD COLUMN removed BOOLEAN NOT NULL DEFAULT FALSE;

-- Tokens

-- A token of format 1 has no dates. `used_at` is written at most once an hour.
ALTER TABLE tokens ADD COLUMN id BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tokens ADD COLUMN label TEXT NOT NULL DEFAULT '';
ALTER TABLE tokens ADD COLUMN created_at BIGINT;
ALTER TABLE tokens ADD COLUMN used_at BIGINT;
UPDATE tokens SET id = (SELECT count(*) FROM tokens AS earlier WHERE earlier.digest <= tokens.digest);
CREATE UNIQUE INDEX tokens_by_id ON tokens (id);
CREATE INDEX tokens_by_submitter ON tokens (submitter_id, id);
INSERT INTO counters (name, value) SELECT 'tokens', count(*) FROM tokens;

-- Retries

-- The jobs that a retry or a new validator may change: failed ones, and undecided ones that have needed more instances.
CREATE INDEX jobs_troubled ON jobs (batch_id, task)
    WHERE failures BETWEEN 1 AND 15 OR (failures = 0 AND canonical IS NULL AND (lane_again OR replicas > quorum));

-- Answers

-- A decided job's place in its batch's feed, and the last number that the batch has given out. Jobs that were decided
-- before this format are in order of task number.
ALTER TABLE jobs ADD COLUMN finish_number BIGINT;
ALTER TABLE batches ADD COLUMN last_finished BIGINT NOT NULL DEFAULT 0;
UPDATE jobs SET finish_number = task + 1 WHERE canonical IS NOT NULL OR failures <> 0;
CREATE INDEX jobs_finished ON jobs (batch_id, finish_number) WHERE finish_number IS NOT NULL;
UPDATE batches SET last_finished = coalesce(
    (SELECT max(finish_number) FROM jobs WHERE batch_id = batches.id AND finish_number IS NOT NULL), 0);

-- The times that the wrapper measured, and the most RAM that the instance used. Null if unknown.
ALTER TABLE instances ADD COLUMN measured_seconds DOUBLE PRECISION;
ALTER TABLE instances ADD COLUMN measured_cpu_seconds DOUBLE PRECISION;
ALTER TABLE instances ADD COLUMN peak_memory BIGINT;

-- Groups

-- The members of a group have the same upload token. `group_place` counts them from 0, and is null for a lone instance.
ALTER TABLE instances ADD COLUMN group_place BIGINT;
ALTER TABLE instances ADD COLUMN group_size BIGINT;
ALTER TABLE instances ADD COLUMN group_disk BIGINT;
ALTER TABLE instances ADD COLUMN group_time_limit DOUBLE PRECISION;
CREATE INDEX instances_by_group ON instances (upload_token)
WHERE group_place IS NOT NULL AND (state = 'in_progress' OR state = 'no_reply');

-- What a group's upload said about a member, in the wrapper's format. It is kept until the group is reported.
CREATE TABLE group_results (
    job_id BIGINT NOT NULL,
    number BIGINT NOT NULL,
    result TEXT NOT NULL,
    PRIMARY KEY (job_id, number)
);

-- A count and a sum of recent run times that the wrapper measured, and their mean as the scheduler last got it.
ALTER TABLE batches ADD COLUMN timed_tasks BIGINT NOT NULL DEFAULT 0;
ALTER TABLE batches ADD COLUMN timed_micros BIGINT NOT NULL DEFAULT 0;
ALTER TABLE batches ADD COLUMN task_micros BIGINT;

-- Lanes

-- The kind of version that a job's other instances should use, or 0.
ALTER TABLE jobs ADD COLUMN lane_kind BIGINT NOT NULL DEFAULT 0;
ALTER TABLE queues ADD COLUMN lane_kind BIGINT NOT NULL DEFAULT 0;
DROP INDEX queues_by_lane;
CREATE UNIQUE INDEX queues_by_lane ON queues (submission_id, lane_again, lane_boost, lane_class, lane_version, lane_kind);

-- Stages

-- `waits` is 'waiting' or 'held' while a job has yet to be released. The batch counts the jobs in each state.
ALTER TABLE jobs ADD COLUMN waits TEXT;
CREATE INDEX jobs_waiting ON jobs (id) WHERE waits IS NOT NULL;
ALTER TABLE batches ADD COLUMN waiting_tasks BIGINT NOT NULL DEFAULT 0;
ALTER TABLE batches ADD COLUMN held_tasks BIGINT NOT NULL DEFAULT 0;

-- A submission whose jobs wait for other batches, under the submission's id. `end_job_id` is one past its last job.
-- `passed_bytes` is the part of its disk bound that allows for the outputs of a job's own parent.
CREATE TABLE stages (
    id {id},
    batch_id BIGINT NOT NULL,
    first_job_id BIGINT NOT NULL,
    end_job_id BIGINT NOT NULL,
    each_parent_id BIGINT,
    plan TEXT NOT NULL,
    gate TEXT NOT NULL,
    active BOOLEAN NOT NULL DEFAULT TRUE,
    revision BIGINT NOT NULL DEFAULT 0,
    feed_position BIGINT NOT NULL DEFAULT 0,
    passed_bytes BIGINT NOT NULL DEFAULT 0,
    problem TEXT,
    due_at BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX stages_by_batch ON stages (batch_id);
CREATE INDEX stages_due ON stages (due_at) WHERE active;

-- With `is_whole`, every task of the parent must be validated before a job of the stage starts.
CREATE TABLE stage_parents (
    stage_id BIGINT NOT NULL,
    parent_id BIGINT NOT NULL,
    is_whole BOOLEAN NOT NULL,
    PRIMARY KEY (stage_id, parent_id)
) {clustered};
CREATE INDEX stage_parents_by_parent ON stage_parents (parent_id, stage_id);

-- Ranges of jobs that must be compared with their parents again.
CREATE TABLE stage_reviews (
    stage_id BIGINT NOT NULL,
    first_job_id BIGINT NOT NULL,
    end_job_id BIGINT NOT NULL,
    PRIMARY KEY (stage_id, first_job_id, end_job_id)
) {clustered};

-- Running totals

-- Totals over a batch's instances that are not purged. An inconclusive instance counts as disagreed once it has been
-- compared with others. `last_report_at` is 0 until there is a report.
ALTER TABLE batches ADD COLUMN pending_instances BIGINT NOT NULL DEFAULT 0;
ALTER TABLE batches ADD COLUMN disagreed_instances BIGINT NOT NULL DEFAULT 0;
ALTER TABLE batches ADD COLUMN valid_instances BIGINT NOT NULL DEFAULT 0;
ALTER TABLE batches ADD COLUMN invalid_instances BIGINT NOT NULL DEFAULT 0;
ALTER TABLE batches ADD COLUMN unverified_instances BIGINT NOT NULL DEFAULT 0;
ALTER TABLE batches ADD COLUMN error_instances BIGINT NOT NULL DEFAULT 0;
ALTER TABLE batches ADD COLUMN no_reply_instances BIGINT NOT NULL DEFAULT 0;
ALTER TABLE batches ADD COLUMN canonical_credit DOUBLE PRECISION NOT NULL DEFAULT 0;
ALTER TABLE batches ADD COLUMN total_cpu_seconds DOUBLE PRECISION NOT NULL DEFAULT 0;
ALTER TABLE batches ADD COLUMN last_report_at BIGINT NOT NULL DEFAULT 0;
UPDATE batches SET pending_instances = undecided - differing, disagreed_instances = differing, valid_instances = valid,
    invalid_instances = invalid, error_instances = errors, no_reply_instances = no_reply,
    canonical_credit = credit, total_cpu_seconds = cpu_seconds, last_report_at = last_report
FROM (
    SELECT batch_id, count(*) FILTER (WHERE state IN ('unchecked', 'inconclusive', 'disagreed')) AS undecided,
        count(*) FILTER (WHERE state = 'disagreed' OR (state = 'inconclusive'
            AND (SELECT count(*) FROM instances AS peers WHERE peers.job_id = jobs.id AND peers.state = 'inconclusive')
                >= CASE WHEN quorum > 2 THEN quorum ELSE 2 END)) AS differing,
        count(*) FILTER (WHERE state = 'valid') AS valid,
        count(*) FILTER (WHERE state IN ('invalid', 'rejected')) AS invalid,
        count(*) FILTER (WHERE state = 'failed') AS errors,
        count(*) FILTER (WHERE state IN ('no_reply', 'abandoned')) AS no_reply,
        coalesce(sum(CASE WHEN number = canonical THEN credit END), 0) AS credit,
        coalesce(sum(cpu_seconds), 0) AS cpu_seconds, coalesce(max(returned_at), 0) AS last_report
    FROM jobs CROSS JOIN instances WHERE job_id = jobs.id GROUP BY batch_id
) AS counted WHERE batches.id = counted.batch_id;

-- Whether a job without an answer has failed or rejected instances in its current run, and whether it has differing ones.
ALTER TABLE jobs ADD COLUMN has_errors BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE jobs ADD COLUMN has_disagreement BOOLEAN NOT NULL DEFAULT FALSE;
UPDATE jobs SET has_errors = TRUE WHERE canonical IS NULL AND EXISTS (
    SELECT 1 FROM instances WHERE job_id = jobs.id AND number >= first_instance AND state IN ('failed', 'rejected'));
UPDATE jobs SET has_disagreement = TRUE WHERE canonical IS NULL AND EXISTS (
    SELECT 1 FROM instances WHERE job_id = jobs.id AND number >= first_instance AND (state = 'disagreed' OR (state = 'inconclusive'
        AND (SELECT count(*) FROM instances AS peers WHERE peers.job_id = jobs.id AND peers.state = 'inconclusive')
            >= CASE WHEN quorum > 2 THEN quorum ELSE 2 END)));
CREATE INDEX jobs_with_errors ON jobs (batch_id, task) WHERE has_errors;
CREATE INDEX jobs_with_disagreement ON jobs (batch_id, task) WHERE has_disagreement;

-- The digest is that of no bytes.
CREATE INDEX outputs_empty ON outputs (job_id, number, position)
WHERE sha256 = 'e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855';

UPDATE hosts SET contacted_hour = contacted_at / 3600000;

-- An import left the hosts of deleted and unknown users out of the total.
DELETE FROM activity WHERE span = 0 AND start = 0 AND measure = 'hosts' AND subject = '';
INSERT INTO activity (span, start, measure, subject, amount)
SELECT 0, 0, 'hosts', '', total FROM (SELECT count(*) AS total FROM hosts) AS counted WHERE total > 0;

-- The users' credit that no version's total includes, because it was imported.
ALTER TABLE project ADD COLUMN imported_credit DOUBLE PRECISION NOT NULL DEFAULT 0;
UPDATE project SET imported_credit = (SELECT coalesce(sum(total), 0) FROM credit WHERE holder_kind = 'user' AND for_app = 0)
    - (SELECT coalesce(sum(total), 0) FROM credit WHERE holder_kind = 'version')
WHERE import_journal IS NOT NULL;

-- The figures of the status page that a server counts in the background, and when it does so next.
ALTER TABLE project ADD COLUMN census TEXT;
ALTER TABLE project ADD COLUMN census_due_at BIGINT NOT NULL DEFAULT 0;
