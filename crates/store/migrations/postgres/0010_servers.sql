-- The server that holds the advisory lock (1836413812, 2).
CREATE TABLE leadership (
    -- Rises with each that takes the lock, so that one that was cut off knows that its memory is stale.
    term         BIGINT NOT NULL,
    is_announced BOOLEAN NOT NULL,
    -- Where followers pass connections on to. Null if it can have none.
    http         TEXT,
    consumers    TEXT,
    -- Whether it takes reports as a member of the group, so that others may too.
    is_shared    BOOLEAN NOT NULL
);
INSERT INTO leadership VALUES (0, FALSE, NULL, NULL, FALSE);

-- A slot is a session on the broker. Its follower holds the advisory lock (1836413812, 2 + slot).
CREATE TABLE followers (
    slot      BIGINT PRIMARY KEY,
    address   TEXT NOT NULL,
    -- Until the follower has gone, and the leader has unsubscribed its session.
    is_active BOOLEAN NOT NULL
);

-- What followers have to tell the leader.
CREATE TABLE relays (
    id   BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    slot BIGINT NOT NULL,
    news JSON NOT NULL
);

-- What other servers must read again. With neither a device nor a product, it is the tenants.
CREATE TABLE registry_changes (
    id          BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    device_id   BIGINT,
    product_key TEXT,
    made        TIMESTAMPTZ NOT NULL DEFAULT now()
);

CREATE FUNCTION note_registry_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM followers WHERE is_active) THEN
        RETURN NULL;
    ELSIF TG_TABLE_NAME = 'devices' THEN
        INSERT INTO registry_changes (device_id) VALUES (coalesce(NEW.id, OLD.id));
    ELSIF TG_TABLE_NAME = 'products' THEN
        INSERT INTO registry_changes (product_key) VALUES (coalesce(NEW.key, OLD.key));
    ELSE
        INSERT INTO registry_changes DEFAULT VALUES;
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER came_or_went AFTER INSERT OR DELETE ON devices FOR EACH ROW EXECUTE FUNCTION note_registry_change();
CREATE TRIGGER changed AFTER UPDATE ON devices FOR EACH ROW WHEN (OLD.desired_version = NEW.desired_version)
    EXECUTE FUNCTION note_registry_change();
CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE ON products FOR EACH ROW EXECUTE FUNCTION note_registry_change();
CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE ON tenants FOR EACH ROW EXECUTE FUNCTION note_registry_change();
