import numpy as np
import pytest

from cogs_core.geometry import poses
from cogs_core.wire.messages import OdometryPriors
from cogs_server.map.components import Component
from cogs_server.map.frame_tree import FrameTree, locate_robots
from cogs_server.map.records import Keyframe, PoseEstimate
from simulated import LENS

TRUTH, ODOM = poses.from_twist(np.random.default_rng(0).normal(size=(2, 40, 6)))
WORLDS = poses.from_twist(np.random.default_rng(1).normal(size=(40, 6)))


def keyframe(key, robot, session="s", external=False, gravity=True):
    up = TRUTH[key, 2, :3] if gravity else TRUTH[key, 0, :3]
    pose = poses.to_tum(ODOM[key]).tolist()
    priors = OdometryPriors(f"{robot}/odom", pose, external, up.tolist(), gravity)
    return Keyframe(key, robot, session, 0, key, 0, key, key, np.eye(4), LENS, priors)


def component(*keyframes, world=0):
    placed = {
        k.id: PoseEstimate(keyframes[0].id, np.eye(4), WORLDS[world] @ TRUTH[k.id])
        for k in keyframes
    }
    return Component(keyframes[0].id, list(keyframes), placed)


@pytest.mark.parametrize(("gravity", "axis"), [(True, 2), (False, 0)])
def test_z_is_up_by_gravity_if_any_robot_has_it_and_else_by_the_mount(gravity, axis):
    both = [keyframe(1, "a", gravity=False), keyframe(2, "b", gravity=gravity)]
    (published,) = FrameTree("map").arrange([component(*both)])
    np.testing.assert_allclose(published.poses_of(both)[:, 2, :3], TRUTH[1:3, axis, :3], atol=1e-9)


def test_the_map_holds_still_when_it_is_joined_to_an_older_component():
    frame_tree, old, ours = FrameTree("map"), keyframe(1, "a"), [keyframe(2, "b"), keyframe(3, "b")]
    before = frame_tree.arrange([component(old), component(*ours, world=1)])
    assert [each.frame for each in before] == ["map", "unjoined_1"]
    (after,) = frame_tree.arrange([component(old, *ours, world=2)])
    np.testing.assert_allclose(after.poses_of(ours), before[0].poses_of(ours), atol=1e-9)


@pytest.mark.parametrize(("count", "owner"), [(5, "a"), (20, "b")])
def test_only_a_much_larger_component_takes_the_map_frame(count, owner):
    frame_tree, first = FrameTree("map"), component(keyframe(1, "a"))
    frame_tree.arrange([first])
    published = frame_tree.arrange(
        [first, component(*(keyframe(2 + i, "b") for i in range(count)))]
    )
    assert published[0].component.robots == [owner]


@pytest.mark.parametrize(
    ("later", "frame", "key"),
    [
        ({}, "unjoined_3", 3),
        ({"external": True}, "map", 2),
        ({"external": True, "session": "t"}, "unjoined_3", 3),
    ],
)
def test_a_lost_robot_stays_in_the_map_only_on_unbroken_wheel_odometry(later, frame, key):
    external = later.get("external", False)
    mapped = component(keyframe(1, "a", external=external), keyframe(2, "a", external=external))
    where = locate_robots(FrameTree("map").arrange([mapped, component(keyframe(3, "a", **later))]))[
        "a"
    ]
    assert (where.published.frame, where.keyframe.id) == (frame, key)
    expected = where.published.poses_of([where.keyframe])[0]
    np.testing.assert_allclose(where.frame_from_odom @ ODOM[key], expected, atol=1e-9)
