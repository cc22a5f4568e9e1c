CREATE TABLE firmware (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id  INTEGER NOT NULL REFERENCES tenants ON DELETE CASCADE,
    product_id INTEGER NOT NULL REFERENCES products,
    version    TEXT NOT NULL,
    notes      TEXT NOT NULL,
    size       INTEGER NOT NULL,
    sha256     TEXT NOT NULL,
    signature  TEXT,
    file       TEXT NOT NULL,
    in_bucket  INTEGER NOT NULL,
    -- A deleted image keeps its row, so that its version never means other bytes.
    deleted    INTEGER NOT NULL,
    created_ms INTEGER NOT NULL,
    created_by TEXT NOT NULL,
    UNIQUE (product_id, version)
) STRICT;
CREATE INDEX firmware_by_tenant ON firmware (tenant_id, id);

CREATE TABLE device_versions (
    device_id INTEGER PRIMARY KEY,
    version   TEXT NOT NULL,
    since_ms  INTEGER NOT NULL
) STRICT;

CREATE TABLE rollouts (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id    INTEGER NOT NULL REFERENCES tenants ON DELETE CASCADE,
    active       INTEGER NOT NULL,
    revision     INTEGER NOT NULL,
    link_key     TEXT NOT NULL,
    -- Alerts up to this id are from before it, or were accepted when it was resumed.
    alerts_after INTEGER NOT NULL,
    rollout      TEXT NOT NULL
) STRICT;
CREATE INDEX rollouts_by_tenant ON rollouts (tenant_id, id);
CREATE INDEX active_rollouts ON rollouts (id) WHERE active;

CREATE TABLE updates (
    device_id     INTEGER NOT NULL,
    rollout_id    INTEGER NOT NULL REFERENCES rollouts ON DELETE CASCADE,
    wave          INTEGER NOT NULL,
    place         INTEGER NOT NULL,
    firmware_id   INTEGER,
    to_version    TEXT NOT NULL,
    timeout_ms    INTEGER NOT NULL,
    -- Until its rollout ends.
    held          INTEGER NOT NULL,
    state         TEXT NOT NULL,
    from_version  TEXT,
    percent       INTEGER NOT NULL,
    reason        TEXT,
    attempts      INTEGER NOT NULL,
    began_install INTEGER NOT NULL,
    -- Someone has resumed the rollout in spite of this result.
    excused       INTEGER NOT NULL,
    offered_ms    INTEGER,
    changed_ms    INTEGER NOT NULL,
    -- Set exactly while the device is updating.
    due_ms        INTEGER,
    PRIMARY KEY (device_id, rollout_id)
) STRICT;
CREATE UNIQUE INDEX one_rollout_at_a_time ON updates (device_id) WHERE held;
CREATE INDEX updates_in_order ON updates (rollout_id, place);
CREATE INDEX updates_by_state ON updates (rollout_id, state, wave, excused, place);
CREATE INDEX updates_under_way ON updates (rollout_id, due_ms) WHERE due_ms IS NOT NULL;
