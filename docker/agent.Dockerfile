# A robot: the RealSense driver and the agent, without a GPU. Build from the repository's root.
FROM ros:jazzy-ros-base
SHELL ["/bin/bash", "-o", "pipefail", "-c"]

RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-venv ros-jazzy-realsense2-camera \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/cogs
ENV PATH=/opt/venv/bin:$PATH
COPY constraints.txt .
RUN python3 -m venv --system-site-packages /opt/venv \
    && pip install --no-cache-dir --index-url https://download.pytorch.org/whl/cpu \
        --requirement constraints.txt
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt . \
    && . /opt/ros/jazzy/setup.bash \
    && colcon build --base-paths src --build-base /tmp/build \
    && docker/entrypoint.sh cogs setup --agent

ENTRYPOINT ["/opt/cogs/docker/entrypoint.sh"]
CMD ["ros2", "launch", "cogs_bringup", "robot.launch.py"]
