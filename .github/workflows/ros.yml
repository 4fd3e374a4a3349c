# The steps of docs/install.md and the node's tests, on real ROS images. This has not run yet.
name: ROS

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  colcon:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        distro: [humble, jazzy]
    container:
      image: ros:${{ matrix.distro }}-ros-base
      options: --shm-size=2g
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          path: src/mde_ros
      - name: Install
        run: |
          apt-get update && apt-get install -y python3-venv
          rosdep update --rosdistro "$ROS_DISTRO"
          rosdep install -y --from-paths src --ignore-src
          python3 -m venv --system-site-packages .venv
          .venv/bin/pip install -r src/mde_ros/requirements.txt "numpy<2"
      - name: Build
        run: |
          source "/opt/ros/$ROS_DISTRO/setup.bash"
          .venv/bin/python -m colcon build
      - name: Test
        run: |
          source .venv/bin/activate && source install/setup.bash
          ros2 pkg prefix mde_ros  # Without it, the launch tests would skip.
          python -m colcon test --return-code-on-test-failure --event-handlers console_direct+
