-- One text for both databases. Two words in braces are replaced: "id" by an integer primary key, and
-- "clustered" by whatever stores a table in the order of its key.
--
-- Times are milliseconds of Unix time. There are no foreign keys, whose checks would lock shared parent rows
-- on every write; `muster audit` checks the references.

CREATE TABLE project (
    id {id},
    key_fingerprint TEXT NOT NULL,
    speeds TEXT NOT NULL DEFAULT '{}',
    import_journal TEXT,
    created_at BIGINT NOT NULL
);

-- The last id given out for each table, and the revisions by which servers notice that their catalog is old.
-- The row for downloads numbers their names, and is the lock between those who start to use a file and those who delete unused ones.
CREATE TABLE counters (
    name TEXT PRIMARY KEY,
    value BIGINT NOT NULL
) {clustered};

INSERT INTO counters (name, value) VALUES
    ('apps', 0), ('versions', 0), ('users', 0), ('hosts', 0), ('batches', 0), ('submissions', 0), ('queues', 0),
    ('teams', 0), ('trickles', 0), ('jobs', 0), ('instances', 0), ('apps_revision', 0), ('queues_revision', 0),
    ('team_changes', 0), ('downloads', 0), ('banks', 1), ('submitters', 1), ('associations', 1), ('news', 0);

-- While one has not lapsed, no stored file is deleted and no job is purged.
CREATE TABLE backup_holds (
    id {id},
    held_until BIGINT NOT NULL
);

CREATE TABLE platforms (
    name TEXT PRIMARY KEY,
    description TEXT NOT NULL
) {clustered};

CREATE TABLE apps (
    id {id},
    name TEXT NOT NULL UNIQUE,
    quorum BIGINT NOT NULL,
    settings TEXT NOT NULL,
    handling TEXT NOT NULL,
    norms TEXT NOT NULL DEFAULT '{}',
    generate_at BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL
);

CREATE TABLE versions (
    id {id},
    app_id BIGINT NOT NULL,
    number BIGINT NOT NULL,
    platform TEXT NOT NULL,
    plan_class TEXT NOT NULL,
    package TEXT NOT NULL,
    settings TEXT NOT NULL,
    deprecated BOOLEAN NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE UNIQUE INDEX versions_by_identity ON versions (app_id, number, platform, plan_class);

CREATE TABLE teams (
    id {id},
    name TEXT NOT NULL UNIQUE,
    founder_id BIGINT NOT NULL,
    description TEXT NOT NULL DEFAULT '',
    details TEXT NOT NULL DEFAULT '{}',
    members BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL
);

-- Credit stays with the team that earned it. This says who came and went, and with how much of their own.
CREATE TABLE team_changes (
    id {id},
    user_id BIGINT NOT NULL,
    team_id BIGINT NOT NULL,
    joined BOOLEAN NOT NULL,
    user_credit DOUBLE PRECISION NOT NULL,
    changed_at BIGINT NOT NULL
);

-- A deleted account keeps its row and its credit, emptied of all that tells of a person. So do its hosts.
CREATE TABLE users (
    id {id},
    email TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    password_hash TEXT,
    sealed_keys TEXT NOT NULL,
    cross_project_id TEXT NOT NULL,
    admin BOOLEAN NOT NULL,
    team_id BIGINT,
    settings TEXT NOT NULL DEFAULT '{}',
    deleted BOOLEAN NOT NULL DEFAULT FALSE,
    created_at BIGINT NOT NULL
);
CREATE INDEX users_by_team ON users (team_id, id) WHERE team_id IS NOT NULL;

-- Deleted users and hosts, listed for a time so that statistics sites erase their copies.
CREATE TABLE erasures (
    kind TEXT NOT NULL,
    id BIGINT NOT NULL,
    cpid TEXT NOT NULL,
    erased_at BIGINT NOT NULL,
    PRIMARY KEY (kind, id)
) {clustered};

-- Keyed hashes of each user's account key and weak key.
CREATE TABLE account_keys (
    digest TEXT PRIMARY KEY,
    user_id BIGINT NOT NULL,
    weak BOOLEAN NOT NULL
) {clustered};
CREATE INDEX account_keys_by_user ON account_keys (user_id);

-- Keyed hashes of secrets that are good for a time: log-ins, links to set a password, and invitations.
CREATE TABLE passes (
    digest TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    user_id BIGINT NOT NULL,
    uses BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
) {clustered};
CREATE INDEX passes_by_user ON passes (user_id);
CREATE INDEX passes_expiring ON passes (expires_at);

CREATE TABLE news (
    id {id},
    title TEXT NOT NULL,
    body TEXT NOT NULL,
    posted_at BIGINT NOT NULL
);

CREATE TABLE hosts (
    id {id},
    user_id BIGINT NOT NULL,
    sequence BIGINT NOT NULL,
    contacted_at BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    cpid TEXT NOT NULL,
    hardware TEXT NOT NULL,
    model TEXT NOT NULL,
    settings TEXT NOT NULL DEFAULT '{}',
    profile_digest TEXT NOT NULL,
    situation TEXT NOT NULL
);
CREATE INDEX hosts_by_cpid ON hosts (user_id, cpid);
CREATE INDEX hosts_by_hardware ON hosts (user_id, hardware);

-- Apart from hosts, because it is large and a round needs only to know whether it has changed.
CREATE TABLE host_profiles (
    host_id {id},
    profile TEXT NOT NULL
);

-- What a host was told the last time that it asked for something and did not get it.
CREATE TABLE refusals (
    host_id {id},
    refused_at BIGINT NOT NULL,
    reasons TEXT NOT NULL
);

-- How many of a host's instances failed, were invalid or timed out. A host without any has no row.
CREATE TABLE host_errors (
    host_id {id},
    errors BIGINT NOT NULL,
    erred_at BIGINT NOT NULL
);
CREATE INDEX host_errors_by_count ON host_errors (errors, host_id);
CREATE INDEX host_errors_by_time ON host_errors (erred_at, host_id);

-- How each host has done with each version. The version is 0 for a program that the volunteer supplies.
CREATE TABLE records (
    host_id BIGINT NOT NULL,
    app_id BIGINT NOT NULL,
    version_id BIGINT NOT NULL,
    resource TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (host_id, app_id, version_id, resource)
) {clustered};

-- Messages from running tasks and to them. Those that come up have a digest, since a client may repeat one.
CREATE TABLE trickles (
    id {id},
    host_id BIGINT NOT NULL,
    upward BOOLEAN NOT NULL,
    instance_name TEXT NOT NULL,
    variety TEXT NOT NULL,
    body TEXT NOT NULL,
    digest TEXT,
    handled BOOLEAN NOT NULL DEFAULT FALSE,
    handle_at BIGINT,
    outcome TEXT,
    created_at BIGINT NOT NULL
);
CREATE UNIQUE INDEX trickles_once ON trickles (host_id, digest);
CREATE INDEX trickles_to_deliver ON trickles (host_id) WHERE NOT upward AND NOT handled;
CREATE INDEX trickles_to_handle ON trickles (variety, handle_at, id) WHERE handle_at IS NOT NULL;
CREATE INDEX trickles_to_purge ON trickles (created_at) WHERE handled;

CREATE TABLE trickle_handlers (
    variety TEXT PRIMARY KEY,
    handler TEXT NOT NULL
) {clustered};

CREATE TABLE banks (
    id {id},
    name TEXT NOT NULL UNIQUE,
    parent_id BIGINT,
    shares BIGINT NOT NULL,
    priority DOUBLE PRECISION NOT NULL
);
INSERT INTO banks (id, name, shares, priority) VALUES (1, 'root', 1, 0);

CREATE TABLE submitters (
    id {id},
    name TEXT NOT NULL UNIQUE,
    default_bank_id BIGINT NOT NULL,
    operator BOOLEAN NOT NULL
);
INSERT INTO submitters (id, name, default_bank_id, operator) VALUES (1, 'project', 1, TRUE);

-- A submitter within a bank. The project's own stays out of the tree until it is used, since it would take a rank.
CREATE TABLE associations (
    id {id},
    submitter_id BIGINT NOT NULL,
    bank_id BIGINT NOT NULL,
    shares BIGINT NOT NULL,
    in_tree BOOLEAN NOT NULL,
    limits TEXT NOT NULL DEFAULT '{}',
    caps_running BOOLEAN NOT NULL DEFAULT FALSE,
    used TEXT NOT NULL DEFAULT '{}'
);
CREATE UNIQUE INDEX associations_once ON associations (submitter_id, bank_id);
CREATE INDEX associations_capped ON associations (id) WHERE caps_running;
INSERT INTO associations (id, submitter_id, bank_id, shares, in_tree) VALUES (1, 1, 1, 1, FALSE);

-- The account whose key stands for a submitter in BOINC's remote submission. Without a list of apps, it may use any.
CREATE TABLE submitter_accounts (
    submitter_id {id},
    user_id BIGINT NOT NULL UNIQUE,
    apps TEXT
);

-- Keyed hashes of submitters' tokens for the API.
CREATE TABLE tokens (
    digest TEXT PRIMARY KEY,
    submitter_id BIGINT NOT NULL
) {clustered};

-- What a submission that came with a key was answered, so that its repetition gets the same and makes nothing.
CREATE TABLE receipts (
    submitter_id BIGINT NOT NULL,
    submission_key TEXT NOT NULL,
    request_digest TEXT NOT NULL,
    reply TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (submitter_id, submission_key)
);

-- The counts cover published jobs only, and go on to include those that are purged. Those of unsent and
-- in progress are of instances.
CREATE TABLE batches (
    id {id},
    app_id BIGINT NOT NULL,
    association_id BIGINT NOT NULL,
    urgency BIGINT NOT NULL,
    next_task BIGINT NOT NULL,
    tasks BIGINT NOT NULL DEFAULT 0,
    validated BIGINT NOT NULL DEFAULT 0,
    failed BIGINT NOT NULL DEFAULT 0,
    cancelled_tasks BIGINT NOT NULL DEFAULT 0,
    assimilated BIGINT NOT NULL DEFAULT 0,
    unsent BIGINT NOT NULL DEFAULT 0,
    in_progress BIGINT NOT NULL DEFAULT 0,
    purged BIGINT NOT NULL DEFAULT 0,
    purged_validated BIGINT NOT NULL DEFAULT 0,
    published BOOLEAN NOT NULL DEFAULT FALSE,
    retired BOOLEAN NOT NULL DEFAULT FALSE,
    broadcasts BOOLEAN NOT NULL DEFAULT FALSE,
    cancelled BOOLEAN NOT NULL DEFAULT FALSE,
    boinc_number BIGINT,
    name TEXT,
    expires_at BIGINT,
    awaits_jobs BOOLEAN NOT NULL DEFAULT FALSE,
    created_at BIGINT NOT NULL
);
CREATE INDEX batches_by_boinc_number ON batches (app_id, boinc_number) WHERE boinc_number IS NOT NULL;
CREATE INDEX batches_by_name ON batches (name) WHERE name IS NOT NULL;
CREATE INDEX batches_expiring ON batches (expires_at) WHERE expires_at IS NOT NULL AND NOT retired;
CREATE INDEX batches_by_association ON batches (association_id);

-- One run of `submit`. Its jobs are written in many short transactions, and count only once it is published.
-- Its shared inputs are held by each job that has not released them, and by a broadcast until it is cancelled.
-- One that has a likeness is published from the start, and joined by every named job of its batch that is like it.
CREATE TABLE submissions (
    id {id},
    batch_id BIGINT NOT NULL,
    likeness TEXT,
    state TEXT NOT NULL CHECK (state IN ('draft', 'published', 'discarded')),
    first_job_id BIGINT NOT NULL,
    jobs BIGINT NOT NULL,
    input_holders BIGINT NOT NULL,
    hosts_with_extra BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL,
    touched_at BIGINT NOT NULL,
    fpops_estimate DOUBLE PRECISION NOT NULL,
    fpops_bound DOUBLE PRECISION,
    memory BIGINT NOT NULL,
    disk BIGINT NOT NULL,
    seconds_allowed BIGINT NOT NULL,
    fixed_credit DOUBLE PRECISION,
    traits TEXT NOT NULL,
    layout TEXT NOT NULL
);
CREATE INDEX submissions_unpublished ON submissions (touched_at) WHERE state <> 'published';
CREATE INDEX submissions_by_batch ON submissions (batch_id, likeness);

-- How many tasks of a submission with `--nodes` each host was the first to get, while some are unsent.
CREATE TABLE spreads (
    submission_id BIGINT NOT NULL,
    host_id BIGINT NOT NULL,
    tasks BIGINT NOT NULL,
    PRIMARY KEY (submission_id, host_id)
) {clustered};

-- Busy hosts that are sent nothing, so that they can take an exclusive task.
CREATE TABLE reservations (
    host_id {id},
    submission_id BIGINT NOT NULL,
    since BIGINT NOT NULL
);
CREATE INDEX reservations_by_submission ON reservations (submission_id, since);

-- One for each submission and lane. A class or version of 0 means that the jobs are not committed to one.
CREATE TABLE queues (
    id {id},
    batch_id BIGINT NOT NULL,
    submission_id BIGINT NOT NULL,
    lane_again BOOLEAN NOT NULL DEFAULT FALSE,
    lane_boost BIGINT NOT NULL DEFAULT 0,
    lane_class BIGINT NOT NULL DEFAULT 0,
    lane_version BIGINT NOT NULL DEFAULT 0,
    open BOOLEAN NOT NULL DEFAULT FALSE,
    last_position BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX queues_open ON queues (batch_id) WHERE open;
CREATE UNIQUE INDEX queues_by_lane ON queues (submission_id, lane_again, lane_boost, lane_class, lane_version);

-- A job stands here while it has unsent instances, apart from history. A stale entry goes when it is next read.
CREATE TABLE queue_entries (
    queue_id BIGINT NOT NULL,
    position BIGINT NOT NULL,
    job_id BIGINT NOT NULL,
    PRIMARY KEY (queue_id, position)
) {clustered};

CREATE TABLE queue_cursors (
    owner_kind TEXT NOT NULL,
    owner_id BIGINT NOT NULL,
    queue_id BIGINT NOT NULL,
    position BIGINT NOT NULL,
    PRIMARY KEY (owner_kind, owner_id, queue_id)
) {clustered};
CREATE INDEX queue_cursors_by_queue ON queue_cursors (queue_id);

-- `first_instance` and `canonical` are numbers of its instances, not ids. `failures` is a mask of bits.
CREATE TABLE jobs (
    id {id},
    name TEXT NOT NULL,
    app_id BIGINT NOT NULL,
    batch_id BIGINT NOT NULL,
    task BIGINT NOT NULL,
    submission_id BIGINT NOT NULL,
    quorum BIGINT NOT NULL,
    max_errors BIGINT NOT NULL,
    max_successes BIGINT NOT NULL,
    max_instances BIGINT NOT NULL,
    replicas BIGINT NOT NULL,
    lane_again BOOLEAN NOT NULL DEFAULT FALSE,
    lane_boost BIGINT NOT NULL DEFAULT 0,
    lane_class BIGINT NOT NULL DEFAULT 0,
    lane_version BIGINT NOT NULL DEFAULT 0,
    first_instance BIGINT NOT NULL DEFAULT 0,
    canonical BIGINT,
    failures BIGINT NOT NULL DEFAULT 0,
    validate_at BIGINT,
    assimilate_at BIGINT,
    assimilated BOOLEAN NOT NULL DEFAULT FALSE,
    fetched_at BIGINT,
    outputs_released BOOLEAN NOT NULL DEFAULT FALSE,
    inputs_released BOOLEAN NOT NULL DEFAULT FALSE,
    cleared_at BIGINT,
    delete_at BIGINT,
    particulars TEXT NOT NULL
);
CREATE UNIQUE INDEX jobs_by_name ON jobs (name);
CREATE UNIQUE INDEX jobs_by_task ON jobs (batch_id, task);
-- Those that were given up, other than by cancelling.
CREATE INDEX jobs_given_up ON jobs (batch_id, task) WHERE failures BETWEEN 1 AND 15;
CREATE INDEX jobs_to_validate ON jobs (app_id, validate_at, id) WHERE validate_at IS NOT NULL;
CREATE INDEX jobs_to_assimilate ON jobs (app_id, assimilate_at, id) WHERE assimilate_at IS NOT NULL;
CREATE INDEX jobs_to_delete ON jobs (app_id, delete_at, id) WHERE delete_at IS NOT NULL;
CREATE INDEX jobs_to_purge ON jobs (app_id, cleared_at, id) WHERE cleared_at IS NOT NULL;

-- Why a worker could not do its part for a job, an app or a message, and when it tries again.
CREATE TABLE troubles (
    worker TEXT NOT NULL,
    subject_id BIGINT NOT NULL,
    subject TEXT NOT NULL,
    app_id BIGINT,
    cause TEXT NOT NULL,
    detail TEXT NOT NULL,
    attempts BIGINT NOT NULL,
    failures BIGINT NOT NULL,
    since BIGINT NOT NULL,
    retry_at BIGINT NOT NULL,
    PRIMARY KEY (worker, subject_id)
) {clustered};

-- Which server runs the project's own daemons of each `<host>`, which is empty for those that any may run.
CREATE TABLE daemon_leases (
    host TEXT PRIMARY KEY,
    holder BIGINT NOT NULL,
    ends_at BIGINT NOT NULL
) {clustered};

-- When each of the project's periodic tasks last began. The id comes from a digest of its host and command.
CREATE TABLE periodic_runs (
    id {id},
    started_at BIGINT NOT NULL
);

-- A download stays for as long as a version, a batch, a submission, a job or a held name uses it.
CREATE TABLE download_uses (
    holder_kind TEXT NOT NULL,
    holder_id BIGINT NOT NULL,
    sha256 TEXT NOT NULL,
    PRIMARY KEY (holder_kind, holder_id, sha256)
) {clustered};
CREATE INDEX download_uses_by_content ON download_uses (sha256);

-- BOINC's physical names. One is forgotten with its content.
CREATE TABLE named_downloads (
    name TEXT PRIMARY KEY,
    id BIGINT NOT NULL,
    size BIGINT NOT NULL,
    md5 TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    held_until BIGINT
) {clustered};
CREATE INDEX named_downloads_by_content ON named_downloads (sha256);
CREATE INDEX named_downloads_held ON named_downloads (held_until) WHERE held_until IS NOT NULL;

-- Those that have lost a use, and may have none left. Until `doomed_until`, a deleter may be at work on the file.
CREATE TABLE loose_downloads (
    sha256 TEXT PRIMARY KEY,
    doomed_until BIGINT NOT NULL DEFAULT 0
) {clustered};

-- `flops_estimate` is the speed that an instance is paid by.
CREATE TABLE instances (
    job_id BIGINT NOT NULL,
    number BIGINT NOT NULL,
    id BIGINT NOT NULL,
    state TEXT NOT NULL DEFAULT 'unsent',
    host_id BIGINT,
    user_id BIGINT,
    version_id BIGINT,
    resource TEXT,
    cores DOUBLE PRECISION,
    devices DOUBLE PRECISION,
    speedup DOUBLE PRECISION,
    memory BIGINT,
    expected_seconds DOUBLE PRECISION,
    upload_token BIGINT,
    sent_at BIGINT,
    expires_at BIGINT,
    flops_estimate DOUBLE PRECISION,
    claimed_flops DOUBLE PRECISION,
    core_cap DOUBLE PRECISION,
    returned_at BIGINT,
    client_state BIGINT,
    exit_status BIGINT,
    elapsed_seconds DOUBLE PRECISION,
    cpu_seconds DOUBLE PRECISION,
    credit DOUBLE PRECISION NOT NULL DEFAULT 0,
    PRIMARY KEY (job_id, number)
) {clustered};
CREATE INDEX instances_held ON instances (host_id) WHERE state = 'in_progress';
-- Its second condition keeps a planner from taking it for the one above.
CREATE INDEX instances_expiring ON instances (expires_at, job_id) WHERE state = 'in_progress' AND expires_at IS NOT NULL;
-- Those that are in progress are left to the first, which spares every sending a write.
CREATE INDEX instances_past ON instances (host_id, sent_at, job_id, number) WHERE sent_at IS NOT NULL AND state <> 'in_progress';

CREATE TABLE instance_logs (
    job_id BIGINT NOT NULL,
    number BIGINT NOT NULL,
    stderr TEXT NOT NULL,
    PRIMARY KEY (job_id, number)
);

-- An upload is a list of immutable chunks in the file store. It has a SHA-256 once it is whole and checked.
CREATE TABLE outputs (
    job_id BIGINT NOT NULL,
    number BIGINT NOT NULL,
    position BIGINT NOT NULL,
    md5 TEXT NOT NULL,
    sha256 TEXT,
    chunks TEXT NOT NULL,
    deleted BOOLEAN NOT NULL DEFAULT FALSE,
    PRIMARY KEY (job_id, number, position)
) {clustered};

-- The names and certificates that BOINC gave the outputs of instances which hosts held at the import.
CREATE TABLE imported_outputs (
    job_id BIGINT NOT NULL,
    number BIGINT NOT NULL,
    position BIGINT NOT NULL,
    name TEXT NOT NULL UNIQUE,
    certificate TEXT NOT NULL,
    PRIMARY KEY (job_id, number, position)
) {clustered};

-- An instance has one entry for its verdict, whose trickle is 0, and one for each trickle that was paid.
CREATE TABLE ledger (
    job_id BIGINT NOT NULL,
    number BIGINT NOT NULL,
    trickle_id BIGINT NOT NULL,
    app_id BIGINT NOT NULL,
    version_id BIGINT NOT NULL,
    user_id BIGINT NOT NULL,
    host_id BIGINT NOT NULL,
    team_id BIGINT,
    amount DOUBLE PRECISION NOT NULL CHECK (amount >= 0),
    granted_at BIGINT NOT NULL,
    reckoning TEXT NOT NULL,
    PRIMARY KEY (job_id, number, trickle_id)
) {clustered};

-- Apart from users and hosts, so that paying credit never waits for a round that has locked a host. `for_app` is 0
-- for the total over all apps. `opening` is the part whose entries are no longer in the ledger. `standing`
-- orders holders by recent credit whenever each was last updated, and is null for one that has earned nothing.
CREATE TABLE credit (
    holder_kind TEXT NOT NULL,
    holder_id BIGINT NOT NULL,
    for_app BIGINT NOT NULL,
    total DOUBLE PRECISION NOT NULL,
    recent DOUBLE PRECISION NOT NULL,
    updated_at BIGINT NOT NULL,
    opening DOUBLE PRECISION NOT NULL,
    paid_instances BIGINT NOT NULL,
    turnaround DOUBLE PRECISION NOT NULL,
    standing DOUBLE PRECISION,
    PRIMARY KEY (holder_kind, holder_id, for_app)
) {clustered};
CREATE INDEX credit_by_standing ON credit (holder_kind, standing, holder_id) WHERE for_app = 0 AND standing IS NOT NULL;
CREATE INDEX credit_by_total ON credit (holder_kind, total, holder_id) WHERE for_app = 0 AND standing IS NOT NULL;

-- What each user and team earned in the day that begins at `start`.
CREATE TABLE daily_credit (
    start BIGINT NOT NULL,
    holder_kind TEXT NOT NULL,
    holder_id BIGINT NOT NULL,
    amount DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (start, holder_kind, holder_id)
) {clustered};

-- What happened in the minute, hour or day that begins at `start`; a span of 0 is all time. The subject is a
-- version, a kind of device or a reason for refusal, or empty.
CREATE TABLE activity (
    span BIGINT NOT NULL,
    start BIGINT NOT NULL,
    measure TEXT NOT NULL,
    subject TEXT NOT NULL,
    amount BIGINT NOT NULL,
    PRIMARY KEY (span, start, measure, subject)
) {clustered};
