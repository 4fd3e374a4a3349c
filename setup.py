"""One tree for pip and for colcon (ament_python)."""

from glob import glob
from pathlib import Path

from setuptools import find_packages, setup

PACKAGE = "mde_ros"
SHARE = f"share/{PACKAGE}"

# package.xml names these for apt.
FROM_ROSDEP = [
    "Jinja2>=3.0",
    "numpy>=1.21",
    "opencv-python-headless>=4.5.4,!=5.0.0.93",  # That one lacks calibrateHandEye.
    "PyYAML>=5.4",
    "scipy>=1.8",
    "tqdm>=4.57",
]
# With --symlink-install, colcon runs this file through a link.
REQUIREMENTS = Path(__file__).resolve().with_name("requirements.txt").read_text()
FROM_PIP = [line for line in REQUIREMENTS.splitlines() if not line.startswith("#")]
ROS = [
    "ros-rclpy[fastrtps]==7.1.6",
    "ros-diagnostic-msgs==5.3.6",
    "ros-geometry-msgs==5.3.6",
    "ros-nav-msgs==5.3.6",
    "ros-sensor-msgs==5.3.6",
    "ros-visualization-msgs==5.3.6",
    "ros-wheels-bootstrapper==0.1.2",
]
LOCALIZATION = [
    "embreex>=4.4",
    "scikit-image>=0.19",
    "SimpleITK>=2.2",
    "threadpoolctl>=3",
    "trimesh>=4.6",
    # Version 5 does not import with Humble's NumPy 1.21.
    "trimesh<5; python_version < '3.11'",
]
SIM = LOCALIZATION
# What it takes to run TensorRT, beside TensorRT itself.
ENGINES = ["cuda-bindings>=12.8", "onnx>=1.14"]
# A Jetson has TensorRT from JetPack.
TENSORRT = [*ENGINES, "tensorrt>=10.3,<12; platform_machine == 'x86_64'"]
TRAIN = [
    *SIM,
    "accelerate>=1.0",
    "huggingface_hub>=0.24",
    "onnx>=1.14",
    "onnxruntime>=1.17",
    "safetensors>=0.4",
    "tensorboard>=2.14",
    # Before 2.6, a checkpoint could run code despite `weights_only`.
    "torch>=2.6",
]
# Pinned, so that a new release of a tool cannot fail an unchanged tree.
DEV = [
    *TRAIN,
    *ENGINES,
    *LOCALIZATION,
    "import-linter==2.18",
    "mypy==2.5.0",
    "pytest>=8",
    "pytest-cov>=7",
    "pytest-xdist>=3.6",
    "ruff==0.17.8",
    "tensorrt-rtx==1.7.1.116; platform_machine == 'x86_64'",
    "tifffile",
    "torch==2.16.0",
    "transformers==5.27.1",
    "types-PyYAML",
    "types-tqdm",
]

setup(
    name=PACKAGE,
    version="0.5.0",
    description="Metric depth from a bronchoscope's single camera, on ROS 2",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["mde_core*", "mde_ros*"]),
    package_data={"mde_core": ["py.typed", "bundled/*", "evaluation/report/*.html"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{PACKAGE}"]),
        (SHARE, ["package.xml", "requirements.txt"]),
        (f"{SHARE}/launch", glob("launch/*.py")),
        (f"{SHARE}/config", glob("config/*")),
        (f"{SHARE}/training", glob("training/*.yaml")),
    ],
    install_requires=[*FROM_ROSDEP, *FROM_PIP],
    # colcon runs pytest for a package that has a `test` extra naming it.
    extras_require={
        "ros": ROS,
        "sim": SIM,
        "localization": LOCALIZATION,
        "train": TRAIN,
        "tensorrt": TENSORRT,
        "tensorrt-rtx": [*ENGINES, "tensorrt-rtx>=1.7"],
        "dev": DEV,
        "test": ["pytest"],
    },
    entry_points={
        "console_scripts": [
            "mde = mde_ros.__main__:main",
            "depth_node = mde_ros.depth_node:main",
            "player = mde_ros.player:main",
        ]
    },
    zip_safe=False,
)
