"""Installs the project as users do, outside the checkout. These tests download packages."""

import os
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

CHECKOUT = Path(__file__).parents[2]
# The Python and the libraries of each distribution's Ubuntu. rclpy is Jazzy's in both.
HUMBLE = "python3.10", ["numpy==1.21.5", "opencv-python-headless==4.5.4.60", "pytest==6.2.5"]
JAZZY = "python3.12", ["numpy==1.26.4", "opencv-python-headless==4.6.0.66", "pytest==7.4.4"]
IGNORED = (CHECKOUT / ".gitignore").read_text().split()
NOT_SOURCE = [".git", *(pattern.strip("/") for pattern in IGNORED)]
COLCON = ["colcon-bash", "colcon-python-setup-py", "colcon-recursive-crawl", "colcon-ros"]
# These depend most on the releases of OpenCV, NumPy and SciPy.
ALSO_TESTED = ["test/core/calibration/test_calibrate.py", "test/core/io/test_messages.py"]
ALSO_TESTED += ["test/core/localization", "test/core/pipeline/test_ct_scale.py"]
# An inherited ROS would be loaded in place of the new environment's own.
INHERITED = ("_ROS_WHEELS", "AMENT_", "COLCON", "LD_LIBRARY", "PYTHONPATH", "ROS_DISTRO", "PYTEST_")


class Machine:
    def __init__(self, folder, python, pins):
        self.folder, self.source = folder, folder / "src/mde_ros"
        (folder / "pins.txt").write_text("\n".join(pins))
        self._environment = {k: v for k, v in os.environ.items() if not k.startswith(INHERITED)}
        self._environment["PATH"] = f"{folder}/venv/bin:{os.environ['PATH']}"
        self._environment["OMP_NUM_THREADS"] = "1"
        shutil.copytree(CHECKOUT, self.source, ignore=shutil.ignore_patterns(*NOT_SOURCE))
        self.run(f"{python} -m venv venv && touch venv/COLCON_IGNORE")

    def run(self, script, status=0):
        done = subprocess.run(
            ["bash", "-c", script],
            cwd=self.folder,
            env=self._environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == status, done.stdout[-6000:]
        return done.stdout

    def install(self, *requirements):
        self.run("pip install --no-compile -c pins.txt " + " ".join(map(repr, requirements)))

    def predicts(self, mde):
        frame = self.source / "mde_core/bundled/view_0.jpg"
        self.run(f"{mde} predict '{frame}' --fov 100 --out results --overwrite")
        return 0.002 < np.nanmedian(np.load(self.folder / "results/depth/view_0.npy")) < 0.05


def from_a_wheel(machine):
    machine.run("cp -r src/mde_ros copy && pip wheel --no-deps ./copy && rm -r copy")
    return next(machine.folder.glob("*.whl")).as_uri()


def from_git(machine):
    commit = "git -c user.name=test -c user.email=test@example.org commit -qm test"
    machine.run(f"cd src/mde_ros && git init -q && git add -A && {commit}")
    return f"git+file://localhost{machine.source}"  # Older pips need the host.


@pytest.mark.parametrize(
    ("system", "published", "flags"),
    [(HUMBLE, from_a_wheel, ""), (JAZZY, from_git, "--symlink-install")],
    ids=["humble", "jazzy"],
)
def test_pip_and_then_colcon(tmp_path, system, published, flags):
    machine = Machine(tmp_path, *system)
    url = published(machine)

    machine.install(f"mde_ros @ {url}")
    assert machine.predicts("mde")
    assert "pip install '.[sim]'" in machine.run("mde render --out views", status=1)
    assert "pip install '.[train]'" in machine.run("mde train smoke --out run", status=1)
    assert "pip install '.[ros]'" in machine.run("python -m mde_ros.depth_node", status=1)
    assert "smoke" in machine.run("mde train --help")

    machine.install(f"mde_ros[ros] @ {url}")
    assert "in the node" in machine.run("mde benchmark --size 320x240 --seconds 1")
    assert f"{tmp_path}/venv/share/mde_ros/config/fastdds" in machine.run("mde doctor")

    # Only the dependencies stay, and colcon's own install has to do the rest.
    machine.install(f"mde_ros[sim] @ {url}", "pytest", *COLCON)
    machine.run(f"pip uninstall -y mde_ros && python -m colcon build {flags}")
    sourced = "export AMENT_PREFIX_PATH=$PWD/venv && source install/setup.bash &&"
    installed = tmp_path / "install/mde_ros"
    assert (installed / "share/mde_ros/launch/depth.launch.py").is_file()
    assert machine.predicts(f"{sourced} {installed}/lib/mde_ros/mde")  # As `ros2 run` finds it.
    testing = "colcon test --return-code-on-test-failure --event-handlers console_direct+"
    # `make test` runs the other slow ones.
    machine.run(f"{sourced} python -m {testing} --pytest-args -k 'not slow or test_faults'")
    suite = ElementTree.parse(tmp_path / "build/mde_ros/pytest.xml").find("testsuite")
    assert int(suite.get("tests")) - int(suite.get("skipped")) > 50
    machine.run(f"cd src/mde_ros && python -m pytest {' '.join(ALSO_TESTED)}")
