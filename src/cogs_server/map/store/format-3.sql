-- What format 3 adds: a checksum as the last column of every row.
--
-- The checksum is the CRC-32 of the row's other values as a MessagePack array, with every number
-- as a float64. A row whose checksum is NULL or differs is damaged.
-- `gaussians.fused_into` may now be 0: fusion failed, and the keyframe is not an anchor.

-- Apart from their keyframe, so that damage to them spares its pose and calibration.
CREATE TABLE images (
    keyframe INTEGER PRIMARY KEY REFERENCES keyframes,
    color BLOB NOT NULL,  -- as on the wire
    depth BLOB NOT NULL,
    checksum INTEGER
);

INSERT INTO images SELECT id, color, depth, NULL FROM keyframes;

CREATE TABLE new_keyframes (
    id INTEGER PRIMARY KEY,
    segment INTEGER NOT NULL REFERENCES segments,
    number INTEGER NOT NULL,
    submap INTEGER NOT NULL,
    frame INTEGER NOT NULL,
    stamp REAL NOT NULL,
    segment_from_camera BLOB NOT NULL,
    lens TEXT NOT NULL,  -- JSON
    priors TEXT NOT NULL,  -- JSON: the odometry frame, the pose in it, and which way is up
    checksum INTEGER,
    UNIQUE (segment, number)
);

INSERT INTO new_keyframes
SELECT id, segment, number, submap, frame, stamp, segment_from_camera, lens, grounding, NULL
FROM keyframes;
DROP TABLE keyframes;
ALTER TABLE new_keyframes RENAME TO keyframes;

ALTER TABLE segments ADD COLUMN checksum INTEGER;
ALTER TABLE gaussians ADD COLUMN checksum INTEGER;
ALTER TABLE frames ADD COLUMN checksum INTEGER;
ALTER TABLE descriptors ADD COLUMN checksum INTEGER;
ALTER TABLE constraints ADD COLUMN checksum INTEGER;
ALTER TABLE placements ADD COLUMN checksum INTEGER;
ALTER TABLE receipts ADD COLUMN checksum INTEGER;
ALTER TABLE progress ADD COLUMN checksum INTEGER;
ALTER TABLE notes ADD COLUMN checksum INTEGER;

-- It tells which blocks have changed without reading them.
CREATE INDEX block_versions ON gaussians (segment, keyframe, fused_into, checksum);

-- What is derived from keyframes, and stored so that a start need not derive it again.
CREATE TABLE depths (
    keyframe INTEGER PRIMARY KEY REFERENCES keyframes,
    median REAL NOT NULL,  -- metres
    checksum INTEGER
);

CREATE TABLE verdicts (  -- of multi-view verification, on loops
    source INTEGER NOT NULL REFERENCES keyframes,
    target INTEGER NOT NULL REFERENCES keyframes,
    views INTEGER NOT NULL,  -- keyframes that the loop's two windows had
    is_rejected INTEGER NOT NULL,
    checksum INTEGER,
    PRIMARY KEY (source, target)
);
