-- 1 if the user has accepted that side inputs have changed since the checkpoint.
ALTER TABLE execution ADD COLUMN forced BIGINT NOT NULL DEFAULT 0;

-- What a tenant's unfinished execution has loaded. An automatic restart takes over the row, and loads the same.
CREATE TABLE pinned_job (
    execution BIGINT PRIMARY KEY,
    file      TEXT NOT NULL,
    text      TEXT NOT NULL,
    plugins   TEXT NOT NULL -- JSON: the digest of each reference
);

-- How many items a worker has skipped in the partition, with those that it has not committed yet.
ALTER TABLE part_execution ADD COLUMN reserved_skips BIGINT NOT NULL DEFAULT 0;

-- When it was last stored or needed. A purge leaves recent ones, whose references may not be recorded yet.
ALTER TABLE component ADD COLUMN used BIGINT NOT NULL DEFAULT 0;

-- 1 once a chunk has committed with the new code.
ALTER TABLE swap ADD COLUMN confirmed BIGINT NOT NULL DEFAULT 0;
UPDATE swap SET confirmed = 1 WHERE replaces IS NOT NULL AND refusal IS NULL;

-- A tenant's history holds relative paths. Format version 1 stored absolute ones, below the directory of `job_file`.
CREATE TABLE tenant_prefix AS
    SELECT id AS execution, instance, rtrim(job_file, replace(job_file, '/', '')) AS prefix
    FROM execution WHERE tenant <> '';
UPDATE execution SET job_file = replace(job_file, p.prefix, ''), error = replace(error, p.prefix, '')
    FROM tenant_prefix AS p WHERE p.execution = execution.id;
UPDATE step_execution SET error = replace(error, p.prefix, ''), published = replace(published, p.prefix, '')
    FROM tenant_prefix AS p WHERE p.execution = step_execution.execution;
UPDATE part_execution SET error = replace(error, p.prefix, '')
    FROM tenant_prefix AS p WHERE p.execution = part_execution.execution AND error IS NOT NULL;
UPDATE log SET message = replace(message, p.prefix, '')
    FROM tenant_prefix AS p WHERE p.execution = log.execution AND message <> replace(message, p.prefix, '');
UPDATE reject SET items = replace(items, '"source":"' || p.prefix, '"source":"')
    FROM (SELECT DISTINCT instance, prefix FROM tenant_prefix) AS p WHERE p.instance = reject.instance;
DROP TABLE tenant_prefix;
