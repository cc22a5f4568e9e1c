CREATE TABLE chunks (
    id        INTEGER PRIMARY KEY,
    device_id INTEGER NOT NULL,
    first_ms  INTEGER NOT NULL,
    last_ms   INTEGER NOT NULL,
    records   INTEGER NOT NULL,
    -- 0: loose records, one after another. 1: packed columns.
    format    INTEGER NOT NULL,
    data      BLOB NOT NULL
) STRICT;
CREATE INDEX chunks_by_start ON chunks (device_id, first_ms, last_ms);
CREATE INDEX chunks_by_end ON chunks (device_id, last_ms, first_ms);
CREATE INDEX loose_chunks ON chunks (device_id, records) WHERE format = 0;

-- The journal position up to which the chunks are complete.
CREATE TABLE journal_cursor (
    position INTEGER NOT NULL
) STRICT;
INSERT INTO journal_cursor VALUES (0);
