-- Times are Unix milliseconds. Names sort by their bytes, whatever the database's locale.
-- JSON, unlike JSONB, keeps the order of keys and takes an escaped NUL.

CREATE TABLE tenants (
    id   BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name TEXT COLLATE "C" NOT NULL
);
INSERT INTO tenants (name) VALUES ('Default');

CREATE TABLE users (
    id            BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant_id     BIGINT NOT NULL REFERENCES tenants,
    username      TEXT COLLATE "C" NOT NULL UNIQUE,
    password_hash TEXT NOT NULL,
    role          TEXT NOT NULL,
    -- Rises with each new password, which ends the sessions opened under the old one.
    epoch         BIGINT NOT NULL DEFAULT 0,
    created_ms    BIGINT NOT NULL
);

CREATE TABLE api_keys (
    id         BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant_id  BIGINT NOT NULL REFERENCES tenants,
    name       TEXT COLLATE "C" NOT NULL,
    role       TEXT NOT NULL,
    prefix     TEXT NOT NULL,
    key_hash   BYTEA NOT NULL UNIQUE,
    created_ms BIGINT NOT NULL
);

CREATE TABLE sessions (
    id_hash    BYTEA PRIMARY KEY,
    data       TEXT NOT NULL,
    expires_ms BIGINT NOT NULL
);

CREATE TABLE setup_links (
    token_hash BYTEA PRIMARY KEY,
    expires_ms BIGINT NOT NULL
);

CREATE TABLE login_attempts (
    subject  TEXT PRIMARY KEY,
    attempts BIGINT NOT NULL,
    ends_ms  BIGINT NOT NULL
);

CREATE TABLE products (
    id        BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant_id BIGINT NOT NULL REFERENCES tenants,
    key       TEXT COLLATE "C" NOT NULL UNIQUE,
    model     JSON NOT NULL,
    -- A deleted product keeps its row, so that its key is never reused.
    deleted   BOOLEAN NOT NULL DEFAULT FALSE
);

CREATE TABLE devices (
    id              BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant_id       BIGINT NOT NULL REFERENCES tenants,
    product_id      BIGINT NOT NULL REFERENCES products,
    name            TEXT COLLATE "C" NOT NULL,
    label           TEXT NOT NULL,
    tags            JSON NOT NULL,
    -- Name, label and tags in lower case. SQL's own lower() knows only ASCII.
    search_text     TEXT NOT NULL,
    gateway         BOOLEAN NOT NULL,
    via_id          BIGINT REFERENCES devices ON DELETE SET NULL,
    overrides       JSON NOT NULL,
    disabled        BOOLEAN NOT NULL,
    -- In the clear, because checking an HMAC needs it.
    secret          TEXT NOT NULL,
    password_hash   BYTEA NOT NULL,
    -- The journal position at which someone last changed desired state.
    desired_version BIGINT NOT NULL DEFAULT 0,
    created_ms      BIGINT NOT NULL,
    UNIQUE (product_id, name)
);
CREATE INDEX devices_by_name ON devices (tenant_id, name, product_id);
CREATE INDEX devices_by_gateway ON devices (via_id) WHERE via_id IS NOT NULL;

-- Every gateway that a device has had, since each may still hold some of its backlog.
CREATE TABLE carriers (
    device_id  BIGINT NOT NULL REFERENCES devices ON DELETE CASCADE,
    gateway_id BIGINT NOT NULL REFERENCES devices ON DELETE CASCADE,
    PRIMARY KEY (device_id, gateway_id)
);
CREATE INDEX carriers_by_gateway ON carriers (gateway_id);

CREATE TABLE journal_head (
    position BIGINT NOT NULL,
    bytes    BIGINT NOT NULL
);
INSERT INTO journal_head VALUES (0, 0);

-- A block of entries per commit, keyed by the position of its last.
CREATE TABLE journal (
    last_position BIGINT PRIMARY KEY,
    format        BIGINT NOT NULL,
    entries       BYTEA NOT NULL
);
-- Blocks live for seconds, so compressing them would only slow the commit.
ALTER TABLE journal ALTER entries SET STORAGE EXTERNAL;

CREATE TABLE projection_cursors (
    name     TEXT COLLATE "C" PRIMARY KEY,
    position BIGINT NOT NULL
);

-- The tables below belong to a tenant through their device. They have no foreign key to it,
-- because one device deleted at the wrong moment would then fail a whole group commit.

CREATE TABLE shadows (
    device_id BIGINT PRIMARY KEY,
    state     JSON NOT NULL
);

CREATE TABLE presence (
    device_id    BIGINT PRIMARY KEY,
    online       BOOLEAN NOT NULL,
    last_seen_ms BIGINT NOT NULL
);

CREATE TABLE streams (
    id         BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    device_id  BIGINT NOT NULL,
    generation TEXT COLLATE "C" NOT NULL,
    state      JSON NOT NULL,
    UNIQUE (device_id, generation)
);

-- The content hashes of consecutive seqs, 8 bytes each.
CREATE TABLE stream_hashes (
    device_id  BIGINT NOT NULL,
    generation TEXT COLLATE "C" NOT NULL,
    first_seq  BIGINT NOT NULL,
    stored_ms  BIGINT NOT NULL,
    hashes     BYTEA NOT NULL,
    UNIQUE (device_id, generation, first_seq)
);
CREATE INDEX stream_hashes_by_age ON stream_hashes (stored_ms);

CREATE TABLE stream_losses (
    device_id   BIGINT NOT NULL,
    generation  TEXT COLLATE "C" NOT NULL,
    first_seq   BIGINT NOT NULL,
    last_seq    BIGINT NOT NULL,
    reason      TEXT NOT NULL,
    received_ms BIGINT NOT NULL,
    PRIMARY KEY (device_id, generation, first_seq, last_seq)
);

CREATE TABLE stream_conflicts (
    device_id     BIGINT NOT NULL,
    generation    TEXT COLLATE "C" NOT NULL,
    seq           BIGINT NOT NULL,
    stored_hash   TEXT NOT NULL,
    received_hash TEXT NOT NULL,
    received_ms   BIGINT NOT NULL,
    PRIMARY KEY (device_id, generation, seq, received_hash)
);

CREATE TABLE events (
    id           BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    device_id    BIGINT NOT NULL,
    time_ms      BIGINT NOT NULL,
    tiebreak     BIGINT NOT NULL,
    ordinal      BIGINT NOT NULL,
    -- Of its record's identity and content: a repeat lands on itself, and nothing else does.
    fingerprint  TEXT NOT NULL,
    type         TEXT NOT NULL,
    details      JSON NOT NULL,
    UNIQUE (device_id, time_ms, tiebreak, ordinal, fingerprint)
);
CREATE INDEX events_by_age ON events (time_ms);

CREATE TABLE rejections (
    id          BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    device_id   BIGINT NOT NULL,
    received_ms BIGINT NOT NULL,
    channel     TEXT NOT NULL,
    partial     BOOLEAN NOT NULL,
    -- What the row counts for against the quota.
    bytes       BIGINT NOT NULL,
    reason      TEXT NOT NULL,
    payload     BYTEA NOT NULL
);
CREATE INDEX rejections_by_device ON rejections (device_id, id, bytes);

CREATE TABLE rejection_usage (
    bytes BIGINT NOT NULL
);
INSERT INTO rejection_usage VALUES (0);

CREATE TABLE commands (
    serial      BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id          TEXT NOT NULL UNIQUE,
    device_id   BIGINT NOT NULL,
    is_call     BOOLEAN NOT NULL,
    request     JSON NOT NULL,
    status      TEXT NOT NULL,
    created_by  TEXT NOT NULL,
    created_ms  BIGINT NOT NULL,
    expires_ms  BIGINT,
    sent_ms     BIGINT,
    finished_ms BIGINT,
    result      JSON,
    error       JSON
);
CREATE INDEX commands_by_device ON commands (device_id, serial);
CREATE INDEX open_calls_by_device ON commands (device_id, serial) WHERE is_call AND finished_ms IS NULL;
CREATE INDEX open_calls_by_expiry ON commands (expires_ms) WHERE is_call AND finished_ms IS NULL;

-- Tells this set of data from any other that shares a broker or an InfluxDB with it.
CREATE TABLE installation (
    token TEXT NOT NULL
);
INSERT INTO installation VALUES (left(gen_random_uuid()::text, 8));

-- The InfluxDB field that holds each kind of value of a property. A field never changes its type.
CREATE TABLE history_fields (
    product_key TEXT NOT NULL,
    property    TEXT NOT NULL,
    kind        TEXT NOT NULL,
    field       TEXT NOT NULL,
    PRIMARY KEY (product_key, field)
);

-- Points that InfluxDB refused, as line protocol.
CREATE TABLE set_aside (
    id         BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    device_id  BIGINT NOT NULL,
    time_ns    BIGINT NOT NULL,
    line       TEXT NOT NULL,
    reason     TEXT NOT NULL,
    refused_ms BIGINT NOT NULL,
    UNIQUE (device_id, time_ns)
);

-- Unknown devices that have published on an external broker.
CREATE TABLE sightings (
    product_key TEXT COLLATE "C" NOT NULL,
    name        TEXT COLLATE "C" NOT NULL,
    first_ms    BIGINT NOT NULL,
    last_ms     BIGINT NOT NULL,
    messages    BIGINT NOT NULL,
    sample      BYTEA NOT NULL,
    PRIMARY KEY (product_key, name)
);

-- Logins that an external broker has still to be told about.
CREATE TABLE account_changes (
    id      BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    login   TEXT COLLATE "C" NOT NULL,
    revokes BOOLEAN NOT NULL
);
