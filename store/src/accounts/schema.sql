-- Times are milliseconds since the epoch. A secret is kept as its public id and its SHA-256.

CREATE TABLE users (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    -- Only the host's user has none.
    email TEXT UNIQUE
) STRICT;

CREATE TABLE workspaces (
    id TEXT PRIMARY KEY,
    slug TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    kind TEXT NOT NULL,
    description TEXT,
    is_archived INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE members (
    workspace TEXT NOT NULL REFERENCES workspaces,
    user INTEGER NOT NULL REFERENCES users,
    role TEXT NOT NULL,
    PRIMARY KEY (user, workspace)
) STRICT;

CREATE TABLE tokens (
    id TEXT PRIMARY KEY,
    digest BLOB NOT NULL,
    user INTEGER NOT NULL REFERENCES users,
    label TEXT NOT NULL,
    -- Both are set for a program's, and neither for a person's.
    workspace TEXT REFERENCES workspaces,
    role TEXT,
    created_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT;

CREATE TABLE links (
    id TEXT PRIMARY KEY,
    digest BLOB NOT NULL,
    -- Whom it signs in or, for an invitation, who made it.
    user INTEGER NOT NULL REFERENCES users,
    -- All three are set for an invitation.
    email TEXT,
    workspace TEXT REFERENCES workspaces,
    role TEXT,
    expires_at INTEGER NOT NULL,
    UNIQUE (workspace, email)
) STRICT;

CREATE TABLE settings (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT;

INSERT INTO workspaces (id, slug, name, kind) VALUES ('personal', 'personal', 'Personal', 'personal');
