-- Format 1. A database with no version is either empty or the Python plugin's, so make the first look like the
-- second, and both take one path.
CREATE TABLE IF NOT EXISTS claims (repo, issue_number, state, session_id, title, updated_at);
CREATE TABLE IF NOT EXISTS progress (repo, issue_number, last_posted_at, pending_prompt, pending_completion);
CREATE TABLE IF NOT EXISTS session_claims (session_id, repo, issue_number);
CREATE TABLE IF NOT EXISTS session_usage (session_id, pending_prompt, pending_completion);
ALTER TABLE claims RENAME TO python_claims;

-- Times are milliseconds since 1970 on this machine's clock. A `record` is JSON, defined by its type in `store/`.

CREATE TABLE claims (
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
    PRIMARY KEY (repo, number)
) WITHOUT ROWID;

CREATE TABLE accounts (
    repo TEXT NOT NULL,
    number INTEGER NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (repo, number)
) WITHOUT ROWID;

CREATE TABLE usage (
    repo TEXT NOT NULL,
    number INTEGER NOT NULL,
    model TEXT NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cached INTEGER NOT NULL,
    PRIMARY KEY (repo, number, model)
) WITHOUT ROWID;

CREATE TABLE turn_usage (
    session TEXT NOT NULL,
    model TEXT NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cached INTEGER NOT NULL,
    PRIMARY KEY (session, model)
) WITHOUT ROWID;

CREATE TABLE counted_requests (digest TEXT PRIMARY KEY, counted_at INTEGER NOT NULL) WITHOUT ROWID;

CREATE TABLE sessions (id TEXT PRIMARY KEY, active_at INTEGER NOT NULL, record TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE writes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    repo TEXT NOT NULL,
    number INTEGER NOT NULL,
    record TEXT NOT NULL,
    done_at INTEGER,
    recheck_at INTEGER
);
CREATE INDEX writes_by_issue ON writes (repo, number);
CREATE INDEX open_writes ON writes (id) WHERE done_at IS NULL OR recheck_at IS NOT NULL;

CREATE TABLE cache (key TEXT PRIMARY KEY, expires_at INTEGER NOT NULL, value TEXT NOT NULL);

INSERT OR IGNORE INTO claims (repo, number, queue, stage, session, bound_at, claimed_at, nonce)
SELECT lower(repo), issue_number, 'default', 'held',
    coalesce((SELECT max(b.session_id) FROM session_claims b
              WHERE b.repo = c.repo AND b.issue_number = c.issue_number
                AND c.session_id IN ('', b.session_id)), session_id),
    coalesce(unixepoch(updated_at), 0) * 1000, coalesce(unixepoch(updated_at), 0) * 1000, lower(hex(randomblob(8)))
FROM python_claims c WHERE state = 'claimed';

INSERT OR IGNORE INTO accounts
SELECT lower(repo), issue_number, json_object(
    'title', title,
    'outcome', nullif(state, 'claimed'),
    'last_line_at', (SELECT strftime('%Y-%m-%dT%H:%M:%SZ', nullif(last_posted_at, 0), 'unixepoch') FROM progress p
                     WHERE p.repo = c.repo AND p.issue_number = c.issue_number))
FROM python_claims c;

INSERT INTO usage
SELECT lower(repo), issue_number, 'unknown', sum(pending_prompt), sum(pending_completion), 0 FROM (
    SELECT repo, issue_number, pending_prompt, pending_completion FROM progress
    UNION ALL
    SELECT repo, issue_number, pending_prompt, pending_completion FROM session_usage JOIN session_claims USING (session_id)
) GROUP BY lower(repo), issue_number HAVING sum(pending_prompt + pending_completion) > 0;

INSERT INTO turn_usage
SELECT session_id, 'unknown', pending_prompt, pending_completion, 0 FROM session_usage
WHERE session_id NOT IN (SELECT session_id FROM session_claims) AND pending_prompt + pending_completion > 0;

INSERT INTO sessions SELECT session, max(bound_at), '{}' FROM claims GROUP BY session;
INSERT OR IGNORE INTO sessions SELECT session, unixepoch() * 1000, '{}' FROM turn_usage;

DROP TABLE python_claims;
DROP TABLE progress;
DROP TABLE session_claims;
DROP TABLE session_usage;
DROP TABLE IF EXISTS events;
DROP TABLE IF EXISTS token_seen;
