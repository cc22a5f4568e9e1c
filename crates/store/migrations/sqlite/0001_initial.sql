-- Times are Unix milliseconds. AUTOINCREMENT keeps an id from ever being used twice.

CREATE TABLE tenants (
    id   INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL
) STRICT;
INSERT INTO tenants (id, name) VALUES (1, 'Default');

CREATE TABLE users (
    id            INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id     INTEGER NOT NULL REFERENCES tenants,
    username      TEXT NOT NULL UNIQUE,
    password_hash TEXT NOT NULL,
    role          TEXT NOT NULL,
    -- Rises with each new password, which ends the sessions opened under the old one.
    epoch         INTEGER NOT NULL DEFAULT 0,
    created_ms    INTEGER NOT NULL
) STRICT;

CREATE TABLE api_keys (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id  INTEGER NOT NULL REFERENCES tenants,
    name       TEXT NOT NULL,
    role       TEXT NOT NULL,
    prefix     TEXT NOT NULL,
    key_hash   BLOB NOT NULL UNIQUE,
    created_ms INTEGER NOT NULL
) STRICT;

CREATE TABLE sessions (
    id_hash    BLOB PRIMARY KEY,
    data       TEXT NOT NULL,
    expires_ms INTEGER NOT NULL
) STRICT;

CREATE TABLE setup_links (
    token_hash BLOB PRIMARY KEY,
    expires_ms INTEGER NOT NULL
) STRICT;

CREATE TABLE login_attempts (
    subject  TEXT PRIMARY KEY,
    attempts INTEGER NOT NULL,
    ends_ms  INTEGER NOT NULL
) STRICT;

CREATE TABLE products (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id INTEGER NOT NULL REFERENCES tenants,
    key       TEXT NOT NULL UNIQUE,
    model     TEXT NOT NULL,
    -- A deleted product keeps its row, so that its key is never reused.
    deleted   INTEGER NOT NULL DEFAULT FALSE
) STRICT;

CREATE TABLE devices (
    id              INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id       INTEGER NOT NULL REFERENCES tenants,
    product_id      INTEGER NOT NULL REFERENCES products,
    name            TEXT NOT NULL,
    label           TEXT NOT NULL,
    tags            TEXT NOT NULL,
    -- Name, label and tags in lower case. SQL's own lower() knows only ASCII.
    search_text     TEXT NOT NULL,
    gateway         INTEGER NOT NULL,
    via_id          INTEGER REFERENCES devices ON DELETE SET NULL,
    overrides       TEXT NOT NULL,
    disabled        INTEGER NOT NULL,
    -- In the clear, because checking an HMAC needs it.
    secret          TEXT NOT NULL,
    password_hash   BLOB NOT NULL,
    -- The journal position at which someone last changed desired state.
    desired_version INTEGER NOT NULL DEFAULT 0,
    created_ms      INTEGER NOT NULL,
    UNIQUE (product_id, name)
) STRICT;
CREATE INDEX devices_by_name ON devices (tenant_id, name, product_id);
CREATE INDEX devices_by_gateway ON devices (via_id) WHERE via_id IS NOT NULL;

-- Every gateway that a device has had, since each may still hold some of its backlog.
CREATE TABLE carriers (
    device_id  INTEGER NOT NULL REFERENCES devices ON DELETE CASCADE,
    gateway_id INTEGER NOT NULL REFERENCES devices ON DELETE CASCADE,
    PRIMARY KEY (device_id, gateway_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX carriers_by_gateway ON carriers (gateway_id);

CREATE TABLE journal_head (
    position INTEGER NOT NULL,
    bytes    INTEGER NOT NULL
) STRICT;
INSERT INTO journal_head VALUES (0, 0);

-- A block of entries per commit, keyed by the position of its last.
CREATE TABLE journal (
    last_position INTEGER PRIMARY KEY,
    format        INTEGER NOT NULL,
    entries       BLOB NOT NULL
) STRICT;

CREATE TABLE projection_cursors (
    name     TEXT PRIMARY KEY,
    position INTEGER NOT NULL
) STRICT;

-- The tables below belong to a tenant through their device. They have no foreign key to it,
-- because one device deleted at the wrong moment would then fail a whole group commit.

CREATE TABLE shadows (
    device_id INTEGER PRIMARY KEY,
    state     TEXT NOT NULL
) STRICT;

CREATE TABLE presence (
    device_id    INTEGER PRIMARY KEY,
    online       INTEGER NOT NULL,
    last_seen_ms INTEGER NOT NULL
) STRICT;

CREATE TABLE streams (
    id         INTEGER PRIMARY KEY,
    device_id  INTEGER NOT NULL,
    generation TEXT NOT NULL,
    state      TEXT NOT NULL,
    UNIQUE (device_id, generation)
) STRICT;

-- The content hashes of consecutive seqs, 8 bytes each.
CREATE TABLE stream_hashes (
    device_id  INTEGER NOT NULL,
    generation TEXT NOT NULL,
    first_seq  INTEGER NOT NULL,
    stored_ms  INTEGER NOT NULL,
    hashes     BLOB NOT NULL,
    UNIQUE (device_id, generation, first_seq)
) STRICT;
CREATE INDEX stream_hashes_by_age ON stream_hashes (stored_ms);

CREATE TABLE stream_losses (
    device_id   INTEGER NOT NULL,
    generation  TEXT NOT NULL,
    first_seq   INTEGER NOT NULL,
    last_seq    INTEGER NOT NULL,
    reason      TEXT NOT NULL,
    received_ms INTEGER NOT NULL,
    PRIMARY KEY (device_id, generation, first_seq, last_seq)
) STRICT;

CREATE TABLE stream_conflicts (
    device_id     INTEGER NOT NULL,
    generation    TEXT NOT NULL,
    seq           INTEGER NOT NULL,
    stored_hash   TEXT NOT NULL,
    received_hash TEXT NOT NULL,
    received_ms   INTEGER NOT NULL,
    PRIMARY KEY (device_id, generation, seq, received_hash)
) STRICT;

CREATE TABLE events (
    id           INTEGER PRIMARY KEY,
    device_id    INTEGER NOT NULL,
    time_ms      INTEGER NOT NULL,
    tiebreak     INTEGER NOT NULL,
    ordinal      INTEGER NOT NULL,
    -- Of its record's identity and content: a repeat lands on itself, and nothing else does.
    fingerprint  TEXT NOT NULL,
    type         TEXT NOT NULL,
    details      TEXT NOT NULL,
    UNIQUE (device_id, time_ms, tiebreak, ordinal, fingerprint)
) STRICT;
CREATE INDEX events_by_age ON events (time_ms);

CREATE TABLE rejections (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    device_id   INTEGER NOT NULL,
    received_ms INTEGER NOT NULL,
    channel     TEXT NOT NULL,
    partial     INTEGER NOT NULL,
    -- What the row counts for against the quota.
    bytes       INTEGER NOT NULL,
    reason      TEXT NOT NULL,
    payload     BLOB NOT NULL
) STRICT;
CREATE INDEX rejections_by_device ON rejections (device_id, id, bytes);

CREATE TABLE rejection_usage (
    bytes INTEGER NOT NULL
) STRICT;
INSERT INTO rejection_usage VALUES (0);

CREATE TABLE commands (
    serial      INTEGER PRIMARY KEY AUTOINCREMENT,
    id          TEXT NOT NULL UNIQUE,
    device_id   INTEGER NOT NULL,
    is_call     INTEGER NOT NULL,
    request     TEXT NOT NULL,
    status      TEXT NOT NULL,
    created_by  TEXT NOT NULL,
    created_ms  INTEGER NOT NULL,
    expires_ms  INTEGER,
    sent_ms     INTEGER,
    finished_ms INTEGER,
    result      TEXT,
    error       TEXT
) STRICT;
CREATE INDEX commands_by_device ON commands (device_id, serial);
CREATE INDEX open_calls_by_device ON commands (device_id, serial) WHERE is_call AND finished_ms IS NULL;
CREATE INDEX open_calls_by_expiry ON commands (expires_ms) WHERE is_call AND finished_ms IS NULL;
