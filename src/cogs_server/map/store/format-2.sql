-- What format 2 adds: all that it takes to carry on. Reading a map needs none of it.

CREATE TABLE receipts (
    digest TEXT PRIMARY KEY,  -- of a message that is stored
    robot TEXT NOT NULL,
    kind TEXT NOT NULL,
    bytes INTEGER NOT NULL
);

CREATE TABLE progress (
    keyframe INTEGER PRIMARY KEY REFERENCES keyframes,
    share REAL NOT NULL  -- of its refinement that is done, from 0 to 1
);

INSERT INTO progress
SELECT id, 1 FROM keyframes k JOIN gaussians g ON (g.segment, keyframe) = (k.segment, number)
WHERE fused_into IS NOT NULL;

CREATE TABLE notes (
    subject TEXT PRIMARY KEY,
    note TEXT NOT NULL  -- JSON
);
