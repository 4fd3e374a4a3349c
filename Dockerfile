# ROS 2 with TensorRT, on x86-64. This image has not been built yet: see docs/install.md.
ARG DISTRO=jazzy
FROM ros:${DISTRO}-ros-base
SHELL ["/bin/bash", "-o", "pipefail", "-c"]
WORKDIR /ws

COPY package.xml requirements.txt src/mde_ros/
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-venv \
    && rosdep update --rosdistro "$ROS_DISTRO" \
    && rosdep install -y --from-paths src --ignore-src \
    && rm -rf /var/lib/apt/lists/*

# TensorRT's wheels bring CUDA's libraries, and --gpus brings the driver.
ARG TENSORRT="tensorrt>=10.3,<12"
ARG CUDA_BINDINGS="cuda-bindings>=12.8"
RUN python3 -m venv --system-site-packages /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir -r src/mde_ros/requirements.txt "numpy<2" \
        embreex scikit-image SimpleITK threadpoolctl "trimesh<5" onnx "$TENSORRT" "$CUDA_BINDINGS"
ENV PATH=/opt/venv/bin:$PATH NVIDIA_DRIVER_CAPABILITIES=compute,utility

COPY . src/mde_ros
RUN source "/opt/ros/$ROS_DISTRO/setup.bash" && python -m colcon build

ENTRYPOINT ["/bin/bash", "-c", "source /ws/install/setup.bash && exec \"$@\"", "--"]
CMD ["ros2", "launch", "mde_ros", "depth.launch.py"]
