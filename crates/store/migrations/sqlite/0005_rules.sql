-- Set once a tenant has been given the rules that watch Muster itself, so that deleted ones stay deleted.
ALTER TABLE tenants ADD COLUMN has_rules INTEGER NOT NULL DEFAULT FALSE;

CREATE TABLE rules (
    id             INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id      INTEGER NOT NULL REFERENCES tenants ON DELETE CASCADE,
    definition     TEXT NOT NULL,
    -- Rises when the rule fires at other moments than before, which voids what is known of it.
    revision       INTEGER NOT NULL,
    -- The journal's position when this revision began.
    after_position INTEGER NOT NULL,
    -- A schedule's times up to this one are done, and the next one for devices up to this id.
    served_ms      INTEGER NOT NULL,
    served_device  INTEGER NOT NULL DEFAULT 0,
    fired_ms       INTEGER,
    fault          TEXT
) STRICT;
CREATE INDEX rules_by_tenant ON rules (tenant_id);

-- What the rules know of a device, with the journal position that it covers. The server is device 0.
CREATE TABLE rule_states (
    device_id INTEGER PRIMARY KEY,
    state     TEXT NOT NULL
) STRICT;

INSERT INTO projection_cursors SELECT 'rules', position FROM journal_head;

CREATE TABLE alerts (
    id              INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id       INTEGER NOT NULL REFERENCES tenants ON DELETE CASCADE,
    rule_id         INTEGER NOT NULL,
    rule_name       TEXT NOT NULL,
    device_id       INTEGER NOT NULL,
    is_loop         INTEGER NOT NULL,
    historical      INTEGER NOT NULL,
    severity        TEXT NOT NULL,
    state           TEXT NOT NULL,
    message         TEXT NOT NULL,
    -- Those of its rule's conditions, each between commas, for the charts to show it on.
    properties      TEXT NOT NULL,
    opened_ms       INTEGER NOT NULL,
    acknowledged_ms INTEGER,
    acknowledged_by TEXT,
    cleared_ms      INTEGER,
    cleared_by      TEXT,
    -- 0: nobody has been told; 1: the rule's channels have; 2: those of its escalation too.
    stage           INTEGER NOT NULL DEFAULT 0,
    due_ms          INTEGER,
    notes           TEXT NOT NULL DEFAULT '[]'
) STRICT;
CREATE UNIQUE INDEX active_alerts ON alerts (rule_id, device_id, is_loop) WHERE state <> 'cleared';
CREATE UNIQUE INDEX historical_alerts ON alerts (rule_id, device_id, opened_ms) WHERE historical;
CREATE INDEX active_alerts_by_tenant ON alerts (tenant_id, id) WHERE state <> 'cleared';
CREATE INDEX alerts_by_tenant ON alerts (tenant_id, id);
CREATE INDEX alerts_by_device ON alerts (device_id, id);
CREATE INDEX alerts_by_end ON alerts (cleared_ms);
CREATE INDEX alerts_by_due ON alerts (due_ms) WHERE due_ms IS NOT NULL;

CREATE TABLE silences (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id  INTEGER NOT NULL REFERENCES tenants ON DELETE CASCADE,
    rule_id    INTEGER REFERENCES rules ON DELETE CASCADE,
    product_id INTEGER,
    group_id   INTEGER REFERENCES device_groups ON DELETE CASCADE,
    device_id  INTEGER REFERENCES devices ON DELETE CASCADE,
    from_ms    INTEGER NOT NULL,
    until_ms   INTEGER NOT NULL,
    definition TEXT NOT NULL
) STRICT;
CREATE INDEX silences_by_tenant ON silences (tenant_id, until_ms);

-- Secrets are in the clear, because sending needs them.
CREATE TABLE channels (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id  INTEGER NOT NULL REFERENCES tenants ON DELETE CASCADE,
    gather_ms  INTEGER NOT NULL,
    definition TEXT NOT NULL
) STRICT;
CREATE INDEX channels_by_tenant ON channels (tenant_id);

-- They wait here to be gathered into one message for each recipient.
CREATE TABLE notices (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    channel_id INTEGER NOT NULL REFERENCES channels ON DELETE CASCADE,
    device_id  INTEGER NOT NULL,
    created_ms INTEGER NOT NULL,
    notice     TEXT NOT NULL
) STRICT;
CREATE INDEX notices_by_channel ON notices (channel_id, id);

CREATE TABLE push_key (
    pkcs8 BLOB NOT NULL
) STRICT;

CREATE TABLE push_subscriptions (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    user_id  INTEGER NOT NULL REFERENCES users ON DELETE CASCADE,
    endpoint TEXT NOT NULL UNIQUE,
    p256dh   TEXT NOT NULL,
    auth     TEXT NOT NULL
) STRICT;
CREATE INDEX push_subscriptions_by_user ON push_subscriptions (user_id);

-- The outbox, and its log. With no channel from the start, it is mail about someone's account.
CREATE TABLE deliveries (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id    INTEGER NOT NULL REFERENCES tenants ON DELETE CASCADE,
    message_id   TEXT NOT NULL,
    channel_id   INTEGER REFERENCES channels ON DELETE SET NULL,
    channel_name TEXT NOT NULL,
    recipient    TEXT NOT NULL,
    -- Of a push. Otherwise 0.
    subscription INTEGER NOT NULL,
    subject      TEXT NOT NULL,
    message      TEXT NOT NULL,
    status       TEXT NOT NULL,
    attempts     INTEGER NOT NULL DEFAULT 0,
    error        TEXT,
    created_ms   INTEGER NOT NULL,
    next_ms      INTEGER,
    finished_ms  INTEGER
) STRICT;
CREATE INDEX waiting_deliveries ON deliveries (channel_id, recipient, subscription, id) WHERE status = 'waiting';
CREATE INDEX deliveries_by_tenant ON deliveries (tenant_id, id);
CREATE INDEX deliveries_by_end ON deliveries (finished_ms);

CREATE TABLE password_resets (
    token_hash BLOB PRIMARY KEY,
    user_id    INTEGER NOT NULL REFERENCES users ON DELETE CASCADE,
    -- The user's at the time, so that any new password ends the link.
    epoch      INTEGER NOT NULL,
    expires_ms INTEGER NOT NULL
) STRICT;

CREATE INDEX stream_losses_by_age ON stream_losses (received_ms);
