"""Quality of service."""

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from cogs_core.wire.pacing import MAX_WINDOW

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
MAP_UPDATES = QoSProfile(depth=8, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# Chunks and acknowledgements are best-effort, since `delivery` retransmits lost chunks.
DELIVERY = QoSProfile(depth=4 * MAX_WINDOW, reliability=ReliabilityPolicy.BEST_EFFORT)
