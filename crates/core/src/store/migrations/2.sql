-- Format 2. What is kept about an issue is filed under its forge's host too, since two forges can both have an
-- acme/widgets#1. Format 1 did not record the host, so its rows get a blank one here, and `hosts.rs` fills it in.

CREATE TABLE unconfirmed_host (host TEXT NOT NULL);
INSERT INTO unconfirmed_host VALUES ('');

CREATE TABLE new_claims (
    repo TEXT NOT NULL,
    number INTEGER NOT NULL,
    queue TEXT NOT NULL,
    stage TEXT NOT NULL,
    session TEXT,
    bound_at INTEGER NOT NULL,
    claimed_at INTEGER NOT NULL,
    nonce TEXT NOT NULL,
    label TEXT,
    comment_id INTEGER,
    attempts INTEGER NOT NULL DEFAULT 0,
    looked_at INTEGER NOT NULL DEFAULT 0,
    renew_at INTEGER NOT NULL DEFAULT 0,
    expires_at INTEGER NOT NULL DEFAULT 0,
    status TEXT,
    record TEXT NOT NULL,
    host TEXT NOT NULL,
    PRIMARY KEY (host, repo, number)
) WITHOUT ROWID;
INSERT INTO new_claims SELECT *, '{}', '' FROM claims;
DROP TABLE claims;
ALTER TABLE new_claims RENAME TO claims;

CREATE TABLE new_accounts (
    repo TEXT NOT NULL,
    number INTEGER NOT NULL,
    record TEXT NOT NULL,
    host TEXT NOT NULL,
    PRIMARY KEY (host, repo, number)
) WITHOUT ROWID;
INSERT INTO new_accounts SELECT *, '' FROM accounts;
DROP TABLE accounts;
ALTER TABLE new_accounts RENAME TO accounts;

-- `cost` is in millionths of a dollar, and `unpriced` counts the tokens that it leaves out. There is a row for each
-- hour since 1970 in which the model was called, and `at` is the last such call. Format 1 knew neither price nor time.
CREATE TABLE new_usage (
    repo TEXT NOT NULL,
    number INTEGER NOT NULL,
    model TEXT NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cached INTEGER NOT NULL,
    cost INTEGER NOT NULL,
    unpriced INTEGER NOT NULL,
    host TEXT NOT NULL,
    hour INTEGER NOT NULL,
    at INTEGER NOT NULL,
    PRIMARY KEY (host, repo, number, model, hour)
) WITHOUT ROWID;
INSERT INTO new_usage SELECT *, 0, input + output, '', 0, 0 FROM usage;
DROP TABLE usage;
ALTER TABLE new_usage RENAME TO usage;

ALTER TABLE writes ADD COLUMN host TEXT NOT NULL DEFAULT '';

ALTER TABLE turn_usage ADD COLUMN cost INTEGER NOT NULL DEFAULT 0;
ALTER TABLE turn_usage ADD COLUMN unpriced INTEGER NOT NULL DEFAULT 0;
UPDATE turn_usage SET unpriced = input + output;
-- For a subagent's tokens: the session that it works for.
ALTER TABLE turn_usage ADD COLUMN parent TEXT;

-- Issues on which the forge keeps failing.
CREATE TABLE setbacks (
    repo TEXT NOT NULL,
    number INTEGER NOT NULL,
    record TEXT NOT NULL,
    failed_at INTEGER NOT NULL,
    host TEXT NOT NULL,
    PRIMARY KEY (host, repo, number)
) WITHOUT ROWID;

-- Issues whose last claim has ended, and whose marker may lack some of what that claim used.
CREATE TABLE late_bills (
    repo TEXT NOT NULL,
    number INTEGER NOT NULL,
    host TEXT NOT NULL,
    since INTEGER NOT NULL,
    PRIMARY KEY (host, repo, number)
) WITHOUT ROWID;

-- Every write to a forge, and the decisions that led to it or to none. The `result` of a write is null while it is
-- under way, and stays so if the process dies. The number 0 stands for the whole queue.
CREATE TABLE journal (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at INTEGER NOT NULL,
    host TEXT NOT NULL,
    repo TEXT NOT NULL,
    number INTEGER NOT NULL,
    caller TEXT NOT NULL,
    why TEXT NOT NULL,
    change TEXT NOT NULL,
    result TEXT,
    is_decision INTEGER NOT NULL DEFAULT 0,
    -- For a write that was repeated with the same result.
    times INTEGER NOT NULL DEFAULT 1,
    last_at INTEGER NOT NULL
);
CREATE INDEX journal_by_issue ON journal (repo, number);

-- What is still to be delivered. No id is used twice, since a receipt on the disk may name it.
CREATE TABLE news (id INTEGER PRIMARY KEY AUTOINCREMENT, at INTEGER NOT NULL, host TEXT NOT NULL, record TEXT NOT NULL);
