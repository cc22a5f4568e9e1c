-- The process_id of the simulation that made the device. It is null for a real one.
ALTER TABLE devices ADD COLUMN simulation TEXT;
CREATE INDEX devices_by_simulation ON devices (tenant_id, simulation) WHERE simulation IS NOT NULL;

CREATE TABLE simulations (
    id         BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant_id  BIGINT NOT NULL REFERENCES tenants ON DELETE CASCADE,
    process_id TEXT NOT NULL,
    running    BOOLEAN NOT NULL,
    run        JSON NOT NULL,
    plots      JSON NOT NULL,
    UNIQUE (tenant_id, process_id)
);

CREATE TABLE twin_stories (
    simulation_id BIGINT NOT NULL REFERENCES simulations ON DELETE CASCADE,
    user_id       TEXT NOT NULL,
    events        JSON NOT NULL,
    PRIMARY KEY (simulation_id, user_id)
);

-- Entries of the journal that the Kafka output has passed over.
CREATE TABLE output_gaps (
    first_position BIGINT PRIMARY KEY,
    last_position  BIGINT NOT NULL,
    detached_ms    BIGINT NOT NULL
);
