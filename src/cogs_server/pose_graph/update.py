"""Applying a new solution of the pose graph, while keeping refinement's corrections."""

import numpy as np

from cogs_core.geometry import poses
from cogs_server.map.records import Keyframe, PoseEstimate, Poses, by_segment


def update_estimates(
    keyframes: list[Keyframe], origin: int, solved: Poses, before: dict[int, PoseEstimate]
) -> dict[int, PoseEstimate]:
    """Return one component's pose estimates, in the frame of the keyframe `origin`.

    A keyframe keeps its refined offset from its solved pose. A new one keeps its solved pose
    relative to the keyframe before it.
    """
    frame = poses.invert(solved[origin])
    found = {}
    for segment in by_segment(keyframes).values():
        correction = np.eye(4)
        for keyframe in segment:
            pose = frame @ solved[keyframe.id]
            if old := before.get(keyframe.id):
                correction = pose @ poses.invert(old.solved) @ old.refined @ poses.invert(pose)
            found[keyframe.id] = pose, correction @ pose
    both = poses.rigid(np.array(list(found.values())))
    return {key: PoseEstimate(origin, *pair) for key, pair in zip(found, both, strict=True)}
