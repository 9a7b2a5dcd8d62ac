"""Quality of service."""

from rclpy.qos import DurabilityPolicy, QoSProfile

from cogs_core.wire.delivery import WINDOW

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# DDS mends the packets that are lost within a chunk, and acknowledgements cover everything else.
CHUNKS_OUT, CHUNKS_IN = QoSProfile(depth=2 * WINDOW), QoSProfile(depth=64 * WINDOW)
# Kept, since the first are sent before the robot has discovered their topic.
ACKNOWLEDGEMENTS = QoSProfile(depth=2 * WINDOW, durability=DurabilityPolicy.TRANSIENT_LOCAL)
