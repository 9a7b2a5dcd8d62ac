"""Before and after a solve: predicting new poses, and keeping refinement's corrections."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from cogs_core.geometry import poses
from cogs_server.map.records import Keyframe, PoseEstimate, Poses, by_segment, odometry


def predict_poses(
    keyframes: dict[int, Keyframe], placed: Mapping[int, PoseEstimate]
) -> dict[int, Poses]:
    """Return each component's solved poses, with new keyframes added by odometry.

    A new segment is a component of its own.
    """
    components = defaultdict[int, Poses](dict)
    for key, estimate in placed.items():
        components[estimate.component][key] = estimate.solved
    grown = {each.segment for each in keyframes.values() if each.id not in placed}
    for segment in by_segment(k for k in keyframes.values() if k.segment in grown).values():
        if (last := next((each for each in segment if each.id in placed), None)) is None:
            components[min(k.id for k in segment)] = {k.id: k.segment_from_camera for k in segment}
            continue
        component = components[placed[last.id].component]
        for keyframe in segment:
            if keyframe.id not in placed:
                component[keyframe.id] = component[last.id] @ odometry(last, keyframe)
            last = keyframe
    return dict(components)


def update_estimates(
    keyframes: list[Keyframe], origin: int, solved: Poses, before: Mapping[int, PoseEstimate]
) -> dict[int, PoseEstimate]:
    """Return pose estimates for keyframes of one component, in the frame of the keyframe `origin`.

    A keyframe keeps its refined offset from its solved pose. A new one keeps its solved pose
    relative to the keyframe before it.
    """
    ordered: list[int] = []
    known: list[int] = []  # indices into `ordered` of those that had an estimate
    corrected_like = []  # for each of `ordered`, an index into `known`
    for segment in by_segment(keyframes).values():
        latest = -1  # no correction
        for keyframe in segment:
            if keyframe.id in before:
                latest = len(known)
                known.append(len(ordered))
            ordered.append(keyframe.id)
            corrected_like.append(latest)
    new = poses.invert(solved[origin]) @ np.array([solved[key] for key in ordered])
    old = [(before[ordered[i]].solved, before[ordered[i]].refined) for i in known]
    old_solved, old_refined = np.reshape(old, (-1, 2, 4, 4)).swapaxes(0, 1)
    corrections = new[known] @ poses.invert(old_solved) @ old_refined @ poses.invert(new[known])
    refined = np.concatenate([corrections, np.eye(4)[None]])[corrected_like] @ new
    both = poses.rigid(np.stack([new, refined], axis=1))
    return {key: PoseEstimate(origin, *pair) for key, pair in zip(ordered, both, strict=True)}
