"""`cogs convert`: a recording as the rosbag2 that a RealSense would have made."""

from pathlib import Path
from tempfile import TemporaryDirectory

from rosbags.interfaces import (
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.rosbag2 import StoragePlugin, Writer

from cogs_core.errors import InputError
from cogs_core.ros.images import nanoseconds_of
from cogs_server.export.result import write_trajectory
from cogs_tools.evaluation.truth import read_truth
from cogs_tools.progress import progress
from cogs_tools.recordings import open_recording
from cogs_tools.recordings.recording import Recording, tell_of_problems
from cogs_tools.ros.realsense import TF_STATIC, TYPESTORE, RealSense

_NEVER = QosTime(0, 0)
_LATCHED = Qos(
    QosHistory.KEEP_LAST, 1, QosReliability.RELIABLE, QosDurability.TRANSIENT_LOCAL,
    _NEVER, _NEVER, QosLiveliness.AUTOMATIC, _NEVER, False,
)  # fmt: skip


def convert(source: Path, out: Path, robot: str) -> int:
    """Write the folder `out`, and return the number of frames."""
    recording = open_recording(source)
    camera = RealSense(robot, recording.lens)
    if out.exists():
        raise InputError(f"{out} already exists. Choose another --out.")
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".unfinished-", dir=out.parent) as temporary:
        staging = Path(temporary) / out.name
        _write(recording, camera, staging)
        if truth := read_truth(recording):
            write_trajectory(staging / "groundtruth.txt", *truth)
        staging.rename(out)
    tell_of_problems(robot, recording)
    return len(recording) - len(recording.skipped)


def _write(recording: Recording, camera: RealSense, folder: Path) -> None:
    with (
        Writer(folder, version=8, storage_plugin=StoragePlugin.MCAP) as writer,
        progress("Converting", "frame", len(recording)) as bar,
    ):
        connections = {
            topic: writer.add_connection(
                topic, kind, typestore=TYPESTORE,
                offered_qos_profiles=[_LATCHED] if topic == TF_STATIC else [],
            )
            for topic, kind in camera.types.items()
        }  # fmt: skip
        for index, (_, frame) in enumerate(recording.frames()):
            time = nanoseconds_of(frame.stamp)
            if index == 0:
                writer.write(connections[TF_STATIC], time, camera.mount())
            for topic, data in camera.messages(frame, time):
                writer.write(connections[topic], time, data)
            bar.update()
