"""A first guess at the pose between two keyframes, from local features with depth."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from cogs_core.arrays import Float32, Float64
from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose
from cogs_core.registration.pyramid import INTENSITY, INVERSE_DEPTH, Pyramid
from cogs_core.registration.rectification import Warp, rectified_views

_MAX_FEATURES = 800
_RATIO = 0.9  # of the best descriptor distance to the second best
_SAME_POINT = 0.04  # metres
_SAMPLES, _HYPOTHESES = 4000, 200
_MIN_INLIERS = 8


class Features(NamedTuple):
    points: Float64  # [N, 3] in the camera frame
    descriptors: Float32  # [N, 128], of unit length


def detect_features(pyramid: Pyramid, rectify_planes: bool = True) -> Features:
    """Detect SIFT in the image and, for wide baselines, in rectified views of slanted planes."""
    camera, pixels = pyramid.levels[0]
    gray = np.rint(pixels[..., INTENSITY] * 255).astype(np.uint8)
    known = np.isfinite(pixels[..., INVERSE_DEPTH])
    sift = cv2.SIFT.create(_MAX_FEATURES, contrastThreshold=0.01)
    places, described = [np.empty((0, 2))], [np.empty((0, 128), np.float32)]
    whole = Warp(np.eye(3), (camera.width, camera.height), known)
    for homography, size, where in [
        whole,
        *(rectified_views(pyramid.levels[0]) if rectify_planes else ()),
    ]:
        image = cv2.warpPerspective(gray, homography, size, borderMode=cv2.BORDER_REPLICATE)
        mask = cv2.warpPerspective(where.view(np.uint8), homography, size, flags=cv2.INTER_NEAREST)
        keypoints, descriptors = sift.detectAndCompute(image, mask)
        if keypoints:
            found = np.array([[keypoint.pt for keypoint in keypoints]])
            places.append(cv2.perspectiveTransform(found, np.linalg.inv(homography))[0])
            described.append(np.asarray(descriptors, np.float32))
    u, v = np.concatenate(places).clip(0, [camera.width - 1, camera.height - 1]).T
    depth = 1 / pixels[np.rint(v).astype(int), np.rint(u).astype(int), INVERSE_DEPTH]
    descriptors = np.concatenate(described)
    rooted = np.sqrt(descriptors / (descriptors.sum(axis=1, keepdims=True) + 1e-6))  # RootSIFT
    return Features(camera.unproject(u, v, depth)[depth > 0], rooted[depth > 0])


def estimate_pose(source: Features, target: Features) -> Pose | None:
    """Return `target_from_source`, if enough matches agree on one."""
    return ransac(*match_features(source, target))


def match_features(source: Features, target: Features) -> tuple[Float64, Float64]:
    """Return the points [N, 3] of mutual, distinct matches, in each camera's own frame."""
    if min(len(source.points), len(target.points)) < _MIN_INLIERS:
        return np.empty((0, 3)), np.empty((0, 3))
    similarity = source.descriptors @ target.descriptors.T
    best = similarity.argmax(axis=1)
    mutual = np.flatnonzero(similarity.argmax(axis=0)[best] == np.arange(len(best)))
    ours, theirs, similarity = (
        source.points[mutual],
        target.points[best[mutual]],
        similarity[mutual],
    )
    # One point may have a descriptor in several rectified views, so the ratio test skips it.
    elsewhere = cdist(theirs, target.points) > _SAME_POINT
    first, second = similarity.max(axis=1), similarity.max(axis=1, where=elsewhere, initial=0)
    distinct = 1 - first < _RATIO**2 * (1 - second)
    return ours[distinct], theirs[distinct]


def ransac(source: Float64, target: Float64) -> Pose | None:
    """Fit `target_from_source` to matched points [N, 3], most of which may be wrong."""
    if len(source) < _MIN_INLIERS:
        return None
    tolerance = 0.02 + 0.01 * (source[:, 2] + target[:, 2])  # metres
    triples = np.random.default_rng(0).integers(len(source), size=(_SAMPLES, 3))
    # A rigid motion preserves a triangle's side lengths, which is cheaper to check than a fit.
    sides, other_sides = (
        np.linalg.norm(points[triples] - points[np.roll(triples, 1, axis=1)], axis=2)
        for points in (source, target)
    )
    rigid = (abs(sides - other_sides) < tolerance[triples]) & (sides > 2 * tolerance[triples])
    triples = triples[rigid.all(axis=1)][:_HYPOTHESES]
    if len(triples) == 0:
        return None
    hypotheses = poses.fit_rigid(target[triples], source[triples])
    moved = source @ hypotheses[:, :3, :3].swapaxes(1, 2) + hypotheses[:, None, :3, 3]
    agreeing = np.linalg.norm(moved - target, axis=2) < tolerance
    inliers = agreeing[agreeing.sum(axis=1).argmax()]
    if inliers.sum() < _MIN_INLIERS:
        return None
    return poses.fit_rigid(target[inliers], source[inliers])
