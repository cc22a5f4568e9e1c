-- What each gateway last said of its queue.
CREATE TABLE gateway_queues (
    gateway_id BIGINT PRIMARY KEY,
    watch      JSON NOT NULL
);

-- A queue's size over time. Peaks and sums cover the time since the sample before.
CREATE TABLE gateway_samples (
    gateway_id    BIGINT NOT NULL,
    time_ms       BIGINT NOT NULL,
    records       BIGINT NOT NULL,
    peak_records  BIGINT NOT NULL,
    peak_permille BIGINT NOT NULL,
    oldest_age_ms BIGINT NOT NULL,
    replayed      BIGINT NOT NULL,
    replay_ms     BIGINT NOT NULL,
    PRIMARY KEY (gateway_id, time_ms)
);
CREATE INDEX gateway_samples_by_age ON gateway_samples (time_ms);

-- The gateway that last told of a stream, and how many of its seqs were then open.
CREATE TABLE gateway_streams (
    device_id   BIGINT NOT NULL,
    generation  TEXT COLLATE "C" NOT NULL,
    gateway_id  BIGINT NOT NULL,
    first_ms    BIGINT NOT NULL,
    heard_ms    BIGINT NOT NULL,
    queued      BIGINT NOT NULL,
    unexplained BIGINT NOT NULL,
    PRIMARY KEY (device_id, generation)
);
CREATE INDEX gateway_streams_by_gateway ON gateway_streams (gateway_id);

-- Which seqs of a gateway's stream have their time in each quarter of an hour. With none, last_seq is 0.
CREATE TABLE stream_slots (
    device_id    BIGINT NOT NULL,
    generation   TEXT COLLATE "C" NOT NULL,
    slot_ms      BIGINT NOT NULL,
    first_seq    BIGINT NOT NULL,
    last_seq     BIGINT NOT NULL,
    repeats      BIGINT NOT NULL,
    conflicts    BIGINT NOT NULL,
    out_of_order BIGINT NOT NULL,
    bad_clocks   BIGINT NOT NULL,
    PRIMARY KEY (device_id, generation, slot_ms)
);
CREATE INDEX stream_slots_by_age ON stream_slots (slot_ms);

ALTER TABLE stream_losses ADD COLUMN first_ms BIGINT;
ALTER TABLE stream_losses ADD COLUMN last_ms BIGINT;

-- Fixed copies of reports. They outlive their gateway and retention.
CREATE TABLE report_snapshots (
    id        BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant_id BIGINT NOT NULL REFERENCES tenants,
    summary   JSON NOT NULL,
    report    JSON NOT NULL
);
