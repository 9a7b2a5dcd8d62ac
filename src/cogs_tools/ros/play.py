"""`cogs play`: a recording on the topics of a RealSense."""

import logging
import time
from importlib import import_module
from pathlib import Path

from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import QoSProfile

from cogs_core.ros import qos
from cogs_core.ros.images import nanoseconds_of
from cogs_core.ros.process import Process
from cogs_tools.progress import progress
from cogs_tools.recordings import open_recording
from cogs_tools.recordings.recording import tell_of_problems
from cogs_tools.ros.realsense import TF_STATIC, RealSense

log = logging.getLogger(__name__)

_LONGEST_GAP = 1.0  # seconds; a jump in the stamps is not waited out
_SETTLING = 0.5  # seconds for a subscriber to match this side too


def play(source: Path, robot: str, rate: float, recorded_stamps: bool, wait: bool) -> int:
    """Publish each frame when it is due, and return how many."""
    recording = open_recording(source)
    camera, process = RealSense(robot, recording.lens), Process()
    node = Node(f"cogs_play_{robot}")
    publishers = {
        topic: node.create_publisher(
            _message_class(kind), topic, qos.LATCHED if topic == TF_STATIC else QoSProfile(depth=10)
        )
        for topic, kind in camera.types.items()
    }
    publishers.pop(TF_STATIC).publish(camera.mount())
    if wait:
        log.info("Waiting for a subscriber to %s; --no-wait skips this", camera.color)
        while process.running and not all(p.get_subscription_count() for p in publishers.values()):
            time.sleep(0.05)
        time.sleep(_SETTLING)

    count, due, last_stamp = 0, 0.0, None
    with progress(f"Playing {robot}", "frame", len(recording)) as bar:
        for _, frame in recording.frames():
            if not process.running:
                break
            now = time.monotonic()
            gap = 0 if last_stamp is None else min(max(frame.stamp - last_stamp, 0), _LONGEST_GAP)
            # A late frame is not made up for by a burst, which no camera would send.
            due, last_stamp = max(due + gap / rate, now), frame.stamp
            live = node.get_clock().now().nanoseconds + nanoseconds_of(due - now)
            stamp = nanoseconds_of(frame.stamp) if recorded_stamps else live
            messages = list(camera.messages(frame, stamp))
            time.sleep(max(due - time.monotonic(), 0))
            for topic, data in messages:
                publishers[topic].publish(data)
            count += 1
            bar.update()
    for publisher in publishers.values():
        publisher.wait_for_all_acked(Duration(seconds=2))
    tell_of_problems(robot, recording)
    return count


def _message_class(kind: str) -> object:
    module, _, name = kind.replace("/", ".").rpartition(".")
    return getattr(import_module(module), name)
