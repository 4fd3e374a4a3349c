"""Finds the files that come with the package: settings, recipes and requirements."""

from pathlib import Path


def shared_file(name: str) -> Path:
    """Such as `config/depth.yaml`, in a checkout or in a pip or colcon install."""
    above = Path(__file__).resolve().parents[2:]
    roots = [above[0], *(folder / "share/mde_ros" for folder in above)]
    return next((root for root in roots if (root / "package.xml").is_file()), roots[0]) / name


DDS_PROFILE = shared_file("config/fastdds_large_frames.xml")
LOOPBACK_PROFILE = shared_file("config/fastdds_loopback.xml")
# Fast DDS 3 renamed the variable.
DDS_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
