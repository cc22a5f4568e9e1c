ALTER TABLE devices ADD COLUMN access_token_hash TEXT;
-- What its gateway calls it, where that is no name that Muster allows.
ALTER TABLE devices ADD COLUMN alias TEXT;

CREATE UNIQUE INDEX devices_by_token ON devices (access_token_hash) WHERE access_token_hash IS NOT NULL;
CREATE INDEX children_by_name ON devices (via_id, name) WHERE via_id IS NOT NULL;
