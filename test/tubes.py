"""Frames from inside a lit tube, whose depth and shading are known exactly."""

from dataclasses import replace

import cv2
import numpy as np
from factories import frame_of

from mde_core import FieldOfView

CAMERA = FieldOfView(100).camera(128, 128, (63.5, 63.5), 128)
RADIUS, FARTHEST = 0.007, 0.06


def tube_pose(number):
    """The camera weaves along the tube, which is the z axis."""
    pose, phase = np.eye(4), 0.15 * number
    pose[:3, :3] = cv2.Rodrigues(0.3 * np.array([np.sin(phase), np.cos(0.7 * phase), 0]))[0]
    pose[:3, 3] = 0.003 * np.cos(phase), 0.002 * np.sin(1.3 * phase), 0.0004 * number
    return pose


def tube_frame(number):
    """A `DepthFrame` with the true depth. Each has another exposure."""
    pose = tube_pose(number)

    def cast(rays):
        world, start = rays @ pose[:3, :3].T, pose[:3, 3]
        a, b = (world[..., :2] ** 2).sum(axis=-1) + 1e-9, world[..., :2] @ start[:2]
        ranges = (np.sqrt(b * b - a * (start[:2] @ start[:2] - RADIUS**2)) - b) / a
        points = start + ranges[..., None] * world
        return ranges.clip(max=FARTHEST), (points * world)[..., :2].sum(axis=-1) / RADIUS, points

    ranges, cosine, points = cast(CAMERA.rays())
    spots = np.sin(2500 * points[..., 2] + 3 * np.sin(900 * points[..., 0]))
    albedo = 1 + 0.06 * spots * np.sin(1700 * points[..., 1] + 500 * points[..., 2])
    light = (albedo * (cosine + 0.4) / ranges**2) ** 0.45
    grey = light / light.max() * (200 + 30 * np.sin(number))
    rgb = (grey[..., None] * (1, 0.8, 0.7)).round().astype(np.uint8)
    return frame_of(CAMERA, lambda rays: cast(rays)[0] * rays[..., 2], rgb)


def tube_frames(numbers):
    """They share one view, as a stream's frames do."""
    frames = [tube_frame(number) for number in numbers]
    return [replace(frame, view=frames[0].view) for frame in frames]


def with_smooth_error(frame, rng, size=0.1):
    error = cv2.resize(rng.normal(0, size, (4, 4)), (128, 128), interpolation=cv2.INTER_CUBIC)
    return replace(frame, view_depth=frame.view_depth * np.exp(error, dtype=np.float32))
