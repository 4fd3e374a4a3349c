# make demo [INPUT=video.mp4] [FOV=100 | CAMERA=camera.yaml] [CROP=x,y,width,height] [CT=airway.nii.gz]
# make test
# make test-quick
# make test-installs      needs python3.10 and python3.12
# make format

BIN := .venv/bin
PYTEST := PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 $(BIN)/pytest -q -rsfE -p xdist.plugin

# A sourced ROS 2 is used as it is. Its messages are compiled against its own NumPy's major version.
ifneq ($(ROS_DISTRO),)
ROS := $(ROS_DISTRO)
PYTHON ?= python3
PINS = "numpy==$(shell $(PYTHON) -c 'import numpy; print(numpy.__version__[0])').*"
else
ROS := wheels
# ROS's wheels lag behind the newest Python.
PYTHON ?= $(firstword $(shell command -v python$$(cat .python-version)) python3)
ROS_EXTRA := ,ros
endif

export ROS_AUTOMATIC_DISCOVERY_RANGE := LOCALHOST
# Read by the shell, so that a file's name stays text whatever it holds.
export DEMO_INPUT := $(value INPUT)
export DEMO_CAMERA := $(value CAMERA)
export DEMO_FOV := $(value FOV)
export DEMO_CROP := $(value CROP)
export DEMO_CT := $(value CT)
unexport INPUT CAMERA FOV CROP CT

.PHONY: demo test test-quick test-installs format
.PRECIOUS: .venv/for-$(ROS) .venv/has-%

demo: .venv/has-sim
	@$(BIN)/python -m mde_ros.demo $${DEMO_FOV:+--fov "$$DEMO_FOV"} $${DEMO_CROP:+--crop "$$DEMO_CROP"} \
		$${DEMO_CAMERA:+--camera "$$DEMO_CAMERA"} $${DEMO_CT:+--ct "$$DEMO_CT"} $${DEMO_INPUT:+-- "$$DEMO_INPUT"}

test: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(PYTEST) test/gpu
	CUDA_VISIBLE_DEVICES= OMP_NUM_THREADS=1 $(PYTEST) -n 2 --dist loadfile -p pytest_cov.plugin \
		test/core test/ros --cov

test-quick: .venv/has-dev
	CUDA_VISIBLE_DEVICES= OMP_NUM_THREADS=1 $(PYTEST) -n 2 --dist loadfile -m "not slow" test/core test/ros

test-installs: .venv/has-dev
	$(PYTEST) -n 2 test/install

format: .venv/has-dev
	$(BIN)/ruff check --fix --exit-zero --quiet .
	$(BIN)/ruff format .

.venv/has-%: .venv/for-$(ROS) setup.py
	@echo "Installing mde_ros[$*$(ROS_EXTRA)] into .venv"
	@$(BIN)/pip install --quiet --editable ".[$*$(ROS_EXTRA)]" $(PINS)
	@touch $@

# The wheels and a sourced ROS 2 cannot share an environment.
.venv/for-$(ROS):
	@if ls .venv/for-* >/dev/null 2>&1; then \
		echo ".venv was made for another ROS 2 set-up; remove it and run make again"; exit 1; fi
	$(PYTHON) -m venv .venv
	@touch .venv/COLCON_IGNORE $@
