-- What each gateway last said of its queue.
CREATE TABLE gateway_queues (
    gateway_id INTEGER PRIMARY KEY,
    watch      TEXT NOT NULL
) STRICT;

-- A queue's size over time. Peaks and sums cover the time since the sample before.
CREATE TABLE gateway_samples (
    gateway_id    INTEGER NOT NULL,
    time_ms       INTEGER NOT NULL,
    records       INTEGER NOT NULL,
    peak_records  INTEGER NOT NULL,
    peak_permille INTEGER NOT NULL,
    oldest_age_ms INTEGER NOT NULL,
    replayed      INTEGER NOT NULL,
    replay_ms     INTEGER NOT NULL,
    PRIMARY KEY (gateway_id, time_ms)
) STRICT, WITHOUT ROWID;
CREATE INDEX gateway_samples_by_age ON gateway_samples (time_ms);

-- The gateway that last told of a stream, and how many of its seqs were then open.
CREATE TABLE gateway_streams (
    device_id   INTEGER NOT NULL,
    generation  TEXT NOT NULL,
    gateway_id  INTEGER NOT NULL,
    first_ms    INTEGER NOT NULL,
    heard_ms    INTEGER NOT NULL,
    queued      INTEGER NOT NULL,
    unexplained INTEGER NOT NULL,
    PRIMARY KEY (device_id, generation)
) STRICT, WITHOUT ROWID;
CREATE INDEX gateway_streams_by_gateway ON gateway_streams (gateway_id);

-- Which seqs of a gateway's stream have their time in each quarter of an hour. With none, last_seq is 0.
CREATE TABLE stream_slots (
    device_id    INTEGER NOT NULL,
    generation   TEXT NOT NULL,
    slot_ms      INTEGER NOT NULL,
    first_seq    INTEGER NOT NULL,
    last_seq     INTEGER NOT NULL,
    repeats      INTEGER NOT NULL,
    conflicts    INTEGER NOT NULL,
    out_of_order INTEGER NOT NULL,
    bad_clocks   INTEGER NOT NULL,
    PRIMARY KEY (device_id, generation, slot_ms)
) STRICT, WITHOUT ROWID;
CREATE INDEX stream_slots_by_age ON stream_slots (slot_ms);

ALTER TABLE stream_losses ADD COLUMN first_ms INTEGER;
ALTER TABLE stream_losses ADD COLUMN last_ms INTEGER;

-- Fixed copies of reports. They outlive their gateway and retention.
CREATE TABLE report_snapshots (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id INTEGER NOT NULL REFERENCES tenants,
    summary   TEXT NOT NULL,
    report    TEXT NOT NULL
) STRICT;
