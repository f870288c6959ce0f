-- The Python plugin's format: #2 is claimed by `old`, with 1,000 / 200 and 30 / 4 tokens unreported; #1 is finished.
CREATE TABLE claims (
    repo TEXT NOT NULL, issue_number INTEGER NOT NULL, state TEXT NOT NULL, session_id TEXT NOT NULL DEFAULT '',
    generation INTEGER NOT NULL, title TEXT NOT NULL DEFAULT '', updated_at TEXT NOT NULL, PRIMARY KEY (repo, issue_number)
);
CREATE TABLE events (dedupe_key TEXT PRIMARY KEY, kind TEXT NOT NULL, created_at TEXT NOT NULL);
CREATE TABLE progress (
    repo TEXT NOT NULL, issue_number INTEGER NOT NULL, last_posted_at REAL NOT NULL DEFAULT 0,
    last_hash TEXT NOT NULL DEFAULT '', pending_prompt INTEGER NOT NULL DEFAULT 0,
    pending_completion INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (repo, issue_number)
);
CREATE TABLE session_claims (session_id TEXT PRIMARY KEY, repo TEXT NOT NULL, issue_number INTEGER NOT NULL);
CREATE TABLE session_usage (
    session_id TEXT PRIMARY KEY, pending_prompt INTEGER NOT NULL DEFAULT 0, pending_completion INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE token_seen (api_request_id TEXT PRIMARY KEY);

INSERT INTO claims VALUES
    ('Acme/Widgets', 1, 'closed', 'old', 1, 'Task 1', '2026-12-31T20:00:00+00:00'),
    ('Acme/Widgets', 2, 'claimed', 'old', 1, 'Task 2', '2026-12-31T22:00:00+00:00');
INSERT INTO events VALUES ('claim:Acme/Widgets#2:00ff', 'claim', '2026-12-31T22:00:00+00:00');
INSERT INTO progress VALUES ('Acme/Widgets', 2, 1798758000.5, '00ff', 1000, 200);
INSERT INTO session_claims VALUES ('old', 'Acme/Widgets', 2);
INSERT INTO session_usage VALUES ('old', 30, 4), ('unbound', 7, 7);
INSERT INTO token_seen VALUES ('old:turn:api:1');
