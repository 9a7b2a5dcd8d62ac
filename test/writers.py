"""Simulated frames, written in the forms in which users have them."""

from itertools import groupby

import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from cogs_core.geometry import poses

ROS1, ROS2 = get_typestore(Stores.ROS1_NOETIC), get_typestore(Stores.ROS2_JAZZY)
START = 1_700_000_000
REALSENSE = "color/image_raw", "aligned_depth_to_color/image_raw"


def save(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = image[..., ::-1] if image.ndim == 3 else image
    path.write_bytes(cv2.imencode(path.suffix.lower(), image)[1].tobytes())


def in_units(depth, scale):
    return np.rint(depth * scale).astype(np.uint16)


def calibration(camera):
    return {
        "image_width": camera.width,
        "image_height": camera.height,
        "camera_matrix": {"data": camera.matrix.ravel().tolist()},
    }


def write_replica(folder, frames, path):
    for i, frame in enumerate(frames):
        save(folder / f"results/frame{i:06d}.jpg", frame.color)
        save(folder / f"results/depth{i:06d}.png", in_units(frame.depth, 6553.5))
    np.savetxt(folder / "traj.txt", path.reshape(-1, 16))


class Messages:
    """Gathers (seconds, topic, message), and writes them as any kind of bag."""

    def __init__(self, ros1=False):
        self.store, self.rows, self._ros1 = ROS1 if ros1 else ROS2, [], ros1

    def new(self, kind, *fields):
        return self.store.types[kind.replace("/", "/msg/")](*fields)

    def header(self, time, frame):
        stamp = self.new(
            "builtin_interfaces/Time", *divmod(START * 10**9 + round(time * 1e9), 10**9)
        )
        return self.new("std_msgs/Header", *[0] * self._ros1, stamp, frame)

    def image(self, time, topic, frame, pixels, padding=0):
        encoding = {"uint8": "rgb8", "uint16": "16UC1", "float32": "32FC1"}[pixels.dtype.name]
        rows = np.pad(pixels.reshape(len(pixels), -1).view(np.uint8), [(0, 0), (0, padding)])
        fields = *pixels.shape[:2], encoding, 0, rows.shape[1], rows.ravel()
        self.rows.append(
            (time, topic, self.new("sensor_msgs/Image", self.header(time, frame), *fields))
        )

    def png(self, time, topic, frame, pixels):
        if pixels.ndim == 2:
            form, data = "16UC1; compressedDepth png", bytes(12)
        else:
            form, data, pixels = "rgb8; png compressed bgr8", b"", pixels[..., ::-1]
        data = np.frombuffer(data + cv2.imencode(".png", pixels)[1].tobytes(), np.uint8)
        message = self.new("sensor_msgs/CompressedImage", self.header(time, frame), form, data)
        self.rows.append((time, topic, message))

    def info(self, topic, frame, camera, model="plumb_bob", **more):
        self.rows.append((0, topic, self.camera_info(camera, model, frame=frame, **more)))

    def camera_info(
        self, camera, model="plumb_bob", distortion=(0,) * 5, rectified=None, binning=0,
        roi=(0, 0, 0, 0), frame="",
    ):  # fmt: skip
        """`roi` is left, top, width and height."""
        projection = (rectified or camera).matrix @ np.eye(3, 4)
        matrices = camera.matrix.ravel(), np.eye(3).ravel(), projection.ravel()
        region = self.new("sensor_msgs/RegionOfInterest", *roi[:2], roi[3], roi[2], False)
        fields = camera.height, camera.width, model, np.array(distortion, float), *matrices
        header = self.header(0, frame)
        return self.new("sensor_msgs/CameraInfo", header, *fields, binning, binning, region)

    def transform(self, pose):
        row = poses.to_tum(pose)
        parts = (
            self.new("geometry_msgs/Vector3", *row[:3]),
            self.new("geometry_msgs/Quaternion", *row[3:]),
        )
        return self.new("geometry_msgs/Transform", *parts)

    def tf(self, *links):
        stamped = [
            self.new(
                "geometry_msgs/TransformStamped",
                self.header(0, parent),
                child,
                self.transform(pose),
            )
            for parent, child, pose in links
        ]
        self.rows.append((0, "/tf_static", self.new("tf2_msgs/TFMessage", stamped)))

    def camera(self, prefix, camera, frames, topics=REALSENSE, **info):
        """Add a camera with aligned depth; without a `camera`, it has no camera_info."""
        color, depth = (f"{prefix}/{topic}" for topic in topics)
        if camera:
            self.info(f"{color.rpartition('/')[0]}/camera_info", prefix, camera, **info)
        for f in frames:
            self.image(f.stamp, color, prefix, f.color)
            self.image(f.stamp, depth, prefix, in_units(f.depth, 1000))
        return self

    def write(self, path, storage="MCAP", compression=None, trailing=b""):
        """`trailing` bytes follow each image, as the RealSense SDK's extra field does."""
        if self._ros1:
            writer, serialise = rosbag1.Writer(path), self.store.serialize_ros1
            writer.chunk_threshold = 100_000
            if compression:
                writer.set_compression(writer.CompressionFormat[compression])
        else:
            writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
            serialise = self.store.serialize_cdr
            if compression:
                writer.set_compression(
                    rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD
                )
        with writer:
            kinds = {topic: message.__msgtype__ for _, topic, message in self.rows}
            connections = {
                t: writer.add_connection(t, kind, typestore=self.store) for t, kind in kinds.items()
            }
            for time, topic, message in sorted(self.rows, key=lambda row: row[0]):
                data = bytes(serialise(message, kinds[topic])) + trailing * kinds[topic].endswith(
                    "Image"
                )
                writer.write(connections[topic], START * 10**9 + round(time * 1e9), data)
        return path


def rvl(pixels):
    """Wilson's code, written out plainly."""
    numbers, last = [], 0
    runs = [(known, list(run)) for known, run in groupby(pixels.ravel().tolist(), bool)]
    runs = [(False, [])] * runs[0][0] + runs + [(True, [])] * (not runs[-1][0])
    for known, run in runs:
        numbers.append(len(run))
        for depth in run if known else ():
            numbers.append(2 * (depth - last) if depth >= last else 2 * (last - depth) - 1)
            last = depth
    nibbles = ""
    for digits in (f"{number:o}"[::-1] for number in numbers):
        nibbles += "".join(f"{8 + int(digit):x}" for digit in digits[:-1]) + digits[-1]
    words = [int(nibbles[i : i + 8].ljust(8, "0"), 16) for i in range(0, len(nibbles), 8)]
    return np.array([*pixels.shape[::-1], *words], "<u4").tobytes()
