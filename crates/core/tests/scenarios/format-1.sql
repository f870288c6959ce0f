-- A database as format 1 wrote it, in an outage: #1 is held with an unsent note, and #2 is being reassigned.
-- It must open in every later release, so never edit it.
PRAGMA user_version = 1;
CREATE TABLE accounts (
    repo TEXT NOT NULL,
    number INTEGER NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (repo, number)
) WITHOUT ROWID;
INSERT INTO "accounts" VALUES('acme/widgets',1,'{"title":"Task 1","queue":"default","outcome":null,"held_seconds":0,"reported":{"in":10,"out":4},"last_line_at":"2027-01-01T00:00:04Z","last_sentence":"08ca38351a298543","budget_base":0,"budget_warned":false,"fresh_budget_due":false}');
INSERT INTO "accounts" VALUES('acme/widgets',2,'{"title":"Task 2","queue":"default","outcome":null,"held_seconds":0,"reported":{"in":0,"out":0},"last_line_at":null,"last_sentence":null,"budget_base":0,"budget_warned":false,"fresh_budget_due":false}');
CREATE TABLE cache (key TEXT PRIMARY KEY, expires_at INTEGER NOT NULL, value TEXT NOT NULL);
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
INSERT INTO "claims" VALUES('acme/widgets',1,'default','held','s1',1798761602000,1798761600000,'236a471846ee08d8','in-progress',6000000001,0,1798761602000,1798762800000,1798765200000,NULL);
INSERT INTO "claims" VALUES('acme/widgets',2,'default','leaving','b',1798761604000,1798761602000,'5ad5aa773a06d754','in-progress',6000000004,0,1798761604000,1798762802000,1798765202000,NULL);
CREATE TABLE counted_requests (digest TEXT PRIMARY KEY, counted_at INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO "counted_requests" VALUES('3066a571bb3ccd55',1798761602000);
INSERT INTO "counted_requests" VALUES('f3e65e5465000ed5',1798761604000);
CREATE TABLE sessions (id TEXT PRIMARY KEY, active_at INTEGER NOT NULL, record TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "sessions" VALUES('b',1798761610000,'{"ended":false,"last_handoff":{"repo":"acme/widgets","number":2},"handed_off_this_turn":true,"met_outage":true}');
INSERT INTO "sessions" VALUES('s1',1798761604000,'{"ended":false,"handed_off_this_turn":false,"met_outage":true}');
CREATE TABLE turn_usage (
    session TEXT NOT NULL,
    model TEXT NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cached INTEGER NOT NULL,
    PRIMARY KEY (session, model)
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
INSERT INTO "usage" VALUES('acme/widgets',1,'m',15,5,0);
CREATE TABLE writes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    repo TEXT NOT NULL,
    number INTEGER NOT NULL,
    record TEXT NOT NULL,
    done_at INTEGER,
    recheck_at INTEGER
);
INSERT INTO "writes" VALUES(2,'acme/widgets',1,'{"purpose":{"kind":"note"},"queue":"default","claim":"236a471846ee08d8","session":"s1","digest":"9a528b361d80fb11","text":"Hermes: unsent","marker":{"kind":"note","id":"4b238135175dde3d"},"tried_at":"2027-01-01T00:00:18Z","url":null}',NULL,1798761708000);
INSERT INTO "writes" VALUES(3,'acme/widgets',2,'{"purpose":{"kind":"handoff","action":"reassign","assignee":"maintainer","tokens":{"in":0,"out":0},"attempts":0},"queue":"default","claim":"5ad5aa773a06d754","session":"b","digest":"12523f6b9c78c34b","text":"Hermes: reassigned to maintainer — yours · tokens 0 in / 0 out","marker":{"kind":"handoff","id":"ca848b411600b536","action":"reassign"},"tried_at":null,"url":null}',NULL,NULL);
CREATE INDEX writes_by_issue ON writes (repo, number);
CREATE INDEX open_writes ON writes (id) WHERE done_at IS NULL OR recheck_at IS NOT NULL;
