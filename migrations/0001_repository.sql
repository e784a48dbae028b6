-- The job repository, in the SQL that SQLite and PostgreSQL share.
-- Times are microseconds since 1970 in UTC. A released migration is never edited.

-- The last id given out. Launches update a row first, which puts them in a queue, and so do locks.
CREATE TABLE counter (
    name  TEXT PRIMARY KEY,
    value BIGINT NOT NULL
);
INSERT INTO counter (name, value) VALUES ('execution', 0), ('instance', 0), ('lock', 0), ('claim', 0);

-- A job with its identifying parameters. `--new` adds another with the same ones.
CREATE TABLE instance (
    id       BIGINT PRIMARY KEY,
    tenant   TEXT NOT NULL, -- here and below, empty for the operator's own
    job      TEXT NOT NULL,
    identity TEXT NOT NULL, -- the SHA-256 of those parameters and the tenant
    token    TEXT NOT NULL, -- random, so that no other repository has it
    intent   TEXT NOT NULL -- plain, new or forced: which earlier work in a database it may repeat
);
CREATE INDEX instance_by_identity ON instance (job, identity, id);

-- One attempt at an instance. Only its owner writes for it, and only until it has ended.
CREATE TABLE execution (
    id          BIGINT PRIMARY KEY,
    instance    BIGINT NOT NULL REFERENCES instance (id),
    tenant      TEXT NOT NULL,
    job         TEXT NOT NULL,
    job_file    TEXT NOT NULL,
    job_text    TEXT, -- of a tenant's job that is not published
    restartable BIGINT NOT NULL DEFAULT 1, -- 0 if the job said that it is not
    resumes     BIGINT NOT NULL DEFAULT 0, -- after how many more crashes it is queued again
    parameters  TEXT NOT NULL, -- JSON: the identifying ones, and those that were given
    owner       TEXT NOT NULL, -- random; empty while it is queued
    lease       BIGINT, -- on PostgreSQL, when the owner is given up unless it renews this
    lapsed      BIGINT NOT NULL DEFAULT 0, -- 1 if that happened, or it has had workers: they may outlive it
    writes      BIGINT NOT NULL DEFAULT 0, -- how many times the owner has recorded something
    status      TEXT NOT NULL,
    exit_status TEXT,
    error       TEXT,
    restart_at  TEXT, -- where the next execution begins, if a `stop` transition said so
    started     BIGINT NOT NULL,
    ended       BIGINT
);
CREATE INDEX execution_by_instance ON execution (instance, id);
CREATE INDEX execution_by_job ON execution (tenant, job, id);
CREATE INDEX cut_execution ON execution (tenant, job, id) WHERE status IN ('FAILED', 'STOPPED');
CREATE INDEX execution_by_tenant ON execution (tenant, id);
CREATE INDEX unended_execution ON execution (tenant, status, id) WHERE ended IS NULL;
CREATE UNIQUE INDEX one_running_execution ON execution (instance) WHERE ended IS NULL;

CREATE TABLE step_execution (
    execution   BIGINT NOT NULL REFERENCES execution (id),
    step        TEXT NOT NULL,
    resumed     BIGINT NOT NULL, -- 1 if it went on with an earlier execution's work
    partitioned BIGINT NOT NULL,
    status      TEXT NOT NULL,
    exit_status TEXT,
    error       TEXT,
    published   TEXT, -- JSON
    brief       TEXT, -- JSON: what workers need to load the job
    started     BIGINT NOT NULL,
    ended       BIGINT,
    PRIMARY KEY (execution, step)
);

-- What a restart needs. A step that is not partitioned has one part, numbered 0.
CREATE TABLE part (
    instance   BIGINT NOT NULL REFERENCES instance (id),
    step       TEXT NOT NULL,
    number     BIGINT NOT NULL,
    setup      TEXT NOT NULL, -- JSON: the plugins, settings and files that the checkpoint belongs to
    checkpoint TEXT NOT NULL, -- JSON
    PRIMARY KEY (instance, step, number)
);

-- The committed work of a part in one execution. A part that had finished before has no row.
CREATE TABLE part_execution (
    execution   BIGINT NOT NULL REFERENCES execution (id),
    step        TEXT NOT NULL,
    number      BIGINT NOT NULL,
    plugins     TEXT NOT NULL, -- JSON: which digest handled which chunks
    status      TEXT NOT NULL DEFAULT 'STARTING',
    exit_status TEXT,
    error       TEXT,
    started     BIGINT,
    ended       BIGINT,
    read        BIGINT NOT NULL DEFAULT 0,
    written     BIGINT NOT NULL DEFAULT 0,
    filtered    BIGINT NOT NULL DEFAULT 0,
    skipped     BIGINT NOT NULL DEFAULT 0,
    commits     BIGINT NOT NULL DEFAULT 0,
    rollbacks   BIGINT NOT NULL DEFAULT 0,
    offer       TEXT, -- while workers may have it: the size and the time of each input
    worker      TEXT, -- the last that has had it
    owner       TEXT, -- this and the next two are as in `execution`, while a worker has it
    lease       BIGINT,
    writes      BIGINT NOT NULL DEFAULT 0,
    claims      BIGINT NOT NULL DEFAULT 0,
    deaths      BIGINT NOT NULL DEFAULT 0, -- how many of those claims were lost
    PRIMARY KEY (execution, step, number)
);

-- Named locks and the slots of pools. A row counts only while its execution has not ended.
CREATE TABLE held_lock (
    name      TEXT NOT NULL,
    execution BIGINT NOT NULL,
    holder    TEXT NOT NULL, -- the step or worker; empty for the job itself
    mode      TEXT NOT NULL, -- exclusive, shared or slot
    PRIMARY KEY (name, execution, holder)
);

-- Skipped items that follow one another in a part share a row.
CREATE TABLE reject (
    instance BIGINT NOT NULL REFERENCES instance (id),
    step     TEXT NOT NULL,
    part     BIGINT NOT NULL,
    number   BIGINT NOT NULL, -- of the first; it counts the part's skips
    kept     BIGINT NOT NULL, -- any items after so many were rolled back
    items    TEXT NOT NULL, -- JSON: an array of what `batchbox rejects` prints
    PRIMARY KEY (instance, step, part, number)
);

CREATE TABLE log (
    execution BIGINT NOT NULL REFERENCES execution (id),
    number    BIGINT NOT NULL,
    step      TEXT NOT NULL,
    source    TEXT NOT NULL,
    time      BIGINT NOT NULL,
    level     TEXT NOT NULL,
    message   TEXT NOT NULL,
    PRIMARY KEY (execution, number)
);

-- The bytes of the plugins that were pushed or swapped in.
CREATE TABLE component (
    digest TEXT PRIMARY KEY,
    bytes  BYTEA NOT NULL
);

-- A pushed version. It never changes.
CREATE TABLE plugin (
    tenant  TEXT NOT NULL,
    name    TEXT NOT NULL,
    version TEXT NOT NULL,
    digest  TEXT NOT NULL REFERENCES component (digest),
    roles   TEXT NOT NULL, -- JSON
    size    BIGINT NOT NULL,
    pushed  BIGINT NOT NULL,
    PRIMARY KEY (tenant, name, version)
);

-- The version that a name alone means.
CREATE TABLE default_plugin (
    tenant  TEXT NOT NULL,
    name    TEXT NOT NULL,
    version TEXT NOT NULL,
    PRIMARY KEY (tenant, name)
);

-- A request that an instance use other code for the plugins of a name. The last one that stands counts.
CREATE TABLE swap (
    instance BIGINT NOT NULL REFERENCES instance (id),
    number   BIGINT NOT NULL,
    name     TEXT NOT NULL,
    version  TEXT NOT NULL,
    digest   TEXT NOT NULL,
    replaces TEXT, -- JSON, once an owner has accepted it: the digests that the job file named then
    refusal  TEXT,
    PRIMARY KEY (instance, number)
);

-- How far a tenant's execution had come, now and then.
CREATE TABLE sample (
    execution BIGINT NOT NULL REFERENCES execution (id),
    time      BIGINT NOT NULL,
    progress  TEXT NOT NULL, -- JSON
    PRIMARY KEY (execution, time)
);

CREATE TABLE worker (
    name  TEXT PRIMARY KEY,
    about TEXT NOT NULL, -- JSON
    lease BIGINT NOT NULL
);

CREATE TABLE tenant (
    name    TEXT PRIMARY KEY,
    quotas  TEXT NOT NULL, -- JSON
    created BIGINT NOT NULL
);

CREATE TABLE token (
    id      TEXT PRIMARY KEY, -- random, and no secret
    hash    TEXT NOT NULL UNIQUE, -- the SHA-256 of the secret
    tenant  TEXT NOT NULL,
    role    TEXT NOT NULL,
    label   TEXT NOT NULL,
    created BIGINT NOT NULL,
    revoked BIGINT
);

CREATE TABLE published_job (
    tenant    TEXT NOT NULL,
    name      TEXT NOT NULL,
    file      TEXT NOT NULL, -- its name, which tells its format
    text      TEXT NOT NULL,
    published BIGINT NOT NULL,
    PRIMARY KEY (tenant, name)
);

CREATE TABLE schedule (
    tenant    TEXT NOT NULL,
    name      TEXT NOT NULL,
    rule      TEXT NOT NULL, -- JSON
    next      BIGINT, -- the time that it fires for next
    execution BIGINT, -- the last that it has started
    problem   TEXT, -- why its last time started none
    PRIMARY KEY (tenant, name)
);
CREATE INDEX schedule_by_next ON schedule (next);

CREATE TABLE usage (
    tenant     TEXT NOT NULL,
    day        BIGINT NOT NULL, -- since 1970, in UTC
    executions BIGINT NOT NULL,
    items      BIGINT NOT NULL,
    cpu_micros BIGINT NOT NULL,
    PRIMARY KEY (tenant, day)
);

CREATE TABLE audit (
    tenant TEXT NOT NULL,
    time   BIGINT NOT NULL,
    who    TEXT NOT NULL,
    did    TEXT NOT NULL
);
CREATE INDEX audit_by_time ON audit (tenant, time);
