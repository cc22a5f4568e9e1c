CREATE TABLE mappings (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    login_id   INTEGER NOT NULL UNIQUE REFERENCES devices ON DELETE CASCADE,
    name       TEXT NOT NULL,
    definition TEXT NOT NULL,
    -- The devices that Zigbee2MQTT last listed.
    catalogue  TEXT NOT NULL
) STRICT;

-- The embedded broker's. No reference, since a message may be committed after its login is deleted.
CREATE TABLE retained (
    login_id INTEGER NOT NULL,
    topic    TEXT NOT NULL,
    -- The bytes that it counts for, and up to which it can be replaced with no count of the others.
    room     INTEGER NOT NULL,
    payload  BLOB NOT NULL,
    PRIMARY KEY (login_id, topic)
) STRICT;

-- For a device that a mapping has seen: the login, and the name in its topics if Muster does not allow that.
ALTER TABLE sightings ADD COLUMN via_id INTEGER;
ALTER TABLE sightings ADD COLUMN alias TEXT;
