-- Null is no limit.
ALTER TABLE tenants ADD COLUMN device_quota BIGINT;
ALTER TABLE tenants ADD COLUMN messages_per_minute BIGINT;
CREATE UNIQUE INDEX tenants_by_name ON tenants (name);

-- A list of group ids, or null for the whole fleet. A deleted group's id stays in it, and gives nothing.
ALTER TABLE users ADD COLUMN group_ids JSON NOT NULL DEFAULT 'null';
ALTER TABLE api_keys ADD COLUMN group_ids JSON NOT NULL DEFAULT 'null';

CREATE TABLE invitations (
    id         BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant_id  BIGINT NOT NULL REFERENCES tenants,
    token_hash BYTEA NOT NULL UNIQUE,
    note       TEXT NOT NULL,
    role       TEXT NOT NULL,
    group_ids  JSON NOT NULL,
    created_by TEXT NOT NULL,
    expires_ms BIGINT NOT NULL
);

CREATE TABLE audit (
    id          BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant_id   BIGINT NOT NULL REFERENCES tenants,
    time_ms     BIGINT NOT NULL,
    actor       TEXT NOT NULL,
    action      TEXT NOT NULL,
    subject     TEXT NOT NULL,
    details     JSON NOT NULL,
    search_text TEXT NOT NULL
);
CREATE INDEX audit_by_tenant ON audit (tenant_id, id);
CREATE INDEX audit_by_age ON audit (time_ms);

CREATE TABLE device_groups (
    id        BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant_id BIGINT NOT NULL REFERENCES tenants,
    name      TEXT COLLATE "C" NOT NULL,
    UNIQUE (tenant_id, name)
);

CREATE TABLE group_members (
    group_id  BIGINT NOT NULL REFERENCES device_groups ON DELETE CASCADE,
    device_id BIGINT NOT NULL REFERENCES devices ON DELETE CASCADE,
    PRIMARY KEY (group_id, device_id)
);
CREATE INDEX group_members_by_device ON group_members (device_id);

-- An owner is a user's id, or a key's id negated.
CREATE TABLE favourites (
    owner     BIGINT NOT NULL,
    device_id BIGINT NOT NULL REFERENCES devices ON DELETE CASCADE,
    PRIMARY KEY (owner, device_id)
);
CREATE INDEX favourites_by_device ON favourites (device_id);

CREATE TABLE saved_views (
    id         BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant_id  BIGINT NOT NULL REFERENCES tenants,
    name       TEXT COLLATE "C" NOT NULL,
    definition JSON NOT NULL,
    UNIQUE (tenant_id, name)
);

CREATE TABLE dashboards (
    id         BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant_id  BIGINT NOT NULL REFERENCES tenants,
    definition JSON NOT NULL
);
CREATE INDEX dashboards_by_tenant ON dashboards (tenant_id);

-- It ends with its device, so that another of the same name is not shown.
CREATE TABLE shared_links (
    id           BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    dashboard_id BIGINT NOT NULL REFERENCES dashboards ON DELETE CASCADE,
    device_id    BIGINT REFERENCES devices ON DELETE CASCADE,
    token_hash   BYTEA NOT NULL UNIQUE,
    created_by   TEXT NOT NULL,
    created_ms   BIGINT NOT NULL
);
CREATE INDEX shared_links_by_dashboard ON shared_links (dashboard_id);
CREATE INDEX shared_links_by_device ON shared_links (device_id);

CREATE TABLE bulk_jobs (
    id         BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant_id  BIGINT NOT NULL REFERENCES tenants,
    owner      BIGINT NOT NULL,
    action     JSON NOT NULL,
    created_by TEXT NOT NULL,
    created_ms BIGINT NOT NULL,
    total      BIGINT NOT NULL,
    succeeded  BIGINT NOT NULL DEFAULT 0,
    failed     BIGINT NOT NULL DEFAULT 0
);

-- The error is null until the device has a result, and empty for a success.
CREATE TABLE bulk_results (
    job_id BIGINT NOT NULL,
    place  BIGINT NOT NULL,
    login  TEXT NOT NULL,
    error  TEXT,
    PRIMARY KEY (job_id, place)
);

CREATE TABLE connection_changes (
    id        BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    device_id BIGINT NOT NULL,
    time_ms   BIGINT NOT NULL,
    online    BOOLEAN NOT NULL,
    silent    BOOLEAN NOT NULL
);
CREATE INDEX connection_changes_by_device ON connection_changes (device_id, time_ms, id);
CREATE INDEX connection_changes_by_age ON connection_changes (time_ms);

-- Hours whose rollups lack a record. The stamp differs each time that is noted. An hour of -1 stands for all.
CREATE TABLE unrolled_hours (
    device_id BIGINT NOT NULL,
    hour_ms   BIGINT NOT NULL,
    stamp     BIGINT NOT NULL,
    PRIMARY KEY (device_id, hour_ms)
);
CREATE INDEX unrolled_hours_by_age ON unrolled_hours (hour_ms);
INSERT INTO unrolled_hours SELECT id, -1, 0 FROM devices;
