-- Tells this set of data from any other that shares a broker or an InfluxDB with it.
CREATE TABLE installation (
    token TEXT NOT NULL
) STRICT;
INSERT INTO installation VALUES (lower(hex(randomblob(4))));

-- The InfluxDB field that holds each kind of value of a property. A field never changes its type.
CREATE TABLE history_fields (
    product_key TEXT NOT NULL,
    property    TEXT NOT NULL,
    kind        TEXT NOT NULL,
    field       TEXT NOT NULL,
    PRIMARY KEY (product_key, field)
) STRICT;

-- Points that InfluxDB refused, as line protocol.
CREATE TABLE set_aside (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    device_id  INTEGER NOT NULL,
    time_ns    INTEGER NOT NULL,
    line       TEXT NOT NULL,
    reason     TEXT NOT NULL,
    refused_ms INTEGER NOT NULL,
    UNIQUE (device_id, time_ns)
) STRICT;

-- Unknown devices that have published on an external broker.
CREATE TABLE sightings (
    product_key TEXT NOT NULL,
    name        TEXT NOT NULL,
    first_ms    INTEGER NOT NULL,
    last_ms     INTEGER NOT NULL,
    messages    INTEGER NOT NULL,
    sample      BLOB NOT NULL,
    PRIMARY KEY (product_key, name)
) STRICT;

-- Logins that an external broker has still to be told about.
CREATE TABLE account_changes (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    login   TEXT NOT NULL,
    revokes INTEGER NOT NULL
) STRICT;
