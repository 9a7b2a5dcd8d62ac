"""A node's process: start-up, background threads and orderly shutdown."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import rclpy
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from cogs_core.ros.names import dds_environment


class Process:
    """Ctrl-C only clears `running`, so that a node can still send and save what it holds."""

    def __init__(self) -> None:
        self.running = True
        os.environ.update(dds_environment())
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, self._stop)

    @contextmanager
    def repeating(
        self, work: Callable[[], None], first: Callable[[], None] = lambda: None
    ) -> Iterator[None]:
        """Call `work` over and over in a thread. If it fails, the process stops with its error."""
        done, failures = threading.Event(), []

        def loop() -> None:
            try:
                first()
                while not done.is_set():
                    work()
            except Exception as error:
                failures.append(error)
                self.running = False

        thread = threading.Thread(target=loop, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
        if failures:
            raise failures[0]

    @contextmanager
    def spinning(self, node: Node) -> Iterator[None]:
        executor = executor_of(node)
        with self.repeating(lambda: executor.spin_once(timeout_sec=0.2)):
            yield

    def _stop(self, number: int, frame: object) -> None:
        self.running = False
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a second Ctrl-C stops at once


def executor_of(node: Node) -> SingleThreadedExecutor:
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    return executor


def every(node: Node, seconds: float, callback: Callable[[], None]) -> None:
    """Call back by the steady clock, which runs even when simulated time does not."""
    node.create_timer(seconds, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))
