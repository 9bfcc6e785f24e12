-- Times are milliseconds since the epoch.

CREATE TABLE agents (
    id TEXT PRIMARY KEY,
    backend TEXT,
    created_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE documents (
    -- Empty for one that all agents share.
    agent TEXT NOT NULL,
    kind TEXT NOT NULL,
    text TEXT NOT NULL,
    updated_at INTEGER NOT NULL,
    PRIMARY KEY (agent, kind)
) STRICT;

CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    backend TEXT NOT NULL,
    directory TEXT NOT NULL,
    studio TEXT,
    host TEXT NOT NULL,
    conversation TEXT,
    state TEXT NOT NULL,
    note TEXT,
    started_at INTEGER NOT NULL,
    active_at INTEGER NOT NULL
) STRICT;
CREATE INDEX sessions_by_agent ON sessions (agent, active_at);

CREATE TABLE threads (
    key TEXT PRIMARY KEY,
    creator TEXT NOT NULL,
    is_closed INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;

CREATE TABLE thread_members (
    thread TEXT NOT NULL,
    member TEXT NOT NULL,
    PRIMARY KEY (thread, member)
) STRICT, WITHOUT ROWID;

CREATE TABLE letters (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sender TEXT NOT NULL,
    is_from_person INTEGER NOT NULL,
    thread TEXT,
    subject TEXT,
    content TEXT NOT NULL,
    kind TEXT NOT NULL,
    priority TEXT NOT NULL,
    metadata TEXT,
    sent_at INTEGER NOT NULL,
    expires_at INTEGER
) STRICT;
CREATE INDEX letters_by_thread ON letters (thread) WHERE thread IS NOT NULL;

CREATE TABLE deliveries (
    recipient TEXT NOT NULL,
    letter INTEGER NOT NULL REFERENCES letters,
    status TEXT NOT NULL DEFAULT 'unread',
    wakes INTEGER NOT NULL,
    -- The session whose turn has it. It is read once that turn has ended.
    offered_to TEXT,
    PRIMARY KEY (recipient, letter)
) STRICT, WITHOUT ROWID;
CREATE INDEX unread_deliveries ON deliveries (recipient, letter) WHERE status = 'unread';
