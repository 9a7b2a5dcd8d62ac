"""`cogs view`: a result, or a running server's map, in a browser."""

import os
import time
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cogs_server.export.folder import STORE
from cogs_server.map.store import Store
from cogs_tools.viewer.display import Viewer
from cogs_tools.viewer.store_follower import StoreFollower

_STORE_POLL, _LIVE_POLL = 2.0, 0.5  # seconds
_BUSY_SHARE = 0.1  # of the time, that following may take
_NO_SERVER = "No server has answered. Start one, or check ROS_DOMAIN_ID and the network."


def view(result: Path, component: int, host: str, port: int, browser: bool) -> None:
    """Serve until interrupted."""
    Store(result / STORE).close()  # a wrong folder is refused before anything listens
    viewer = Viewer(host, port)
    _serve(viewer, StoreFollower(result, component, viewer).follow, _STORE_POLL, browser)


def view_live(component: int, host: str, port: int, browser: bool) -> None:
    """Serve the map of this ROS domain's server until interrupted."""
    from rclpy.node import Node  # needs ROS

    from cogs_core.ros.process import Process
    from cogs_tools.ros.map_client import MapClient

    viewer, process = Viewer(host, port), Process()
    node = Node(f"cogs_view_{os.getpid()}", start_parameter_services=False)
    client = MapClient(node)

    def follow() -> None:
        if client.has_heard:
            viewer.show(client.map, component)
        else:
            viewer.wait(_NO_SERVER)

    with process.spinning(node):
        _serve(viewer, follow, _LIVE_POLL, browser, lambda: process.running)


def _serve(
    viewer: Viewer,
    follow: Callable[[], None],
    poll: float,
    browser: bool,
    is_running: Callable[[], bool] = lambda: True,
) -> None:
    print(f"Open {viewer.url} in a browser. Ctrl-C ends this.", flush=True)
    if browser and (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        webbrowser.open(viewer.url)
    follow_at = 0.0
    with suppress(KeyboardInterrupt):
        while is_running():
            if (start := time.monotonic()) >= follow_at:
                follow()
                follow_at = start + max(poll, (time.monotonic() - start) / _BUSY_SHARE)
            time.sleep(0.1)
    viewer.server.stop()
