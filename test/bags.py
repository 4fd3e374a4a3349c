"""Bags for tests, written by rosbags and not by the product."""

import struct

import cv2
import numpy as np
from factories import bordered_frame, make_camera
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

STORE = get_typestore(Stores.ROS2_JAZZY)
MS = 10**6
START = 1_700_000_000 * 10**9
CAMERA = make_camera(width=96, height=72)
IMAGES, INFO, TRUTH = "/scope/image_raw", "/scope/camera_info", "/sim/depth_gt"


def make(type_name, *values):
    package, name = type_name.split("/")
    return STORE.types[f"{package}/msg/{name}"](*values)


def header(stamp, frame_id="scope"):
    return make("std_msgs/Header", make("builtin_interfaces/Time", *divmod(stamp, 10**9)), frame_id)


def image(stamp, pixels):
    encoding = {"uint8": "rgb8", "uint16": "16UC1", "float32": "32FC1"}[pixels.dtype.name]
    data = np.frombuffer(pixels.tobytes(), np.uint8)
    size = pixels.shape[:2]
    return make("sensor_msgs/Image", header(stamp), *size, encoding, 0, pixels[0].nbytes, data)


def compressed(stamp, data, kind="rgb8; jpeg compressed bgr8"):
    return make("sensor_msgs/CompressedImage", header(stamp), kind, np.frombuffer(data, np.uint8))


def compressed_depth(stamp, depth, codec="png", quantisation=10.0, depth_max=1.0):
    """As compressed_depth_image_transport encodes it."""
    a = quantisation * (quantisation + 1)
    b = 1 - a / depth_max
    kind, codes = "16UC1", depth
    if depth.dtype == np.float32:
        kind = "32FC1"
        codes = np.where(depth < depth_max, a / depth + b, 0).astype(np.int64).astype(np.uint16)
    body = rvl(codes) if codec == "rvl" else cv2.imencode(".png", codes)[1].tobytes()
    data = struct.pack("<iff", 0, a, b) + body
    return compressed(stamp, data, f"{kind}; compressedDepth {codec}".strip())


def rvl(pixels):
    nibbles, values, previous = [], pixels.ravel().tolist()[::-1], 0

    def put(number):
        while number > 7:
            nibbles.append(8 + number % 8)
            number //= 8
        nibbles.append(number)

    while values:
        runs = [], []
        for run, is_set in zip(runs, (False, True), strict=True):
            while values and bool(values[-1]) == is_set:
                run.append(values.pop())
            put(len(run))
        for value in runs[1]:
            put(2 * (value - previous) if value >= previous else 2 * (previous - value) - 1)
            previous = value
    digits = "".join(f"{nibble:x}" for nibble in nibbles) + "0" * (-len(nibbles) % 8)
    words = np.frombuffer(bytes.fromhex(digits), ">u4").astype("<u4")
    return struct.pack("<II", *pixels.shape[::-1]) + words.tobytes()


def info(stamp, camera=CAMERA, calibrated=True):
    lens = camera.lens.model, np.array(camera.lens.coefficients, float)
    matrices = camera.matrix.ravel() * calibrated, np.zeros(9), np.zeros(12)
    roi = make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    size = camera.height, camera.width
    return make("sensor_msgs/CameraInfo", header(stamp), *size, *lens, *matrices, 0, 0, roi)


def pose(stamp, x, y=0.0, z=0.0, quaternion=(0.0, 0.0, 0.0, 1.0)):
    point = make("geometry_msgs/Point", x, y, z)
    place = make("geometry_msgs/Pose", point, make("geometry_msgs/Quaternion", *quaternion))
    return make("geometry_msgs/PoseStamped", header(stamp, "ct"), place)


def picture(index):
    return bordered_frame("none", CAMERA.width, CAMERA.height, index)[0]


def true_depth(index):
    """Its value tells which frame it belongs to."""
    return np.full((CAMERA.height, CAMERA.width), (10 + index) / 1000, np.float32)


def stamp_at(index):
    return START + index * 40 * MS


def session(count=6, truth=TRUTH):
    """(topic, message, log time) for a camera and, 55 ms late, its truth."""
    entries = []
    for index in range(count):
        stamp = stamp_at(index)
        entries.append((IMAGES, image(stamp, picture(index)), stamp + MS))
        entries.append((INFO, info(stamp), stamp + 2 * MS))
        if truth:
            entries.append((truth, image(stamp, true_depth(index)), stamp + 55 * MS))
    return entries


def write_bag(path, entries, storage="mcap", compression=None):
    """Entries are (topic, message), which is logged at its stamp, or also have a log time."""

    def logged(entry):
        if len(entry) > 2:
            return entry[2]
        stamp = entry[1].header.stamp
        return stamp.sec * 10**9 + stamp.nanosec

    writer = Writer(path, version=9, storage_plugin=StoragePlugin[storage.upper()])
    if compression:
        writer.set_compression(CompressionMode[compression.upper()], CompressionFormat.ZSTD)
    with writer:
        # A type that no reader knows lies beside ours in every bag.
        odd = writer.add_connection(
            "/robot/odd", "lab/msg/Odd", msgdef="uint8 x", rihs01="RIHS01_" + "0" * 64
        )
        connections = {}
        for entry in sorted(entries, key=logged):
            topic, kind = entry[0], entry[1].__msgtype__
            if not connections:
                writer.write(odd, logged(entry), b"\0\1\0\0\7")
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=STORE)
            writer.write(connections[topic], logged(entry), STORE.serialize_cdr(entry[1], kind))
    return path
