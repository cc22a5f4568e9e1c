CREATE TABLE mappings (
    id         BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    login_id   BIGINT NOT NULL UNIQUE REFERENCES devices ON DELETE CASCADE,
    name       TEXT NOT NULL,
    definition JSON NOT NULL,
    -- The devices that Zigbee2MQTT last listed.
    catalogue  JSON NOT NULL
);

-- The embedded broker's. No reference, since a message may be committed after its login is deleted.
CREATE TABLE retained (
    login_id BIGINT NOT NULL,
    topic    TEXT COLLATE "C" NOT NULL,
    -- The bytes that it counts for, and up to which it can be replaced with no count of the others.
    room     BIGINT NOT NULL,
    payload  BYTEA NOT NULL,
    PRIMARY KEY (login_id, topic)
);

-- For a device that a mapping has seen: the login, and the name in its topics if Muster does not allow that.
ALTER TABLE sightings ADD COLUMN via_id BIGINT;
ALTER TABLE sightings ADD COLUMN alias TEXT;
