CREATE TABLE firmware (
    id         BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant_id  BIGINT NOT NULL REFERENCES tenants ON DELETE CASCADE,
    product_id BIGINT NOT NULL REFERENCES products,
    version    TEXT NOT NULL,
    notes      TEXT NOT NULL,
    size       BIGINT NOT NULL,
    sha256     TEXT NOT NULL,
    signature  TEXT,
    file       TEXT NOT NULL,
    in_bucket  BOOLEAN NOT NULL,
    -- A deleted image keeps its row, so that its version never means other bytes.
    deleted    BOOLEAN NOT NULL,
    created_ms BIGINT NOT NULL,
    created_by TEXT NOT NULL,
    UNIQUE (product_id, version)
);
CREATE INDEX firmware_by_tenant ON firmware (tenant_id, id);

CREATE TABLE device_versions (
    device_id BIGINT PRIMARY KEY,
    version   TEXT NOT NULL,
    since_ms  BIGINT NOT NULL
);

CREATE TABLE rollouts (
    id           BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant_id    BIGINT NOT NULL REFERENCES tenants ON DELETE CASCADE,
    active       BOOLEAN NOT NULL,
    revision     BIGINT NOT NULL,
    link_key     TEXT NOT NULL,
    -- Alerts up to this id are from before it, or were accepted when it was resumed.
    alerts_after BIGINT NOT NULL,
    rollout      JSON NOT NULL
);
CREATE INDEX rollouts_by_tenant ON rollouts (tenant_id, id);
CREATE INDEX active_rollouts ON rollouts (id) WHERE active;

CREATE TABLE updates (
    device_id     BIGINT NOT NULL,
    rollout_id    BIGINT NOT NULL REFERENCES rollouts ON DELETE CASCADE,
    wave          BIGINT NOT NULL,
    place         BIGINT NOT NULL,
    firmware_id   BIGINT,
    to_version    TEXT NOT NULL,
    timeout_ms    BIGINT NOT NULL,
    -- Until its rollout ends.
    held          BOOLEAN NOT NULL,
    state         TEXT NOT NULL,
    from_version  TEXT,
    percent       BIGINT NOT NULL,
    reason        TEXT,
    attempts      BIGINT NOT NULL,
    began_install BOOLEAN NOT NULL,
    -- Someone has resumed the rollout in spite of this result.
    excused       BOOLEAN NOT NULL,
    offered_ms    BIGINT,
    changed_ms    BIGINT NOT NULL,
    -- Set exactly while the device is updating.
    due_ms        BIGINT,
    PRIMARY KEY (device_id, rollout_id)
);
CREATE UNIQUE INDEX one_rollout_at_a_time ON updates (device_id) WHERE held;
CREATE INDEX updates_in_order ON updates (rollout_id, place);
CREATE INDEX updates_by_state ON updates (rollout_id, state, wave, excused, place);
CREATE INDEX updates_under_way ON updates (rollout_id, due_ms) WHERE due_ms IS NOT NULL;
