-- What was stored in these spans was lost with a restore. A gateway that was away at the backup has a longer one of its own.
CREATE TABLE restores (
    -- 0 for all.
    gateway_id BIGINT NOT NULL,
    from_ms    BIGINT NOT NULL,
    to_ms      BIGINT NOT NULL
);
