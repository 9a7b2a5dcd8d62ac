-- The store, format 1. Arrays are raw little-endian numbers; a pose is a 4x4 matrix of float64.

CREATE TABLE segments (
    id INTEGER PRIMARY KEY,
    robot TEXT NOT NULL,
    session TEXT NOT NULL,
    number INTEGER NOT NULL,
    UNIQUE (robot, session, number)
);

CREATE TABLE keyframes (
    id INTEGER PRIMARY KEY,
    segment INTEGER NOT NULL REFERENCES segments,
    number INTEGER NOT NULL,
    submap INTEGER NOT NULL,
    frame INTEGER NOT NULL,
    stamp REAL NOT NULL,
    segment_from_camera BLOB NOT NULL,
    lens TEXT NOT NULL,  -- JSON
    grounding TEXT NOT NULL,  -- JSON: the odometry frame, the pose in it, and which way is up
    color BLOB NOT NULL,  -- as on the wire
    depth BLOB NOT NULL,
    UNIQUE (segment, number)
);

-- By keyframe number, since a submap or a frame may arrive before its keyframe.
CREATE TABLE gaussians (
    segment INTEGER NOT NULL REFERENCES segments,
    keyframe INTEGER NOT NULL,
    fused_into INTEGER,  -- the component that these were fitted into; NULL while as received
    exposure BLOB NOT NULL,  -- 6 float32
    gaussians BLOB NOT NULL,  -- rows of 14 float32, in the keyframe's camera frame
    PRIMARY KEY (segment, keyframe)
);

CREATE TABLE frames (
    segment INTEGER NOT NULL REFERENCES segments,
    number INTEGER NOT NULL,
    stamp REAL NOT NULL,
    keyframe INTEGER,  -- NULL, like the pose, if tracking was lost
    keyframe_from_camera BLOB,
    PRIMARY KEY (segment, number)
);

CREATE TABLE descriptors (
    keyframe INTEGER NOT NULL REFERENCES keyframes,
    model TEXT NOT NULL,
    descriptor BLOB NOT NULL,  -- float32, of unit length
    PRIMARY KEY (keyframe, model)
);

CREATE TABLE constraints (
    kind TEXT NOT NULL CHECK (kind IN ('loop', 'pair')),
    source INTEGER NOT NULL REFERENCES keyframes,
    target INTEGER NOT NULL REFERENCES keyframes,
    target_from_source BLOB NOT NULL,
    information BLOB NOT NULL,  -- 6x6 float64: rotation, then translation, of the source
    PRIMARY KEY (kind, source, target)
);

CREATE TABLE placements (
    keyframe INTEGER PRIMARY KEY REFERENCES keyframes,
    component INTEGER NOT NULL REFERENCES keyframes,
    solved BLOB NOT NULL,
    refined BLOB NOT NULL
);
