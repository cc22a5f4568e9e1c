CREATE TABLE consumers (
    id         BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant_id  BIGINT NOT NULL REFERENCES tenants,
    name       TEXT NOT NULL UNIQUE,
    definition JSON NOT NULL
);

CREATE TABLE consumer_keys (
    id          BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    consumer_id BIGINT NOT NULL REFERENCES consumers ON DELETE CASCADE,
    name        TEXT NOT NULL,
    prefix      TEXT NOT NULL,
    hash        BYTEA NOT NULL,
    created_ms  BIGINT NOT NULL
);

CREATE TABLE endpoints (
    id          BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    consumer_id BIGINT NOT NULL REFERENCES consumers ON DELETE CASCADE,
    name        TEXT NOT NULL,
    draft       JSON NOT NULL,
    -- Rises with each change of the draft.
    revision    BIGINT NOT NULL,
    -- The version that is served, if any.
    published   BIGINT,
    trial       JSON,
    UNIQUE (consumer_id, name)
);

CREATE TABLE endpoint_versions (
    endpoint_id  BIGINT NOT NULL REFERENCES endpoints ON DELETE CASCADE,
    version      BIGINT NOT NULL,
    definition   JSON NOT NULL,
    published_ms BIGINT NOT NULL,
    published_by TEXT NOT NULL,
    PRIMARY KEY (endpoint_id, version)
);

-- A row holds many requests. Failures are in a second log too, which other requests cannot crowd.
CREATE TABLE consumer_requests (
    consumer_id BIGINT NOT NULL REFERENCES consumers ON DELETE CASCADE,
    failures    BOOLEAN NOT NULL,
    last_number BIGINT NOT NULL,
    entries     JSON NOT NULL,
    PRIMARY KEY (consumer_id, failures, last_number)
);

CREATE TABLE exports (
    id          BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    consumer_id BIGINT NOT NULL REFERENCES consumers ON DELETE CASCADE,
    definition  JSON NOT NULL,
    -- Null while it is disabled.
    next_ms     BIGINT,
    -- Tries since the last time on its schedule.
    tries       BIGINT NOT NULL
);

CREATE TABLE export_runs (
    id        BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    export_id BIGINT NOT NULL REFERENCES exports ON DELETE CASCADE,
    run       JSON NOT NULL
);
CREATE INDEX export_runs_by_export ON export_runs (export_id, id);
