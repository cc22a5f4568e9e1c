-- Null is no limit.
ALTER TABLE tenants ADD COLUMN device_quota INTEGER;
ALTER TABLE tenants ADD COLUMN messages_per_minute INTEGER;
CREATE UNIQUE INDEX tenants_by_name ON tenants (name);

-- A list of group ids, or null for the whole fleet. A deleted group's id stays in it, and gives nothing.
ALTER TABLE users ADD COLUMN group_ids TEXT NOT NULL DEFAULT 'null';
ALTER TABLE api_keys ADD COLUMN group_ids TEXT NOT NULL DEFAULT 'null';

CREATE TABLE invitations (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id  INTEGER NOT NULL REFERENCES tenants,
    token_hash BLOB NOT NULL UNIQUE,
    note       TEXT NOT NULL,
    role       TEXT NOT NULL,
    group_ids  TEXT NOT NULL,
    created_by TEXT NOT NULL,
    expires_ms INTEGER NOT NULL
) STRICT;

CREATE TABLE audit (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id   INTEGER NOT NULL REFERENCES tenants,
    time_ms     INTEGER NOT NULL,
    actor       TEXT NOT NULL,
    action      TEXT NOT NULL,
    subject     TEXT NOT NULL,
    details     TEXT NOT NULL,
    search_text TEXT NOT NULL
) STRICT;
CREATE INDEX audit_by_tenant ON audit (tenant_id, id);
CREATE INDEX audit_by_age ON audit (time_ms);

CREATE TABLE device_groups (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id INTEGER NOT NULL REFERENCES tenants,
    name      TEXT NOT NULL,
    UNIQUE (tenant_id, name)
) STRICT;

CREATE TABLE group_members (
    group_id  INTEGER NOT NULL REFERENCES device_groups ON DELETE CASCADE,
    device_id INTEGER NOT NULL REFERENCES devices ON DELETE CASCADE,
    PRIMARY KEY (group_id, device_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX group_members_by_device ON group_members (device_id);

-- An owner is a user's id, or a key's id negated.
CREATE TABLE favourites (
    owner     INTEGER NOT NULL,
    device_id INTEGER NOT NULL REFERENCES devices ON DELETE CASCADE,
    PRIMARY KEY (owner, device_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX favourites_by_device ON favourites (device_id);

CREATE TABLE saved_views (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id  INTEGER NOT NULL REFERENCES tenants,
    name       TEXT NOT NULL,
    definition TEXT NOT NULL,
    UNIQUE (tenant_id, name)
) STRICT;

CREATE TABLE dashboards (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id  INTEGER NOT NULL REFERENCES tenants,
    definition TEXT NOT NULL
) STRICT;
CREATE INDEX dashboards_by_tenant ON dashboards (tenant_id);

-- It ends with its device, so that another of the same name is not shown.
CREATE TABLE shared_links (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    dashboard_id INTEGER NOT NULL REFERENCES dashboards ON DELETE CASCADE,
    device_id    INTEGER REFERENCES devices ON DELETE CASCADE,
    token_hash   BLOB NOT NULL UNIQUE,
    created_by   TEXT NOT NULL,
    created_ms   INTEGER NOT NULL
) STRICT;
CREATE INDEX shared_links_by_dashboard ON shared_links (dashboard_id);
CREATE INDEX shared_links_by_device ON shared_links (device_id);

CREATE TABLE bulk_jobs (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id  INTEGER NOT NULL REFERENCES tenants,
    owner      INTEGER NOT NULL,
    action     TEXT NOT NULL,
    created_by TEXT NOT NULL,
    created_ms INTEGER NOT NULL,
    total      INTEGER NOT NULL,
    succeeded  INTEGER NOT NULL DEFAULT 0,
    failed     INTEGER NOT NULL DEFAULT 0
) STRICT;

-- The error is null until the device has a result, and empty for a success.
CREATE TABLE bulk_results (
    job_id INTEGER NOT NULL,
    place  INTEGER NOT NULL,
    login  TEXT NOT NULL,
    error  TEXT,
    PRIMARY KEY (job_id, place)
) STRICT, WITHOUT ROWID;

CREATE TABLE connection_changes (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    device_id INTEGER NOT NULL,
    time_ms   INTEGER NOT NULL,
    online    INTEGER NOT NULL,
    silent    INTEGER NOT NULL
) STRICT;
CREATE INDEX connection_changes_by_device ON connection_changes (device_id, time_ms, id);
CREATE INDEX connection_changes_by_age ON connection_changes (time_ms);

-- Hours whose rollups lack a record. The stamp differs each time that is noted. An hour of -1 stands for all.
CREATE TABLE unrolled_hours (
    device_id INTEGER NOT NULL,
    hour_ms   INTEGER NOT NULL,
    stamp     INTEGER NOT NULL,
    PRIMARY KEY (device_id, hour_ms)
) STRICT, WITHOUT ROWID;
CREATE INDEX unrolled_hours_by_age ON unrolled_hours (hour_ms);
INSERT INTO unrolled_hours SELECT id, -1, 0 FROM devices;
