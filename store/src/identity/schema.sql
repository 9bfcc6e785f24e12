-- Times are milliseconds since the epoch.

CREATE TABLE agents (
    id TEXT PRIMARY KEY,
    backend TEXT,
    created_at INTEGER NOT NULL,
    -- It was made on the store's own machine, or adopted.
    is_hosted INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE documents (
    -- Empty for one that all agents share.
    agent TEXT NOT NULL,
    kind TEXT NOT NULL,
    text TEXT NOT NULL,
    updated_at INTEGER NOT NULL,
    PRIMARY KEY (agent, kind)
) STRICT;

CREATE TABLE papers (
    name TEXT PRIMARY KEY,
    author TEXT NOT NULL,
    updated_at INTEGER NOT NULL,
    text TEXT NOT NULL
) STRICT;

CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    backend TEXT NOT NULL,
    directory TEXT NOT NULL,
    studio TEXT,
    host TEXT NOT NULL,
    -- Null for the store's own.
    machine TEXT,
    conversation TEXT,
    state TEXT NOT NULL,
    note TEXT,
    started_at INTEGER NOT NULL,
    active_at INTEGER NOT NULL,
    -- When it was last reminded of its note, and the turns since it was of its decisions.
    reminded_at INTEGER,
    turns INTEGER NOT NULL DEFAULT 0,
    -- The turns that mail has started since a person last did.
    wakes INTEGER NOT NULL DEFAULT 0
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
    expires_at INTEGER,
    -- A reminder is hidden until then.
    due_at INTEGER,
    -- On whose login it was sent. Null for the host's user.
    guest TEXT
) STRICT;
CREATE INDEX reminders ON letters (due_at) WHERE due_at IS NOT NULL;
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

-- A row is never updated, and its id is never used again.
CREATE TABLE memories (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    -- Null for one that all agents share.
    agent TEXT,
    -- Null for the user.
    author TEXT,
    salience TEXT NOT NULL,
    source TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    expires_at INTEGER,
    topic_key TEXT,
    topics TEXT NOT NULL,
    topic_summary TEXT,
    summary TEXT,
    metadata TEXT,
    content TEXT NOT NULL,
    -- It is shared, and its writer had the role `member`.
    is_from_member INTEGER NOT NULL
) STRICT;
-- What a search asks of each match, in a tenth of the table's pages.
CREATE INDEX memory_traits ON memories (id, agent, salience, source, expires_at);
CREATE INDEX memories_by_salience ON memories (salience, created_at);
CREATE INDEX memories_by_age ON memories (created_at);

CREATE VIRTUAL TABLE memory_words USING fts5(
    content, summary, topics, topic_summary,
    content = memories, content_rowid = id, columnsize = 0,
    tokenize = 'porter unicode61 remove_diacritics 2'
);
-- Apart, since a search of one column still reads a word's matches in all of them.
CREATE VIRTUAL TABLE memory_keys USING fts5(
    topic_key,
    content = memories, content_rowid = id, columnsize = 0,
    tokenize = 'porter unicode61 remove_diacritics 2'
);

CREATE TABLE memory_vectors (
    memory INTEGER NOT NULL,
    model TEXT NOT NULL,
    -- A bit for each component.
    signs BLOB NOT NULL,
    -- Little-endian f32, of length one.
    vector BLOB NOT NULL,
    PRIMARY KEY (memory, model)
) STRICT;
CREATE INDEX memory_signs ON memory_vectors (model, memory, signs);
