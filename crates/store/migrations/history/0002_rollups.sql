-- A block holds the windows of one property that fall in an hour, a day or 32 days, by level.
CREATE TABLE rollups (
    id        INTEGER PRIMARY KEY,
    device_id INTEGER NOT NULL,
    level     INTEGER NOT NULL,
    block_ms  INTEGER NOT NULL,
    property  TEXT NOT NULL,
    data      BLOB NOT NULL,
    UNIQUE (device_id, level, block_ms, property)
) STRICT;
CREATE INDEX rollups_by_age ON rollups (level, block_ms);
