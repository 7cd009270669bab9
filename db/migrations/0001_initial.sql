-- One text for both databases. Two words in braces are replaced: "id" by an integer primary key, and
-- "clustered" by whatever stores a table in the order of its key.
--
-- Times are milliseconds of Unix time. There are no foreign keys, whose checks would lock shared parent rows
-- on every write; `muster audit` checks the references.

CREATE TABLE project (
    id {id},
    key_fingerprint TEXT NOT NULL,
    speeds TEXT NOT NULL DEFAULT '{}',
    created_at BIGINT NOT NULL
);

-- The last id given out for each table, and the revisions by which servers notice that their catalog is old.
CREATE TABLE counters (
    name TEXT PRIMARY KEY,
    value BIGINT NOT NULL
) {clustered};

INSERT INTO counters (name, value) VALUES
    ('apps', 0), ('versions', 0), ('users', 0), ('hosts', 0), ('batches', 0), ('submissions', 0), ('queues', 0),
    ('teams', 0), ('trickles', 0), ('jobs', 0), ('instances', 0), ('apps_revision', 0), ('queues_revision', 0);

CREATE TABLE platforms (
    name TEXT PRIMARY KEY,
    description TEXT NOT NULL
) {clustered};

CREATE TABLE apps (
    id {id},
    name TEXT NOT NULL UNIQUE,
    quorum BIGINT NOT NULL,
    validator TEXT NOT NULL,
    settings TEXT NOT NULL,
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
    pfc TEXT NOT NULL DEFAULT '{}',
    deprecated BOOLEAN NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE UNIQUE INDEX versions_by_identity ON versions (app_id, number, platform, plan_class);

CREATE TABLE teams (
    id {id},
    name TEXT NOT NULL UNIQUE,
    created_at BIGINT NOT NULL
);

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
    created_at BIGINT NOT NULL
);

-- Keyed hashes of each user's account key and weak key.
CREATE TABLE account_keys (
    digest TEXT PRIMARY KEY,
    user_id BIGINT NOT NULL,
    weak BOOLEAN NOT NULL
) {clustered};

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
    created_at BIGINT NOT NULL
);
CREATE UNIQUE INDEX trickles_once ON trickles (host_id, digest);
CREATE INDEX trickles_to_deliver ON trickles (host_id) WHERE NOT upward AND NOT handled;

-- The four counts cover published jobs only.
CREATE TABLE batches (
    id {id},
    app_id BIGINT NOT NULL,
    next_task BIGINT NOT NULL,
    tasks BIGINT NOT NULL DEFAULT 0,
    validated BIGINT NOT NULL DEFAULT 0,
    failed BIGINT NOT NULL DEFAULT 0,
    assimilated BIGINT NOT NULL DEFAULT 0,
    published BOOLEAN NOT NULL DEFAULT FALSE,
    broadcasts BOOLEAN NOT NULL DEFAULT FALSE,
    cancelled BOOLEAN NOT NULL DEFAULT FALSE,
    created_at BIGINT NOT NULL
);

-- One run of `submit`. Its jobs are written in many short transactions, and count only once it is published.
CREATE TABLE submissions (
    id {id},
    batch_id BIGINT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('draft', 'published', 'discarded')),
    first_job_id BIGINT NOT NULL,
    jobs BIGINT NOT NULL,
    touched_at BIGINT NOT NULL,
    fpops_estimate DOUBLE PRECISION NOT NULL,
    fpops_bound DOUBLE PRECISION,
    memory BIGINT NOT NULL,
    disk BIGINT NOT NULL,
    seconds_allowed BIGINT NOT NULL,
    traits TEXT NOT NULL,
    layout TEXT NOT NULL
);
CREATE INDEX submissions_unpublished ON submissions (touched_at) WHERE state <> 'published';
CREATE INDEX submissions_by_batch ON submissions (batch_id);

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
    canonical BIGINT,
    failures BIGINT NOT NULL DEFAULT 0,
    validate_at BIGINT,
    assimilate_at BIGINT,
    assimilated BOOLEAN NOT NULL DEFAULT FALSE,
    particulars TEXT NOT NULL
);
CREATE UNIQUE INDEX jobs_by_name ON jobs (name);
CREATE UNIQUE INDEX jobs_by_task ON jobs (batch_id, task);
CREATE INDEX jobs_to_validate ON jobs (validate_at) WHERE validate_at IS NOT NULL;
CREATE INDEX jobs_to_assimilate ON jobs (assimilate_at) WHERE assimilate_at IS NOT NULL;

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
    upload_token BIGINT,
    sent_at BIGINT,
    expires_at BIGINT,
    flops_estimate DOUBLE PRECISION,
    returned_at BIGINT,
    client_state BIGINT,
    exit_status BIGINT,
    elapsed_seconds DOUBLE PRECISION,
    cpu_seconds DOUBLE PRECISION,
    credit DOUBLE PRECISION NOT NULL DEFAULT 0,
    PRIMARY KEY (job_id, number)
) {clustered};
CREATE INDEX instances_held ON instances (host_id) WHERE state = 'in_progress';
CREATE INDEX instances_expiring ON instances (expires_at) WHERE state = 'in_progress';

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
    PRIMARY KEY (job_id, number, position)
) {clustered};

CREATE TABLE ledger (
    job_id BIGINT NOT NULL,
    number BIGINT NOT NULL,
    user_id BIGINT NOT NULL,
    host_id BIGINT NOT NULL,
    amount DOUBLE PRECISION NOT NULL CHECK (amount >= 0),
    granted_at BIGINT NOT NULL,
    PRIMARY KEY (job_id, number)
) {clustered};

-- Apart from users and hosts, so that paying credit never waits for a round that has locked a host.
CREATE TABLE credit (
    holder_kind TEXT NOT NULL,
    holder_id BIGINT NOT NULL,
    total DOUBLE PRECISION NOT NULL,
    recent DOUBLE PRECISION NOT NULL,
    updated_at BIGINT NOT NULL,
    PRIMARY KEY (holder_kind, holder_id)
) {clustered};
