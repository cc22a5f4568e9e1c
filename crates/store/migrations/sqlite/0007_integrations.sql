CREATE TABLE consumers (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id  INTEGER NOT NULL REFERENCES tenants,
    name       TEXT NOT NULL UNIQUE,
    definition TEXT NOT NULL
) STRICT;

CREATE TABLE consumer_keys (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    consumer_id INTEGER NOT NULL REFERENCES consumers ON DELETE CASCADE,
    name        TEXT NOT NULL,
    prefix      TEXT NOT NULL,
    hash        BLOB NOT NULL,
    created_ms  INTEGER NOT NULL
) STRICT;

CREATE TABLE endpoints (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    consumer_id INTEGER NOT NULL REFERENCES consumers ON DELETE CASCADE,
    name        TEXT NOT NULL,
    draft       TEXT NOT NULL,
    -- Rises with each change of the draft.
    revision    INTEGER NOT NULL,
    -- The version that is served, if any.
    published   INTEGER,
    trial       TEXT,
    UNIQUE (consumer_id, name)
) STRICT;

CREATE TABLE endpoint_versions (
    endpoint_id  INTEGER NOT NULL REFERENCES endpoints ON DELETE CASCADE,
    version      INTEGER NOT NULL,
    definition   TEXT NOT NULL,
    published_ms INTEGER NOT NULL,
    published_by TEXT NOT NULL,
    PRIMARY KEY (endpoint_id, version)
) STRICT;

-- A row holds many requests. Failures are in a second log too, which other requests cannot crowd.
CREATE TABLE consumer_requests (
    consumer_id INTEGER NOT NULL REFERENCES consumers ON DELETE CASCADE,
    failures    INTEGER NOT NULL,
    last_number INTEGER NOT NULL,
    entries     TEXT NOT NULL,
    PRIMARY KEY (consumer_id, failures, last_number)
) STRICT;

CREATE TABLE exports (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    consumer_id INTEGER NOT NULL REFERENCES consumers ON DELETE CASCADE,
    definition  TEXT NOT NULL,
    -- Null while it is disabled.
    next_ms     INTEGER,
    -- Tries since the last time on its schedule.
    tries       INTEGER NOT NULL
) STRICT;

CREATE TABLE export_runs (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    export_id INTEGER NOT NULL REFERENCES exports ON DELETE CASCADE,
    run       TEXT NOT NULL
) STRICT;
CREATE INDEX export_runs_by_export ON export_runs (export_id, id);
