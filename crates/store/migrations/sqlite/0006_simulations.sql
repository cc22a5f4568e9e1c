-- The process_id of the simulation that made the device. It is null for a real one.
ALTER TABLE devices ADD COLUMN simulation TEXT;
CREATE INDEX devices_by_simulation ON devices (tenant_id, simulation) WHERE simulation IS NOT NULL;

CREATE TABLE simulations (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id  INTEGER NOT NULL REFERENCES tenants ON DELETE CASCADE,
    process_id TEXT NOT NULL,
    running    INTEGER NOT NULL,
    run        TEXT NOT NULL,
    plots      TEXT NOT NULL,
    UNIQUE (tenant_id, process_id)
) STRICT;

CREATE TABLE twin_stories (
    simulation_id INTEGER NOT NULL REFERENCES simulations ON DELETE CASCADE,
    user_id       TEXT NOT NULL,
    events        TEXT NOT NULL,
    PRIMARY KEY (simulation_id, user_id)
) STRICT;

-- Entries of the journal that the Kafka output has passed over.
CREATE TABLE output_gaps (
    first_position INTEGER PRIMARY KEY,
    last_position  INTEGER NOT NULL,
    detached_ms    INTEGER NOT NULL
) STRICT;
