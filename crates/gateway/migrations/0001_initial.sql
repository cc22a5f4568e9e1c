-- One device's records of one generation.
CREATE TABLE streams (
    id         INTEGER PRIMARY KEY,
    device     TEXT NOT NULL,
    generation TEXT NOT NULL,
    source     TEXT NOT NULL,
    -- The highest seq assigned.
    accepted   INTEGER NOT NULL,
    -- The wall clock when its run began, from which its records' ticks count.
    origin_ms  INTEGER NOT NULL
) STRICT;

CREATE TABLE records (
    stream      INTEGER NOT NULL,
    seq         INTEGER NOT NULL,
    -- By the monotonic clock.
    tick_ms     INTEGER NOT NULL,
    received_ms INTEGER NOT NULL,
    quality     TEXT NOT NULL,
    -- A JSON object: timestamp, properties and events, as the source gave them.
    content     TEXT NOT NULL,
    PRIMARY KEY (stream, seq)
) STRICT, WITHOUT ROWID;

CREATE TABLE losses (
    stream    INTEGER NOT NULL,
    last_seq  INTEGER NOT NULL,
    first_seq INTEGER NOT NULL,
    first_ms  INTEGER NOT NULL,
    last_ms   INTEGER NOT NULL,
    reason    TEXT NOT NULL,
    PRIMARY KEY (stream, last_seq)
) STRICT, WITHOUT ROWID;

-- The wall clock at the last start or check of the disk.
CREATE TABLE last_seen (
    time_ms INTEGER NOT NULL
) STRICT;
INSERT INTO last_seen VALUES (0);

-- Tells this queue from one that takes its place.
CREATE TABLE queue (
    id TEXT NOT NULL
) STRICT;
INSERT INTO queue VALUES (lower(hex(randomblob(8))));

PRAGMA user_version = 1;
